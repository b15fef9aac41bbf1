/* The table of regions by key. */
#include "prov/proto/region.h"

#include <rdma/fi_errno.h>

#include "atomics/mapping.h"
#include "prov/proto/engine.h"

void rt_regions_close(struct rt_regions *regions)
{
	rt_gpus_close(&regions->gpus);
	rt_roster_clear(&regions->roster);
	rt_table_clear(&regions->by_key);
}

int rt_regions_add(struct rt_regions *regions, struct rt_region *region)
{
	int ret = -FI_ENOKEY;

	rt_lock(&regions->lock);
	if (!rt_table_get(&regions->by_key, region->key))
		ret = rt_table_put(&regions->by_key, region->key, region);
	rt_unlock(&regions->lock);
	return ret;
}

void rt_regions_remove(struct rt_regions *regions, const struct rt_region *region)
{
	rt_lock(&regions->lock);
	rt_table_remove(&regions->by_key, region->key);
	rt_unlock(&regions->lock);

	rt_lock(&regions->roster.lock);
	for (size_t i = 0; i < regions->roster.count; i++) {
		struct rt_engine *engine = regions->roster.engines[i];

		rt_lock(&engine->lock);
		if (engine->recent_region == region)
			engine->recent_region = NULL;
		rt_unlock(&engine->lock);
		if (region->place)
			rt_jobs_settle(engine);
	}
	rt_unlock(&regions->roster.lock);
}

struct rt_region *rt_regions_find(struct rt_regions *regions, uint64_t key)
{
	struct rt_region *region;

	rt_lock(&regions->lock);
	region = rt_table_get(&regions->by_key, key);
	rt_unlock(&regions->lock);
	return region;
}

bool rt_region_is_private(struct rt_region *region)
{
	enum rt_sharing sharing = atomic_load_explicit(&region->sharing, memory_order_relaxed);

	if (sharing == RT_SHARING_UNKNOWN) {
		sharing = rt_mapping_is_private(region->start, region->length) ? RT_SHARING_PRIVATE
									       : RT_SHARING_SHARED;
		atomic_store_explicit(&region->sharing, sharing, memory_order_relaxed);
	}
	return sharing == RT_SHARING_PRIVATE;
}
