/* A saved history whose values do not name their writers is refused, and never misjudged. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/common/test.h"
#include "util/consistency/history.h"

enum {
	SWAPS = 3
};

/* One origin swaps these values in turn into an element that starts as 0. */
static const char *load_swaps(const uint64_t values[SWAPS])
{
	struct element element = {.final = values[SWAPS - 1], .model = MODEL_TOKEN};
	struct operation operations[SWAPS];
	struct history history = {
		{.element_count = 1, .operation_count = SWAPS}, &element, operations};
	int file = memfd_create("history", 0);
	const char *problem;
	char path[64];

	for (uint32_t i = 0; i < SWAPS; i++)
		operations[i] = (struct operation){.seen = i ? values[i - 1] : 0,
						   .written = values[i],
						   .sequence = i,
						   .kind = KIND_SWAP};
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	assert_null(history_save(&history, path));
	problem = history_load(&history, path);
	history_free(&history);
	close(file);
	return problem;
}

static void only_distinct_values_load(void **state)
{
	assert_null(load_swaps((uint64_t[]){1, 2, 3}));
	assert_non_null(load_swaps((uint64_t[]){1, 2, 1}));
	assert_non_null(load_swaps((uint64_t[]){1, 0, 2}));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_distinct_values_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
