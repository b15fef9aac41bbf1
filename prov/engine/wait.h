/* Driving the engines of a queue or a counter, and waiting on them. */
#ifndef RT_ENGINE_WAIT_H
#define RT_ENGINE_WAIT_H

#include <stdbool.h>
#include <stdint.h>

#include "prov/state/waitset.h"

/* Says whether a wait is over. It must be ordered with the change that precedes a notification. */
typedef bool rt_ready(void *argument);

/* Follows each poll, and gives up the processor when this thread keeps finding nothing. */
void rt_waitset_pace(bool found_work);

/*
 * Drives the engines once, and paces. A caller that already has news for the application, as of an
 * operation on a mapped region, is not waiting.
 */
void rt_waitset_progress(struct rt_waitset *waitset, bool has_news);

void rt_waitset_show_traces(struct rt_waitset *waitset);

/*
 * Follows a read of the queue or counter. It may have found what a progress thread completed after
 * the poll, or woken while that thread held the engine. A trace must then end its wait now, before
 * the application goes back to work.
 */
static inline void rt_waitset_after_read(struct rt_waitset *waitset)
{
	if (atomic_load_explicit(&waitset->has_unseen, memory_order_relaxed))
		rt_waitset_show_traces(waitset);
}

/* Drives the engines, and sleeps when they are idle, until `ready` or the deadline. */
bool rt_waitset_wait(struct rt_waitset *waitset, rt_ready *ready, void *argument,
		     uint64_t deadline);

/* Returns true if the caller may sleep until `fd` is readable. */
bool rt_waitset_arm(struct rt_waitset *waitset, rt_ready *ready, void *argument);

#endif
