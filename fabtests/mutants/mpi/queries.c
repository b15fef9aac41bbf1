/* Legal variants in what the library says that it offers. */
#include "fabtests/mutants/mpi/variant.h"
#include "fabtests/mutants/mpi/window.h"

static int thread_level_offered(int level)
{
	return variant == VARIANT_THREADS_SERIALIZED && level > MPI_THREAD_SERIALIZED
		       ? MPI_THREAD_SERIALIZED
		       : level;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	int ret = PMPI_Init_thread(argc, argv, thread_level_offered(required), provided);

	if (!ret && provided)
		*provided = thread_level_offered(*provided);
	return ret;
}

int MPI_Query_thread(int *provided)
{
	int ret = PMPI_Query_thread(provided);

	if (!ret)
		*provided = thread_level_offered(*provided);
	return ret;
}

int MPI_Win_get_attr(MPI_Win win, int key, void *value, int *found)
{
	static int separate = MPI_WIN_SEPARATE;
	const struct window *window = window_find(win);
	int ret = PMPI_Win_get_attr(win, key, value, found);

	if (variant == VARIANT_SEPARATE_MODEL && !ret && key == MPI_WIN_MODEL && *found && window &&
	    window->flavor != MPI_WIN_FLAVOR_SHARED)
		*(int **)value = &separate;
	return ret;
}
