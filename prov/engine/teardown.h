/* The end of a peer, in every part of the engine. Called under the engine's lock. */
#ifndef RT_ENGINE_TEARDOWN_H
#define RT_ENGINE_TEARDOWN_H

#include "prov/state/peer.h"

/* Fails its operations, closes its links and forgets it. */
void rt_peer_free(struct rt_peer *peer);

/* Takes the failing peers a step further, and returns how many have ended. */
size_t rt_peer_reap(struct rt_engine *engine);

#endif
