/*
 * The rkey cache: what an origin knows about a target's regions. It asks once for each key, so that
 * it can check a request itself before it gives it to a NIC, where a bad one would end the
 * connection. Called under the engine's lock.
 */
#ifndef RT_PROTO_RKEY_H
#define RT_PROTO_RKEY_H

#include "prov/state/peer.h"

/*
 * Returns NULL, having asked, until the peer has answered. The answer lasts until the next call.
 * One of RT_REGION_NONE is given only once, since the key may yet be registered.
 */
const struct rt_region_facts *rt_rkeys_look_up(struct rt_peer *peer, uint64_t key);

/* Returns false if the record breaks the protocol. */
bool rt_rkeys_take_record(struct rt_peer *peer, const struct rt_record *record);

/* Tells every peer that has looked the region up to invalidate its key. */
void rt_rkeys_invalidate(struct rt_engine *engine, const struct rt_region *region);

/* Returns true while one has yet to confirm. With `give_up`, it is no longer expected to. */
bool rt_rkeys_are_cached(struct rt_engine *engine, const struct rt_region *region, bool give_up);

void rt_rkeys_discard(struct rt_peer *peer);

#endif
