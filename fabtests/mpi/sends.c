/* Cases on sends that wait, are cancelled or come in a flood, and on a spawned sender. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "fabtests/mpi/job.h"

enum {
	LONG_MESSAGE = 1 << 20,
	FLOOD = 20000,
	HELLO = 4711,
	PATIENCE_MS = 20000,
};

/* Rank 0 receives only after its put has completed at rank 1, which is by then inside the send. */
void case_busy_target(void)
{
	int *cell, *message = job_allocate(LONG_MESSAGE, sizeof(*message));
	MPI_Win window = job_open_window(1, sizeof(*cell), &cell);

	for (int round = 1; round <= 2; round++) {
		int count = round == 1 ? 0 : LONG_MESSAGE;

		if (rank == 0) {
			usleep(100000);
			MPI_Put(&round, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
			MPI_Win_flush(1, window);
			MPI_Recv(message, count, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		} else if (rank == 1) {
			(count ? MPI_Send : MPI_Ssend)(message, count, MPI_INT, 0, 0,
						       MPI_COMM_WORLD);
		}
		job_settle(window);
		expect(rank != 1 || *cell == round, "the cell is %d in round %d", *cell, round);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	job_close_window(&window);
	free(message);
	job_report("none", 0, 0);
}

static volatile sig_atomic_t is_woken;

static void wake(int number)
{
	is_woken = number == SIGUSR1;
}

/* A small send returns while its receiver is outside MPI, where a signal from the sender finds it.
 */
void case_eager(void)
{
	int receiver = getpid(), hello = HELLO;

	signal(SIGUSR1, wake);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 1) {
		MPI_Ssend(&receiver, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
		for (int waited = 0; !is_woken && waited < PATIENCE_MS; waited++)
			usleep(1000);
		expect(is_woken, "a small send waited for its receiver");
		MPI_Recv(&hello, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else if (rank == 0) {
		MPI_Recv(&receiver, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		usleep(100000);
		MPI_Send(&hello, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
		kill(receiver, SIGUSR1);
	}
	job_report("none", 0, 0);
}

/* The send is either cancelled or delivered. */
void case_cancel(void)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	int own, theirs, received = previous;
	MPI_Request request;
	MPI_Status status;

	MPI_Isend(&rank, 1, MPI_INT, next, 0, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &own);
	MPI_Sendrecv(&own, 1, MPI_INT, next, 1, &theirs, 1, MPI_INT, previous, 1, MPI_COMM_WORLD,
		     &status);
	if (!theirs)
		MPI_Recv(&received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, &status);
	expect(received == previous, "the send that was not cancelled delivered %d", received);
	job_report("none", 0, 0);
}

/* More sends than any queue holds, before the first receive. */
void case_flood(void)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
	MPI_Request *requests = job_allocate(FLOOD, sizeof(MPI_Request));
	MPI_Status *statuses = job_allocate(FLOOD, sizeof(*statuses));
	int *sent = job_allocate(FLOOD, sizeof(*sent)), received;

	for (int i = 0; i < FLOOD; i++) {
		sent[i] = i;
		MPI_Isend(&sent[i], 1, MPI_INT, next, 0, MPI_COMM_WORLD, &requests[i]);
	}
	for (int i = 0; i < FLOOD; i++) {
		MPI_Recv(&received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		expect(received == i, "message %d arrived in place of %d", received, i);
	}
	MPI_Waitall(FLOOD, requests, statuses);
	free(sent);
	free(statuses);
	free(requests);
	job_report("none", 0, 0);
}

/* The child runs this case too. */
void case_spawn(void)
{
	char *arguments[] = {"spawn", NULL};
	int hello = HELLO;
	MPI_Comm other;

	MPI_Comm_get_parent(&other);
	if (other != MPI_COMM_NULL) {
		MPI_Ssend(&hello, 1, MPI_INT, 0, 0, other);
		MPI_Comm_disconnect(&other);
		return;
	}
	MPI_Comm_spawn(job_program, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
		       MPI_ERRCODES_IGNORE);
	if (!rank)
		MPI_Recv(&hello, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
	expect(hello == HELLO, "the child sent %d", hello);
	MPI_Comm_disconnect(&other);
	job_report("none", 0, 0);
}
