/*
 * Work that cannot be done now, as on a full rail, and that the next pass of progress tries again.
 * Called under the engine's lock.
 */
#ifndef RT_STATE_RETRY_H
#define RT_STATE_RETRY_H

#include "prov/base/list.h"

struct rt_engine;

struct rt_retry {
	struct rt_list node;
	/* It has been taken off the list when this is called. */
	void (*attempt)(struct rt_retry *retry);
};

void rt_retry_later(struct rt_engine *engine, struct rt_retry *retry);

/* Tries each once. */
void rt_retry_all(struct rt_engine *engine);

#endif
