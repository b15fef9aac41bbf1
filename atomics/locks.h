/* The locks that make a kernel's plain loads and stores atomic against this process's threads. */
#ifndef RT_ATOMICS_LOCKS_H
#define RT_ATOMICS_LOCKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An element belongs to the stripe of its first byte. */
enum {
	RT_STRIPE_SIZE = 64 * 1024
};

/* One thread's hold on the locks. It holds at most one stripe, so holders cannot deadlock. */
struct rt_locks {
	atomic_bool *stripe;
};

/* The stripe stays held until another is needed. A forked child finds every stripe free. */
void rt_locks_hold_stripe(struct rt_locks *locks, const void *address);
void rt_locks_release_stripe(struct rt_locks *locks);

#endif
