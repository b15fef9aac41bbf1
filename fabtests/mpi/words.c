/* Cases on single words: tickets, a queue lock, and a dynamic window. */
#include <stdint.h>
#include <stdlib.h>

#include "fabtests/mpi/job.h"

enum {
	TICKETS = 1000,
	ACQUISITIONS = 100,
};

static long calls;

static int64_t fetch_and_op(int64_t operand, MPI_Op op, int owner, MPI_Aint place, MPI_Win window)
{
	int64_t fetched;

	MPI_Fetch_and_op(&operand, &fetched, MPI_INT64_T, owner, place, op, window);
	MPI_Win_flush(owner, window);
	calls++;
	return fetched;
}

static void take_tickets(int owner, MPI_Aint place, MPI_Win window)
{
	int64_t *own = job_allocate(TICKETS, sizeof(*own)), total = (int64_t)TICKETS * ranks;
	int64_t *all = job_allocate((size_t)total, sizeof(*all));
	char *seen = job_allocate((size_t)total, 1);

	for (int i = 0; i < TICKETS; i++) {
		own[i] = fetch_and_op(1, MPI_SUM, owner, place, window);
		expect(!i || own[i] > own[i - 1], "ticket %d is not above the one before", i);
	}
	MPI_Allgather(own, TICKETS, MPI_INT64_T, all, TICKETS, MPI_INT64_T, MPI_COMM_WORLD);
	for (int64_t i = 0; i < total; i++)
		expect(all[i] >= 0 && all[i] < total && !seen[all[i]]++,
		       "ticket %lld is out of range or was given twice", (long long)all[i]);
	free(own);
	free(all);
	free(seen);
}

void case_tickets(void)
{
	int64_t *counter;
	MPI_Win window = job_open_window(1, sizeof(*counter), &counter);

	take_tickets(0, 0, window);
	job_settle(window);
	expect(rank || *counter == (int64_t)TICKETS * ranks, "the counter is %lld",
	       (long long)*counter);
	job_close_window(&window);
	job_report("int64", calls, calls);
}

void case_dynamic(void)
{
	int64_t *counter = job_allocate(1, sizeof(*counter));
	int owner = ranks - 1;
	MPI_Aint place;
	MPI_Win window;

	MPI_Win_create_dynamic(window_info, MPI_COMM_WORLD, &window);
	MPI_Win_attach(window, counter, sizeof(*counter));
	MPI_Get_address(counter, &place);
	MPI_Bcast(&place, 1, MPI_AINT, owner, MPI_COMM_WORLD);

	MPI_Win_lock_all(0, window);
	take_tickets(owner, place, window);
	job_settle(window);
	expect(rank != owner || *counter == (int64_t)TICKETS * ranks, "the counter is %lld",
	       (long long)*counter);
	MPI_Win_unlock_all(window);
	MPI_Win_detach(window, counter);
	MPI_Win_free(&window);
	free(counter);
	job_report("int64", calls, calls);
}

/* An MCS lock. Ranks are stored plus one, so that zero is nobody. The tail is at rank 0. */
enum {
	TAIL,
	NEXT,
	WAITING,
	GUARDED,
	WORDS
};

static void acquire(MPI_Win window)
{
	int64_t before;

	fetch_and_op(0, MPI_REPLACE, rank, NEXT, window);
	fetch_and_op(1, MPI_REPLACE, rank, WAITING, window);
	before = fetch_and_op(rank + 1, MPI_REPLACE, 0, TAIL, window);
	if (!before)
		return;
	fetch_and_op(rank + 1, MPI_REPLACE, (int)before - 1, NEXT, window);
	while (fetch_and_op(0, MPI_NO_OP, rank, WAITING, window))
		;
}

static void release(MPI_Win window)
{
	int64_t self = rank + 1, nobody = 0, tail, next;

	MPI_Compare_and_swap(&nobody, &self, &tail, MPI_INT64_T, 0, TAIL, window);
	MPI_Win_flush(0, window);
	calls++;
	if (tail == self)
		return;
	do
		next = fetch_and_op(0, MPI_NO_OP, rank, NEXT, window);
	while (!next);
	fetch_and_op(0, MPI_REPLACE, (int)next - 1, WAITING, window);
}

void case_lock(void)
{
	int64_t *words, value;
	MPI_Win window = job_open_window(WORDS, sizeof(*words), &words);

	/* The increment is a get and a put, so only the lock keeps it whole. */
	for (int i = 0; i < ACQUISITIONS; i++) {
		acquire(window);
		MPI_Get(&value, 1, MPI_INT64_T, 0, GUARDED, 1, MPI_INT64_T, window);
		MPI_Win_flush(0, window);
		value++;
		MPI_Put(&value, 1, MPI_INT64_T, 0, GUARDED, 1, MPI_INT64_T, window);
		MPI_Win_flush(0, window);
		release(window);
	}
	job_settle(window);
	expect(rank || words[GUARDED] == (int64_t)ACQUISITIONS * ranks, "the guarded word is %lld",
	       (long long)words[GUARDED]);
	job_close_window(&window);
	job_report("int64", calls, calls);
}
