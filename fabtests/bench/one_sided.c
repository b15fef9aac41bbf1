/*
 * MPI's one-sided calls from rank 0 to rank 1, for scripts/compare-mpi. It uses nothing but MPI,
 * checks every sum, and prints each case's median time in microseconds. Usage: one_sided [CASE]...
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/common/clock.h"
#include "util/common/median.h"

enum {
	ORIGIN,
	TARGET,
	ROUNDS = 9,
	ELEMENTS = 128 * 1024,
	BURST = 64,
	PATCH = 64,
	ROW = 512,
};

#define ROUND_TIME (10 * MILLISECOND)

static double ones[ELEMENTS], *memory;
static MPI_Win window;

static void fetch_and_op(void)
{
	long one = 1, old;

	MPI_Fetch_and_op(&one, &old, MPI_LONG, TARGET, ELEMENTS, MPI_SUM, window);
	MPI_Win_flush(TARGET, window);
}

static void accumulate_long(void)
{
	MPI_Accumulate(ones, ELEMENTS, MPI_DOUBLE, TARGET, 0, ELEMENTS, MPI_DOUBLE, MPI_SUM,
		       window);
	MPI_Win_flush(TARGET, window);
}

static void accumulate_patch(void)
{
	MPI_Datatype patch;

	MPI_Type_vector(PATCH, PATCH, ROW, MPI_DOUBLE, &patch);
	MPI_Type_commit(&patch);
	MPI_Accumulate(ones, PATCH * PATCH, MPI_DOUBLE, TARGET, 0, 1, patch, MPI_SUM, window);
	MPI_Type_free(&patch);
	MPI_Win_flush(TARGET, window);
}

static void accumulate_burst(void)
{
	for (int i = 0; i < BURST; i++)
		MPI_Accumulate(ones, 1, MPI_DOUBLE, TARGET, i, 1, MPI_DOUBLE, MPI_SUM, window);
	MPI_Win_flush(TARGET, window);
}

static void lock_update_unlock(void)
{
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
	MPI_Accumulate(ones, 1, MPI_DOUBLE, TARGET, 0, 1, MPI_DOUBLE, MPI_SUM, window);
	MPI_Win_unlock(TARGET, window);
}

static const struct bench_case {
	const char *name;
	void (*step)(void);
	/* What a step adds to the window in all, and how many calls its time is shared among. */
	int sum;
	int calls;
	bool locks_itself;
	/* The target computes for a millisecond between its calls, and is asked at any moment of
	 * it. */
	bool target_computes;
} cases[] = {
	{"fetch-and-op", fetch_and_op, 1, 1, false, false},
	{"accumulate-1m", accumulate_long, ELEMENTS, 1, false, false},
	{"patch", accumulate_patch, PATCH *PATCH, 1, false, false},
	{"burst", accumulate_burst, BURST, BURST, false, false},
	{"lock", lock_update_unlock, 1, 1, true, false},
	{"task", fetch_and_op, 1, 1, false, true},
};

static void compute(int64_t duration)
{
	for (int64_t end = clock_now() + duration; clock_now() < end;)
		continue;
}

static double time_steps(const struct bench_case *one, long steps)
{
	int64_t start = clock_now(), idle = 0;

	for (long i = 0; i < steps; i++) {
		if (one->target_computes) {
			int64_t before = clock_now();

			compute(i * 387 % 1000 * MICROSECOND);
			idle += clock_now() - before;
		}
		one->step();
	}
	return (double)(clock_now() - start - idle) / (double)steps;
}

/* Returns how many steps it has taken. */
static long measure(const struct bench_case *one)
{
	long steps = 4, taken = 2 * steps;
	double times[ROUNDS];

	if (!one->locks_itself)
		MPI_Win_lock_all(0, window);
	time_steps(one, steps);
	steps = (long)(ROUND_TIME / time_steps(one, steps)) + 1;
	if (one->target_computes)
		steps = 20;
	for (int round = 0; round < ROUNDS; round++, taken += steps)
		times[round] = time_steps(one, steps) / one->calls / MICROSECOND;
	if (!one->locks_itself)
		MPI_Win_unlock_all(window);
	printf("%s %.4g\n", one->name, median(times, ROUNDS));
	return taken;
}

static long serve(const struct bench_case *one)
{
	long taken;
	int has_ended = 0;

	while (one->target_computes && !has_ended) {
		compute(MILLISECOND);
		MPI_Iprobe(ORIGIN, 0, MPI_COMM_WORLD, &has_ended, MPI_STATUS_IGNORE);
	}
	MPI_Recv(&taken, 1, MPI_LONG, ORIGIN, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	return taken;
}

/* It leaves the window zeroed. */
static void check(const struct bench_case *one, long taken)
{
	double sum = 0;
	long counter;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
	for (int i = 0; i < ELEMENTS; i++)
		sum += memory[i];
	memcpy(&counter, &memory[ELEMENTS], sizeof(counter));
	memset(memory, 0, (ELEMENTS + 1) * sizeof(*memory));
	MPI_Win_unlock(TARGET, window);
	if (sum + (double)counter != (double)taken * one->sum) {
		fprintf(stderr, "%s: the sum is wrong\n", one->name);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static bool is_chosen(const char *name, char **names)
{
	bool is_named = !*names;

	for (; *names; names++)
		is_named |= !strcmp(name, *names);
	return is_named;
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Win_allocate((ELEMENTS + BURST) * sizeof(double), sizeof(double), MPI_INFO_NULL,
			 MPI_COMM_WORLD, &memory, &window);
	memset(memory, 0, (ELEMENTS + 1) * sizeof(*memory));
	for (int i = 0; i < ELEMENTS; i++)
		ones[i] = 1;
	for (const struct bench_case *one = cases; one < cases + sizeof(cases) / sizeof(*cases);
	     one++) {
		long taken;

		if (!is_chosen(one->name, argv + 1))
			continue;
		MPI_Barrier(MPI_COMM_WORLD);
		if (rank == ORIGIN) {
			taken = measure(one);
			MPI_Send(&taken, 1, MPI_LONG, TARGET, 0, MPI_COMM_WORLD);
		} else if (rank == TARGET) {
			check(one, serve(one));
		}
	}
	MPI_Win_free(&window);
	MPI_Finalize();
	return 0;
}
