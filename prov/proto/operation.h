/* Queueing and completing outgoing operations. Called under the engine's lock. */
#ifndef RT_PROTO_OPERATION_H
#define RT_PROTO_OPERATION_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

void rt_tx_init(struct rt_tx *tx);
void rt_tx_close(struct rt_tx *tx);

static inline struct rt_counter *rt_counter_for(const struct rt_engine *engine, uint64_t flags)
{
	if (flags & (FI_SEND | FI_COLLECTIVE))
		return engine->reports.counters[RT_COUNTED_SEND];
	return engine->reports.counters[flags & FI_READ ? RT_COUNTED_READ : RT_COUNTED_WRITE];
}

static inline enum rt_lane rt_lane_for(const struct rt_peer *peer, uint64_t flags)
{
	return (flags & FI_SEND) && !peer->engine->options.one_lane ? RT_LANE_MESSAGES
								    : RT_LANE_REQUESTS;
}

/* For a short atomic whose record is in a frame. */
void rt_operation_begin_short(struct rt_operation *operation, struct rt_peer *peer,
			      const struct rt_short_atomic *atomic, bool fetches);

/* Puts it in its lane, or behind a fence. */
void rt_operation_enqueue(struct rt_operation *operation);

static RT_INLINE bool rt_peer_has_no_requests_queued(const struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;

	return !outgoing->issuing && rt_list_empty(&outgoing->lanes[RT_LANE_REQUESTS]) &&
	       rt_list_empty(&outgoing->fenced);
}

/* Messages before a fence are yet to arrive, so only frames may carry what follows it. */
static inline bool rt_peer_has_fenced_messages(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	outgoing->has_fenced_messages &= rt_before(peer->outbound.acked, outgoing->fence_position);
	return outgoing->has_fenced_messages;
}

/* Whether anything waits outside the open frame. */
bool rt_peer_has_unsent(const struct rt_peer *peer);

/* One of the peer's operations no longer counts against the transmit depth. */
static inline void rt_operation_uncount(struct rt_peer *peer)
{
	peer->engine->tx.count--;
	peer->outgoing.counted--;
}

/* Counts an operation or a task with these flags, and gives it its completion. */
void rt_operation_report(struct rt_engine *engine, uint64_t flags, void *context, int error,
			 uint8_t nak);

/* Reports and frees the operation. `error` is a positive FI_E* number, or 0. */
void rt_operation_complete(struct rt_operation *operation, int error);

/*
 * Completes up to `limit` of the oldest requests, while they are short atomics that succeeded.
 * Returns how many.
 */
uint32_t rt_operations_complete_short(struct rt_peer *peer, uint32_t limit);

/* The oldest request is a short atomic, and has succeeded. */
void rt_operation_complete_lone_short(struct rt_operation *operation, bool fetches);

void rt_operations_fail_all(struct rt_peer *peer);

/* Writes a line about an operation to the debug log. */
void rt_operation_log(const struct rt_peer *peer, uint64_t flags, const void *context,
		      size_t length, const char *news);

#endif
