/* The engines that use an object. */
#ifndef RT_STATE_ENGINE_SET_H
#define RT_STATE_ENGINE_SET_H

#include <stddef.h>

#include "prov/base/lock.h"

struct rt_engine;

/* All zeros is empty. */
struct rt_engine_set {
	/* Taken before an engine's lock. */
	struct rt_lock lock;
	struct rt_engine **engines;
	size_t count;
};

/* Adding an engine twice adds it once. */
int rt_engine_set_add(struct rt_engine_set *engine_set, struct rt_engine *engine);
void rt_engine_set_remove(struct rt_engine_set *engine_set, struct rt_engine *engine);
void rt_engine_set_clear(struct rt_engine_set *engine_set);

/* In a forked child: the engines are the parent's. */
void rt_engine_set_forget(struct rt_engine_set *engine_set);

#endif
