/*
 * A peer with automatic progress serves requests promptly only if its thread knows of them. So an
 * origin whose reply is late nudges that thread, and a target that polls pays nothing. Called under
 * the engine's lock.
 */
#ifndef RT_CONN_LATENESS_H
#define RT_CONN_LATENESS_H

#include "prov/state/peer.h"

/* Something may have been sent that the peer must answer. */
static inline void rt_lateness_watch(struct rt_peer *peer)
{
	if ((peer->session.hello_flags & RT_HELLO_AUTOMATIC) && peer->outgoing.active)
		rt_list_append_once(&peer->engine->pending.awaited, &peer->lateness.node);
}

/* Nudges those that are late. */
void rt_lateness_check(struct rt_engine *engine, uint64_t now);

#endif
