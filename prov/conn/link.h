/* The status of a peer's links. Called under the engine's lock. */
#ifndef RT_CONN_LINK_H
#define RT_CONN_LINK_H

#include "prov/state/peer.h"

/* Returns the rail likeliest to reach the contact, among those in the mask, or NULL. */
struct rt_rail *rt_rail_for(const struct rt_engine *engine, const struct rt_rail_contact *contact,
			    uint32_t mask);

/* `peer` is NULL for a link to the engine itself, or from an initiator that is redirected. */
void rt_link_attach(struct rt_peer *peer, struct rt_link *link, enum rt_purpose purpose);

/* Whether the peer can do without this link. */
bool rt_link_is_dispensable(const struct rt_peer *peer, const struct rt_link *link);

/*
 * Takes a link for frames out of use, or loses the peer if it cannot do without. Only marks, so it
 * is safe anywhere.
 */
void rt_link_give_up(struct rt_peer *peer, struct rt_link *link, enum rt_link_status status);

/* Takes a link out of use now, and closes it at the end of the pass, when that is safe. */
void rt_link_end(struct rt_engine *engine, struct rt_link *link);
size_t rt_links_close_ended(struct rt_engine *engine);

/* Writes a line about the link to the debug log. */
void rt_link_log(const struct rt_link *link, const char *news);

#endif
