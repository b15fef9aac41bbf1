/* Calls only PMPI_ names, as ARMCI-MPI does. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
	int one = 1, rank, ranks, *count, is_right;
	MPI_Win window;

	PMPI_Init(NULL, NULL);
	PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
	PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
	PMPI_Win_allocate(sizeof(one), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &count, &window);
	*count = 0;
	PMPI_Win_fence(0, window);
	PMPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
	PMPI_Win_fence(0, window);
	is_right = *count == (rank ? 0 : ranks);
	PMPI_Win_free(&window);
	PMPI_Finalize();
	if (is_right && !rank)
		puts("passed: profiled");
	return !is_right;
}
