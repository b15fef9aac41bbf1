/* Decides which offers and answers open a link. Called under the engine's lock. */
#ifndef RT_WIREUP_HANDSHAKE_H
#define RT_WIREUP_HANDSHAKE_H

#include "prov/state/peer.h"

/* The rails' `offered` event. */
int rt_handshake_take_offer(void *owner, struct rt_link *link, const struct rt_cm_data *cm_data,
			    struct rt_cm_data *answer);

/* Returns true if the link may come up. */
bool rt_handshake_take_answer(struct rt_peer *peer, struct rt_link *link,
			      const struct rt_cm_data *answer);

#endif
