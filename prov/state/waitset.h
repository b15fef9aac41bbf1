/* What completion queues, counters and event queues share: their engines, and their sleepers. */
#ifndef RT_STATE_WAITSET_H
#define RT_STATE_WAITSET_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "prov/base/process.h"
#include "prov/state/engine_set.h"

struct rt_watch {
	struct rt_roster roster;
	/* The engines that it drives: those of `roster`, or a roster that has them all. */
	struct rt_roster *_Atomic driven;
	/* The application makes one call at a time on the domain, so polling need not lock the
	 * roster. */
	bool serialised;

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

int rt_watch_open(struct rt_watch *watch, bool with_fd);
void rt_watch_close(struct rt_watch *watch);

void rt_watch_wake(struct rt_watch *watch);

static inline void rt_watch_notify(struct rt_watch *watch)
{
	if (atomic_load(&watch->sleepers) || atomic_load(&watch->fd_armed))
		rt_watch_wake(watch);
}

#endif
