/* The hellos that open a link. Called under the engine's lock. */
#ifndef RT_WIREUP_HELLO_H
#define RT_WIREUP_HELLO_H

#include "prov/state/peer.h"

bool rt_same_secret(const struct rt_secret *first, const struct rt_secret *second);

/* An answer to `offer`, or an offer if that is NULL. `peer` is NULL for the engine itself. */
struct rt_hello rt_hello_make(const struct rt_engine *engine, const struct rt_peer *peer,
			      const struct rt_rail *rail, enum rt_purpose purpose,
			      const struct rt_hello *offer);

/* Adds the proof of the auth_key. */
void rt_hello_seal(const struct rt_engine *engine, struct rt_hello hello,
		   struct rt_cm_data *cm_data);

/* Returns false unless it is of this version, and has the right proof. */
bool rt_hello_read(const struct rt_engine *engine, const struct rt_cm_data *cm_data,
		   struct rt_hello *hello);

/* Fails if the hello comes from a fresh start that knows nothing of this session's numbers. */
bool rt_hello_adopt(struct rt_peer *peer, struct rt_link *link, const struct rt_hello *hello);

/* Starts a link to the peer, or to the engine itself if the purpose is loopback. */
int rt_hello_connect(struct rt_engine *engine, struct rt_peer *peer, struct rt_rail *rail,
		     const struct rt_rail_contact *contact, enum rt_purpose purpose,
		     struct rt_link **link);

/* The rails' `ticket` event. */
uint64_t rt_hello_ticket(void *owner, const struct rt_cm_data *cm_data);

#endif
