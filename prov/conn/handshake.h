/* The hellos that open a link, and the events of every rail. */
#ifndef RT_CONN_HANDSHAKE_H
#define RT_CONN_HANDSHAKE_H

#include "prov/state/peer.h"

extern const struct rt_rail_events rt_handshake_events;

/* Starts a link to the peer, or to the engine itself if the purpose is loopback. */
int rt_handshake_open(struct rt_engine *engine, struct rt_peer *peer, struct rt_rail *rail,
		      const struct rt_rail_contact *contact, enum rt_purpose purpose,
		      struct rt_link **link);

/* Takes a link out of use now, and closes it at the end of the pass, when that is safe. */
void rt_handshake_end(struct rt_engine *engine, struct rt_link *link);
size_t rt_handshake_close_ended(struct rt_engine *engine);

#endif
