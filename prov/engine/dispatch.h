/*
 * Puts a peer's frames in sequence, and hands their records to those that act on them. Called under
 * the engine's lock.
 */
#ifndef RT_ENGINE_DISPATCH_H
#define RT_ENGINE_DISPATCH_H

#include "prov/state/peer.h"

/*
 * Applies the frame, or holds a copy until its turn comes in a pass that may apply it. `link` is
 * the one that it came on if that is up, and otherwise NULL.
 */
void rt_dispatch_frame(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size);

/* Applies the held frames whose turn has come, and returns how many. */
size_t rt_dispatch_held(struct rt_engine *engine);

#endif
