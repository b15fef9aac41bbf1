/* Which links carry a peer's frames after first contact: one for each pair of rails. */
#ifndef RT_CONN_MULTIRAIL_H
#define RT_CONN_MULTIRAIL_H

#include "prov/state/peer.h"

/* Tries again, less and less often, to open the links that the peer is without. It is urgent when
 * no other link is heard. */
void rt_links_redial(struct rt_peer *peer, uint64_t now, bool is_urgent);

/* Events of a link for frames. */
void rt_links_up(struct rt_peer *peer, const struct rt_link *link);
void rt_links_down(struct rt_peer *peer, struct rt_link *link, int error);

/* Returns false if the record breaks the protocol. */
bool rt_links_take_list(struct rt_peer *peer, const struct rt_record *record);

/* Returns the rail likeliest to reach the contact, among those in the mask, or NULL. */
struct rt_rail *rt_links_rail_for(const struct rt_engine *engine,
				  const struct rt_rail_contact *contact, uint32_t mask);

#endif
