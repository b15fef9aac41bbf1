/* Copies to and from local buffers, any of which may be a GPU's. Called under the engine's lock. */
#ifndef RT_DEVICE_COPIES_H
#define RT_DEVICE_COPIES_H

#include "prov/state/peer.h"

/* The `finish` of an async op that is such a copy. */
void rt_copies_finish(struct rt_engine *engine, const struct rt_async_op *async,
		      const void *result);

/* Copies in bytes that came from `peer`, which may be NULL. They need not outlast the call. */
void rt_copies_scatter(struct rt_engine *engine, struct rt_copies *copies, struct rt_peer *peer,
		       struct rt_cursor *cursor, union rt_places places, const void *from,
		       size_t length);

/* Copies out bytes for `peer`. They are there when the copies have settled. */
void rt_copies_gather(struct rt_copies *copies, struct rt_peer *peer, struct rt_cursor *cursor,
		      union rt_places places, void *to, size_t length);

#endif
