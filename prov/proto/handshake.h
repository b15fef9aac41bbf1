/* First contact: opening links, admitting peers, and the rest of what rails report. */
#ifndef RT_PROTO_HANDSHAKE_H
#define RT_PROTO_HANDSHAKE_H

#include "prov/proto/peer.h"

extern const struct rt_rail_events rt_handshake_events;

/* Makes the peer, and starts a link on the first rail that can reach it. */
int rt_handshake_connect(struct rt_engine *engine, const struct rt_address *address,
			 struct rt_peer **peer);

#endif
