/* Counts of operations that succeeded and failed. */
#ifndef RT_STATE_COUNTER_H
#define RT_STATE_COUNTER_H

#include "prov/state/waitset.h"

struct rt_counter {
	struct rt_waitset waitset;
	_Atomic uint64_t successes;
	_Atomic uint64_t errors;
};

/* The counter may be NULL. */
static inline void rt_counter_count(struct rt_counter *counter, bool failed)
{
	if (!counter)
		return;
	atomic_fetch_add(failed ? &counter->errors : &counter->successes, 1);
	rt_waitset_notify(&counter->waitset);
}

static inline void rt_counter_add(struct rt_counter *counter, uint64_t successes)
{
	if (!counter || !successes)
		return;
	atomic_fetch_add(&counter->successes, successes);
	rt_waitset_notify(&counter->waitset);
}

#endif
