/* A tool to preload, which plants a delay in any program: rank 2 sleeps before some barriers. */
#include <mpi.h>
#include <unistd.h>

enum {
	DELAYS = 40,
	BARRIERS_APART = 10,
	DELAY_MICROSECONDS = 250 * 1000,
};

int MPI_Barrier(MPI_Comm comm)
{
	static int barriers;
	int rank;

	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 2 && barriers < DELAYS * BARRIERS_APART && ++barriers % BARRIERS_APART == 0)
		usleep(DELAY_MICROSECONDS);
	return PMPI_Barrier(comm);
}
