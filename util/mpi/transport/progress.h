/* Keeps Ratchet and the MPI library moving while the other waits. Called under the layer's lock. */
#ifndef UTIL_MPI_TRANSPORT_PROGRESS_H
#define UTIL_MPI_TRANSPORT_PROGRESS_H

#include "util/mpi/abi/library.h"
#include "util/mpi/transport/target.h"

enum {
	/* Of the calls on which a program may be spinning, one in this many makes progress. */
	IDLE_CALLS = 256
};

struct progress {
	/* A communicator of the layer's own, and this process's rank in it. */
	handle_t comm;
	int rank;
	unsigned int idle_calls;
	/* Operations were posted with FI_MORE, and leave at the next poll. */
	bool is_holding;
	/* Some do more than reduce, so a target may be spinning for them. */
	bool is_urgent;
	/* When a local flush last sent what was held. */
	int64_t released_at;
	/* Bytes in the allocations of posted operations. */
	size_t staged;
	/* Nanoseconds, counted only if `is_timed`. */
	bool is_timed;
	uint64_t waited;
};

extern struct progress progress;

/* All zeros at the start of a wait. */
struct wait {
	uint64_t steps;
	int64_t last;
};

/* Polls Ratchet, and takes its completions. */
void progress_poll(void);

/* One round of a wait, in which other threads may have the lock. */
void progress_step(struct wait *wait);

void progress_both(void);

/* For a call with nothing to do. What its program is spinning for may need either library. */
static inline void progress_idle(void)
{
	if (++progress.idle_calls % IDLE_CALLS == 0)
		progress_both();
}

/* Sends what is held, since the application need not call again. */
static inline void progress_release(void)
{
	while (progress.is_holding)
		progress_poll();
}

/*
 * The same, but a stream of reductions leaves in batches. Global Arrays follows each with a local
 * flush, and a system call for each would take most of its time.
 */
void progress_release_soon(void);

/*
 * Has the MPI library poll Ratchet whenever it polls its own transports, if it can. `each_poll` is
 * then called too, with no lock. These two need no lock either.
 */
void progress_hook(void (*each_poll)(void));
void progress_unhook(void);

/* Whether `each_poll` is being called, by a thread that may call MPI. */
bool progress_calls_back(void);

#endif
