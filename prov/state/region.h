/* The memory that a domain has opened to its peers. */
#ifndef RT_STATE_REGION_H
#define RT_STATE_REGION_H

#include <stdatomic.h>

#include "atomics/gpu/command.h"
#include "prov/state/counter.h"
#include "prov/state/devices.h"
#include "prov/wire/wire.h"

#define RT_BOTH_RIGHTS (RT_RECORD_READS | RT_RECORD_WRITES)

/* Constant once added, but for its atomic fields. */
struct rt_region {
	uint64_t key;
	uintptr_t start;
	size_t length;
	/* The address by which peers name the first byte. */
	uint64_t base;
	/* RT_RECORD_READS and RT_RECORD_WRITES. */
	unsigned int rights;
	/* RT_PLACE_HOST, or which GPU is its actor. */
	uint8_t place;
	bool is_single_use;
	/* A peer has looked it up. */
	atomic_bool was_looked_up;
	atomic_bool is_closing;
	/* NULL unless its memory is a mapped region's, which Ratchet has allocated. */
	const struct rt_mapped_region *mapped;
	/* mapped/owned.c notes here whether it covers any such memory. */
	_Atomic uint64_t overlap;
	atomic_size_t async_ops;
	/* Counts the requests that write to it, if it is not NULL. */
	struct rt_counter *_Atomic counter;
	/* If it is for a single use: the number of the request that has taken it, or 0. */
	_Atomic uint64_t user;
};

/* All zeros is empty. */
struct rt_regions {
	/* Guards the tables. Taken after an engine's lock. */
	struct rt_lock lock;
	struct rt_table by_key;
	/* Those that have a counter. */
	struct rt_table counted;
	/* An engine uses a region only under its own lock, so removal waits for each in turn. */
	struct rt_engine_set engine_set;
	struct rt_gpus gpus;
	/* The last number given to a request for a single-use region. */
	_Atomic uint64_t last_user;
	/* Constant. */
	struct rt_arena *arena;
	/* The domain is a NIC's. */
	bool has_nic;
};

/* The caller holds the lock of an engine in `engine_set`. */
struct rt_region *rt_regions_find(struct rt_regions *regions, uint64_t key);

static inline bool rt_range_is_inside(uint64_t start, uint64_t size, uint64_t address,
				      uint64_t length)
{
	return address >= start && address - start <= size && length <= size - (address - start);
}

static inline enum rt_nak rt_region_check(const struct rt_region *region, uint64_t address,
					  uint64_t length, unsigned int rights)
{
	if (!rt_range_is_inside(region->base, region->length, address, length))
		return RT_NAK_RANGE;
	return rights & ~region->rights ? RT_NAK_RIGHTS : RT_NAK_NONE;
}

static inline void *rt_region_at(const struct rt_region *region, uint64_t address)
{
	/* A region may start at address 0, so this cannot be pointer arithmetic. */
	return (void *)(region->start + (address - region->base));
}

/* What a peer is told of any host region. */
static inline struct rt_region_facts rt_region_describe(const struct rt_region *region)
{
	return (struct rt_region_facts){.kind = RT_REGION_HOST,
					.misalignment = region->start % RT_GRANULE_SIZE,
					.base = region->base,
					.length = region->length};
}

/* Fails with -FI_EBUSY if it has a counter already, or a peer may be using it through a NIC. */
int rt_regions_bind(struct rt_regions *regions, struct rt_region *region,
		    struct rt_counter *counter);

/* A peer is about to be told of it. A counter is either bound before this, or refused. */
void rt_regions_note_lookup(struct rt_regions *regions, struct rt_region *region);

/* Wakes the threads that wait on the regions' counters. */
void rt_regions_wake_waiters(struct rt_regions *regions);

#endif
