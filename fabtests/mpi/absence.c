/* Cases in which the target is outside MPI, or waits in a barrier. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/mpi/job.h"

enum {
	ROUNDS = 200,
	PATIENCE_MILLISECONDS = 20000,
};

/* The pretend hosts share this machine, so a file can end a wait without a call to MPI. */
static atomic_int *map_flag(void)
{
	char path[] = "/tmp/ratchet-flag-XXXXXX";
	int file = rank ? -1 : mkstemp(path);
	atomic_int *flag;

	expect(rank || !ftruncate(file, sizeof(*flag)), "cannot make %s", path);
	MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
	if (rank)
		file = open(path, O_RDWR);
	flag = mmap(NULL, sizeof(*flag), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	expect(flag != MAP_FAILED, "cannot map %s", path);
	close(file);
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		unlink(path);
	return flag;
}

static void await_flag(atomic_int *flag, int value)
{
	for (int waited = 0; *flag != value; waited++) {
		expect(waited < PATIENCE_MILLISECONDS,
		       "nothing finished while this rank was outside MPI");
		usleep(1000);
	}
}

static void put_and_get(int64_t value, int owner, MPI_Win window)
{
	int64_t back = -1;

	MPI_Put(&value, 1, MPI_INT64_T, owner, 0, 1, MPI_INT64_T, window);
	MPI_Win_flush(owner, window);
	MPI_Get(&back, 1, MPI_INT64_T, owner, 0, 1, MPI_INT64_T, window);
	MPI_Win_flush(owner, window);
	expect(back == value, "got %lld back, expected %lld", (long long)back, (long long)value);
}

static void count_to(int64_t value, int owner, MPI_Win window)
{
	int64_t one = 1, fetched = -1;

	MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, owner, 0, MPI_SUM, window);
	MPI_Win_flush(owner, window);
	expect(fetched == value - 1, "fetched %lld in round %lld", (long long)fetched,
	       (long long)value);
}

/* Rank 0 works on each of the others in turn. */
static void work_on_others(void (*step)(int64_t, int, MPI_Win), int others_leave)
{
	int64_t *word;
	MPI_Win window = job_open_window(1, sizeof(*word), &word);
	atomic_int *flag = map_flag();

	if (rank && others_leave) {
		++*flag;
		await_flag(flag, ranks);
	} else if (!rank) {
		await_flag(flag, others_leave ? ranks - 1 : 0);
		for (int round = 1; round <= ROUNDS; round++)
			for (int owner = 1; owner < ranks; owner++)
				step(round, owner, window);
		++*flag;
	}
	MPI_Barrier(MPI_COMM_WORLD);
	job_settle(window);
	expect(!rank || *word == ROUNDS, "the word is %lld", (long long)*word);
	job_close_window(&window);
	job_report("int64", rank || step != count_to ? 0 : (long)ROUNDS * (ranks - 1), 0);
}

void case_absent_fetch(void)
{
	work_on_others(count_to, 1);
}

void case_absent_put(void)
{
	work_on_others(put_and_get, 1);
}

void case_barrier_put(void)
{
	work_on_others(put_and_get, 0);
}
