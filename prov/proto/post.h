/* Admits outgoing operations, and batches them. Called under the engine's lock. */
#ifndef RT_PROTO_POST_H
#define RT_PROTO_POST_H

#include "prov/state/engine.h"
#include "prov/state/operation.h"

/* These return -FI_EAGAIN if a queue is full. */
int rt_post_operation(struct rt_engine *engine, const struct rt_post *post);
int rt_post_short(struct rt_engine *engine, const struct rt_short_atomic *atomic,
		  enum rt_call call);

/* Ignores the queues' limits, and makes no progress. */
int rt_post_for_task(struct rt_engine *engine, const struct rt_post *post);

/* Sends a run of a task's atomics now, as one operation, or returns false. */
bool rt_post_run(struct rt_engine *engine, void *task, const struct rt_listed_atomic *run,
		 size_t count);

#endif
