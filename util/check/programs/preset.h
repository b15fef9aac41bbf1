/* A generated test: the part of the space that it covers, and the endpoints that it runs on. */
#ifndef UTIL_CHECK_PROGRAMS_PRESET_H
#define UTIL_CHECK_PROGRAMS_PRESET_H

#include "util/program/generate.h"

enum {
	PORTS_MAX = 4
};

/* How an origin's endpoint, a port, is opened. The lowest bits are the orders that it asks for. */
enum trait {
	/* Without its orders or its fence, a port is left out. With this, it does without them. */
	TRAIT_SETTLES = 1 << ORDER_COUNT,
	TRAIT_FENCE = TRAIT_SETTLES << 1,
	TRAIT_COUNTERS = TRAIT_FENCE << 1,
	TRAIT_ONE_COUNTER = TRAIT_COUNTERS << 1,
	TRAIT_SELECTIVE = TRAIT_ONE_COUNTER << 1,
	/* Its default flags have FI_COMPLETION, have FI_INJECT, or name no level of completion. */
	TRAIT_COMPLETION = TRAIT_SELECTIVE << 1,
	TRAIT_INJECT = TRAIT_COMPLETION << 1,
	TRAIT_NO_LEVEL = TRAIT_INJECT << 1,
	/* It waits in fi_cq_sread and fi_cntr_wait. */
	TRAIT_BLOCKS = TRAIT_NO_LEVEL << 1,
	TRAIT_SHORT_QUEUE = TRAIT_BLOCKS << 1,
	/* It is in the domain of the port before it. */
	TRAIT_SIBLING = TRAIT_SHORT_QUEUE << 1,
	TRAIT_MSG_FORMAT = TRAIT_SIBLING << 1,
	TRAIT_DATA_FORMAT = TRAIT_MSG_FORMAT << 1,
	TRAIT_TAGGED_FORMAT = TRAIT_DATA_FORMAT << 1,
	/* See enum endpoint_binding. */
	TRAIT_RECEIVES_LAST = TRAIT_TAGGED_FORMAT << 1,
	TRAIT_RECEIVES_FIRST = TRAIT_RECEIVES_LAST << 1,
	/* A sibling that also shares the other's queue, counters and addresses, and is like it. */
	TRAIT_TWIN = TRAIT_RECEIVES_FIRST << 1,
	TRAIT_WRITE_COUNTER = TRAIT_TWIN << 1,
	/* It gets its default flags from fi_control, after it has opened without any. */
	TRAIT_LATE_FLAGS = TRAIT_WRITE_COUNTER << 1,
	/* It asks for FI_ORDER_STRICT, and does without if it must. */
	TRAIT_STRICT = TRAIT_LATE_FLAGS << 1,
};

/* What a test varies, beyond the one-buffer and msg forms of each call. */
enum feature {
	FEATURE_LISTS = 1 << 0,
	FEATURE_INJECTS = 1 << 1,
	/* FI_MORE, the weaker levels of completion, and arguments that may be NULL. */
	FEATURE_FLAGS = 1 << 2,
	FEATURE_SHARED_MEMORY = 1 << 3,
	/* Regions that are registered for one program, with its exact range and least rights. */
	FEATURE_REGIONS = 1 << 4,
	FEATURE_TARGET_COUNTERS = 1 << 5,
	FEATURE_AUTOMATIC_PROGRESS = 1 << 6,
	/* The target makes the calls of a serial program, or joins in a race. */
	FEATURE_OWN_CALLS = 1 << 7,
	/* The target always lets calls wait. */
	FEATURE_LAZY = 1 << 8,
	FEATURE_INJECT_FLAG = 1 << 9,
	/* In one test each: the flags of entries are checked, and counters start high. */
	FEATURE_ENTRY_FLAGS = 1 << 10,
	FEATURE_HIGH_COUNTS = 1 << 11,
	/* The target's counter of writes is bound to its region, and not to its endpoint. */
	FEATURE_REGION_COUNTER = 1 << 12,
	/* Before a program, the origin may remove its targets and insert them in reverse. */
	FEATURE_NEW_ADDRESSES = 1 << 13,
	/* Standing regions start 4 GiB early, if the provider needs no memory behind them. */
	FEATURE_FAR = 1 << 14,
	FEATURE_FORMS = FEATURE_LISTS | FEATURE_INJECTS | FEATURE_INJECT_FLAG | FEATURE_FLAGS,
};

/* The target's endpoints, its servers. */
enum arrangement {
	SERVERS_ONE,
	/* Two domains with a memory each, polled by one thread. */
	SERVERS_APART,
	/* These four share one memory, and each has a thread or a process. */
	SERVERS_ENDPOINTS,
	SERVERS_DOMAINS,
	SERVERS_PROCESSES,
	/* Two threads poll one endpoint, and two in each origin share one. */
	SERVERS_THREADS,
};

/* Why a call must fail. */
enum wrong {
	WRONG_NOTHING,
	WRONG_KEY,
	WRONG_HIGH_KEY,
	WRONG_PAST_END,
	WRONG_OVER_END,
	WRONG_OVER_START,
	WRONG_FAR,
	WRONG_WRAP,
	WRONG_NO_WRITE,
	WRONG_NO_READ,
	WRONG_CLOSED,
	WRONG_END,
	/* These are not marked in a step, since they may also succeed, with the right result. */
	WRONG_TOO_LONG = WRONG_END,
	WRONG_NOT_OFFERED,
	WRONG_EMPTY_PIECES,
	/* With FI_INJECT, a comparison's operands fit in inject_size only if counted alone. */
	WRONG_LONG_INJECT,
};

struct preset {
	struct recipe recipe;
	/* The test is skipped if the first cannot be had. A race has one. The list ends with 0. */
	uint32_t ports[PORTS_MAX];
	uint32_t features;
	enum arrangement arrangement;
	/* A bit for each enum wrong. Each program then has one such call. */
	uint32_t wrongs;
	/* Its time, in quarters of --duration. */
	uint32_t quarters;
	/* It goes on past that time until it has run many programs. */
	bool needs_many;
	/* If it fails, later tests do without its features, so one fault cannot hide others. */
	bool is_probe;
};

static inline bool preset_races(const struct preset *preset)
{
	return preset->recipe.pattern >= PATTERN_RACE;
}

/* A provider need not take its calls, so only a wrong result with success counts against one. */
static inline bool preset_oversteps(const struct preset *preset)
{
	return preset->wrongs >> WRONG_END;
}

#endif
