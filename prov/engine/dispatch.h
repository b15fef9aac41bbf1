/* Puts a peer's frames in sequence, and hands their records to those that act on them. */
#ifndef RT_ENGINE_DISPATCH_H
#define RT_ENGINE_DISPATCH_H

#include "prov/state/peer.h"

void rt_inbound_init(struct rt_peer *peer);

/*
 * Applies the frame, or holds a copy until its turn comes in a pass that may apply it. `link` is
 * the one that it came on if that is up, and otherwise NULL.
 */
void rt_inbound_frame(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size);

/* Applies the held frames whose turn has come, and returns how many. */
size_t rt_inbound_apply_held(struct rt_engine *engine);

/* A job has finished, for which the held frames may have been waiting. */
void rt_inbound_resume(struct rt_peer *peer);

/* The sequence number up to which every frame has arrived, applied or not. */
uint32_t rt_inbound_arrived(const struct rt_peer *peer);

void rt_inbound_forget_link(struct rt_peer *peer, const struct rt_link *link);
void rt_inbound_discard(struct rt_peer *peer);

#endif
