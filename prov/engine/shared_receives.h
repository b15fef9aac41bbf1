/* Receives that any of several engines may take. Unmatched messages stay with their engine. */
#ifndef RT_ENGINE_SHARED_RECEIVES_H
#define RT_ENGINE_SHARED_RECEIVES_H

#include "prov/proto/match.h"

void rt_shared_receives_open(struct rt_shared_receives *shared);
void rt_shared_receives_close(struct rt_shared_receives *shared);

/*
 * Before the engine starts. `flags` are added to each receive that it takes. Fails with -FI_EINVAL
 * if the other members have another address table.
 */
int rt_shared_receives_join(struct rt_shared_receives *shared, struct rt_engine *engine,
			    uint64_t flags);
void rt_shared_receives_leave(struct rt_shared_receives *shared, struct rt_engine *engine);

ssize_t rt_shared_receives_post(struct rt_shared_receives *shared,
				const struct rt_receive_post *post);
void rt_shared_receives_cancel(struct rt_shared_receives *shared, void *context);

#endif
