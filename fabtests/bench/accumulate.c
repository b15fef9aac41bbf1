/* Times MPI_Fetch_and_op and MPI_Accumulate from rank 0 to rank 1, and checks the totals. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	LARGE = 128 * 1024
};

#define SECONDS 0.2

static double ones[LARGE], *sums;
static MPI_Win window;

/* Returns the seconds for each call. A flush follows each `batch` of them. */
static double measure(int count, int batch, int fetch, long *calls)
{
	double start = MPI_Wtime(), fetched;
	long before = *calls;

	while (MPI_Wtime() - start < SECONDS) {
		for (int i = 0; i < batch; i++) {
			if (fetch)
				MPI_Fetch_and_op(ones, &fetched, MPI_DOUBLE, 1, 0, MPI_SUM, window);
			else
				MPI_Accumulate(ones, count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE,
					       MPI_SUM, window);
		}
		MPI_Win_flush(1, window);
		*calls += batch;
	}
	return (MPI_Wtime() - start) / (double)(*calls - before);
}

static void originate(long calls[2])
{
	measure(1, 1, 1, &calls[0]);
	printf("fetch-and-op us %.3f\n", measure(1, 1, 1, &calls[0]) * 1e6);
	printf("accumulate us %.3f\n", measure(1, 1, 0, &calls[0]) * 1e6);
	printf("accumulate-64 M/s %.3f\n", 1e-6 / measure(1, 64, 0, &calls[0]));
	printf("accumulate-1m GB/s %.3f\n", sizeof(ones) * 1e-9 / measure(LARGE, 1, 0, &calls[1]));
}

int main(int argc, char **argv)
{
	long calls[2] = {0, 0};
	int rank, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_allocate(sizeof(ones), sizeof(*ones), MPI_INFO_NULL, MPI_COMM_WORLD, &sums,
			 &window);
	for (int i = 0; i < LARGE; i++) {
		ones[i] = 1;
		sums[i] = 0;
	}
	MPI_Win_lock_all(0, window);
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		originate(calls);
	MPI_Bcast(calls, 2, MPI_LONG, 0, MPI_COMM_WORLD);
	MPI_Win_sync(window);

	for (int i = 0; rank == 1 && i < LARGE; i++)
		wrong += sums[i] != (double)(calls[1] + (i ? 0 : calls[0]));
	if (wrong)
		fprintf(stderr, "accumulate: %d sums are wrong\n", wrong);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	MPI_Finalize();
	return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
