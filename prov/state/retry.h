/* Something that a full rail refused, and that every pass of progress tries again. */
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
