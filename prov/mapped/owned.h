/*
 * The mapped regions that this process owns, by address. Any registration that covers one, in any
 * domain, must update it under its locks. Thread-safe.
 */
#ifndef RT_MAPPED_OWNED_H
#define RT_MAPPED_OWNED_H

#include "atomics/mapped.h"
#include "prov/state/region.h"

/* Changes with each addition and removal, and is 0 before the first. */
extern _Atomic uint64_t rt_owned_generation;

int rt_owned_add(const struct rt_mapped_region *region);
void rt_owned_remove(const struct rt_mapped_region *region);

/* Whether the process has forked since the region was added, so that a child may have it too. */
bool rt_owned_was_forked(const struct rt_mapped_region *region);

/* Finds the lowest that has any of these bytes of a registration. */
bool rt_owned_find(const struct rt_region *registration, uintptr_t start, size_t length,
		   struct rt_mapped_region *found);

bool rt_owned_check_overlap(struct rt_region *registration);

static RT_INLINE bool rt_owned_overlaps(struct rt_region *registration)
{
	return atomic_load_explicit(&rt_owned_generation, memory_order_acquire) &&
	       rt_owned_check_overlap(registration);
}

#endif
