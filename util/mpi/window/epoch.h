/* MPI's synchronization calls. Called under the layer's lock. */
#ifndef UTIL_MPI_WINDOW_EPOCH_H
#define UTIL_MPI_WINDOW_EPOCH_H

#include "util/mpi/window/window.h"

/* What must happen before an operation on a target. */
enum access {
	/* The window's epoch decides. */
	ACCESS_NONE,
	ACCESS_AWAITS_POST,
	/* Another thread is waiting for its lock or its post. */
	ACCESS_OPENING,
	ACCESS_OPEN,
};

static inline bool epoch_is_open(const struct window *window, const struct target *target)
{
	return window->is_open_to_all || target->access == ACCESS_OPEN;
}

/* For an operation: waits for what the epoch has left until now, or finds that there is none. */
int epoch_open(struct window *window, struct target *target);

int epoch_fence(struct window *window, int assertions);

int epoch_post(struct window *window, handle_t group, int assertions);
int epoch_start(struct window *window, handle_t group, int assertions);
int epoch_complete(struct window *window);
int epoch_wait(struct window *window);
int epoch_test(struct window *window, int *is_over);

int epoch_lock(struct window *window, int type, int rank, int assertions);
int epoch_unlock(struct window *window, int rank);
int epoch_lock_all(struct window *window, int assertions);
int epoch_unlock_all(struct window *window);

int epoch_flush(struct window *window, int rank, bool is_local);
int epoch_flush_all(struct window *window, bool is_local);
int epoch_sync(void);

/* Returns once no rank will touch this one's part of the window again. */
int epoch_close_window(struct window *window);

#endif
