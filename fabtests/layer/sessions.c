/*
 * Has windows in a session. The second is made after the first has gone. With an argument it also
 * calls MPI_Init, and MPI_Finalize while the first window is open.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

#ifdef MPI_SESSION_NULL
static int count_ranks(MPI_Comm comm, bool ends_world)
{
	int one = 1, count = 0, seen = 0;
	MPI_Request request;
	MPI_Win window;

	MPI_Win_create(&count, sizeof(count), 1, MPI_INFO_NULL, comm, &window);
	MPI_Win_lock_all(0, window);
	if (ends_world)
		MPI_Finalize();
	MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
	MPI_Win_flush(0, window);
	MPI_Barrier(comm);
	MPI_Rget(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	return seen;
}

int main(int argc, char **argv)
{
	bool has_world = argc > 1;
	int rank, ranks, is_right;
	MPI_Session session;
	MPI_Group group;
	MPI_Comm comm;

	if (has_world)
		MPI_Init(&argc, &argv);
	MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
	MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
	MPI_Comm_create_from_group(group, "ratchet", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
	MPI_Group_free(&group);
	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &ranks);
	is_right = count_ranks(comm, has_world) == ranks;
	is_right &= count_ranks(comm, false) == ranks;
	MPI_Comm_free(&comm);
	MPI_Session_finalize(&session);
	if (is_right && !rank)
		puts("passed: sessions");
	return !is_right;
}
#else
int main(void)
{
	puts("this library has no sessions");
	return 1;
}
#endif
