/*
 * Chooses the link for each frame: the best for a small one, the soonest for a large one. Called
 * under the engine's lock.
 */
#ifndef RT_CONN_STRIPE_H
#define RT_CONN_STRIPE_H

#include "prov/state/peer.h"

enum {
	RT_STRIPED_SIZE = 16 * 1024
};

/* A link has come or gone. Sets the peer's `links.best` and `links.stripes`. */
void rt_stripe_choose_links(struct rt_peer *peer);

/*
 * Returns the link that would deliver so many bytes first, or NULL if all must wait for a link ack.
 */
struct rt_link *rt_stripe_choose(struct rt_peer *peer, size_t size, uint32_t rail_mask);

/* The link has been given bytes, for which the peer will send a link ack. */
void rt_stripe_charge(struct rt_link *link, size_t size);

/* The link has delivered such bytes from the peer. */
void rt_stripe_acknowledge(struct rt_link *link, size_t size);

/* Returns the flags of a frame that is about to leave on the link. */
uint32_t rt_stripe_flags(struct rt_link *link, size_t size);

void rt_stripe_meter_frame(struct rt_link *link, uint32_t flags, size_t size);

#endif
