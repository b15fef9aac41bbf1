/*
 * Sequencing and dispatch. Applying a record never blocks. One that must wait for a device, for the
 * application or for room in its queue is put off, with the rest of its peer's frames.
 */
#include "prov/engine/dispatch.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/coll/group.h"
#include "prov/conn/copies.h"
#include "prov/conn/inbound.h"
#include "prov/conn/resend.h"
#include "prov/proto/offload.h"
#include "prov/proto/origin.h"
#include "prov/proto/receive.h"
#include "prov/proto/rkey.h"
#include "prov/proto/scatter.h"
#include "prov/proto/send.h"
#include "prov/proto/target.h"
#include "prov/wireup/failover.h"
#include "prov/wireup/idle.h"
#include "prov/wireup/multirail.h"
#include "prov/zcopy/origin.h"
#include "prov/zcopy/relay.h"

enum {
	/* A sender that the window stops has always sent enough to be owed an ack. */
	ACK_EVERY = RT_LANE_WINDOW / 4,
	COPIES_PER_PASS = 4,
};

enum selection {
	/* Records that need no order and leave the application's memory alone. */
	SELECT_PROMPT = 1 << 0,
	SELECT_ORDERED = 1 << 1,
	SELECT_ALL = SELECT_PROMPT | SELECT_ORDERED,
};

static enum selection selection_of(const struct rt_record *record)
{
	unsigned int type = record->head.type;

	return type == RT_RECORD_CTS || type == RT_RECORD_LINK_CLOSE ||
			       (type == RT_RECORD_IDLE && record->head.op == RT_IDLE_RELEASE) ||
			       (type >= RT_RECORD_CREDIT && type <= RT_RECORD_INVALIDATED)
		       ? SELECT_PROMPT
		       : SELECT_ORDERED;
}

enum outcome {
	OUTCOME_APPLIED,
	OUTCOME_DEFERRED,
	OUTCOME_MALFORMED,
};

static enum outcome outcome_of(bool is_good)
{
	return is_good ? OUTCOME_APPLIED : OUTCOME_MALFORMED;
}

/* Receives bound all other completions. */
static bool must_wait_for_room(struct rt_peer *peer, const struct rt_record_head *head)
{
	struct rt_completions *queue = peer->engine->reports.receive;

	if (!(head->flags & RT_RECORD_CQ_DATA) && head->type != RT_RECORD_EAGER &&
	    head->type != RT_RECORD_RTS)
		return false;
	if (!queue || !rt_completions_is_full(queue) || (head->flags & RT_RECORD_COLLECTIVE))
		return false;
	rt_retry_later(peer->engine, &peer->inbound.resuming);
	return true;
}

/* A range's check and a layout change nothing, unless they end their request. */
static bool has_effect(const struct rt_record_head *head)
{
	return (head->type > RT_RECORD_CHECK && head->type <= RT_RECORD_ABORT) ||
	       head->type == RT_RECORD_ZCOPY ||
	       (head->type == RT_RECORD_CHECK && (head->flags & RT_RECORD_LAST));
}

static bool must_wait_for_call(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_apply_mode mode = peer->engine->progress.apply_mode;

	if (mode == RT_APPLY_ALL ||
	    (record->head.type == RT_RECORD_ATOMIC
		     ? rt_target_is_for_nic(peer, record)
		     : mode == RT_APPLY_ALL_BUT_ATOMICS || !has_effect(&record->head)))
		return false;
	peer->inbound.awaits_call = true;
	return true;
}

/*
 * On one node a zero-copy transfer is a copy within this pass, which a stream of them must not
 * prolong.
 */
static bool must_wait_for_next_pass(struct rt_peer *peer, const struct rt_record_head *head)
{
	struct rt_inbound *inbound = &peer->inbound;

	if ((head->type != RT_RECORD_ZCOPY && head->type != RT_RECORD_ZCOPY_PAYLOAD &&
	     !(head->type == RT_RECORD_RTS && head->length)) ||
	    !rt_peer_is_on_node(peer))
		return false;
	if (inbound->copying_pass != peer->engine->progress.passes)
		inbound->copies = 0;
	inbound->copying_pass = peer->engine->progress.passes;
	/* After so long a pass the next must read the clock, or the progress thread would wake. */
	atomic_store_explicit(&peer->engine->thread.housekeeping_due, true, memory_order_relaxed);
	return inbound->copies++ >= COPIES_PER_PASS;
}

static bool has_had_its_turn(const struct rt_peer *peer)
{
	return peer->inbound.copying_pass == peer->engine->progress.passes &&
	       peer->inbound.copies > COPIES_PER_PASS;
}

static RT_COLD bool take_rails(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_listed_rails rails;

	if (!rt_links_read_list(peer, record, &rails))
		return false;
	if (peer->session.nic_datatypes)
		rt_offload_learn(peer, &rails.list, &rails.contacts[rails.list.nic_rail]);
	rt_links_use_list(peer, &rails);
	return true;
}

static enum outcome dispatch(struct rt_peer *peer, const struct rt_record *record)
{
	if (selection_of(record) == SELECT_ORDERED &&
	    (must_wait_for_call(peer, record) || must_wait_for_room(peer, &record->head) ||
	     must_wait_for_next_pass(peer, &record->head)))
		return OUTCOME_DEFERRED;

	switch (record->head.type) {
	case RT_RECORD_RESULT:
		/* Only one that rt_origin_take_results would not take comes this far. */
		return OUTCOME_MALFORMED;
	case RT_RECORD_NAK:
		return outcome_of(rt_origin_take_nak(peer, record));
	case RT_RECORD_EAGER:
	case RT_RECORD_RTS:
		if (peer->incoming.pending_pieces &&
		    !(peer->session.hello_flags & RT_HELLO_TWO_LANES))
			return OUTCOME_DEFERRED;
		return outcome_of(record->head.flags & RT_RECORD_COLLECTIVE
					  ? rt_groups_take_message(peer, record)
					  : rt_receive_message(peer, record));
	case RT_RECORD_PAYLOAD:
	case RT_RECORD_ZCOPY_PAYLOAD:
		return outcome_of(rt_receive_payload(peer, record));
	case RT_RECORD_RAILS:
		return outcome_of(take_rails(peer, record));
	case RT_RECORD_LOOKUP:
	case RT_RECORD_REGION:
	case RT_RECORD_INVALIDATE:
	case RT_RECORD_INVALIDATED:
	case RT_RECORD_VECTOR:
		return outcome_of(rt_rkeys_take_record(peer, record));
	case RT_RECORD_LINK_CLOSE:
		if (peer->session.features & RT_FEATURE_FAILOVER)
			rt_failover_take_link_close(peer, record);
		return outcome_of(peer->session.features & RT_FEATURE_FAILOVER);
	case RT_RECORD_IDLE:
		return outcome_of(rt_idling_take_record(
			peer, record, peer->inbound.sequence + (uint32_t)sizeof(record->head)));
	case RT_RECORD_CTS:
		return outcome_of(rt_send_take_cts(peer, record));
	case RT_RECORD_CREDIT:
		return outcome_of(rt_send_credited(peer, record));
	case RT_RECORD_LAYOUT:
		return outcome_of(rt_scatter_take_layout(peer, record));
	default:
		return (peer->incoming.scatter ? rt_scatter_serve(peer, record)
					       : rt_target_serve(peer, record))
			       ? OUTCOME_APPLIED
			       : OUTCOME_DEFERRED;
	}
}

/* Returns the record's size, or 0 if it is put off or breaks the protocol. */
static RT_NOINLINE size_t run_record(struct rt_peer *peer, const void *bytes, size_t size,
				     enum selection selection)
{
	struct rt_record record;
	size_t used = rt_record_parse(bytes, size, &record);
	enum outcome outcome = outcome_of(used);

	if (used && (selection_of(&record) & selection))
		outcome = dispatch(peer, &record);
	if (outcome == OUTCOME_MALFORMED)
		rt_peer_break(peer, -FI_EIO, "it sent a malformed or unexpected record");
	return outcome == OUTCOME_APPLIED ? used : 0;
}

/* Short cuts for the records that come by the million. Returns the bytes used, perhaps none. */
static size_t run_common_records(struct rt_peer *peer, const void *bytes, size_t size)
{
	switch (rt_record_type_at(bytes)) {
	case RT_RECORD_ATOMIC:
		return peer->engine->progress.apply_mode == RT_APPLY_ALL
			       ? rt_target_serve_short(peer, bytes, size)
			       : 0;
	case RT_RECORD_RESULT:
		return rt_origin_take_results(peer, bytes, size);
	default:
		return 0;
	}
}

/* Returns the bytes used, which are all of them unless a record is put off. */
static RT_INLINE size_t run_records(struct rt_peer *peer, const void *records, size_t size,
				    enum selection selection)
{
	bool ordered = selection & SELECT_ORDERED;
	size_t offset = 0;

	while (offset < size && peer->state < RT_PEER_BROKEN &&
	       !(ordered && peer->async_ops.bytes > RT_ASYNC_BYTES_MAX)) {
		const void *bytes = (const char *)records + offset;
		size_t used = ordered ? run_common_records(peer, bytes, size - offset) : 0;

		if (!used && peer->state < RT_PEER_BROKEN)
			used = run_record(peer, bytes, size - offset, selection);
		if (!used)
			break;
		offset += used;
	}
	rt_cpu_release(&peer->engine->target.cpu);
	return peer->state < RT_PEER_BROKEN ? offset : size;
}

static RT_INLINE void take_served(struct rt_peer *peer, uint32_t served)
{
	if (served != peer->outgoing.requests_completed && peer->state < RT_PEER_BROKEN &&
	    !rt_origin_served(peer, served))
		rt_peer_break(peer, -FI_EIO, "it reported a request that it cannot have served");
}

static void take_late_served(struct rt_peer *peer)
{
	struct rt_inbound *inbound = &peer->inbound;

	if (inbound->has_late && !rt_before(inbound->sequence, inbound->late_sequence)) {
		inbound->has_late = false;
		take_served(peer, inbound->late_served);
	}
}

/* Returns as run_records. What is left over is a frame too, since sequence numbers count bytes. */
static RT_INLINE size_t apply(struct rt_peer *peer, struct rt_frame_header *header,
			      const void *records, size_t size, enum selection selection)
{
	struct rt_outbound *outbound = &peer->outbound;
	size_t used = run_records(peer, records, size, selection);

	assert(header->sequence == peer->inbound.sequence);
	peer->inbound.sequence += (uint32_t)used;
	header->sequence = peer->inbound.sequence;
	if (used == size)
		take_served(peer, header->served);
	take_late_served(peer);

	if (peer->inbound.sequence - outbound->ack_sent >= ACK_EVERY)
		rt_inbound_acknowledge(peer, false);
	else if (header->flags & RT_FRAME_ACK_NOW)
		rt_inbound_acknowledge(peer, true);
	return used;
}

static RT_NOINLINE size_t apply_held(struct rt_peer *peer)
{
	struct rt_list *held = &peer->inbound.held;
	size_t count = 0;

	while (!rt_list_empty(held)) {
		struct rt_held_frame *frame = rt_list_first(held, struct rt_held_frame, node);
		size_t used;

		if (frame->header.sequence != peer->inbound.sequence)
			break;
		peer->inbound.link = frame->link;
		used = apply(peer, &frame->header, frame->records, frame->size, SELECT_ORDERED);
		frame->records += used;
		frame->size -= used;
		if (frame->size)
			break;
		rt_frame_copy_put(peer->engine, rt_list_pop(held));
		count++;
	}
	return count;
}

static RT_NOINLINE void apply_next_held(struct rt_peer *peer)
{
	if (peer->engine->progress.apply_mode)
		apply_held(peer);
	if (!peer->engine->progress.apply_mode || peer->inbound.awaits_call ||
	    has_had_its_turn(peer))
		rt_peer_resume(peer);
}

size_t rt_dispatch_held(struct rt_engine *engine)
{
	size_t count = 0;

	assert(engine->progress.apply_mode != RT_APPLY_NOTHING);
	rt_list_each(node, &engine->pending.holding) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, inbound.node);

		if (peer->inbound.awaits_call && engine->progress.apply_mode != RT_APPLY_ALL)
			continue;
		peer->inbound.awaits_call = false;
		count += apply_held(peer);
		if (!peer->inbound.awaits_call && !has_had_its_turn(peer))
			rt_list_remove(node);
	}
	return count;
}

static bool is_lone_idle_record(const void *records, size_t size)
{
	return size == sizeof(struct rt_record_head) &&
	       rt_record_type_at(records) == RT_RECORD_IDLE;
}

static RT_NOINLINE void hold(struct rt_peer *peer, const struct rt_frame_header *header,
			     const void *records, size_t size)
{
	struct rt_held_frame *frame = rt_inbound_hold(peer, header, records, size);

	if (!frame)
		return;
	if (is_lone_idle_record(records, size))
		rt_idling_note_held(peer, (const void *)frame->records);
	if (peer->state < RT_PEER_BROKEN)
		run_records(peer, frame->records, size, SELECT_PROMPT);
}

static void take_header(struct rt_peer *peer, const struct rt_frame_header *header)
{
	struct rt_outbound *outbound = &peer->outbound;

	if (rt_before(outbound->acked, header->ack)) {
		if (header->ack - outbound->acked > outbound->sequence - outbound->acked) {
			rt_peer_break(peer, -FI_EIO, "it acknowledged more than was sent");
			return;
		}
		if (outbound->sequence - outbound->acked > RT_LANE_WINDOW - RT_FRAME_MAX)
			rt_peer_needs_flush(peer);
		outbound->acked = header->ack;
		rt_send_acked(peer);
		rt_zcopy_acked(peer);
		rt_resend_acked(peer);
	}
	if (peer->session.nic_datatypes && rt_before(peer->outgoing.served_seen, header->served)) {
		peer->outgoing.served_seen = header->served;
		rt_peer_needs_flush(peer);
	}
	if (!(header->flags & (RT_FRAME_CLOSING | RT_FRAME_FIN | RT_FRAME_FIN_ACK)))
		return;
	if (header->flags & RT_FRAME_CLOSING)
		peer->lingering.is_closing = true;
	if (header->flags & RT_FRAME_FIN) {
		peer->inbound.has_fin = true;
		peer->inbound.fin_sequence = header->sequence;
	}
	if ((header->flags & RT_FRAME_FIN_ACK) && peer->lingering.fin == RT_FIN_SENT)
		peer->lingering.fin = RT_FIN_ACKED;
}

static void take_empty_frame(struct rt_peer *peer, const struct rt_frame_header *header)
{
	struct rt_inbound *inbound = &peer->inbound;

	if (!inbound->has_late || rt_before(inbound->late_served, header->served)) {
		inbound->has_late = true;
		inbound->late_sequence = header->sequence;
		inbound->late_served = header->served;
	}
	take_late_served(peer);
}

static RT_INLINE bool is_next_held(const struct rt_peer *peer)
{
	const struct rt_list *held = &peer->inbound.held;

	return !rt_list_empty(held) &&
	       rt_list_first(held, struct rt_held_frame, node)->header.sequence ==
		       peer->inbound.sequence;
}

void rt_dispatch_frame(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size)
{
	const void *records = (const char *)frame + sizeof(struct rt_frame_header);
	struct rt_frame_header header;

	rt_assert_held(&peer->engine->lock);
	if (peer->state >= RT_PEER_BROKEN)
		return;
	if (size < sizeof(header) || size % sizeof(uint64_t)) {
		rt_peer_break(peer, -FI_EIO, "it sent a truncated frame");
		return;
	}
	memcpy(&header, frame, sizeof(header));
	size -= sizeof(header);
	peer->inbound.last_pass = peer->engine->progress.passes;
	peer->inbound.link = link;
	if (header.flags & RT_FRAME_RELAY) {
		if (link)
			rt_relay_take(link, records, size);
		return;
	}
	take_header(peer, &header);

	if (!size) {
		take_empty_frame(peer, &header);
	} else if ((peer->engine->progress.apply_mode || is_lone_idle_record(records, size)) &&
		   header.sequence == peer->inbound.sequence && !is_next_held(peer)) {
		size_t used = apply(peer, &header, records, size, SELECT_ALL);

		if (used < size)
			hold(peer, &header, (const char *)records + used, size - used);
		else if (!rt_list_empty(&peer->inbound.held))
			apply_next_held(peer);
	} else if (!rt_inbound_is_repeat(peer, header.sequence + (uint32_t)size)) {
		hold(peer, &header, records, size);
	}
	if (peer->inbound.has_fin)
		rt_inbound_ack_fin(peer);
}
