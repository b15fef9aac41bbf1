/*
 * The first few tests vary little, so that a failure names its cause. The later ones cross each
 * dimension with the others. Only two have the edges of floats, at which many providers fail.
 */
#include "util/check/programs/presets.h"

#define KIB 1024
#define MIB (1024 * KIB)

#define ORDERED (ALL_ORDERS | TRAIT_SETTLES)
#define USUAL (ORDERED | TRAIT_FENCE)
#define UNORDERED (TRAIT_FENCE | TRAIT_SETTLES)
#define SILENT (TRAIT_SELECTIVE | TRAIT_COUNTERS)

#define BASIC(most_steps, most_bytes) \
	{ \
		.steps = (most_steps), .bytes = (most_bytes), .is_basic = true \
	}
#define FREE(most_steps, most_bytes) \
	{ \
		.steps = (most_steps), .bytes = (most_bytes) \
	}
#define LITMUS \
	{ \
		.pattern = PATTERN_LITMUS, .steps = 64, .bytes = 512 * KIB, .is_basic = true \
	}
#define RACE \
	{ \
		.pattern = PATTERN_RACE, .steps = 1024, .bytes = 96 * KIB, .laps = 4 \
	}
#define RACE_FEATURES (FEATURE_FORMS | FEATURE_SHARED_MEMORY)

#define PROBE(feature) \
	{ \
		FREE(16, KIB), {ORDERED}, feature, .quarters = 1, .needs_many = true, \
						   .is_probe = true \
	}

#define BAD_KEYS (1 << WRONG_KEY | 1 << WRONG_HIGH_KEY)
#define BAD_RANGES \
	(1 << WRONG_PAST_END | 1 << WRONG_OVER_END | 1 << WRONG_OVER_START | 1 << WRONG_FAR | \
	 1 << WRONG_WRAP)
#define BAD_RIGHTS (1 << WRONG_NO_WRITE | 1 << WRONG_NO_READ)
#define BAD(mask) \
	{ \
		FREE(16, KIB), {ORDERED}, .wrongs = (mask), .quarters = 1 \
	}

const struct preset presets[PRESET_COUNT] = {
	[PRESET_PAIRS] = {{.pattern = PATTERN_PAIRS, .steps = 8, .bytes = 8 * KIB},
			  .ports = {ORDERED}},
	[PRESET_COUNTERS] = {BASIC(32, 64), {ORDERED | TRAIT_COUNTERS}, .quarters = 1},
	[PRESET_VISIBILITY] =
		{BASIC(2, 64), {ORDERED}, FEATURE_LAZY, .quarters = 1, .needs_many = true},
	[PRESET_RAW] = {LITMUS, {1 << ORDER_RAW}, .quarters = 1},
	[PRESET_WAR] = {LITMUS, {1 << ORDER_WAR}, .quarters = 1},
	[PRESET_WAW] = {LITMUS, {1 << ORDER_WAW}, .quarters = 1},
	[PRESET_FENCE] = {LITMUS, {TRAIT_FENCE}, .quarters = 1},
	[PRESET_LISTS] = PROBE(FEATURE_LISTS),
	[PRESET_INJECTS] = PROBE(FEATURE_INJECTS),
	[PRESET_INJECT_FLAG] = PROBE(FEATURE_INJECT_FLAG),
	[PRESET_FLAGS] = PROBE(FEATURE_FLAGS),
	[PRESET_ENTRIES] = {FREE(16, KIB),
			    {USUAL | TRAIT_MSG_FORMAT, USUAL | TRAIT_DATA_FORMAT,
			     USUAL | SILENT | TRAIT_TAGGED_FORMAT},
			    FEATURE_FORMS | FEATURE_ENTRY_FLAGS,
			    .quarters = 1},
	[PRESET_HIGH_COUNTS] = {BASIC(8, 64),
				{USUAL | SILENT, USUAL | SILENT | TRAIT_BLOCKS},
				FEATURE_HIGH_COUNTS,
				.quarters = 1},
	[PRESET_FORMS] = {FREE(48, 16 * KIB),
			  {USUAL | TRAIT_MSG_FORMAT, UNORDERED | TRAIT_DATA_FORMAT | TRAIT_COUNTERS,
			   USUAL | TRAIT_INJECT, USUAL | TRAIT_NO_LEVEL},
			  FEATURE_FORMS,
			  .quarters = 8},
	[PRESET_EDGES] = {{.pattern = PATTERN_EDGES,
			   .palette = PALETTE_EDGES,
			   .steps = 128,
			   .bytes = 2 * KIB},
			  {USUAL},
			  FEATURE_FORMS | FEATURE_SHARED_MEMORY,
			  .quarters = 10},
	[PRESET_SIZES] = {{.pattern = PATTERN_SIZES, .steps = 3, .bytes = 4 * MIB + 64},
			  {USUAL | TRAIT_COUNTERS},
			  FEATURE_FORMS | FEATURE_SHARED_MEMORY,
			  .quarters = 10},
	[PRESET_DEPTH] = {BASIC(STEPS_MAX, KIB),
			  {USUAL | TRAIT_COUNTERS | TRAIT_SHORT_QUEUE},
			  FEATURE_FORMS,
			  SERVERS_APART,
			  .quarters = 8},
	[PRESET_REPLIES] = {BASIC(256, 512 * KIB),
			    {USUAL | TRAIT_STRICT},
			    FEATURE_FORMS,
			    .quarters = 5},
	[PRESET_BACKLOG] = {LITMUS,
			    {USUAL, USUAL | TRAIT_STRICT},
			    FEATURE_FORMS | FEATURE_LAZY,
			    .quarters = 6},
	[PRESET_SELECTIVE] = {BASIC(64, 64 * KIB),
			      {USUAL | SILENT, UNORDERED | TRAIT_SELECTIVE | TRAIT_ONE_COUNTER |
						       TRAIT_COMPLETION | TRAIT_TAGGED_FORMAT},
			      FEATURE_FORMS,
			      SERVERS_APART,
			      .quarters = 5},
	[PRESET_WAITS] = {BASIC(8, KIB),
			  {USUAL | TRAIT_BLOCKS, USUAL | SILENT | TRAIT_BLOCKS},
			  FEATURE_FORMS,
			  .quarters = 2},
	[PRESET_ARRIVALS] = {BASIC(4, 128 * KIB),
			     {USUAL},
			     FEATURE_FORMS | FEATURE_TARGET_COUNTERS,
			     .quarters = 2},
	[PRESET_REGION_COUNTS] = {BASIC(4, 128 * KIB),
				  {USUAL},
				  FEATURE_INJECTS | FEATURE_FLAGS | FEATURE_TARGET_COUNTERS |
					  FEATURE_REGION_COUNTER,
				  .quarters = 1},
	[PRESET_FAR] = {BASIC(8, 64 * KIB), {USUAL}, FEATURE_FORMS | FEATURE_FAR, .quarters = 1},
	[PRESET_BINDINGS] = {BASIC(16, KIB),
			     {USUAL | TRAIT_RECEIVES_LAST, USUAL | SILENT | TRAIT_RECEIVES_LAST,
			      USUAL | TRAIT_SELECTIVE | TRAIT_WRITE_COUNTER | TRAIT_RECEIVES_FIRST,
			      USUAL | SILENT | TRAIT_COMPLETION | TRAIT_LATE_FLAGS},
			     FEATURE_FORMS,
			     .quarters = 2},
	[PRESET_TWINS] = {BASIC(64, 16 * KIB),
			  {USUAL | SILENT, USUAL | SILENT | TRAIT_TWIN},
			  FEATURE_FORMS,
			  SERVERS_APART,
			  .quarters = 2},
	[PRESET_ADDRESSES] =
		{BASIC(8, 64), {ORDERED}, FEATURE_NEW_ADDRESSES, SERVERS_APART, .quarters = 1},
	[PRESET_REGIONS] = {BASIC(6, 16 * KIB),
			    {USUAL},
			    FEATURE_FORMS | FEATURE_REGIONS | FEATURE_SHARED_MEMORY,
			    SERVERS_APART,
			    .quarters = 2},
	[PRESET_LOOPBACK] = {FREE(32, 32 * KIB),
			     {USUAL | TRAIT_COUNTERS | TRAIT_MSG_FORMAT},
			     FEATURE_FORMS | FEATURE_OWN_CALLS,
			     SERVERS_APART,
			     .quarters = 2},
	[PRESET_EVERYTHING] = {{.palette = PALETTE_EDGES, .steps = 512, .bytes = 64 * KIB},
			       {USUAL | TRAIT_COUNTERS,
				UNORDERED | SILENT | TRAIT_SIBLING | TRAIT_TAGGED_FORMAT},
			       FEATURE_FORMS | FEATURE_SHARED_MEMORY | FEATURE_AUTOMATIC_PROGRESS,
			       SERVERS_APART,
			       .quarters = 6},

	[PRESET_NEIGHBOURS] = {{.pattern = PATTERN_NEIGHBOURS, .steps = 1024, .bytes = 64},
			       {ORDERED},
			       .quarters = 1},
	[PRESET_RACE] = {RACE, {ORDERED}, RACE_FEATURES, .quarters = 4},
	[PRESET_RACE_RAILS] = {RACE, {ORDERED}, RACE_FEATURES, SERVERS_ENDPOINTS, .quarters = 12},
	[PRESET_RACE_DOMAINS] =
		{RACE,
		 {ORDERED},
		 RACE_FEATURES | FEATURE_OWN_CALLS,
		 SERVERS_DOMAINS,
		 .quarters = 10},
	[PRESET_RACE_PROCESSES] =
		{RACE, {ORDERED}, FEATURE_FORMS, SERVERS_PROCESSES, .quarters = 10},
	[PRESET_RACE_THREADS] =
		{RACE, {ORDERED | TRAIT_COUNTERS}, RACE_FEATURES, SERVERS_THREADS, .quarters = 6},
	[PRESET_RACE_AUTOMATIC] = {RACE,
				   {ORDERED},
				   RACE_FEATURES | FEATURE_OWN_CALLS | FEATURE_AUTOMATIC_PROGRESS,
				   .quarters = 4},

	[PRESET_BAD_KEY] = BAD(BAD_KEYS),
	[PRESET_BAD_RANGE] = BAD(BAD_RANGES),
	[PRESET_BAD_RIGHTS] = BAD(BAD_RIGHTS),
	[PRESET_BAD_REGION] = BAD(1 << WRONG_CLOSED),
	[PRESET_BAD_MODES] = {FREE(16, KIB),
			      {ORDERED | SILENT | TRAIT_MSG_FORMAT,
			       ORDERED | TRAIT_COUNTERS | TRAIT_BLOCKS},
			      FEATURE_FORMS,
			      .wrongs = BAD_KEYS | BAD_RANGES | BAD_RIGHTS | 1 << WRONG_CLOSED,
			      .quarters = 2},
	[PRESET_REFUSALS] = {FREE(16, 4 * MIB),
			     {ORDERED},
			     FEATURE_LISTS,
			     .wrongs = 1 << WRONG_TOO_LONG | 1 << WRONG_NOT_OFFERED,
			     .quarters = 1},
	[PRESET_DOUBTFUL] = {FREE(16, 64 * KIB),
			     {ORDERED},
			     FEATURE_LISTS,
			     .wrongs = 1 << WRONG_EMPTY_PIECES | 1 << WRONG_LONG_INJECT,
			     .quarters = 2},
};
