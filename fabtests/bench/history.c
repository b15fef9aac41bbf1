/* Times the history checker on N operations of a correct provider: history N. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/random.h"
#include "util/consistency/workload.h"

enum {
	ORIGINS = 4
};

/* Returns false when the origin's record is full. */
static bool take_turn(struct workload *workload, uint64_t values[ELEMENT_COUNT])
{
	struct verdict verdict;
	struct request request;

	if (!workload_next(workload, workload->next_sequence, &request))
		return false;
	for (unsigned int i = 0; i < request.count; i++)
		request.results[i] = values[request.element + i];
	workload_finish(workload, &request, &verdict);
	for (unsigned int i = 0; i < request.count; i++)
		values[request.element + i] = workload->operations[request.first + i].written;
	return true;
}

static void simulate(struct history *history, size_t count)
{
	static struct workload workloads[ORIGINS];
	uint64_t values[ELEMENT_COUNT], seed = 1;

	workload_initial_values(values);
	workload_open_history(history, values, count);
	for (unsigned int i = 0; i < ORIGINS; i++)
		workloads[i] = (struct workload){
			.origin = i,
			.ingredients =
				USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_MIXED | USE_READS,
			.seed = i,
			.capacity = count / ORIGINS,
			.operations = history->operations + i * (count / ORIGINS),
		};
	for (size_t made = 0; made < count;)
		made += take_turn(&workloads[random_below(&seed, ORIGINS)], values);
	for (unsigned int i = 0; i < ELEMENT_COUNT; i++)
		history->elements[i].final = values[i];
}

int main(int argc, char **argv)
{
	size_t count = parse_number("N", argc > 1 ? argv[1] : "", ORIGINS, HISTORY_OPERATIONS_MAX) /
		       ORIGINS * ORIGINS;
	struct history history = {.header.ordered = true};
	struct verdict verdict;
	struct rusage usage;
	int64_t start;

	simulate(&history, count);
	start = clock_now();
	history_check(&history, &verdict);
	getrusage(RUSAGE_SELF, &usage);
	printf("%zu operations: %.3f s, %ld MiB at the peak, with the history\n", count,
	       (double)(clock_now() - start) / SECOND, usage.ru_maxrss / 1024);
	history_free(&history);
	if (verdict.outcome != OUTCOME_PASS)
		fatal(1, "%s", verdict.sentence);
	return 0;
}
