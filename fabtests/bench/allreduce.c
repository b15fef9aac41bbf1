/* Times MPI_Allreduce on the sizes that groups.c does. */
#include <mpi.h>
#include <stdio.h>

#include "util/common/median.h"

enum {
	LARGE = 128 * 1024,
	ROUNDS = 41,
};

static double ones[LARGE], sums[LARGE];

static double measure(int count, int calls)
{
	double times[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		double start = MPI_Wtime();

		for (int i = 0; i < calls; i++)
			MPI_Allreduce(ones, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		times[round] = (MPI_Wtime() - start) * 1e6 / calls;
	}
	return median(times, ROUNDS);
}

int main(int argc, char **argv)
{
	double small, large;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int i = 0; i < LARGE; i++)
		ones[i] = 1;
	small = measure(1, 1000);
	large = measure(LARGE, 20);
	if (!rank)
		printf("MPI_Allreduce: %.2f us for 1 double, %.2f us for %d\n", small, large,
		       LARGE);
	MPI_Finalize();
	return sums[LARGE - 1] != ranks;
}
