/* What completion queues, counters and event queues share: their engines, and their sleepers. */
#ifndef RT_STATE_WAITSET_H
#define RT_STATE_WAITSET_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "prov/base/process.h"
#include "prov/state/engine_set.h"

struct rt_waitset {
	struct rt_engine_set engine_set;
	/* The engines that it drives: those of `engine_set`, or another set that has them all. */
	struct rt_engine_set *_Atomic driven;
	/*
	 * The application makes one call at a time on the domain, so polling need not lock the
	 * engine set.
	 */
	bool serialised;
	/* The progress thread of a traced engine has completed an operation, or taken over. */
	atomic_bool has_unseen;

	/* Guards `generation`. Taken last. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t generation;
	atomic_uint sleepers;

	/* The application's wait object, or -1. */
	int fd;
	atomic_bool fd_armed;
	struct rt_process_hook hook;
};

int rt_waitset_open(struct rt_waitset *waitset, bool with_fd);
void rt_waitset_close(struct rt_waitset *waitset);

void rt_waitset_wake(struct rt_waitset *waitset);

static RT_INLINE void rt_waitset_notify(struct rt_waitset *waitset)
{
	if (atomic_load(&waitset->sleepers) || atomic_load(&waitset->fd_armed))
		rt_waitset_wake(waitset);
}

#endif
