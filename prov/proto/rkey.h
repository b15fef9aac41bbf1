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

static inline bool rt_facts_call_long(const struct rt_region_facts *facts, size_t count)
{
	return facts->long_count && count >= facts->long_count;
}

/* Whether the target has recalled the key, and would have a vector of this length in frames. */
bool rt_rkeys_is_for_processor(const struct rt_peer *peer, uint64_t key, size_t count);

/* A long vector has started on the NIC, with a key that has just been looked up. */
void rt_rkeys_tell_of_vector(struct rt_peer *peer, uint64_t key);

/*
 * Nothing is in flight to the peer's NIC, so the invalidations that waited for that are answered.
 */
void rt_rkeys_confirm(struct rt_peer *peer);

/* The NIC's key gives both rights, so only a region that has both can reveal it. */
bool rt_rkeys_may_lease(const struct rt_engine *engine, const struct rt_region *region);

/* Returns false if the record breaks the protocol. */
bool rt_rkeys_take_record(struct rt_peer *peer, const struct rt_record *record);

/* Tells every peer that has looked the region up to invalidate its key. */
void rt_rkeys_invalidate(struct rt_engine *engine, const struct rt_region *region);

/* Returns true while one has yet to confirm. With `give_up`, it is no longer expected to. */
bool rt_rkeys_are_cached(struct rt_engine *engine, const struct rt_region *region, bool give_up);

void rt_rkeys_discard(struct rt_peer *peer);

#endif
