/* The layer's one lock, which guards all its state. */
#ifndef UTIL_MPI_TRANSPORT_LOCK_H
#define UTIL_MPI_TRANSPORT_LOCK_H

#include <stdbool.h>

/* True under MPI_THREAD_MULTIPLE and with sessions. It changes only while no thread is in the
 * layer. */
extern bool lock_is_needed;

void lock_take_needed(void);
void lock_release_needed(void);

static inline void lock_take(void)
{
	if (lock_is_needed)
		lock_take_needed();
}

static inline void lock_release(void)
{
	if (lock_is_needed)
		lock_release_needed();
}

/* For a callback, in which MPI may hold a lock of its own. */
bool lock_try(void);

/* Called without the lock by a thread that spins, which would otherwise take it back at once. */
void lock_give_way(void);

#endif
