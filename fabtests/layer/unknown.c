/* An MPI library that nobody knows, or with PROGRAM defined, its program. Its handles are wide. */
#include <stdio.h>

#define WINDOW 0x123456789aL

int MPI_Init(int *count, char ***arguments);
int MPI_Win_create_dynamic(long info, long comm, long *window);
int MPI_Win_fence(int assertions, long window);
int MPI_Win_free(long *window);
int MPI_Finalize(void);

#ifdef PROGRAM
int main(void)
{
	long window = 0;

	if (MPI_Init(NULL, NULL) || MPI_Win_create_dynamic(WINDOW, WINDOW, &window) ||
	    MPI_Win_fence(0, window) || MPI_Win_free(&window) || window || MPI_Finalize())
		return 1;
	puts("passed: unknown");
	return 0;
}
#else
#define DEFINE(name, parameters, result) \
	int P##name parameters __attribute__((alias(#name))); \
	int name parameters \
	{ \
		return result; \
	}

int MPI_Comm_rank(long comm, int *rank);
int MPI_Get_library_version(char *version, int *length);

/* clang-format off */
DEFINE(MPI_Init, (int *count, char ***arguments), count || arguments)
DEFINE(MPI_Comm_rank, (long comm, int *rank), *rank = !comm)
DEFINE(MPI_Get_library_version, (char *version, int *length), !(*length = sprintf(version, "Other MPI 1")))
DEFINE(MPI_Win_create_dynamic, (long info, long comm, long *window), (*window = info) != comm)
DEFINE(MPI_Win_fence, (int assertions, long window), assertions || window != WINDOW)
DEFINE(MPI_Win_free, (long *window), (*window -= WINDOW) != 0)
DEFINE(MPI_Finalize, (void), 0)
/* clang-format on */
#endif
