/* Each test and each store here counts: fabtests/bench/instructions.c holds the budget. */
#include "prov/engine/fast_path.h"

#include "prov/conn/lateness.h"
#include "prov/mapped/key.h"
#include "prov/mapped/owned.h"
#include "prov/proto/operation.h"
#include "prov/proto/rma_event.h"
#include "prov/rail/local/local.h"
#include "prov/wireup/peers.h"

enum {
	WORD = sizeof(uint64_t),
	HEADER_SIZE = sizeof(struct rt_frame_header),
	/* Its head, key, address and operand. A read has no operand. */
	REQUEST_SIZE = 4 * WORD,
	/* Its head, the request's number and the value. */
	RESULT_SIZE = 3 * WORD,
};

/* Nothing else is waiting to go in the next frame or its header, and the ring has room. */
static RT_INLINE bool can_send_line(struct rt_peer *peer)
{
	const struct rt_outbound *outbound = &peer->outbound;

	return !((uintptr_t)outbound->link | outbound->backlog_count |
		 peer->async_ops.from_record_count) &&
	       !outbound->flags && outbound->sequence - outbound->acked < RT_LANE_WINDOW / 2 &&
	       rt_ring_has_line(&rt_local_link_of(peer->links.fast)->writer);
}

static RT_INLINE void send_line(struct rt_peer *peer, const uint64_t record[], size_t size)
{
	struct rt_local_link *link = rt_local_link_of(peer->links.fast);
	struct rt_outbound *outbound = &peer->outbound;
	uint32_t *line = rt_ring_bytes_at(link->writer.ring, link->writer.position);
	uint32_t sequence = outbound->sequence, ack = peer->inbound.sequence,
		 served = peer->incoming.served;

	rt_assert_held(&peer->engine->lock);
	outbound->sequence += (uint32_t)size;
	outbound->ack_sent = ack;
	outbound->served_sent = served;
	outbound->ack_due = false;
	link->link.rail->stats.frames_sent++;
	link->link.rail->stats.bytes_sent += HEADER_SIZE + size;

	line[0] = sequence;
	line[1] = ack;
	line[2] = served;
	line[3] = 0;
	for (size_t i = 0; i < size / WORD; i++)
		memcpy((char *)line + HEADER_SIZE + i * WORD, &record[i], WORD);
	rt_local_mark(link, link->writer.position + 1, (uint32_t)(HEADER_SIZE + size));
}

static RT_INLINE bool can_post(struct rt_engine *engine, const struct rt_peer *peer,
			       const struct rt_short_atomic *atomic)
{
	return peer && peer->links.fast && !rt_key_may_be_mapped(atomic->key) &&
	       rt_peer_has_no_requests_queued(peer) && !engine->tx.more_promised &&
	       !(atomic->flags & FI_MORE) && engine->tx.count < engine->options.transmit_depth &&
	       engine->tx.pool.spare &&
	       !(engine->reports.transmit && rt_completions_is_full(engine->reports.transmit)) &&
	       (!(atomic->flags & FI_INJECT) || rt_list_empty(&peer->outgoing.zcopy));
}

/* It joins a batch that the general code has begun, and leaves its end to that code too. */
static RT_INLINE bool join_batch(struct rt_peer *peer, const uint64_t record[], size_t size)
{
	struct rt_outbound *outbound = &peer->outbound;

	if (outbound->room - outbound->used < size ||
	    peer->outgoing.batched_bytes + size >= RT_LOCAL_BATCH_SIZE ||
	    rt_list_linked(&peer->inbound.node))
		return false;
	assert(rt_list_linked(&outbound->node));
	for (size_t i = 0; i < size / WORD; i++)
		memcpy(outbound->frame + outbound->used + i * WORD, &record[i], WORD);
	outbound->used += size;
	peer->outgoing.batched_bytes += size;
	return true;
}

static RT_INLINE bool post(struct rt_engine *engine, const struct rt_short_atomic *atomic,
			   enum rt_call call, size_t size)
{
	struct rt_peer *peer = rt_peer_known_at(engine, atomic->destination);
	bool fetches = call == RT_CALL_FETCH;
	uint64_t record[REQUEST_SIZE / WORD];

	if (!can_post(engine, peer, atomic) ||
	    (fetches && peer->outgoing.results_due > RT_RESULT_CREDIT - WORD))
		return false;
	record[0] = rt_short_atomic_head(atomic, fetches);
	record[1] = atomic->key;
	record[2] = atomic->address;
	if (size == REQUEST_SIZE)
		record[3] = rt_load_word(atomic->operand, atomic->length);
	if (!rt_list_empty(&peer->outgoing.requested) &&
	    ((atomic->flags & FI_COMPLETION) || rt_counter_for(engine, atomic->flags))) {
		if (!join_batch(peer, record, size))
			return false;
		rt_operation_begin_short(rt_pool_get(&engine->tx.pool), peer, atomic, fetches);
		return true;
	}
	if (!can_send_line(peer))
		return false;
	send_line(peer, record, size);
	rt_operation_begin_short(rt_pool_get(&engine->tx.pool), peer, atomic, fetches);
	rt_lateness_watch(peer);
	return true;
}

bool rt_fast_path_post(struct rt_engine *engine, const struct rt_short_atomic *atomic,
		       enum rt_call call)
{
	rt_assert_held(&engine->lock);
	if (call == RT_CALL_FETCH && atomic->op == FI_ATOMIC_READ)
		return post(engine, atomic, call, REQUEST_SIZE - WORD);
	return post(engine, atomic, call, REQUEST_SIZE);
}

/* It is the next frame, and its header changes only the counts. */
static RT_INLINE bool is_routine(const struct rt_peer *peer, const struct rt_frame_header *header)
{
	const struct rt_outbound *outbound = &peer->outbound;
	const struct rt_inbound *inbound = &peer->inbound;
	uint32_t unacked = outbound->sequence - outbound->acked;

	return !(header->flags | (header->sequence ^ inbound->sequence) |
		 peer->outgoing.marked_bytes) &&
	       !(inbound->has_late | inbound->has_fin) && rt_list_empty(&inbound->held) &&
	       header->ack - outbound->acked <= unacked && unacked < RT_LANE_WINDOW / 2 &&
	       rt_list_empty(&peer->outgoing.unconfirmed) &&
	       peer->engine->progress.apply_mode == RT_APPLY_ALL;
}

static RT_INLINE void note_frame(struct rt_peer *peer, uint32_t ack, size_t size)
{
	peer->outbound.acked = ack;
	peer->inbound.sequence += (uint32_t)(size - HEADER_SIZE);
	peer->inbound.last_pass = peer->engine->progress.passes;
	peer->links.fast->rail->stats.frames_received++;
	peer->links.fast->rail->stats.bytes_received += size;
}

static RT_INLINE bool is_between_requests(const struct rt_incoming *incoming)
{
	return !(incoming->request_bytes | (uintptr_t)incoming->scatter | incoming->piece_done |
		 incoming->counted_key_count) &&
	       !incoming->refused;
}

/* The general code has found the last request good, so one with its head and key may be too. */
static RT_INLINE bool serve(struct rt_peer *peer, const struct rt_frame_header *header,
			    const volatile uint64_t *record, size_t size)
{
	struct rt_engine *engine = peer->engine;
	struct rt_region *region = engine->target.recent_region;
	const struct rt_good_short *good = &engine->target.good_short;
	uint64_t offset, operand, reply[3];

	if (size != good->frame_size || record[0] != good->first_word || record[1] != region->key ||
	    header->served != peer->outgoing.requests_completed)
		return false;
	offset = record[2] - region->base;
	if (offset > good->last_offset || (region->start + offset) & (good->head.length - 1) ||
	    !is_between_requests(&peer->incoming) || rt_rma_event_is_counted(engine, region) ||
	    rt_owned_overlaps(region) || !can_send_line(peer))
		return false;

	/* A read has no operand, and this is still within the ring. */
	operand = record[3];
	reply[0] = rt_record_first_word(
		&(struct rt_record_head){RT_RECORD_RESULT, .length = good->head.length});
	reply[1] = peer->incoming.served++;
	reply[2] = rt_cpu_apply_lone_word((void *)(region->start + offset), operand, good->kernel,
					  good->head.length, good->is_addition);
	engine->stats.atomics_by_datatype[good->head.datatype]++;
	note_frame(peer, header->ack, size);
	if (good->head.flags & RT_RECORD_READS)
		send_line(peer, reply, RESULT_SIZE);
	else
		send_line(peer, NULL, 0);
	return true;
}

/* The reply to the oldest request, and to no other. */
static RT_INLINE bool take_reply(struct rt_peer *peer, const struct rt_frame_header *header,
				 const volatile uint64_t *record, size_t size)
{
	struct rt_outgoing *outgoing = &peer->outgoing;
	struct rt_operation *operation =
		rt_list_first(&outgoing->requested, struct rt_operation, node);
	bool fetches = size > HEADER_SIZE;

	if (header->served != outgoing->requests_completed + 1 ||
	    rt_list_empty(&outgoing->requested) ||
	    (operation->flags & (RT_SHORT | FI_READ)) != (RT_SHORT | (fetches ? FI_READ : 0)) ||
	    operation->nak)
		return false;
	if (fetches) {
		size_t length = operation->length;
		uint64_t value = record[2];

		if (record[0] != (RT_RECORD_RESULT | length << 32) ||
		    record[1] != outgoing->requests_completed || operation->received ||
		    outgoing->results_due > RT_RESULT_CREDIT / 2 ||
		    peer->inbound.sequence - peer->outbound.ack_sent >= RT_PIECE_MAX)
			return false;
		rt_store_word(operation->result.segments->iov_base, value, length);
		outgoing->results_due -= length;
	}
	note_frame(peer, header->ack, size);
	outgoing->requests_completed++;
	rt_operation_complete_lone_short(operation, fetches);
	return true;
}

bool rt_fast_path_take(struct rt_peer *peer, const void *frame, size_t size)
{
	const volatile struct rt_frame_header *shared = frame;
	const volatile uint64_t *record = (const volatile uint64_t *)(shared + 1);
	struct rt_frame_header header = {shared->sequence, shared->ack, shared->served,
					 shared->flags};

	rt_assert_held(&peer->engine->lock);
	if (size > HEADER_SIZE + REQUEST_SIZE || !is_routine(peer, &header))
		return false;
	if (size == HEADER_SIZE)
		return take_reply(peer, &header, record, HEADER_SIZE);
	if (size == HEADER_SIZE + RESULT_SIZE && (uint8_t)record[0] == RT_RECORD_RESULT)
		return take_reply(peer, &header, record, HEADER_SIZE + RESULT_SIZE);
	return size > HEADER_SIZE && serve(peer, &header, record, size);
}
