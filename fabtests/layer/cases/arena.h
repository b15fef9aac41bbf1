/* What the cases share. They use only MPI, and take any number of ranks from 2 on. */
#ifndef FABTESTS_LAYER_CASES_ARENA_H
#define FABTESTS_LAYER_CASES_ARENA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabtests/mpi/job.h"
#include "util/common/clock.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof(*(array))))
#define NEXT ((rank + 1) % ranks)
#define PREVIOUS ((rank + ranks - 1) % ranks)
#define PATIENCE (30 * SECOND)

#define expect_equal(actual, expected) \
	arena_expect_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)

/* A zeroed window of any flavor, with a unit of one byte. */
struct arena {
	MPI_Win window;
	int flavor;
	void *base;
	size_t bytes;
	/* The displacement at which each rank's memory starts. */
	MPI_Aint *starts;
};

void arena_expect_equal(int64_t actual, int64_t expected, const char *text, const char *file,
			int line);

/* Collective. */
struct arena arena_open(int flavor, size_t bytes, MPI_Comm comm);
void arena_close(struct arena *arena);

/* Calls it with a window of each flavor, and then has rank 0 say that the case has passed. */
void arena_run(const char *name, size_t bytes, void (*test)(struct arena *));
void arena_pass(const char *name);

/* The displacement of a rank's 64-bit word. */
static inline MPI_Aint arena_word(const struct arena *arena, int owner, int index)
{
	return arena->starts[owner] + (MPI_Aint)sizeof(int64_t) * index;
}

/* One word's fetch-and-op, flushed. */
int64_t arena_fetch(const struct arena *arena, int owner, int index, MPI_Op op, int64_t operand);

/* Plain loads of this rank's word, with no call, until it has the value. */
void arena_await(const struct arena *arena, int index, int64_t value);

/* A barrier that yields, since there are more ranks than cores. */
void arena_meet(void);

/* In a passive epoch: each rank may then use its own part with loads and stores. */
void arena_settle(const struct arena *arena);

/* The group of some ranks of MPI_COMM_WORLD. */
MPI_Group arena_group(int count, const int *members);

bool arena_has_provider(void);

void case_calls(void);
void case_requests(void);
void case_two_windows(void);
void case_edges(void);
void case_fences(void);
void case_groups(void);
void case_locks(void);
void case_fairness(void);
void case_crossed_locks(void);
void case_flushes(void);
void case_datatypes(void);
void case_elements(void);
void case_races(void);
void case_attributes(void);
void case_errors(void);
void case_absence(void);
void case_spinning(void);
void case_layer_threads(void);
void case_files(void);
void case_finalize(void);
void case_no_window(void);
void case_many_windows(void);
void case_one_window(void);
void case_shared(void);
void case_spawned(void);
void case_fatal(void);
void case_lost(void);
void case_sleep(void);

#endif
