/* A region comes and goes in every engine of its domain, and at the peers that know its key. */
#include "prov/engine/regions.h"

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/conn/zcopy_target.h"
#include "prov/device/gpus.h"
#include "prov/device/loopback.h"
#include "prov/engine/progress.h"
#include "prov/proto/flush.h"
#include "prov/proto/rkey.h"

enum {
	CLOSING_NAP_MICROSECONDS = 20
};

/* A peer's keeper answers within milliseconds, so only a stopped or cut-off one takes this long. */
#define RECALL_TIME (2 * RT_SECOND)

void rt_regions_close(struct rt_regions *regions)
{
	rt_gpus_close(&regions->gpus);
	rt_roster_clear(&regions->roster);
	rt_table_clear(&regions->by_key);
	rt_table_clear(&regions->counted);
}

static bool is_for_nic(const struct rt_regions *regions, const struct rt_region *region)
{
	return regions->has_nic && !region->place && region->length &&
	       (region->rights & RT_RECORD_WRITES);
}

/* The caller holds the engine's lock. */
static int expose(struct rt_engine *engine, const struct rt_region *region)
{
	const struct rt_exposure *exposure;
	int ret = engine->loopback.rail ? rt_loopback_expose(engine, region, &exposure) : 0;

	rt_assert_held(&engine->lock);
	if (ret)
		rt_tell_user(
			"the NIC cannot register %zu bytes at %p: %s; its regions must be mapped, "
			"and within the limit on locked memory",
			region->length, (void *)region->start, fi_strerror(-ret));
	return ret;
}

static int expose_everywhere(struct rt_roster *roster, const struct rt_region *region)
{
	int ret = 0;

	rt_lock(&roster->lock);
	for (size_t i = 0; i < roster->count && !ret; i++) {
		rt_lock(&roster->engines[i]->lock);
		ret = expose(roster->engines[i], region);
		rt_unlock(&roster->engines[i]->lock);
	}
	rt_unlock(&roster->lock);
	return ret;
}

int rt_regions_expose(struct rt_regions *regions, struct rt_engine *engine)
{
	int ret = 0;

	rt_lock(&engine->lock);
	rt_lock(&regions->lock);
	rt_table_each(slot, &regions->by_key) {
		const struct rt_region *region = slot->value;

		if (!ret && is_for_nic(regions, region) && !atomic_load(&region->is_closing))
			ret = expose(engine, region);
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

	ret = expose_everywhere(&regions->roster, region);
	if (ret)
		rt_regions_remove(regions, region);
	return ret;
}

/* Returns true if the engine has no more to do with the region. */
static bool let_go(struct rt_engine *engine, struct rt_region *region, uint64_t deadline)
{
	bool is_free;

	rt_lock(&engine->lock);
	if (atomic_load(&region->jobs)) {
		rt_list_each(node, &engine->peers.all)
			rt_moves_let_go(rt_container(node, struct rt_peer, node), region);
		rt_flush_all(engine);
	}
	is_free = !(atomic_load(&region->was_shown) &&
		    rt_keys_are_remembered(engine, region,
					   !engine->started || rt_now() > deadline)) &&
		  !atomic_load(&region->jobs);
	if (is_free) {
		rt_loopback_conceal(engine, region);
	} else if (engine->started) {
		rt_progress_in_background(engine);
		rt_keeper_rearm(&engine->keeper);
	}
	rt_unlock(&engine->lock);
	return is_free;
}

/* The key may be used again at once, so peers that have looked it up must first forget it. */
void rt_regions_remove(struct rt_regions *regions, struct rt_region *region)
{
	struct rt_roster *roster = &regions->roster;
	uint64_t deadline = rt_now() + RECALL_TIME;

	atomic_store(&region->is_closing, true);
	rt_lock(&roster->lock);
	for (size_t i = 0; i < roster->count; i++) {
		struct rt_engine *engine = roster->engines[i];

		rt_lock(&engine->lock);
		if (engine->target.recent_region == region)
			engine->target.recent_region = NULL;
		if (atomic_load(&region->was_shown))
			rt_keys_recall(engine, region);
		rt_unlock(&engine->lock);
	}
	for (;;) {
		bool is_free = true;

		for (size_t i = 0; i < roster->count; i++)
			is_free &= let_go(roster->engines[i], region, deadline);
		if (is_free)
			break;
		/* A region's counter drives the engines through this roster. */
		rt_unlock(&roster->lock);
		usleep(CLOSING_NAP_MICROSECONDS);
		rt_lock(&roster->lock);
	}
	rt_unlock(&roster->lock);

	rt_lock(&regions->lock);
	rt_table_remove(&regions->by_key, region->key);
	rt_table_remove(&regions->counted, region->key);
	rt_unlock(&regions->lock);
}
