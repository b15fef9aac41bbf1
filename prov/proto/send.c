/*
 * A small message travels whole while the peer has credit for it. Otherwise it goes by rendezvous:
 * an RTS leaves, and the payload waits here for the receiver's CTS.
 */
#include "prov/proto/send.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/outbound.h"
#include "prov/proto/operation.h"
#include "prov/proto/staging.h"
#include "prov/zcopy/origin.h"

static struct rt_record message_record(const struct rt_operation *operation,
				       enum rt_record_type type)
{
	return (struct rt_record){
		.head = {.type = (uint8_t)type,
			 .flags = (operation->flags & FI_TAGGED ? RT_RECORD_TAGGED : 0) |
				  (operation->flags & FI_COLLECTIVE ? RT_RECORD_COLLECTIVE : 0) |
				  (operation->flags & FI_REMOTE_CQ_DATA ? RT_RECORD_CQ_DATA : 0)},
		.message = {operation->tag, operation->length, 0},
		.cq_data = operation->cq_data,
	};
}

/* The last byte is in the open frame. */
static void finish_sending(struct rt_operation *operation)
{
	struct rt_peer *peer = operation->peer;

	assert(!operation->offer || operation->issued == operation->length);
	if (!(operation->flags & RT_CONFIRMED)) {
		peer->outbound.flags |= rt_peer_is_on_network(peer) ? RT_FRAME_ACK_SOON : 0;
		peer->outgoing.has_unfenced_messages = true;
		peer->outgoing.completed_end = rt_outbound_position(peer);
		rt_operation_complete(operation, 0);
		return;
	}
	operation->end = rt_outbound_position(peer);
	peer->outbound.flags |= RT_FRAME_ACK_NOW;
	rt_list_move(&peer->outgoing.unconfirmed, &operation->node);
}

static bool emit_eager(struct rt_operation *operation)
{
	struct rt_record record = message_record(operation, RT_RECORD_EAGER);
	uint8_t *payload;

	if (rt_staging_is_dry(operation) && !rt_staging_refill(operation)) {
		rt_operation_complete(operation, FI_EIO);
		return true;
	}
	if (rt_staging_is_dry(operation))
		return false;
	record.head.length = (uint32_t)operation->length;
	payload = rt_outbound_add(operation->peer, &record);
	if (!payload)
		return false;
	rt_cursor_gather(&operation->source, payload, operation->length);
	operation->peer->outgoing.eager_bytes += operation->length + RT_EAGER_CHARGE;
	finish_sending(operation);
	return true;
}

bool rt_send_emit_at_once(struct rt_operation *operation, const struct rt_post *post)
{
	struct rt_peer *peer = operation->peer;
	struct rt_record record;
	uint8_t *payload;

	operation->tag = post->tag;
	operation->cq_data = post->cq_data;
	record = message_record(operation, RT_RECORD_EAGER);
	record.head.length = (uint32_t)post->length;
	payload = rt_eager_allowed(post->length, peer->outgoing.eager_bytes) &&
				  rt_list_empty(&peer->outbound.backlog)
			  ? rt_outbound_add(peer, &record)
			  : NULL;
	if (!payload)
		return false;
	if (post->length)
		rt_copy(payload, post->source.iov->iov_base, post->length);
	peer->outgoing.eager_bytes += post->length + RT_EAGER_CHARGE;
	peer->outgoing.active++;
	rt_list_init(&operation->node);
	finish_sending(operation);
	return true;
}

static bool emit_rts(struct rt_operation *operation)
{
	struct rt_record record = message_record(operation, RT_RECORD_RTS);
	struct rt_peer *peer = operation->peer;
	struct rt_engine *engine = peer->engine;
	uint64_t address = rt_zcopy_address_to_pull(operation);
	uint8_t *payload;

	record.head.length = address ? sizeof(address) : 0;
	record.message.id = ++engine->tx.next_offer;
	if (rt_table_put(&engine->tx.offers, record.message.id, operation)) {
		rt_operation_complete(operation, FI_ENOMEM);
		return true;
	}
	payload = rt_outbound_add(peer, &record);
	if (!payload) {
		rt_table_remove(&engine->tx.offers, record.message.id);
		return false;
	}
	memcpy(payload, &address, record.head.length);

	operation->offer = record.message.id;
	rt_operation_uncount(peer);
	peer->outgoing.offers++;
	rt_list_move(&peer->outgoing.offered, &operation->node);
	rt_thread_alert(&engine->thread);
	return true;
}

static bool cannot_take_collective(const struct rt_peer *peer, unsigned int datatype)
{
	return peer->state == RT_PEER_UP && peer->session.foreign_long_double &&
	       rt_datatype_is_long_double(datatype);
}

bool rt_send_emit(struct rt_operation *operation)
{
	if ((operation->flags & FI_COLLECTIVE) &&
	    cannot_take_collective(operation->peer, operation->datatype)) {
		rt_operation_complete(operation, FI_EOPNOTSUPP);
		return true;
	}
	if (!rt_eager_allowed(operation->length, operation->peer->outgoing.eager_bytes) ||
	    (operation->flags & FI_MATCH_COMPLETE))
		return emit_rts(operation);
	return emit_eager(operation);
}

/* The receiver is waiting for a payload that cannot be read. */
static bool give_up_payload(struct rt_operation *operation)
{
	struct rt_record record = {.head = {.type = RT_RECORD_PAYLOAD, .flags = RT_RECORD_FAILED},
				   .cts.id = operation->offer};

	if (!rt_outbound_add(operation->peer, &record))
		return false;
	rt_operation_complete(operation, FI_EIO);
	return true;
}

/* The buffer is free only when the receiver has read it, which its acknowledgement says. */
static bool emit_zcopy_payload(struct rt_operation *operation)
{
	struct rt_record record = {.head.type = RT_RECORD_ZCOPY_PAYLOAD,
				   .cts.id = operation->offer};

	operation->flags |= FI_DELIVERY_COMPLETE;
	if (!rt_zcopy_emit(operation, &record, 0))
		return false;
	if (operation->issued == operation->length)
		finish_sending(operation);
	return true;
}

/*
 * The last piece's frame must stay open, to ask for the acknowledgement. A send that waits for
 * none could not lend a piece again after a failover.
 */
static bool may_lend(const struct rt_operation *operation, size_t length)
{
	return ((operation->flags & RT_CONFIRMED) ||
		!(operation->peer->session.features & RT_FEATURE_FAILOVER)) &&
	       !operation->staging && operation->issued + length < operation->length;
}

/* A send that completes with its last piece must first have the others back from the rail. */
static bool awaits_tails(const struct rt_operation *operation)
{
	struct rt_peer *peer = operation->peer;

	if (operation->flags & RT_CONFIRMED || peer->session.features & RT_FEATURE_FAILOVER)
		return false;
	peer->outbound.recalls_tails = false;
	rt_list_each(node, &peer->links.all)
		peer->outbound.recalls_tails |=
			rt_container(node, struct rt_link, peer_node)->tails;
	peer->outbound.rail_full |= peer->outbound.recalls_tails;
	return peer->outbound.recalls_tails;
}

bool rt_send_emit_payload(struct rt_peer *peer)
{
	struct rt_operation *operation =
		rt_list_first(&peer->outgoing.streaming, struct rt_operation, node);
	struct rt_record record = {.head.type = RT_RECORD_PAYLOAD, .cts.id = operation->offer};
	size_t length;

	if (operation->zcopy)
		return emit_zcopy_payload(operation);
	if (rt_staging_is_dry(operation) && !rt_staging_refill(operation))
		return give_up_payload(operation);
	length = rt_min(rt_outbound_piece(peer, operation->length),
			rt_min(operation->length, operation->ready) - operation->issued);
	record.head.length = (uint32_t)length;
	if (!length ||
	    (operation->issued + length == operation->length && awaits_tails(operation)) ||
	    !rt_outbound_add_from(peer, &record, &operation->source, may_lend(operation, length)))
		return false;
	operation->issued += length;
	if (operation->issued == operation->length)
		finish_sending(operation);
	return true;
}

void rt_send_acked(struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.unconfirmed) {
		struct rt_operation *operation = rt_container(node, struct rt_operation, node);

		if (rt_before(peer->outbound.acked, operation->end))
			return;
		rt_operation_complete(operation, 0);
	}
}

/* On one node, a payload that the window holds need not wait for its receiver's next call. */
static bool may_wait_for_receiver(const struct rt_operation *operation)
{
	const struct rt_peer *peer = operation->peer;

	return (operation->flags & (RT_CONFIRMED | FI_COLLECTIVE)) ||
	       operation->length > RT_LANE_WINDOW ||
	       (peer->session.hello_flags & RT_HELLO_AUTOMATIC) || rt_peer_is_on_network(peer);
}

bool rt_send_take_cts(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_operation *operation = rt_table_get(&peer->engine->tx.offers, record->cts.id);

	if (!operation || operation->peer != peer || operation->has_cts ||
	    record->cts.size > operation->length)
		return false;

	/*
	 * The receiver asks for less when its buffer is short, and for nothing if it has pulled the
	 * payload or discards it.
	 */
	if (!record->cts.size) {
		rt_operation_complete(operation, 0);
		return true;
	}
	operation->has_cts = true;
	operation->length = record->cts.size;
	rt_list_move(&peer->outgoing.streaming, &operation->node);
	if (operation->staging)
		rt_staging_prefetch(operation);
	else if ((record->head.flags & RT_RECORD_TAKES_ZCOPY) && may_wait_for_receiver(operation))
		rt_zcopy_offer(operation, &operation->source);
	rt_peer_needs_flush(peer);
	return true;
}

bool rt_send_credited(struct rt_peer *peer, const struct rt_record *record)
{
	if (record->head.length > peer->outgoing.eager_bytes)
		return false;
	peer->outgoing.eager_bytes -= record->head.length;
	return true;
}
