/* fi_ratchet_check_mpi: one test is a race in one kind of window and epoch. */
#ifndef UTIL_CHECK_MPI_JOB_H
#define UTIL_CHECK_MPI_JOB_H

#include <mpi.h>

#include "util/consistency/history.h"

enum window_kind {
	WINDOW_ALLOCATED,
	WINDOW_CREATED,
	WINDOW_DYNAMIC
};
enum epoch_kind {
	EPOCH_LOCK_ALL,
	EPOCH_LOCK,
	EPOCH_FENCE
};

struct mpi_test {
	const char *name;
	enum window_kind window;
	enum epoch_kind epoch;
	/* The info accumulate_ordering=none, and accumulate_ops=same_op. */
	bool unordered;
	bool same_op;
	/* Some calls have a strided target datatype. */
	bool strided;
};

struct job {
	int rank;
	int ranks;
	uint64_t seed;
	int64_t duration;
	/* For every window. */
	MPI_Info info;
};

/*
 * Collective. Every rank, the target too, makes calls on rank 0's window. Returns true with the
 * history at rank 0, or false if some rank has a violation of its own, which is then in `verdict`.
 */
bool race_run(const struct job *job, const struct mpi_test *test, struct history *history,
	      struct verdict *verdict);

#endif
