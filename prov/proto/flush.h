/* Sends what is waiting for a peer. Called under the engine's lock. */
#ifndef RT_PROTO_FLUSH_H
#define RT_PROTO_FLUSH_H

#include "prov/state/peer.h"

void rt_flush(struct rt_peer *peer);
void rt_flush_marked(struct rt_engine *engine);

/* Flushes every peer that rt_peer_needs_flush has marked. */
static inline void rt_flush_all(struct rt_engine *engine)
{
	if (!rt_list_empty(&engine->pending.unflushed))
		rt_flush_marked(engine);
}

#endif
