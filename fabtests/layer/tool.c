/* A profiling tool, which must see all the program's calls and none of the layer's. */
#include <mpi.h>
#include <stdio.h>

static int accumulates, gathers;

int MPI_Accumulate(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
		   MPI_Aint displacement, int count, MPI_Datatype type, MPI_Op op, MPI_Win window)
{
	accumulates++;
	return PMPI_Accumulate(origin, origin_count, origin_type, rank, displacement, count, type,
			       op, window);
}

int MPI_Allgather(const void *sent, int sent_count, MPI_Datatype sent_type, void *received,
		  int count, MPI_Datatype type, MPI_Comm comm)
{
	gathers++;
	return PMPI_Allgather(sent, sent_count, sent_type, received, count, type, comm);
}

int MPI_Finalize(void)
{
	printf("tool_accumulates=%d tool_gathers=%d\n", accumulates, gathers);
	return PMPI_Finalize();
}
