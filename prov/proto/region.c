/* The table of regions by key. */
#include "prov/proto/region.h"

#include <rdma/fi_errno.h>

#include "atomics/mapping.h"

void rt_regions_open(struct rt_regions *regions)
{
	*regions = (struct rt_regions){.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
}

void rt_regions_close(struct rt_regions *regions)
{
	rt_table_clear(&regions->by_key);
}

int rt_regions_add(struct rt_regions *regions, struct rt_region *region)
{
	int ret = -FI_ENOKEY;

	pthread_rwlock_wrlock(&regions->lock);
	if (!rt_table_get(&regions->by_key, region->key))
		ret = rt_table_put(&regions->by_key, region->key, region);
	pthread_rwlock_unlock(&regions->lock);
	return ret;
}

void rt_regions_remove(struct rt_regions *regions, const struct rt_region *region)
{
	pthread_rwlock_wrlock(&regions->lock);
	rt_table_remove(&regions->by_key, region->key);
	pthread_rwlock_unlock(&regions->lock);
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
