/* A saved history whose values do not name their writers is refused, and never misjudged. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/common/test.h"
#include "util/consistency/history.h"

enum {
	SWAPS = 3
};

static const char *save_and_load(struct history *history)
{
	int file = memfd_create("history", 0);
	const char *problem;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	assert_null(history_save(history, path));
	problem = history_load(history, path);
	history_free(history);
	close(file);
	return problem;
}

/* One origin swaps these values in turn into an element that starts as 0. */
static const char *load_swaps(const uint64_t values[SWAPS])
{
	struct element element = {.final = values[SWAPS - 1], .model = MODEL_TOKEN};
	struct operation operations[SWAPS];
	struct history history = {
		{.element_count = 1, .operation_count = SWAPS}, &element, operations};

	for (uint32_t i = 0; i < SWAPS; i++)
		operations[i] = (struct operation){.seen = i ? values[i - 1] : 0,
						   .written = values[i],
						   .sequence = i,
						   .kind = KIND_SWAP};
	return save_and_load(&history);
}

static void only_distinct_values_load(void **state)
{
	assert_null(load_swaps((uint64_t[]){1, 2, 3}));
	assert_non_null(load_swaps((uint64_t[]){1, 2, 1}));
	assert_non_null(load_swaps((uint64_t[]){1, 0, 2}));
}

/* One origin makes these calls in turn on an element that starts as 0. */
static const char *load_sums(const int64_t addends[SWAPS], struct verdict *verdict)
{
	struct element element = {.model = MODEL_COUNTER};
	struct operation operations[SWAPS];
	struct history history = {
		{.element_count = 1, .operation_count = SWAPS}, &element, operations};

	for (uint32_t i = 0; i < SWAPS; i++) {
		operations[i] = (struct operation){
			element.final, element.final + (uint64_t)addends[i], i, i, 0, 0,
			KIND_FETCH_ADD};
		element.final = operations[i].written;
	}
	history_check(&history, verdict);
	return save_and_load(&history);
}

static void sums_may_not_return_to_a_value(void **state)
{
	struct verdict verdict;

	assert_non_null(load_sums((int64_t[]){1, -1, 1}, &verdict));
	assert_non_null(load_sums((int64_t[]){2, 3, -3}, &verdict));
	assert_null(load_sums((int64_t[]){5, -1, 7}, &verdict));
	assert_true(verdict.outcome < OUTCOME_VIOLATION);
	assert_null(load_sums((int64_t[]){0, 0, 0}, &verdict));
	assert_true(verdict.outcome < OUTCOME_VIOLATION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_distinct_values_load),
		cmocka_unit_test(sums_may_not_return_to_a_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
