/* A mutex, and a count of those who wait for it. */
#include "util/mpi/transport/lock.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

bool lock_is_needed;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint waiters;

void lock_take_needed(void)
{
	if (!pthread_mutex_trylock(&mutex))
		return;
	waiters++;
	pthread_mutex_lock(&mutex);
	waiters--;
}

void lock_release_needed(void)
{
	pthread_mutex_unlock(&mutex);
}

bool lock_try(void)
{
	return !lock_is_needed || !pthread_mutex_trylock(&mutex);
}

void lock_give_way(void)
{
	if (waiters)
		sched_yield();
}
