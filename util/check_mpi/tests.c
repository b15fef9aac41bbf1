/* The list of tests. Those that hang some libraries come last. */
#include "util/check_mpi/plan.h"

#define KIB 1024
#define ANY_EPOCH (EPOCHS_PASSIVE | EPOCHS_ACTIVE)
#define RACING_EPOCHS (ANY_EPOCH & ~EPOCH_EXCLUSIVE)
#define TWO_WINDOWS \
	{ \
		WINDOW_ALLOCATED, WINDOW_CREATED | WINDOW_UNEVEN \
	}
#define WAIVES(order) (1 << (order))

#define HISTORY(window, epoch) .run = test_history, .windows = {window}, .epochs = (epoch)
#define FREE(most_steps, most_bytes, time) \
	.recipe = {.steps = (most_steps), .bytes = (most_bytes)}, .quarters = (time)
#define BASIC(most_steps, most_bytes, time) \
	.recipe = {.steps = (most_steps), .bytes = (most_bytes), .is_basic = true}, \
	.quarters = (time)
#define LITMUS(most_bytes, time) \
	.recipe = {.pattern = PATTERN_LITMUS, \
		   .steps = 48, \
		   .bytes = (most_bytes), \
		   .is_basic = true}, \
	.quarters = (time)
#define RACE(time) \
	.recipe = {.pattern = PATTERN_RACE, .steps = 1024, .bytes = 96 * KIB, .laps = 24}, \
	.quarters = (time)

/* clang-format off */
const struct mpi_test mpi_tests[] = {
	{"allocate-lock-all", "a history of racing calls on rank 0, in that window and epoch", HISTORY(WINDOW_ALLOCATED, EPOCH_LOCK_ALL)},
	{"allocate-lock", "the same", HISTORY(WINDOW_ALLOCATED, EPOCH_LOCK)},
	{"allocate-fence", "the same", HISTORY(WINDOW_ALLOCATED, EPOCH_FENCE)},
	{"create-lock-all", "the same", HISTORY(WINDOW_CREATED, EPOCH_LOCK_ALL)},
	{"create-lock", "the same", HISTORY(WINDOW_CREATED, EPOCH_LOCK)},
	{"create-fence", "the same", HISTORY(WINDOW_CREATED, EPOCH_FENCE)},
	{"unordered", "the same, with accumulate_ordering=none", HISTORY(WINDOW_ALLOCATED | WINDOW_UNORDERED, EPOCH_LOCK_ALL)},
	{"same-op", "with accumulate_ops=same_op", HISTORY(WINDOW_ALLOCATED | WINDOW_SAME_OP, EPOCH_LOCK_ALL)},
	{"strided", "with strided targets", HISTORY(WINDOW_ALLOCATED, EPOCH_LOCK_ALL), .has_derived_types = true},
	{"strided-same-op", "with both", HISTORY(WINDOW_CREATED | WINDOW_SAME_OP, EPOCH_LOCK_ALL), .has_derived_types = true},
	{"strided-unordered", "with strided targets and no order", HISTORY(WINDOW_CREATED | WINDOW_UNORDERED, EPOCH_FENCE), .has_derived_types = true},
	{"pairs", "every predefined datatype and operation against a reference", test_programs, {WINDOW_ALLOCATED}, EPOCH_LOCK_ALL,
	 .recipe = {.pattern = PATTERN_PAIRS, .steps = 8, .bytes = 8 * KIB}},
	{"edges", "the edges of every type, ties, and values that nearly match", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL,
	 .recipe = {.pattern = PATTERN_EDGES, .palette = PALETTE_NUMBERS, .steps = 512, .bytes = 2 * KIB}, .quarters = 10},
	{"flushes", "what each flush and request completes, with all ranks as targets", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, BASIC(32, 64 * KIB, 6)},
	{"locks", "the same under shared and exclusive locks", test_programs, TWO_WINDOWS, EPOCH_LOCK | EPOCH_EXCLUSIVE, BASIC(32, 64 * KIB, 5)},
	{"fences", "what a fence opens and completes, with and without assertions", test_programs, TWO_WINDOWS, EPOCH_FENCE, BASIC(32, 64 * KIB, 5)},
	{"groups", "post, start, complete, wait and test", test_programs, TWO_WINDOWS, EPOCH_GROUPS, BASIC(32, 64 * KIB, 5)},
	{"datatypes", "derived datatypes at the origin, the result and the target", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, true, FREE(64, 4 * KIB, 10)},
	{"sizes", "vectors of up to 4 MiB, and around each boundary", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, true,
	 .recipe = {.pattern = PATTERN_SIZES, .steps = 4, .bytes = 4096 * KIB + 64}, .quarters = 8},
	{"depth", "thousands of calls before one completion", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL | EPOCH_LOCK, BASIC(STEPS_MAX, 64, 8)},
	{"order", "one origin's long and short accumulates keep their order", test_programs, TWO_WINDOWS, ANY_EPOCH, true, LITMUS(512 * KIB, 6)},
	{"some-orders", "the orders that an info keeps when it waives others", test_programs,
	 {WINDOW_ALLOCATED | WAIVES(ORDER_RAR) | WAIVES(ORDER_WAR), WINDOW_CREATED | WAIVES(ORDER_RAW) | WAIVES(ORDER_WAW)},
	 EPOCH_LOCK_ALL, true, LITMUS(16 * KIB, 2)},
	{"no-locks", "active epochs, with the infos no_locks and same_op", test_programs,
	 {WINDOW_CREATED | WINDOW_NO_LOCKS, WINDOW_ALLOCATED | WINDOW_SAME_OP | WINDOW_UNEVEN}, EPOCHS_ACTIVE, true, FREE(32, 4 * KIB, 2)},
	{"empty", "windows in which one rank has no memory", test_programs,
	 {WINDOW_ALLOCATED | WINDOW_LAST_EMPTY, WINDOW_CREATED | WINDOW_LAST_EMPTY | WINDOW_UNEVEN}, ANY_EPOCH, BASIC(16, KIB, 1)},
	{"everything", "those dimensions crossed, with one kind of epoch after another", test_programs, TWO_WINDOWS, ANY_EPOCH, true,
	 .recipe = {.palette = PALETTE_NUMBERS, .steps = 256, .bytes = 64 * KIB}, .quarters = 8},
	{"exclusive", "an exclusive lock keeps out every other", test_locks, {WINDOW_ALLOCATED}, EPOCHS_PASSIVE, .quarters = 4},
	{"real-time", "a call sees what another rank had flushed; a polling rank serves", test_relay, {WINDOW_CREATED}, EPOCH_LOCK_ALL, .quarters = 2},
	{"race", "races of every type, operation and form, at every rank", test_programs, {WINDOW_ALLOCATED}, EPOCH_LOCK_ALL, true, RACE(12)},
	{"race-epochs", "the same, in other windows and epochs", test_programs, TWO_WINDOWS, RACING_EPOCHS, true, RACE(5)},
	{"threads", "the same, with two threads in each rank", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, true, RACE(6), .has_threads = true},
	{"locations", "the pairs of MPI_MINLOC and MPI_MAXLOC that have padding", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, true,
	 FREE(64, 64 * KIB, 3), .has_padding = true},
	{"race-locations", "races of those", test_programs, TWO_WINDOWS, EPOCH_LOCK_ALL, true, RACE(2), .has_padding = true},
	{"shared", "windows from MPI_Win_allocate_shared", test_programs, {WINDOW_SHARED, WINDOW_SHARED | WINDOW_UNEVEN}, ANY_EPOCH, true, FREE(32, 4 * KIB, 2)},
	{"dynamic-lock-all", "a history, as at first", HISTORY(WINDOW_DYNAMIC, EPOCH_LOCK_ALL)},
	{"dynamic-lock", "the same", HISTORY(WINDOW_DYNAMIC, EPOCH_LOCK)},
	{"dynamic-fence", "the same", HISTORY(WINDOW_DYNAMIC, EPOCH_FENCE)},
	{"attach", "dynamic windows whose memory comes and goes", test_programs,
	 {WINDOW_DYNAMIC | WINDOW_BARE, WINDOW_DYNAMIC | WINDOW_UNEVEN}, ANY_EPOCH, true, FREE(32, 16 * KIB, 4)},
	{"no-check", "epochs that assert MPI_MODE_NOCHECK, among others", test_programs, TWO_WINDOWS, ANY_EPOCH & ~EPOCH_FENCE, BASIC(16, 4 * KIB, 3), .manner = MANNER_NO_CHECK},
	{"groups-ahead", "ranks that post for later epochs than their origins are in", test_programs, TWO_WINDOWS, EPOCH_GROUPS, BASIC(32, 4 * KIB, 3), .manner = MANNER_RUNS_AHEAD},
};
/* clang-format on */

const size_t mpi_test_count = sizeof(mpi_tests) / sizeof(mpi_tests[0]);

_Static_assert(sizeof(mpi_tests) / sizeof(mpi_tests[0]) <= TESTS_MAX, "the settings have room");
