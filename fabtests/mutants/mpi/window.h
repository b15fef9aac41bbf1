/* What the library remembers about each window while a variant is on. */
#ifndef MUTANT_WINDOW_H
#define MUTANT_WINDOW_H

#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum {
	EVERY_RANK = INT_MIN,
	CACHED_LAYOUTS = 64
};

enum ordering {
	ORDERING_FULL,
	ORDERING_PARTIAL,
	ORDERING_NONE
};

/* A call that the application takes for finished and the real library has yet to finish. */
enum debt {
	DEBT_NONE,
	DEBT_WAIT,
	DEBT_UNLOCK_ALL
};

/* One process of the window's group. */
struct peer {
	MPI_Aint bytes;
	MPI_Aint unit;
	atomic_int lock_assertions;
	atomic_bool locked_exclusively;
	/* Whether an update has been made since the last flush or unlock. */
	atomic_bool updated;
	/* Guards the two fields below it. */
	pthread_mutex_t mutex;
	bool lock_pending;
	int lock_type;
};

struct operation_list {
	struct operation *first;
	struct operation *last;
	int length;
};

/* Owned by the list in window.c, from the window's creation until MPI_Win_free. */
struct window {
	struct window *next;
	MPI_Win handle;
	int flavor;
	int rank;
	int size;
	struct peer *peers;
	_Atomic enum ordering ordering;
	atomic_int locks_held;
	atomic_int last_target;
	atomic_uint tests;
	_Atomic enum debt debt;
	_Atomic uint64_t shared_operand;
	/* A window whose locks stand for a library's internal accumulate lock. */
	MPI_Win guard;
	/* Guards the use of guard, the layouts and both lists. */
	pthread_mutex_t mutex;
	/* Duplicates of the target types that were seen first. */
	MPI_Datatype layouts[CACHED_LAYOUTS];
	int layout_count;
	struct operation_list held;
	/* Operations that were sent and whose copies the real library may still be reading. */
	struct operation_list sent;
};

/* Returns NULL for an unknown handle, and always when no variant is on. */
struct window *window_find(MPI_Win handle);
void window_for_each(void (*visit)(struct window *window, void *context), void *context);
bool window_has_rank(const struct window *window, int rank);
/* Pays the window's debt, if any. Takes NULL too. */
void window_settle(struct window *window);
/* Takes the locks on a rank, or on EVERY_RANK, that were put off. Takes NULL too. */
int window_take_pending_locks(struct window *window, int rank);

#pragma GCC visibility pop

#endif
