/* The locks that make a kernel's plain loads and stores atomic against other appliers. */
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
	int node_fd;
};

int rt_locks_open(struct rt_locks *locks);
void rt_locks_close(struct rt_locks *locks);

/* Excludes this process's other threads. The stripe stays held until another is needed. */
void rt_locks_hold_stripe(struct rt_locks *locks, const void *address);
void rt_locks_release_stripe(struct rt_locks *locks);

/* Excludes the node's other processes, wherever they map the bytes. Death releases it. */
int rt_locks_hold_node(struct rt_locks *locks, const void *address, size_t length);
void rt_locks_release_node(struct rt_locks *locks);

#endif
