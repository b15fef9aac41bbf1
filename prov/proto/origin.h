/*
 * The origin's side of RMA and atomics: sending requests in pieces, and taking their replies.
 * Called under the engine's lock.
 */
#ifndef RT_PROTO_ORIGIN_H
#define RT_PROTO_ORIGIN_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

/* Adds the operation's next record. Returns false if there is no room or no credit for it. */
bool rt_origin_emit(struct rt_operation *operation);

/*
 * Adds a request that is one piece, from contiguous buffers, straight to the open frame if there
 * is room. Nothing may be queued ahead of it. The operation needs only what its completion and its
 * results use.
 */
bool rt_origin_emit_at_once(struct rt_operation *operation, const struct rt_post *post);

/* The same for a short atomic, whose operation the caller must then add to the requested ones. */
bool rt_origin_emit_short(struct rt_peer *peer, const struct rt_short_atomic *atomic,
			  enum rt_call call);

/* The same for a run of a list's atomics, each of which is a request of its own. */
bool rt_origin_emit_run(struct rt_operation *operation, const struct rt_listed_atomic *run,
			size_t count);

/* Takes the good results at the start of these records, and returns the bytes used. */
size_t rt_origin_take_results(struct rt_peer *peer, const void *records, size_t size);

/* These return false if the peer broke the protocol. */
bool rt_origin_take_nak(struct rt_peer *peer, const struct rt_record *record);
bool rt_origin_served(struct rt_peer *peer, uint32_t served);

#endif
