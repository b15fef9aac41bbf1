/*
 * Four ranks, which wait for each other in every way that a trace must see through. Each step has a
 * late rank, whose delay the path must cross.
 */
#include <mpi.h>
#include <stdint.h>
#include <unistd.h>

enum {
	DELAY_MICROSECONDS = 200 * 1000,
	TICKETS = 50,
	POLLS_PER_CHORE = 50,
	POLLER_MILLISECONDS = 600,
	HALF_MILLISECONDS = 600,
	PAUSE_MILLISECONDS = 60,
};

static MPI_Win window;
static int rank;

static void delay(int late)
{
	if (rank == late)
		usleep(DELAY_MICROSECONDS);
}

static void take_tickets(void)
{
	int64_t one = 1, ticket;

	MPI_Win_lock_all(0, window);
	for (int i = 0; i < TICKETS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 3, MPI_SUM, window);
		MPI_Win_flush(0, window);
	}
	MPI_Win_unlock_all(window);
}

static int meet_again(MPI_Comm comm, int key, void *value, void *extra)
{
	(void)key, (void)value, (void)extra;
	return MPI_Barrier(comm);
}

/* Its ranks are in another order than the world's, and it is used as it is freed. */
static void be_late_for_a_reduction(void)
{
	MPI_Comm reversed;
	int sum, key;

	MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet_again, &key, NULL);
	MPI_Comm_set_attr(reversed, key, NULL);
	delay(2);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, reversed);
	delay(2);
	if (rank == 2)
		MPI_Send(&sum, 1, MPI_INT, 0, 0, reversed);
	if (rank == 3)
		MPI_Recv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, reversed, MPI_STATUS_IGNORE);
	delay(3);
	MPI_Barrier(reversed);
	MPI_Comm_free(&reversed);
}

static void be_late_for_a_fence(void)
{
	MPI_Win_fence(0, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

static void hold_a_lock(void)
{
	if (rank == 2)
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
	MPI_Barrier(MPI_COMM_WORLD);
	delay(2);
	if (rank == 1)
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
	if (rank == 1 || rank == 2)
		MPI_Win_unlock(0, window);
}

static void do_a_chore(void)
{
	for (double end = MPI_Wtime() + 500e-6; MPI_Wtime() < end;)
		continue;
}

static void be_late_for_a_poller(void)
{
	MPI_Request request;
	int word = 0;

	if (rank == 1) {
		usleep(POLLER_MILLISECONDS * 1000);
		MPI_Send(&word, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
	}
	if (rank != 2)
		return;
	MPI_Irecv(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
	for (int polls = 1, is_done = 0; !is_done; polls++) {
		if (polls % POLLS_PER_CHORE)
			usleep(1000);
		else
			do_a_chore();
		MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
	}
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 polls for two halves of a wait, and pauses after each. The send is in the second pause. */
static void be_late_for_one_that_pauses(void)
{
	MPI_Request request;
	int word = 0, is_done = 0;

	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 1) {
		usleep((2 * HALF_MILLISECONDS + 3 * PAUSE_MILLISECONDS / 2) * 1000);
		MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
	}
	if (rank != 0)
		return;
	MPI_Irecv(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
	for (int half = 0; half < 2; half++) {
		for (double end = MPI_Wtime() + HALF_MILLISECONDS / 1e3; MPI_Wtime() < end;)
			if (!is_done)
				MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
		usleep(PAUSE_MILLISECONDS * 1000);
	}
	MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	int64_t *words;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_allocate(8 * sizeof(*words), sizeof(*words), MPI_INFO_NULL, MPI_COMM_WORLD, &words,
			 &window);
	MPI_Win_set_name(window, argv[1]);
	take_tickets();
	be_late_for_one_that_pauses();
	be_late_for_a_reduction();
	be_late_for_a_fence();
	hold_a_lock();
	be_late_for_a_poller();
	delay(2);
	MPI_Win_free(&window);
	MPI_Finalize();
	return 0;
}
