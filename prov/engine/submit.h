/* The application's data-transfer calls. Each takes the engine's lock, unless it says otherwise. */
#ifndef RT_ENGINE_SUBMIT_H
#define RT_ENGINE_SUBMIT_H

#include "prov/proto/match.h"
#include "prov/state/operation.h"

ssize_t rt_submit(struct rt_engine *engine, const struct rt_post *post);
ssize_t rt_submit_short(struct rt_engine *engine, const struct rt_short_atomic *atomic,
			enum rt_call call);

/* Sends what FI_MORE has held, as a failed call must. Returns `error`. */
ssize_t rt_submit_refuse(struct rt_engine *engine, ssize_t error);

ssize_t rt_submit_receive(struct rt_engine *engine, const struct rt_receive_post *post);

/* For a caller that holds the lock. */
int rt_submit_receive_locked(struct rt_engine *engine, const struct rt_receive_post *post);

void rt_submit_cancel(struct rt_engine *engine, void *context);

#endif
