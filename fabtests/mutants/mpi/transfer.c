/* Puts and gets are never changed, but they too need any lock that was put off. */
#include "fabtests/mutants/mpi/window.h"

int MPI_Put(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
	    MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Win win)
{
	int ret = window_take_pending_locks(window_find(win), rank);

	if (ret)
		return ret;
	return PMPI_Put(origin, origin_count, origin_type, rank, displacement, target_count,
			target_type, win);
}

int MPI_Get(void *origin, int origin_count, MPI_Datatype origin_type, int rank,
	    MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Win win)
{
	int ret = window_take_pending_locks(window_find(win), rank);

	if (ret)
		return ret;
	return PMPI_Get(origin, origin_count, origin_type, rank, displacement, target_count,
			target_type, win);
}

int MPI_Rput(const void *origin, int origin_count, MPI_Datatype origin_type, int rank,
	     MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Win win,
	     MPI_Request *request)
{
	int ret = window_take_pending_locks(window_find(win), rank);

	if (ret)
		return ret;
	return PMPI_Rput(origin, origin_count, origin_type, rank, displacement, target_count,
			 target_type, win, request);
}

int MPI_Rget(void *origin, int origin_count, MPI_Datatype origin_type, int rank,
	     MPI_Aint displacement, int target_count, MPI_Datatype target_type, MPI_Win win,
	     MPI_Request *request)
{
	int ret = window_take_pending_locks(window_find(win), rank);

	if (ret)
		return ret;
	return PMPI_Rget(origin, origin_count, origin_type, rank, displacement, target_count,
			 target_type, win, request);
}
