/*
 * The processors of a node as one actor on a mapped region. Every update, from any process, holds
 * the lock of its stripe, which lies in the region's header. fabtests/model/mapped.pml is a model
 * of these rules. Thread-safe.
 */
#ifndef RT_ATOMICS_MAPPED_H
#define RT_ATOMICS_MAPPED_H

#include <errno.h>

#include "atomics/cpu.h"
#include "atomics/token.h"

enum {
	/* An element belongs to the stripe of its first byte, so nobody holds two. */
	RT_MAPPED_STRIPE_SIZE = 16 * 1024
};

struct rt_stripe_lock {
	/* Its holder's token, or 0. */
	_Alignas(64) _Atomic uint64_t holder;
};

/*
 * In shared memory. A header is only ever reused as a header of the same capacity, so an origin
 * that is out of date can at worst take a lock, and then sees that the key has changed.
 */
struct rt_mapped_header {
	/* 0 while there is no region. It is stored after the other fields. */
	_Atomic uint64_t key;
	/* Of the last region that closed here. */
	_Atomic uint64_t closed_key;
	_Atomic uint64_t length;
	/* The address by which origins name the first byte. */
	_Atomic uint64_t base;
	_Atomic uint64_t rights;
	/* From the header to the first byte. */
	_Atomic uint64_t data_offset;
	_Alignas(128) struct rt_stripe_lock locks[];
};

/* A process's view of a region. Constant. */
struct rt_mapped_region {
	struct rt_mapped_header *header;
	uintptr_t start;
	uint64_t key;
	uint64_t base;
	uint64_t length;
	unsigned int rights;
};

static inline size_t rt_mapped_stripe_count(uint64_t length)
{
	return (length + RT_MAPPED_STRIPE_SIZE - 1) / RT_MAPPED_STRIPE_SIZE;
}

static inline bool rt_mapped_is_open(const struct rt_mapped_region *region)
{
	return atomic_load(&region->header->key) == region->key;
}

/* Waits for some microseconds, and takes the lock over if its holder has died. */
bool rt_stripe_lock_contend(struct rt_stripe_lock *lock, uint64_t token);

static inline void rt_stripe_unlock(struct rt_stripe_lock *lock)
{
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

/* Returns as rt_mapped_run. */
static inline int rt_stripe_lock(const struct rt_mapped_region *region, struct rt_stripe_lock *lock)
{
	uint64_t token = rt_token(), nobody = 0;

	if (!token)
		return -ENOLCK;
	if (!atomic_compare_exchange_strong(&lock->holder, &nobody, token) &&
	    !rt_stripe_lock_contend(lock, token))
		return rt_mapped_is_open(region) ? -EAGAIN : -EKEYREJECTED;
	/*
	 * With rt_mapped_close: the owner sees this lock, or this sees that the region is closed.
	 */
	if (rt_mapped_is_open(region))
		return 0;
	rt_stripe_unlock(lock);
	return -EKEYREJECTED;
}

static inline struct rt_stripe_lock *rt_stripe_at(const struct rt_mapped_region *region,
						  uintptr_t address)
{
	return &region->header->locks[(address - region->start) / RT_MAPPED_STRIPE_SIZE];
}

/*
 * Applies the next `length` bytes of a sweep, whose elements start in the region. Stops with
 * -EAGAIN at a stripe that stays locked, -EKEYREJECTED once the region has closed, and -ENOLCK if
 * the process has no token.
 */
int rt_mapped_run(const struct rt_mapped_region *region, struct rt_sweep *sweep, size_t length);

/* The same for one element of which rt_cpu_is_word is true. It is a processor atomic too. */
static inline int rt_mapped_apply_word(const struct rt_mapped_region *region,
				       const struct rt_kernel_set *set,
				       const struct rt_update *update)
{
	struct rt_stripe_lock *lock = rt_stripe_at(region, (uintptr_t)update->target);
	int ret = rt_stripe_lock(region, lock);

	if (ret)
		return ret;
	rt_word_apply(set, update);
	rt_stripe_unlock(lock);
	return 0;
}

/* For its owner. No update starts after this. */
void rt_mapped_close(const struct rt_mapped_region *region);

/* Of a closed region: no living process is still in the middle of an update. */
bool rt_mapped_is_vacant(const struct rt_mapped_region *region);

#endif
