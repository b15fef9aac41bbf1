/* A region comes and goes in every engine of its domain, and at the peers that know its key. */
#include "prov/engine/regions.h"

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/device/gpus.h"
#include "prov/device/nic_region.h"
#include "prov/engine/progress.h"
#include "prov/mapped/arena.h"
#include "prov/proto/flush.h"
#include "prov/proto/rkey.h"
#include "prov/zcopy/target.h"

enum {
	CLOSING_NAP_MICROSECONDS = 20
};

/*
 * A peer's progress thread answers within milliseconds, so only a stopped or cut-off one takes this
 * long.
 */
#define INVALIDATION_TIME (2 * RT_SECOND)

void rt_regions_close(struct rt_regions *regions)
{
	if (regions->arena)
		rt_arena_close(regions->arena);
	rt_gpus_close(&regions->gpus);
	rt_engine_set_clear(&regions->engine_set);
	rt_table_clear(&regions->by_key);
	rt_table_clear(&regions->counted);
}

static bool is_for_nic(const struct rt_regions *regions, const struct rt_region *region)
{
	return regions->has_nic && !region->place && region->length &&
	       (region->rights & RT_RECORD_WRITES);
}

/* The caller holds the engine's lock. */
static int register_memory(struct rt_engine *engine, const struct rt_region *region)
{
	struct rt_nic_region *nic_region;
	int ret = engine->loopback.rail ? rt_nic_region_open(engine, region, &nic_region) : 0;

	rt_assert_held(&engine->lock);
	if (ret)
		rt_tell_user(
			"the NIC cannot register %zu bytes at %p: %s; its regions must be mapped, "
			"and within the limit on locked memory",
			region->length, (void *)region->start, fi_strerror(-ret));
	return ret;
}

static int register_everywhere(struct rt_engine_set *engine_set, const struct rt_region *region)
{
	int ret = 0;

	rt_lock(&engine_set->lock);
	for (size_t i = 0; i < engine_set->count && !ret; i++) {
		rt_lock(&engine_set->engines[i]->lock);
		ret = register_memory(engine_set->engines[i], region);
		rt_unlock(&engine_set->engines[i]->lock);
	}
	rt_unlock(&engine_set->lock);
	return ret;
}

int rt_regions_register(struct rt_regions *regions, struct rt_engine *engine)
{
	int ret = 0;

	rt_lock(&engine->lock);
	rt_lock(&regions->lock);
	rt_table_each(slot, &regions->by_key) {
		const struct rt_region *region = slot->value;

		if (!ret && is_for_nic(regions, region) && !atomic_load(&region->is_closing))
			ret = register_memory(engine, region);
	}
	rt_unlock(&regions->lock);
	rt_unlock(&engine->lock);
	return ret;
}

int rt_regions_add(struct rt_regions *regions, struct rt_region *region)
{
	int ret = -FI_ENOKEY;

	rt_lock(&regions->lock);
	if (!rt_table_get(&regions->by_key, region->key))
		ret = rt_table_put(&regions->by_key, region->key, region);
	rt_unlock(&regions->lock);
	if (ret || !is_for_nic(regions, region))
		return ret;

	ret = register_everywhere(&regions->engine_set, region);
	if (ret)
		rt_regions_remove(regions, region);
	return ret;
}

/* Returns true if the engine has no more to do with the region. */
static bool release_region(struct rt_engine *engine, struct rt_region *region, uint64_t deadline)
{
	bool is_free;

	rt_lock(&engine->lock);
	if (atomic_load(&region->async_ops)) {
		rt_list_each(node, &engine->peers.all)
			rt_zcopy_release_region(rt_container(node, struct rt_peer, node), region);
		rt_flush_all(engine);
	}
	is_free = !(atomic_load(&region->was_looked_up) &&
		    rt_rkeys_are_cached(engine, region, !engine->started || rt_now() > deadline)) &&
		  !atomic_load(&region->async_ops);
	if (is_free) {
		rt_nic_region_close(engine, region);
	} else if (engine->started) {
		rt_progress_in_background(engine);
		rt_thread_rearm(&engine->thread);
	}
	rt_unlock(&engine->lock);
	return is_free;
}

/* The key may be used again at once, so peers that have looked it up must first invalidate it. */
void rt_regions_remove(struct rt_regions *regions, struct rt_region *region)
{
	struct rt_engine_set *engine_set = &regions->engine_set;
	uint64_t deadline = rt_now() + INVALIDATION_TIME;

	atomic_store(&region->is_closing, true);
	rt_lock(&engine_set->lock);
	for (size_t i = 0; i < engine_set->count; i++) {
		struct rt_engine *engine = engine_set->engines[i];

		rt_lock(&engine->lock);
		if (engine->target.recent_region == region)
			rt_target_set_region(&engine->target, NULL);
		if (atomic_load(&region->was_looked_up))
			rt_rkeys_invalidate(engine, region);
		rt_unlock(&engine->lock);
	}
	for (;;) {
		bool is_free = true;

		for (size_t i = 0; i < engine_set->count; i++)
			is_free &= release_region(engine_set->engines[i], region, deadline);
		if (is_free)
			break;
		/* A region's counter drives the engines through this engine set. */
		rt_unlock(&engine_set->lock);
		usleep(CLOSING_NAP_MICROSECONDS);
		rt_lock(&engine_set->lock);
	}
	rt_unlock(&engine_set->lock);

	rt_lock(&regions->lock);
	rt_table_remove(&regions->by_key, region->key);
	rt_table_remove(&regions->counted, region->key);
	rt_unlock(&regions->lock);
}
