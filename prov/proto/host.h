/*
 * The target's processor on pieces that may be done in several goes: those with a layout, and those
 * that touch a mapped region, whose locks a stopped origin may hold. The pieces have passed their
 * checks, in the engine's recent region. Called under the engine's lock.
 */
#ifndef RT_PROTO_HOST_H
#define RT_PROTO_HOST_H

#include "prov/base/layout.h"
#include "prov/conn/outbound.h"

/* These addresses lie in one mapped region, or touch none. */
bool rt_host_is_uniform(struct rt_region *region, uint64_t address, size_t span);

/*
 * These apply the piece from `*done` on, and send its results. They return false if the rest must
 * wait for a lock, and the peer is then resumed later. Otherwise they set `*nak`.
 */

/* For a contiguous atomic. */
bool rt_host_serve_atomic(struct rt_peer *peer, const struct rt_record *record, size_t *done,
			  enum rt_nak *nak);

/* The walk is over memory, and stays within a uniform span at `start`. */
bool rt_host_serve_layout(struct rt_peer *peer, const struct rt_record *record,
			  struct rt_walk *walk, uintptr_t start, size_t span, size_t *done,
			  enum rt_nak *nak);

/* Returns where the next results of the request being served go, or NULL if the peer is broken. */
static RT_INLINE uint8_t *rt_host_add_result(struct rt_peer *peer, uint32_t length)
{
	struct rt_record reply = {.head = {.type = RT_RECORD_RESULT, .length = length},
				  .request = peer->incoming.served};

	return rt_outbound_reply(peer, &reply);
}

#endif
