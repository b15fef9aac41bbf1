/*
 * First contact: connecting to a peer until a link is up, it has refused, or the timeout is over.
 * The side that accepts a link does not use it before a frame has come on it. So an attempt can be
 * given up and made again at any time, and nothing is lost with it. Called under the engine's lock.
 */
#ifndef RT_WIREUP_CONNECT_H
#define RT_WIREUP_CONNECT_H

#include "prov/state/peer.h"

enum {
	/* For the frames that had arrived on a link to follow the news of its end. */
	RT_SETTLING_PASSES = 8
};

void rt_connect_init(struct rt_peer *peer);
void rt_connect_discard(struct rt_peer *peer);

/*
 * Starts to connect to one receive context at the address. Fails if no attempt could even be made.
 */
int rt_connect_start(struct rt_peer *peer, const struct rt_address *address, uint8_t context);

/* The application has named a peer whose own attempt is under way, and may come to nothing. */
void rt_connect_stand_by(struct rt_peer *peer, const struct rt_address *address, uint8_t context);

/* Starts over on the network, for a peer whose contacts have changed. */
void rt_connect_again(struct rt_peer *peer);

/* Makes the attempts that are due. */
void rt_connect_retry_due(struct rt_engine *engine);

/* The peer's first link is up. */
void rt_connect_succeed(struct rt_peer *peer, const struct rt_link *link);

/* A link for frames has ended before it was up. */
void rt_connect_lose_link(struct rt_peer *peer, struct rt_link *link, int error);

/* Ends the links that a connecting peer has opened, since they belong to an earlier session. */
void rt_connect_forget_offers(struct rt_peer *peer);

#endif
