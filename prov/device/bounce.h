/*
 * A zero-copy piece whose region is a GPU's. Its origin cannot know that, and a rail is never given
 * device memory, so the piece passes through a buffer on the host. Called under the engine's lock.
 */
#ifndef RT_DEVICE_BOUNCE_H
#define RT_DEVICE_BOUNCE_H

#include "prov/state/peer.h"

void rt_bounces_init(struct rt_pool *bounces);

/* As rt_zcopy_start, but for one piece of a peer at a time. */
void rt_bounce_start(const struct rt_record *record, const struct rt_async_op *async);

#endif
