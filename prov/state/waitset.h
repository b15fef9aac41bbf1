/* What completion queues, counters and event queues share: driving progress, and waiting. */
#ifndef RT_STATE_WAITSET_H
#define RT_STATE_WAITSET_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "prov/base/process.h"
#include "prov/state/engine_set.h"

/* Says whether a wait is over. It must be ordered with the change that precedes a notification. */
typedef bool rt_ready(void *argument);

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

/* Follows each poll, and gives up the processor when this thread keeps finding nothing. */
void rt_watch_pace(bool found_work);

/* Drives the engines once, and paces. */
void rt_watch_progress(struct rt_watch *watch);

/* Drives the engines, and sleeps when they are idle, until `ready` or the deadline. */
bool rt_watch_wait(struct rt_watch *watch, rt_ready *ready, void *argument, uint64_t deadline);

/* Returns true if the caller may sleep until `fd` is readable. */
bool rt_watch_arm(struct rt_watch *watch, rt_ready *ready, void *argument);

void rt_watch_wake(struct rt_watch *watch);

static inline void rt_watch_notify(struct rt_watch *watch)
{
	if (atomic_load(&watch->sleepers) || atomic_load(&watch->fd_armed))
		rt_watch_wake(watch);
}

#endif
