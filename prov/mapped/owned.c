/* A sorted array. A forked child keeps it, since it keeps the mappings. */
#include "prov/mapped/owned.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

_Atomic uint64_t rt_owned_generation;

/* Guards the array. Taken last. */
static struct rt_lock lock;
static struct entry {
	struct rt_mapped_region region;
	bool was_forked;
} * entries;
static size_t count;

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

static void prepare_fork(void)
{
	hold();
	for (size_t i = 0; i < count; i++)
		entries[i].was_forked = true;
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(prepare_fork, release, release);
}

/* The index of the first region that ends after this address. */
static size_t place_of(uintptr_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (entries[middle].region.start + entries[middle].region.length > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

int rt_owned_add(const struct rt_mapped_region *region)
{
	struct entry *larger;

	hold();
	larger = reallocarray(entries, count + 1, sizeof(*entries));
	if (larger) {
		size_t place;

		entries = larger;
		place = place_of(region->start);
		memmove(&entries[place + 1], &entries[place], (count++ - place) * sizeof(*entries));
		entries[place] = (struct entry){.region = *region};
		rt_owned_generation++;
	}
	release();
	return larger ? 0 : -FI_ENOMEM;
}

void rt_owned_remove(const struct rt_mapped_region *region)
{
	size_t place;

	hold();
	place = place_of(region->start);
	assert(place < count && entries[place].region.header == region->header);
	memmove(&entries[place], &entries[place + 1], (--count - place) * sizeof(*entries));
	rt_owned_generation++;
	release();
}

bool rt_owned_was_forked(const struct rt_mapped_region *region)
{
	size_t place;
	bool was_forked;

	hold();
	place = place_of(region->start);
	was_forked = place < count && entries[place].was_forked;
	release();
	return was_forked;
}

bool rt_owned_find(const struct rt_region *registration, uintptr_t start, size_t length,
		   struct rt_mapped_region *found)
{
	bool exists;
	size_t place;

	if (registration->mapped) {
		*found = *registration->mapped;
		return true;
	}
	hold();
	place = place_of(start);
	exists = place < count && (entries[place].region.start <= start ||
				   entries[place].region.start - start < length);
	if (exists)
		*found = entries[place].region;
	release();
	return exists;
}

bool rt_owned_check_overlap(struct rt_region *registration)
{
	uint64_t generation = atomic_load(&rt_owned_generation);
	uint64_t known = atomic_load_explicit(&registration->overlap, memory_order_relaxed);
	struct rt_mapped_region ignored;

	if (known / 2 != generation) {
		known = 2 * generation + rt_owned_find(registration, registration->start,
						       registration->length, &ignored);
		atomic_store_explicit(&registration->overlap, known, memory_order_relaxed);
	}
	return known % 2;
}
