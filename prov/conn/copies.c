/* Each pool's objects are twice as large as the last's, and start with its number. */
#include "prov/conn/copies.h"

#include <assert.h>

enum {
	/* Beyond the power of two, for the headers of a copy and its frame. */
	HEADROOM = 256,
	SMALLEST = RT_PIECE_MAX >> (RT_FRAME_COPY_SIZES - 1),
	/* In each pool: what the window of one peer with two links holds. */
	SPARE_BYTES = RT_WINDOW + RT_LANE_WINDOW,
};

void rt_frame_copies_init(struct rt_frame_copies *copies)
{
	for (size_t i = 0; i < RT_FRAME_COPY_SIZES; i++) {
		size_t size = ((size_t)SMALLEST << i) + HEADROOM;

		rt_pool_init(&copies->pools[i], size, rt_min(SPARE_BYTES / size, RT_POOL_SPARES));
	}
}

void rt_frame_copies_close(struct rt_frame_copies *copies)
{
	for (size_t i = 0; i < RT_FRAME_COPY_SIZES; i++)
		rt_pool_drain(&copies->pools[i]);
}

void *rt_frame_copy_get(struct rt_engine *engine, size_t size)
{
	struct rt_pool *pool = engine->frame_copies.pools;
	uint64_t *object;

	assert(sizeof(*object) + size <= RT_PIECE_MAX + HEADROOM);
	while (pool->object_size < sizeof(*object) + size)
		pool++;
	object = rt_pool_get(pool);
	if (!object)
		return NULL;
	*object = (uint64_t)(pool - engine->frame_copies.pools);
	return object + 1;
}

void rt_frame_copy_put(struct rt_engine *engine, void *copy)
{
	uint64_t *object = (uint64_t *)copy - 1;

	rt_pool_put(&engine->frame_copies.pools[*object], object);
}
