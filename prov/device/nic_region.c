/*
 * The same bytes may be registered again, by another region, endpoint or process. The NIC is one
 * actor for them all, so the processor may take only bytes that are registered once.
 */
#include "prov/device/nic_region.h"

#include <rdma/fi_errno.h>

#include "atomics/mapping.h"
#include "prov/mapped/owned.h"

/* Guards the list. It is taken after a domain's regions, and before a region's own lock. */
static struct rt_lock lock;
static struct rt_list all = {&all, &all};

static void add_sharer(struct rt_nic_region *nic_region)
{
	rt_lock(&nic_region->lock);
	atomic_fetch_add(&nic_region->sharers, 1);
	rt_unlock(&nic_region->lock);
}

/* A child shares the mapped regions, and may register them. */
static void prepare_fork(void)
{
	rt_lock(&lock);
	rt_list_each(node, &all) {
		struct rt_nic_region *one = rt_container(node, struct rt_nic_region, node);

		if (one->region->mapped)
			add_sharer(one);
	}
}

static void resume_parent(void)
{
	rt_unlock(&lock);
}

static void forget_parents(void)
{
	rt_lock_reset(&lock);
	rt_list_init(&all);
}

/* Later than the constructors, so that a fork takes these locks before theirs. */
static void register_fork_handlers(void)
{
	pthread_atfork(prepare_fork, resume_parent, forget_parents);
}

static bool is_private(const struct rt_region *region)
{
	for (uintptr_t at = region->start; at - region->start < region->length;) {
		struct rt_mapping mapping =
			rt_mapping_search(at, region->length - (at - region->start));

		if (mapping.sharing != RT_SHARING_PRIVATE)
			return false;
		at = mapping.end;
	}
	return true;
}

static bool overlap(const struct rt_region *one, const struct rt_region *other)
{
	return other->start - one->start < one->length || one->start - other->start < other->length;
}

/* Nobody knows its key yet. */
static void add_to_process(struct rt_nic_region *nic_region)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct rt_region *region = nic_region->region;

	pthread_once(&once, register_fork_handlers);
	/* A stripe's lock may be held from the last record. */
	rt_cpu_release(&nic_region->engine->target.cpu);
	atomic_init(&nic_region->sharers, !region->mapped && !is_private(region));
	rt_lock(&lock);
	if (region->mapped && rt_owned_was_forked(region->mapped))
		atomic_fetch_add(&nic_region->sharers, 1);
	rt_list_each(node, &all) {
		struct rt_nic_region *other = rt_container(node, struct rt_nic_region, node);

		if (!overlap(region, other->region))
			continue;
		add_sharer(other);
		atomic_fetch_add(&nic_region->sharers, 1);
	}
	rt_list_append(&all, &nic_region->node);
	rt_unlock(&lock);
}

/* Its key no longer works. */
static void remove_from_process(struct rt_nic_region *nic_region)
{
	rt_lock(&lock);
	rt_list_remove(&nic_region->node);
	rt_list_each(node, &all) {
		struct rt_nic_region *other = rt_container(node, struct rt_nic_region, node);

		if (overlap(nic_region->region, other->region))
			atomic_fetch_sub(&other->sharers, 1);
	}
	rt_unlock(&lock);
}

int rt_nic_region_register(struct rt_nic_region *nic_region)
{
	struct rt_rail *rail = nic_region->engine->loopback.rail;

	if (nic_region->registration.mr)
		return 0;
	return rail->ops->register_memory(
		rail, (void *)nic_region->region->start, nic_region->region->length,
		FI_REMOTE_READ | FI_REMOTE_WRITE, &nic_region->registration);
}

int rt_nic_region_open(struct rt_engine *engine, const struct rt_region *region,
		       struct rt_nic_region **opened)
{
	struct rt_nic_region *nic_region = rt_nic_region_find(engine, region->key);
	int ret;

	rt_assert_held(&engine->lock);
	*opened = nic_region;
	if (nic_region)
		return 0;
	nic_region = calloc(1, sizeof(*nic_region));
	if (!nic_region)
		return -FI_ENOMEM;
	nic_region->engine = engine;
	nic_region->region = region;
	rt_list_init(&nic_region->handover.review.node);
	ret = rt_nic_region_register(nic_region);
	if (!ret)
		ret = rt_table_put(&engine->loopback.regions, region->key, nic_region);
	if (ret) {
		rt_registration_end(&nic_region->registration);
		free(nic_region);
		return ret;
	}
	add_to_process(nic_region);
	*opened = nic_region;
	return 0;
}

static void destroy(struct rt_nic_region *nic_region)
{
	assert(!nic_region->pieces);
	rt_registration_end(&nic_region->registration);
	remove_from_process(nic_region);
	rt_list_remove(&nic_region->handover.review.node);
	rt_table_each(slot, &nic_region->handover.leases)
		free(slot->value);
	rt_table_clear(&nic_region->handover.leases);
	free(nic_region);
}

void rt_nic_region_close(struct rt_engine *engine, const struct rt_region *region)
{
	struct rt_nic_region *nic_region = rt_nic_region_find(engine, region->key);

	if (!nic_region)
		return;
	rt_table_remove(&engine->loopback.regions, region->key);
	destroy(nic_region);
}

void rt_nic_regions_close(struct rt_engine *engine)
{
	rt_table_each(slot, &engine->loopback.regions)
		destroy(slot->value);
	rt_table_clear(&engine->loopback.regions);
}

bool rt_nic_region_enter(struct rt_nic_region *nic_region)
{
	assert(nic_region->handover.custody == RT_CUSTODY_CPU && !nic_region->pieces);
	rt_lock(&nic_region->lock);
	if (!atomic_load(&nic_region->sharers))
		return true;
	rt_unlock(&nic_region->lock);
	return false;
}

void rt_nic_region_leave(struct rt_nic_region *nic_region)
{
	rt_unlock(&nic_region->lock);
}
