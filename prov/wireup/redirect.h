/*
 * Each receive context of a scalable endpoint is an engine with rails of its own. The endpoint's
 * address is that of its redirector, which sends each initiator on to the context that it wants.
 * Called under the engine's lock.
 */
#ifndef RT_WIREUP_REDIRECT_H
#define RT_WIREUP_REDIRECT_H

#include "prov/state/peer.h"

/* Adds the contacts to a redirect. Returns false unless the engine knows that context. */
bool rt_redirect_write(const struct rt_engine *engine, unsigned int context,
		       struct rt_hello *answer);

/* Gives up the peer's links, and connects to the contacts that the answer names. */
void rt_redirect_follow(struct rt_peer *peer, const struct rt_hello *answer);

#endif
