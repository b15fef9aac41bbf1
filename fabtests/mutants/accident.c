/* Preloaded, it loses a rank's first MPI_Get: a failure that no repetition shows again. */
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>

int MPI_Get(void *buffer, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
	    int target_count, MPI_Datatype target_type, MPI_Win win)
{
	static __typeof__(MPI_Get) *next;

	if (next)
		return next(buffer, count, type, rank, displacement, target_count, target_type,
			    win);
	next = dlsym(RTLD_NEXT, "MPI_Get");
	return MPI_SUCCESS;
}
