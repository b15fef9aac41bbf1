/* A small unordered array. */
#include "prov/state/engine_set.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "prov/state/engine.h"

static size_t index_of(const struct rt_engine_set *engine_set, const struct rt_engine *engine)
{
	size_t index = 0;

	while (index < engine_set->count && engine_set->engines[index] != engine)
		index++;
	return index;
}

static int append(struct rt_engine_set *engine_set, struct rt_engine *engine)
{
	struct rt_engine **engines = reallocarray(engine_set->engines, engine_set->count + 1,
						  sizeof(struct rt_engine *));

	if (!engines)
		return -FI_ENOMEM;
	engines[engine_set->count++] = engine;
	engine_set->engines = engines;
	return 0;
}

int rt_engine_set_add(struct rt_engine_set *engine_set, struct rt_engine *engine)
{
	int ret = 0;

	rt_lock(&engine_set->lock);
	if (index_of(engine_set, engine) == engine_set->count)
		ret = append(engine_set, engine);
	rt_unlock(&engine_set->lock);
	return ret;
}

void rt_engine_set_remove(struct rt_engine_set *engine_set, struct rt_engine *engine)
{
	size_t index;

	rt_lock(&engine_set->lock);
	index = index_of(engine_set, engine);
	if (index < engine_set->count)
		engine_set->engines[index] = engine_set->engines[--engine_set->count];
	rt_unlock(&engine_set->lock);
}

void rt_engine_set_forget(struct rt_engine_set *engine_set)
{
	engine_set->count = 0;
	rt_lock_reset(&engine_set->lock);
}

void rt_engine_set_clear(struct rt_engine_set *engine_set)
{
	free(engine_set->engines);
}
