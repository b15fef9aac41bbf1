/* fi_ratchet_check_mpi: the job, and its tests. Every rank runs each of them. */
#ifndef UTIL_CHECK_MPI_JOB_H
#define UTIL_CHECK_MPI_JOB_H

#include <mpi.h>

#include "util/consistency/history.h"
#include "util/consistency/settings.h"
#include "util/program/generate.h"

enum {
	RANKS_MAX = HISTORY_ORIGINS_MAX - 1,
	WINDOWS_MAX = 2,
};

/* How a window is made, as bits. The lowest are the orders that its info waives. */
enum window_trait {
	WINDOW_ALLOCATED = 1 << ORDER_COUNT,
	WINDOW_CREATED = WINDOW_ALLOCATED << 1,
	WINDOW_DYNAMIC = WINDOW_CREATED << 1,
	WINDOW_SHARED = WINDOW_DYNAMIC << 1,
	/* Each rank has its own displacement unit, and the communicator reverses the ranks. */
	WINDOW_UNEVEN = WINDOW_SHARED << 1,
	/* The infos accumulate_ops=same_op and no_locks=true. */
	WINDOW_SAME_OP = WINDOW_UNEVEN << 1,
	WINDOW_NO_LOCKS = WINDOW_SAME_OP << 1,
	/* It is dynamic, and each program attaches its own vectors. */
	WINDOW_BARE = WINDOW_NO_LOCKS << 1,
	/* The last rank has no memory in it. */
	WINDOW_LAST_EMPTY = WINDOW_BARE << 1,
	WINDOW_UNORDERED = ALL_ORDERS,
};

/* As bits, so that a test can name several. */
enum epoch {
	EPOCH_LOCK_ALL = 1 << 0,
	EPOCH_LOCK = 1 << 1,
	EPOCH_EXCLUSIVE = 1 << 2,
	EPOCH_FENCE = 1 << 3,
	EPOCH_GROUPS = 1 << 4,
	EPOCHS_PASSIVE = EPOCH_LOCK_ALL | EPOCH_LOCK | EPOCH_EXCLUSIVE,
	EPOCHS_ACTIVE = EPOCH_FENCE | EPOCH_GROUPS,
};

struct job;

struct mpi_test {
	const char *name;
	const char *description;
	/* The verdict is rank 0's. */
	void (*run)(const struct job *job, const struct mpi_test *test, struct verdict *verdict);
	/* The list ends with 0. */
	uint32_t windows[WINDOWS_MAX];
	uint32_t epochs;
	bool has_derived_types;

	/* Of a generated test. */
	bool has_threads;
	/*
	 * It has only the pairs with padding. Many libraries fail on them, so no other test does.
	 */
	bool has_padding;
	struct recipe recipe;
	/* Its time, in quarters of --duration. */
	uint32_t quarters;
	/* A manner of plan.h that only this test has, since it hangs some libraries. */
	uint32_t manner;
};

struct job {
	int rank;
	int ranks;
	uint64_t seed;
	int64_t duration;
	int64_t timeout;
	bool has_threads;
	/* The library's name. */
	const char *subject;
	/* For every window. */
	MPI_Info info;
	struct report_settings settings;
};

extern const struct mpi_test mpi_tests[];
extern const size_t mpi_test_count;

void test_history(const struct job *job, const struct mpi_test *test, struct verdict *verdict);
void test_programs(const struct job *job, const struct mpi_test *test, struct verdict *verdict);
void test_locks(const struct job *job, const struct mpi_test *test, struct verdict *verdict);
void test_relay(const struct job *job, const struct mpi_test *test, struct verdict *verdict);

/* job.c. These are collective, and give the processor away while they wait. */
void job_barrier(void);
void job_add_up(uint64_t counts[], int count);

/* Gives all ranks one rank's verdict, if any is not a pass. Returns whether one was. */
bool job_share_verdict(const struct job *job, struct verdict *verdict);

/* Makes the first error a skip or a violation. `function` may go on with its arguments. */
void job_note_error(int error, const char *function, struct verdict *verdict);

#endif
