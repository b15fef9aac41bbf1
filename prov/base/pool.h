/* Recycles objects of one size, so that the steady path does not allocate. Not thread-safe. */
#ifndef RT_BASE_POOL_H
#define RT_BASE_POOL_H

#include <stdlib.h>

enum {
	/* For operations and their like: the default depth of a queue. */
	RT_POOL_SPARES = 4096
};

struct rt_pool {
	void *spare;
	size_t spare_count;
	/*
	 * Objects past this many spares go back to the allocator, so a burst is not kept for ever.
	 */
	size_t spare_limit;
	size_t object_size;
};

static inline void rt_pool_init(struct rt_pool *pool, size_t object_size, size_t spare_limit)
{
	*pool = (struct rt_pool){.spare_limit = spare_limit, .object_size = object_size};
}

/* Returns an uninitialised object, or NULL. */
static inline void *rt_pool_get(struct rt_pool *pool)
{
	void *object = pool->spare;

	if (!object)
		return malloc(pool->object_size);
	pool->spare = *(void **)object;
	pool->spare_count--;
	return object;
}

static inline void rt_pool_put(struct rt_pool *pool, void *object)
{
	if (pool->spare_count == pool->spare_limit) {
		free(object);
		return;
	}
	*(void **)object = pool->spare;
	pool->spare = object;
	pool->spare_count++;
}

static inline void rt_pool_drain(struct rt_pool *pool)
{
	while (pool->spare)
		free(rt_pool_get(pool));
}

#endif
