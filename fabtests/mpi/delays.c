/* Programs whose critical path is known, since one rank is late. */
#include <stdlib.h>
#include <unistd.h>

#include "fabtests/mpi/job.h"

enum {
	LATE_RANK = 2,
	LARGE = 256 * 1024,
	TICKETS = 50,
};

/* Seconds. */
#define DELAY 2.0
#define PAUSE 0.05
#define CHORE 100e-6
#define BETWEEN_CHORES 4e-3

static void compute(double seconds)
{
	for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
		continue;
}

/* A binomial tree of blocking sends, each matched by MPI_Irecv and MPI_Wait. */
static void reduce_by_hand(int count)
{
	int *sums = job_allocate((size_t)count, sizeof(int)),
	    *more = job_allocate((size_t)count, sizeof(int));
	int bit = 1;

	for (int i = 0; i < count; i++)
		sums[i] = rank + i;
	for (; bit < ranks && !(rank & bit); bit *= 2) {
		MPI_Request request;

		if (rank + bit >= ranks)
			continue;
		MPI_Irecv(more, count, MPI_INT, rank + bit, 0, MPI_COMM_WORLD, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		for (int i = 0; i < count; i++)
			sums[i] += more[i];
	}
	if (rank)
		MPI_Send(sums, count, MPI_INT, rank - bit, 0, MPI_COMM_WORLD);
	for (int i = 0; !rank && i < count; i++)
		expect(sums[i] == ranks * (ranks - 1) / 2 + ranks * i, "sum %d is %d", i, sums[i]);
	free(sums);
	free(more);
}

/* The late rank sleeps. Another sleeps for less at the same time, which is on no critical path. */
void case_late_sender(void)
{
	if (rank == LATE_RANK || rank == 1)
		usleep((useconds_t)((rank == 1 ? DELAY / 2 : DELAY) * 1e6));
	reduce_by_hand(1);
	reduce_by_hand(LARGE);
	MPI_Barrier(MPI_COMM_WORLD);
	job_report_times();
	job_report("none", 0, 0);
}

/* The next rank waits for the late one, and computes for a while when most of the wait is over. */
void case_paused_receiver(void)
{
	int word = 0, is_done = 0;
	MPI_Request request;

	if (rank == LATE_RANK) {
		usleep((useconds_t)(DELAY * 1e6));
		MPI_Send(&word, 1, MPI_INT, LATE_RANK + 1, 0, MPI_COMM_WORLD);
	} else if (rank == LATE_RANK + 1) {
		MPI_Irecv(&word, 1, MPI_INT, LATE_RANK, 0, MPI_COMM_WORLD, &request);
		for (double end = MPI_Wtime() + DELAY * 0.75; !is_done && MPI_Wtime() < end;)
			MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
		compute(PAUSE);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	job_report_times();
	job_report("none", 0, 0);
}

/* The late rank computes, while the others all draw tickets from its window. */
void case_late_target(void)
{
	long *words, one = 1, ticket;
	MPI_Win window = job_open_window(1, sizeof(long), &words);

	if (rank == LATE_RANK)
		compute(DELAY);
	for (int i = 0; rank != LATE_RANK && i < TICKETS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_LONG, LATE_RANK, 0, MPI_SUM, window);
		MPI_Win_flush(LATE_RANK, window);
	}
	job_settle(window);
	expect(*words == (rank == LATE_RANK ? (ranks - 1) * TICKETS : 0), "%ld tickets", *words);
	job_close_window(&window);
	job_report_times();
	job_report("none", 0, 0);
}

/* Polls until all have come, and is interrupted for a moment now and then. */
static void meet_between_chores(void)
{
	double next_chore = 0;
	MPI_Request request;

	MPI_Ibarrier(MPI_COMM_WORLD, &request);
	for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done;) {
		if (MPI_Wtime() < next_chore)
			continue;
		compute(CHORE);
		next_chore = MPI_Wtime() + BETWEEN_CHORES;
	}
}

/* The late rank then draws tickets from one that has been idle, and whose chores hold some up. */
void case_late_origin(void)
{
	long *words, one = 1, ticket, drawn = 0;
	MPI_Win window = job_open_window(1, sizeof(long), &words);

	if (rank == LATE_RANK)
		usleep((useconds_t)(DELAY * 1e6));
	for (double end = MPI_Wtime() + DELAY / 20; rank == LATE_RANK && MPI_Wtime() < end;) {
		MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		expect(ticket == drawn, "ticket %ld is %ld", drawn, ticket);
		drawn++;
	}
	meet_between_chores();
	job_close_window(&window);
	job_report_times();
	job_report("none", 0, 0);
}
