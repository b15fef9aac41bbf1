/*
 * Stands in for RDMA when the target cannot do a transfer that its origin has already offered. What
 * follows the transfer waits for it, so the bytes travel in frames outside the sequence: a piece at
 * a time, each answered by the origin. Called under the engine's lock.
 */
#ifndef RT_ZCOPY_RELAY_H
#define RT_ZCOPY_RELAY_H

#include "prov/state/peer.h"

void rt_relay_init(struct rt_peer *peer);

/*
 * As a rail's `rdma`, whose arguments must last until it is done. Returns -FI_EAGAIN while another
 * is under way with this peer.
 */
int rt_relay_start(struct rt_link *link, const struct rt_rdma *rdma, struct rt_rail_work *work);

/* Takes what follows the header of a frame with RT_FRAME_RELAY. */
void rt_relay_take(struct rt_link *link, const void *bytes, size_t size);

/* A link is leaving, or all are if it is NULL. A transfer that is under way on it fails. */
void rt_relay_forget_link(struct rt_peer *peer, const struct rt_link *link);

/* If that work's transfer is under way, it stops, and its `done` is not called. */
void rt_relay_cancel(struct rt_peer *peer, const struct rt_rail_work *work);

#endif
