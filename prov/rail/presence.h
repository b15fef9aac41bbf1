/*
 * What an endpoint shows of itself to its peers on the node, in shared memory that only it writes.
 */
#ifndef RT_RAIL_PRESENCE_H
#define RT_RAIL_PRESENCE_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct rt_presence {
	/* A robust futex of its progress thread, which the kernel marks as that thread ends. */
	_Alignas(128) _Atomic uint32_t thread;
	/* Changes with each poll. */
	_Alignas(128) _Atomic uint32_t pulse;
};

/* The endpoint has closed, or its process has died. */
static inline bool rt_presence_has_ended(const struct rt_presence *presence)
{
	return atomic_load_explicit(&presence->thread, memory_order_relaxed) & FUTEX_OWNER_DIED;
}

#endif
