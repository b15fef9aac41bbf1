/* The list of tests, simplest first, so that the first failure is the most telling. */
#include "util/check/check.h"
#include "util/check/programs/presets.h"
#include "util/consistency/workload.h"

#define WORDS (USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_READS)
#define SUMS (USE_FETCH_ADD | USE_SUM)

#define GENERATED(name) .run = test_programs, .preset = &presets[PRESET_##name]
#define HISTORY(ingredients, relative) \
	.run = test_race, .variant = (ingredients), .kin = &presets[PRESET_##relative]

/* clang-format off */
const struct test tests[] = {
	{"pairs", "every offered datatype and operation against a reference, with guard bytes", GENERATED(PAIRS)},
	{"queries", "fi_query_atomic agrees with the valid calls", .run = test_queries, .needs = {.solo = true}, .is_standalone = true},
	{"once", "one origin, one call at a time: each is applied once and completes once",
	 .run = test_once, .needs = {.solo = true}, .variant = SUMS, .kin = &presets[PRESET_COUNTERS]},
	{"counters", "each class of call moves its own counter", GENERATED(COUNTERS)},
	{"visibility", "at delivery completion, the target's memory shows the update", GENERATED(VISIBILITY)},
	{"order-rar", "a read does not see an older value than the read before it",
	 .run = test_reads, .needs = {.unthreaded = true}, .kin = &presets[PRESET_FORMS]},
	{"order-raw", "a read sees the write before it", GENERATED(RAW)},
	{"order-war", "a read does not see the write after it", GENERATED(WAR)},
	{"order-waw", "the later of two writes stays", GENERATED(WAW)},
	{"fence", "a fenced call, and those after it, follow the calls before it", GENERATED(FENCE)},
	{"lists", "scatter lists at the origin, and several ranges at the target", GENERATED(LISTS)},
	{"injects", "fi_inject_atomic, with its buffer reused at once", GENERATED(INJECTS)},
	{"inject-flag", "FI_INJECT frees the operands at once, and still gives an entry", GENERATED(INJECT_FLAG)},
	{"flags", "FI_MORE, the weaker completions, and arguments that may be NULL", GENERATED(FLAGS)},
	{"entries", "each format of entry has the flags of its call", GENERATED(ENTRIES)},
	{"high-counts", "counters that are set, and pass 2^32", GENERATED(HIGH_COUNTS)},
	{"forms", "those forms crossed, on endpoints with different default flags", GENERATED(FORMS)},
	{"edges", "the edges of every type, and values that nearly match", GENERATED(EDGES)},
	{"sizes", "vectors up to the limit or 4 MiB, and around each boundary", GENERATED(SIZES)},
	{"depth", "thousands of calls in flight, to two targets, with a short queue", GENERATED(DEPTH)},
	{"replies", "many long calls, whose replies back up, with strict completions", GENERATED(REPLIES)},
	{"backlog", "every granted order, among long and short calls that queue up", GENERATED(BACKLOG)},
	{"selective", "selective completion, and calls that only a counter shows", GENERATED(SELECTIVE)},
	{"waits", "fi_cq_sread and fi_cntr_wait", GENERATED(WAITS)},
	{"wakeups", "another thread's call, count or error ends fi_cntr_wait", .run = test_wakeups, .needs = {.solo = true, .sleepers = true}, .is_standalone = true},
	{"arrivals", "the target's counters, and its memory when they move", GENERATED(ARRIVALS)},
	{"region-counts", "a counter that is bound to a region", GENERATED(REGION_COUNTS)},
	{"regions", "exact regions with the least rights, closed and opened again", GENERATED(REGIONS)},
	{"far", "offsets on both sides of 4 GiB", GENERATED(FAR)},
	{"bindings", "queues and counters bound apart, and default flags set late", GENERATED(BINDINGS)},
	{"twins", "two endpoints on one queue, counter and address vector", GENERATED(TWINS)},
	{"addresses", "addresses that are removed, and inserted the other way round", GENERATED(ADDRESSES)},
	{"loopback", "calls to the caller's own endpoint and process", GENERATED(LOOPBACK)},
	{"everything", "those dimensions crossed, under automatic progress", GENERATED(EVERYTHING)},
	{"fetch-add", "racing fetch-adds of varied increments", HISTORY(USE_FETCH_ADD | USE_READS, RACE)},
	{"swap", "racing swaps of unique tokens", HISTORY(USE_SWAP | USE_READS, RACE)},
	{"compare-swap", "racing compare-swaps of unique tokens", HISTORY(USE_COMPARE_SWAP | USE_READS, RACE)},
	{"sum", "racing non-fetching sums, with a field for each origin", HISTORY(SUMS, RACE)},
	{"mixed", "fetch-add, swap, compare-swap and max on one element", HISTORY(USE_MIXED | USE_READS, RACE)},
	{"vector", "single elements against vectors that contain them", HISTORY(SUMS | USE_VECTORS | USE_READS, RACE)},
	{"neighbours", "racing sums of every width, on shared elements and side by side", GENERATED(NEIGHBOURS)},
	{"own", "the target's own calls against the origins'", HISTORY(WORDS | USE_SUM, RACE_AUTOMATIC), .needs = {.own = true}},
	{"rails", "several endpoints of one domain at the target, each in a thread",
	 HISTORY(WORDS | USE_SUM, RACE_RAILS), .needs = {.endpoints = true}},
	{"domains", "several domains over one memory, each in a thread",
	 HISTORY(WORDS | USE_SUM | USE_VECTORS, RACE_DOMAINS), .needs = {.domains = true}},
	{"real-time", "a call sees what another origin had completed before it was made",
	 .run = test_real_time, .needs = {.unthreaded = true, .domains = true}, .kin = &presets[PRESET_FORMS]},
	{"race", "races of every type, operation and form", GENERATED(RACE)},
	{"race-rails", "the same, through several endpoints of one domain", GENERATED(RACE_RAILS)},
	{"race-domains", "through several domains, with the target's own calls", GENERATED(RACE_DOMAINS), .needs = {.domains = true}},
	{"race-processes", "through several processes that share the memory", GENERATED(RACE_PROCESSES),
	 .needs = {.domains = true, .host_memory = true}},
	{"race-threads", "with two threads on each endpoint, at both ends", GENERATED(RACE_THREADS)},
	{"race-automatic", "with automatic progress, and the target's own calls", GENERATED(RACE_AUTOMATIC)},
	{"duel", "one compare-swap from each origin, at harmonized starts",
	 .run = test_duel, .needs = {.unthreaded = true}, .kin = &presets[PRESET_RACE]},
	{"progress", "a target that makes no calls, judged by its progress model",
	 .run = test_progress, .needs = {.solo = true, .automatic_progress = true}, .is_standalone = true},
	{"bad-key", "a wrong key is an error, and changes nothing", GENERATED(BAD_KEY)},
	{"bad-range", "so is a range that is not all inside the region", GENERATED(BAD_RANGE)},
	{"bad-rights", "so is a call without the region's right to read or write", GENERATED(BAD_RIGHTS)},
	{"bad-region", "so is a call on a region that has been closed", GENERATED(BAD_REGION)},
	{"bad-modes", "all four, in every form, with counters and selective completion", GENERATED(BAD_MODES)},
	{"refusals", "a call past a limit, or that is not offered, fails or is right", GENERATED(REFUSALS)},
	{"layouts", "Ratchet's strided calls against a reference, with random layouts",
	 .run = test_layouts, .needs = {.solo = true, .extensions = true, .mapped = true}},
	{"strided", "its strided atomics against vectors and single elements",
	 .run = test_race, .needs = {.extensions = true}, .variant = SUMS | USE_VECTORS | USE_STRIDES | USE_READS},
	{"mapped", "handles, direct calls, frames and the network, on one mapped region",
	 .run = test_race, .needs = {.own = true, .extensions = true, .mapped = true},
	 .variant = WORDS | USE_SUM | USE_VECTORS | USE_STRIDES},
	{"killed", "origins that are killed while they update a mapped region block nobody",
	 .run = test_killed, .needs = {.solo = true, .extensions = true, .mapped = true}},
	{"busy", "a race at a target with automatic progress that computes between polls",
	 .run = test_busy, .needs = {.automatic_progress = true, .extensions = true},
	 .variant = WORDS | USE_SUM | USE_VECTORS | USE_STRIDES},
	{"host", "the target's C11 atomics against the origins' (not promised; only if named)",
	 .run = test_rival, .needs = {.rival = RIVAL_PROCESSOR}, .variant = USE_FETCH_ADD, .on_request = true},
	{"kernel", "a kernel's own atomics against one origin's (with -D cuda)",
	 .run = test_rival, .needs = {.solo = true, .rival = RIVAL_KERNEL}, .variant = WORDS | USE_SUM | USE_VECTORS},
};
/* clang-format on */

const size_t test_count = sizeof(tests) / sizeof(tests[0]);

_Static_assert(sizeof(tests) / sizeof(tests[0]) <= TESTS_MAX, "the settings have room");
