/* The table of regions by key. */
#include "prov/state/region.h"

#include <rdma/fi_errno.h>

struct rt_region *rt_regions_find(struct rt_regions *regions, uint64_t key)
{
	struct rt_region *region;

	rt_lock(&regions->lock);
	region = rt_table_get(&regions->by_key, key);
	if (region && atomic_load(&region->is_closing))
		region = NULL;
	rt_unlock(&regions->lock);
	return region;
}

int rt_regions_bind(struct rt_regions *regions, struct rt_region *region,
		    struct rt_counter *counter)
{
	int ret = -FI_EBUSY;

	rt_lock(&regions->lock);
	if (!atomic_load(&region->counter) &&
	    !(regions->has_nic && atomic_load(&region->was_looked_up)))
		ret = rt_table_put(&regions->counted, region->key, counter);
	if (!ret)
		atomic_store(&region->counter, counter);
	rt_unlock(&regions->lock);

	/* A request for the region may come to any endpoint of the domain. */
	if (!ret)
		atomic_store(&counter->waitset.driven, &regions->engine_set);
	return ret;
}

void rt_regions_note_lookup(struct rt_regions *regions, struct rt_region *region)
{
	rt_lock(&regions->lock);
	atomic_store(&region->was_looked_up, true);
	rt_unlock(&regions->lock);
}

void rt_regions_wake_waiters(struct rt_regions *regions)
{
	rt_lock(&regions->lock);
	rt_table_each(slot, &regions->counted)
		rt_waitset_notify(&((struct rt_counter *)slot->value)->waitset);
	rt_unlock(&regions->lock);
}
