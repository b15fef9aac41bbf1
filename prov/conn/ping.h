/*
 * Tells a busy peer from a lost one, and a slow link from a dead one. A peer's keeper answers pings
 * whatever its application is doing. Only a peer that is in use is watched, and only over a
 * network: the local rail reports every end by itself.
 */
#ifndef RT_CONN_PING_H
#define RT_CONN_PING_H

#include "prov/state/peer.h"

static inline void rt_liveness_watch(struct rt_peer *peer)
{
	rt_list_append_once(&peer->engine->watched, &peer->liveness.node);
}

/* A frame with these flags has come over a network link. */
void rt_liveness_hear(struct rt_link *link, const struct rt_frame_header *header, bool has_records);

/* Pings each link that has answered its last ping. The answers bring the peer's counts too. */
void rt_liveness_ping(struct rt_peer *peer);

/* It has been silent for longer than a peer that is running would be. */
bool rt_liveness_is_overdue(const struct rt_peer *peer);

void rt_liveness_tend(struct rt_engine *engine);

#endif
