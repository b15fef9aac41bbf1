/* Point-to-point messages and collectives. */
#include <stdio.h>
#include <stdlib.h>

#include "fabtests/mpi/job.h"

enum {
	LARGEST = 1 << 20,
	UNEXPECTED = 500,
	STARTS = 100,
};

static int value_of(int sender, int index)
{
	return sender * 1000003 + index;
}

static void expect_values(const int *values, int count, int sender, int first)
{
	for (int i = 0; i < count; i++)
		expect(values[i] == value_of(sender, first + i),
		       "value %d of %d from rank %d is wrong", i, count, sender);
}

static void pass_around_ring(const int *sent, int *received, int next, int previous)
{
	for (int count = 0; count <= LARGEST; count = count * 4 + 1) {
		MPI_Request request;
		MPI_Status status;
		int found;

		MPI_Irecv(received, LARGEST, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &request);
		MPI_Ssend(sent, count, MPI_INT, next, 1, MPI_COMM_WORLD);
		MPI_Wait(&request, &status);
		MPI_Get_count(&status, MPI_INT, &found);
		expect(found == count && status.MPI_SOURCE == previous, "wrong status for %d",
		       count);
		expect_values(received, count, previous, 0);
	}
}

static void probe_in_reverse(const int *sent, int *received, int next, int previous)
{
	MPI_Request requests[UNEXPECTED];
	MPI_Status statuses[UNEXPECTED];

	for (int tag = 0; tag < UNEXPECTED; tag++)
		MPI_Isend(sent + tag, tag * 40, MPI_INT, next, tag, MPI_COMM_WORLD, &requests[tag]);
	for (int tag = UNEXPECTED - 1; tag >= 0; tag--) {
		MPI_Message message;
		MPI_Status status;
		int count;

		MPI_Probe(previous, tag, MPI_COMM_WORLD, &status);
		MPI_Get_count(&status, MPI_INT, &count);
		expect(count == tag * 40, "probed %d values under tag %d", count, tag);
		MPI_Mprobe(previous, tag, MPI_COMM_WORLD, &message, &status);
		MPI_Mrecv(received, count, MPI_INT, &message, &status);
		expect_values(received, count, previous, tag);
	}
	MPI_Waitall(UNEXPECTED, requests, statuses);
}

static void cancel_a_receive(int *received, int previous)
{
	MPI_Request request;
	MPI_Status status;
	int cancelled;

	MPI_Irecv(received, 1, MPI_INT, previous, UNEXPECTED, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	expect(cancelled, "a receive that nothing matches was not cancelled");
}

static void run_collectives(int *sent, int *received)
{
	for (int count = 1; count <= LARGEST / ranks; count *= 20) {
		int root = count % ranks;

		MPI_Bcast(rank == root ? sent : received, count, MPI_INT, root, MPI_COMM_WORLD);
		expect_values(rank == root ? sent : received, count, root, 0);

		MPI_Allreduce(sent, received, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
		expect_values(received, count, ranks - 1, 0);

		MPI_Allgather(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
		for (int sender = 0; sender < ranks; sender++)
			expect_values(received + (size_t)sender * count, count, sender, 0);

		MPI_Alltoall(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
		for (int sender = 0; sender < ranks; sender++)
			expect_values(received + (size_t)sender * count, count, sender,
				      rank * count);
	}
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void restart_collectives(int *sent, int *received)
{
	const int counts[] = {1, 5000};
	MPI_Request requests[2];
	MPI_Status statuses[2];

	MPI_Allreduce_init(sent, received, counts[0], MPI_INT, MPI_SUM, MPI_COMM_WORLD,
			   MPI_INFO_NULL, &requests[0]);
	MPI_Allreduce_init(sent + 1, received + 1, counts[1], MPI_INT, MPI_SUM, MPI_COMM_WORLD,
			   MPI_INFO_NULL, &requests[1]);
	for (int start = 0; start < STARTS; start++) {
		for (int i = 0; i < counts[0] + counts[1]; i++)
			sent[i] = rank * start + i;
		MPI_Startall(2, requests);
		/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no MPI_Startall.
		 */
		MPI_Waitall(2, requests, statuses);
		for (int i = 0; i < counts[0] + counts[1]; i++)
			expect(received[i] == ranks * (ranks - 1) / 2 * start + ranks * i,
			       "sum %d of start %d is %d", i, start, received[i]);
	}
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
	if (!rank)
		printf("persistent_starts=%d\n", STARTS);
}
#else
#define restart_collectives(sent, received) ((void)0)
#endif

void case_messages(void)
{
	int *sent = job_allocate(LARGEST, sizeof(int)),
	    *received = job_allocate(LARGEST, sizeof(int));
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	for (int i = 0; i < LARGEST; i++)
		sent[i] = value_of(rank, i);
	pass_around_ring(sent, received, next, previous);
	probe_in_reverse(sent, received, next, previous);
	cancel_a_receive(received, previous);
	run_collectives(sent, received);
	restart_collectives(sent, received);
	free(sent);
	free(received);
	job_report("none", 0, 0);
}
