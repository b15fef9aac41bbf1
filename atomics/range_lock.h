/*
 * Locks bytes of shared memory against every thread on the node that maps them, at any address and
 * in any namespace. The holder's death releases it, whatever children it has forked.
 */
#ifndef RT_ATOMICS_RANGE_LOCK_H
#define RT_ATOMICS_RANGE_LOCK_H

#include "atomics/mapping.h"
#include "prov/base/list.h"

/* Ranges are locked at offsets below this. */
#define RT_RANGE_LOCK_END (UINT64_C(3) << 61)

/* One thread's hold on one range at a time. It takes a descriptor at its first use. */
struct rt_range_lock {
	int fd;
	/* Among the process's locks that have a descriptor. */
	struct rt_list node;
};

void rt_range_lock_open(struct rt_range_lock *lock);
void rt_range_lock_close(struct rt_range_lock *lock);

/*
 * Waits for a range within the mapping. An unknown mapping could be any, so all are locked for it.
 * Returns 0 or a negative errno.
 */
int rt_range_lock_hold(struct rt_range_lock *lock, const struct rt_mapping *mapping,
		       uintptr_t address, size_t length);
void rt_range_lock_release(struct rt_range_lock *lock);

#endif
