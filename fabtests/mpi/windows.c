/* Cases on windows: each kind, over each group of ranks, in each epoch, and from threads. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "fabtests/mpi/job.h"

enum {
	THREADS = 3,
	ADDITIONS = 50,
	LONG_SUM = 1 << 17,
	LONG_SUMS = 4,
};

enum word {
	SUM,
	OWNER,
	WORDS
};

/* Each member adds 1 at every member, itself too, and tries to claim a word there. */
static void visit(int member, MPI_Win window)
{
	static const int64_t one = 1, nobody = 0;
	static int64_t sums[64], owners[64];

	MPI_Fetch_and_op(&one, &sums[member], MPI_INT64_T, member, SUM, MPI_SUM, window);
	MPI_Compare_and_swap(&one, &nobody, &owners[member], MPI_INT64_T, member, OWNER, window);
}

static void visit_in_each_epoch(MPI_Comm group, const int64_t *words, MPI_Win window)
{
	MPI_Group members;
	int size, self;

	MPI_Comm_size(group, &size);
	MPI_Comm_rank(group, &self);
	MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
	for (int member = 0; member < size; member++)
		visit(member, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

	MPI_Comm_group(group, &members);
	MPI_Win_post(members, 0, window);
	MPI_Win_start(members, 0, window);
	for (int member = 0; member < size; member++)
		visit(member, window);
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	MPI_Group_free(&members);
	MPI_Barrier(group);

	for (int member = 0; member < size; member++) {
		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, member, 0, window);
		visit(member, window);
		MPI_Win_unlock(member, window);
	}
	MPI_Barrier(group);
	MPI_Win_lock(MPI_LOCK_SHARED, self, 0, window);
	expect(words[SUM] == 3L * size && words[OWNER] == 1,
	       "in a group of %d the sum is %lld and the claim %lld", size, (long long)words[SUM],
	       (long long)words[OWNER]);
	MPI_Win_unlock(self, window);
}

static void try_windows(MPI_Comm group, int shares_memory)
{
	int64_t own[WORDS] = {0}, *words;
	MPI_Win window;

	MPI_Win_create(own, sizeof(own), sizeof(*own), window_info, group, &window);
	visit_in_each_epoch(group, own, window);
	MPI_Win_free(&window);
	for (int shared = 0; shared <= shares_memory; shared++) {
		(shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(
			sizeof(own), sizeof(*own), window_info, group, &words, &window);
		words[SUM] = words[OWNER] = 0;
		visit_in_each_epoch(group, words, window);
		MPI_Win_free(&window);
	}
}

void case_windows(void)
{
	try_windows(MPI_COMM_WORLD, 0);
	job_report("none", 0, 0);
}

void case_host_windows(void)
{
	MPI_Comm host;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	try_windows(host, 1);
	MPI_Comm_free(&host);
	job_report("none", 0, 0);
}

void case_own_windows(void)
{
	try_windows(MPI_COMM_SELF, 1);
	job_report("none", 0, 0);
}

/* The epoch is that of one target's lock, and the flush names no target. */
void case_flush_all(void)
{
	int cell = rank + 1, next = (rank + 1) % ranks;
	MPI_Win window;

	MPI_Win_create(&cell, sizeof(cell), sizeof(cell), window_info, MPI_COMM_WORLD, &window);
	MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
	for (int is_local = 0; is_local < 2; is_local++) {
		int seen = 0;

		MPI_Get(&seen, 1, MPI_INT, next, 0, 1, MPI_INT, window);
		(is_local ? MPI_Win_flush_local_all : MPI_Win_flush_all)(window);
		expect(seen == next + 1, "a get held %d after the flush, expected %d", seen,
		       next + 1);
	}
	MPI_Win_unlock(next, window);
	MPI_Win_free(&window);
	job_report("none", 0, 0);
}

/* The runner counts the transfers that these are cut into. */
void case_long_sums(void)
{
	double *sums, *ones = job_allocate(LONG_SUM, sizeof(*ones));
	MPI_Win window = job_open_window(LONG_SUM, sizeof(*sums), &sums);

	for (int i = 0; i < LONG_SUM; i++)
		ones[i] = 1;
	for (int i = 0; i < LONG_SUMS; i++)
		MPI_Accumulate(ones, LONG_SUM, MPI_DOUBLE, (rank + 1) % ranks, 0, LONG_SUM,
			       MPI_DOUBLE, MPI_SUM, window);
	job_settle(window);
	for (int i = 0; i < LONG_SUM; i++)
		expect(sums[i] == LONG_SUMS, "element %d is %g", i, sums[i]);
	job_close_window(&window);
	free(ones);
	job_report("double", LONG_SUMS, (long)LONG_SUMS * LONG_SUM);
}

struct worker {
	pthread_t thread;
	int tag;
	MPI_Win window;
};

static void *add_and_talk(void *argument)
{
	const struct worker *worker = argument;
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	for (int i = 0; i < ADDITIONS; i++) {
		int64_t one = 1, fetched;
		int received;

		MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, next, 0, MPI_SUM, worker->window);
		MPI_Win_flush(next, worker->window);
		MPI_Sendrecv(&i, 1, MPI_INT, next, worker->tag, &received, 1, MPI_INT, previous,
			     worker->tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		expect(received == i, "message %d of thread %d is %d", i, worker->tag, received);
	}
	return NULL;
}

void case_threads(void)
{
	struct worker workers[THREADS];
	int64_t *sum;
	MPI_Win window = job_open_window(1, sizeof(*sum), &sum);

	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){.tag = i, .window = window};
		expect(!pthread_create(&workers[i].thread, NULL, add_and_talk, &workers[i]),
		       "cannot start a thread");
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	job_settle(window);
	expect(*sum == (int64_t)THREADS * ADDITIONS, "the sum is %lld", (long long)*sum);
	job_close_window(&window);
	job_report("int64", (long)THREADS * ADDITIONS, (long)THREADS * ADDITIONS);
}
