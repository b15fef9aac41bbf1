/* Cases in which a library's own plain loads and stores could race with the provider's atomics. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "fabtests/mpi/job.h"

enum {
	ROUNDS_MAX = 20,
	/* So many that the library's loop over them outlasts the provider's patience. */
	ELEMENTS = 1 << 19,
	RUN_SECONDS = 3,
};

static double *ones;

/* Returns how many it made. Rank 0 leaves MPI between them, so a progress thread gets its turn. */
static long accumulate_for_a_while(MPI_Datatype strided, MPI_Win window)
{
	long count = 0;

	for (double end = MPI_Wtime() + RUN_SECONDS; MPI_Wtime() < end; count++) {
		if (rank == 1)
			MPI_Accumulate(ones, ELEMENTS, MPI_DOUBLE, 0, 0, ELEMENTS, MPI_DOUBLE,
				       MPI_SUM, window);
		else
			MPI_Accumulate(ones, ELEMENTS / 2, MPI_DOUBLE, 0, 0, 1, strided, MPI_SUM,
				       window);
		MPI_Win_flush(0, window);
		if (!rank && count % 4 == 0)
			usleep(5000);
	}
	return count;
}

/* Rank 1 adds to all of rank 0's elements. The others, rank 0 too, add to every second one. */
void case_mixed(void)
{
	double *sums;
	MPI_Win window = job_open_window(ELEMENTS, sizeof(*sums), &sums);
	long own[2] = {0}, totals[2], wrong = 0;
	MPI_Datatype strided;

	ones = job_allocate(ELEMENTS, sizeof(*ones));
	for (int i = 0; i < ELEMENTS; i++)
		ones[i] = 1;
	MPI_Type_vector(ELEMENTS / 2, 1, 2, MPI_DOUBLE, &strided);
	MPI_Type_commit(&strided);
	own[rank == 1] = accumulate_for_a_while(strided, window);
	job_settle(window);
	MPI_Allreduce(own, totals, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < ELEMENTS && !rank; i++)
		wrong += sums[i] != (double)(totals[1] + (i % 2 ? 0 : totals[0]));
	expect(!wrong, "updates were lost: %ld elements are wrong", wrong);

	MPI_Type_free(&strided);
	job_close_window(&window);
	free(ones);
	job_report("double", own[0] + own[1], own[1] * ELEMENTS);
}

static int64_t swap_if(int64_t expected, int64_t next, MPI_Win window)
{
	int64_t seen;

	MPI_Compare_and_swap(&next, &expected, &seen, MPI_INT64_T, 0, 0, window);
	MPI_Win_flush(0, window);
	return seen;
}

/* Each rank claims rank 0's word while it is free, and must still have it when it gives it back. */
static long claim_for_a_while(MPI_Win window, long *calls)
{
	int64_t self = rank + 1;
	long wins = 0;

	for (double end = MPI_Wtime() + RUN_SECONDS; MPI_Wtime() < end; ++*calls) {
		if (swap_if(0, self, window))
			continue;
		expect(swap_if(self, 0, window) == self, "a compare-and-swap had two winners");
		wins++;
	}
	return wins;
}

/* With more ranks than cores, one may run only while the word's holder does not, and so need more
 * rounds. */
void case_winners(void)
{
	int64_t *word;
	MPI_Win window = job_open_window(1, sizeof(*word), &word);
	long calls = 0, wins = 0, fewest = 0;

	for (int round = 0; round < ROUNDS_MAX && !fewest; round++) {
		wins += claim_for_a_while(window, &calls);
		MPI_Allreduce(&wins, &fewest, 1, MPI_LONG, MPI_MIN, MPI_COMM_WORLD);
	}
	job_settle(window);
	expect(wins, "this rank never won, so there was no race");
	job_close_window(&window);
	job_report("int64", calls + wins, calls + wins);
}
