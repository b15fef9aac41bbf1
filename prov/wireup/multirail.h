/*
 * Which links carry a peer's frames after first contact: one for each pair of rails. Called under
 * the engine's lock.
 */
#ifndef RT_WIREUP_MULTIRAIL_H
#define RT_WIREUP_MULTIRAIL_H

#include "prov/state/peer.h"

struct rt_listed_rails {
	struct rt_rail_list list;
	struct rt_rail_contact contacts[RT_RAILS_MAX];
};

/* Events of a link for frames. */
void rt_links_up(struct rt_peer *peer, const struct rt_link *link);
void rt_links_down(struct rt_peer *peer, struct rt_link *link, int error);

/* Returns false if the record breaks the protocol. */
bool rt_links_read_list(struct rt_peer *peer, const struct rt_record *record,
			struct rt_listed_rails *rails);

/* Opens links to the listed rails, if this is the side that opens them. */
void rt_links_use_list(struct rt_peer *peer, const struct rt_listed_rails *rails);

/*
 * Tries again, less and less often, to open the links that the peer is without. It is urgent when
 * no other link is heard.
 */
void rt_links_reconnect(struct rt_peer *peer, uint64_t now, bool is_urgent);

#endif
