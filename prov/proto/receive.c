/* Delivers messages into receives, answers each RTS with a CTS, and returns credit. */
#include "prov/proto/receive.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/device/copies.h"
#include "prov/state/trace.h"
#include "prov/zcopy/target.h"

enum {
	CREDIT_EVERY = RT_EAGER_CREDIT / 4,
	DEFAULT_MIN_MULTI_RECEIVE = 64,
};

fi_addr_t rt_receive_source(struct rt_engine *engine, uint64_t identity)
{
	return engine->options.report_sources ? rt_av_table_find(engine->av_table, identity)
					      : FI_ADDR_NOTAVAIL;
}

struct rt_completion rt_receive_completion(struct rt_engine *engine, void *context,
					   const struct rt_envelope *envelope)
{
	return (struct rt_completion){
		.entry = {.op_context = context,
			  .flags = FI_RECV | envelope->flags,
			  .len = envelope->length,
			  .data = envelope->cq_data,
			  .tag = envelope->tag},
		.source = rt_receive_source(engine, envelope->source),
	};
}

static void push(struct rt_engine *engine, const struct rt_completion *completion)
{
	if (engine->reports.receive)
		rt_completions_push(engine->reports.receive, completion);
}

static bool is_spent(const struct rt_receive *whole)
{
	return whole->multi_state != RT_MULTI_POSTED && !whole->open_parts;
}

/* Hands a multi-receive buffer back with an entry of its own. */
static void release_whole(struct rt_engine *engine, struct rt_receive *whole)
{
	struct rt_completion completion = {
		.entry = {.op_context = whole->context, .flags = FI_MULTI_RECV},
		.source = FI_ADDR_NOTAVAIL,
	};

	assert(is_spent(whole));
	if (whole->multi_state == RT_MULTI_CANCELLED) {
		completion.entry.flags |= FI_RECV | FI_MSG;
		completion.error = FI_ECANCELED;
	}
	push(engine, &completion);
	rt_pool_put(&engine->rx.pool, whole);
}

/* Members that disagree about a collective's count send messages of another length. */
static RT_NOINLINE void report_to_task(struct rt_engine *engine, struct rt_receive *receive,
				       int error)
{
	struct rt_parent *parent = receive->context;

	if (receive->copies.failed)
		error = rt_nak_errno(RT_NAK_NIC);
	else if (!error && receive->envelope.length != receive->capacity)
		error = FI_EMSGSIZE;
	rt_list_remove(&receive->node);
	rt_pool_put(&engine->rx.pool, receive);
	rt_parent_take_end(parent, error, RT_NAK_NONE);
}

static void report_to_application(struct rt_engine *engine, struct rt_receive *receive, int error)
{
	struct rt_completion completion =
		rt_receive_completion(engine, receive->context, &receive->envelope);
	struct rt_receive *whole = receive->whole;
	bool reported;

	completion.entry.len = receive->received;
	completion.entry.buf = receive->part_start;
	completion.error = error;
	if (receive->copies.failed) {
		completion.nak = receive->places.any_gpu ? RT_NAK_GPU : RT_NAK_NIC;
		completion.error = rt_nak_errno(completion.nak);
	} else if (!error && receive->received < receive->envelope.length) {
		completion.error = FI_ETRUNC;
		completion.overflow = receive->envelope.length - receive->received;
	}
	reported = completion.error || (receive->flags & FI_COMPLETION);
	rt_list_remove(&receive->node);
	rt_pool_put(&engine->rx.pool, receive);

	if (whole) {
		whole->open_parts--;
		if (reported && is_spent(whole) && whole->multi_state == RT_MULTI_FULL) {
			completion.entry.flags |= FI_MULTI_RECV;
			rt_pool_put(&engine->rx.pool, whole);
			whole = NULL;
		}
	}
	rt_counter_count(engine->reports.counters[RT_COUNTED_RECEIVE], completion.error);
	if (reported)
		push(engine, &completion);
	if (whole && is_spent(whole))
		release_whole(engine, whole);
}

void rt_receive_trace(struct rt_engine *engine, const struct rt_envelope *envelope, uint64_t flags)
{
	struct rt_peer *peer = rt_table_get(&engine->peers.by_identity, envelope->identity);

	if (peer)
		rt_trace_complete(peer, flags, 0, envelope->length);
}

static void report(struct rt_engine *engine, struct rt_receive *receive, int error)
{
	rt_debug("peer %016" PRIx64 ": receive of %zu bytes, context %p: %s\n",
		 receive->envelope.identity, receive->received, receive->context,
		 error ? fi_strerror(error) : "complete");
	rt_assert_held(&engine->lock);
	assert(!receive->copies.pending);
	if (engine->trace && !error)
		rt_receive_trace(engine, &receive->envelope, receive->flags);
	if (receive->flags & RT_FOR_TASK)
		report_to_task(engine, receive, error);
	else
		report_to_application(engine, receive, error);
}

static void complete(struct rt_engine *engine, struct rt_receive *receive, int error)
{
	if (!receive->error)
		receive->error = error;
	if (!receive->copies.pending) {
		report(engine, receive, receive->error);
		return;
	}
	rt_list_remove(&receive->node);
	receive->has_ended = true;
}

static void copies_settled(struct rt_engine *engine, struct rt_copies *copies)
{
	struct rt_receive *receive = rt_container(copies, struct rt_receive, copies);

	if (receive->has_ended)
		report(engine, receive, receive->error);
}

static void fill(struct rt_engine *engine, struct rt_receive *receive, struct rt_peer *peer,
		 const void *payload, size_t length)
{
	assert(length <= receive->capacity - receive->received);
	receive->received += length;
	if (!receive->places.any_gpu) {
		rt_cursor_scatter(&receive->buffer, payload, length);
		return;
	}
	receive->copies.settled = copies_settled;
	rt_copies_scatter(engine, &receive->copies, peer, &receive->buffer, receive->places,
			  payload, length);
}

static void close_whole(struct rt_engine *engine, struct rt_receive *whole,
			enum rt_multi_state state)
{
	rt_list_remove(&whole->node);
	whole->multi_state = state;
	if (is_spent(whole))
		release_whole(engine, whole);
}

void rt_receive_cancel(struct rt_engine *engine, struct rt_receive *receive)
{
	if (receive->flags & FI_MULTI_RECV) {
		close_whole(engine, receive, RT_MULTI_CANCELLED);
		return;
	}
	receive->envelope = (struct rt_envelope){.flags = receive->flags & (FI_MSG | FI_TAGGED),
						 .tag = receive->pattern.tag};
	complete(engine, receive, FI_ECANCELED);
}

/* Returns NULL if the sender can no longer be answered. */
static struct rt_peer *sender_of(struct rt_engine *engine, const struct rt_envelope *envelope)
{
	struct rt_peer *peer = rt_table_get(&engine->peers.by_identity, envelope->identity);

	return peer && peer->session.id == envelope->session_id && peer->state <= RT_PEER_UP ? peer
											     : NULL;
}

static void return_credit(struct rt_peer *peer, size_t length)
{
	struct rt_incoming *incoming = &peer->incoming;
	struct rt_record credit = {.head.type = RT_RECORD_CREDIT};

	assert(incoming->eager_consumed + length + RT_EAGER_CHARGE <= incoming->eager_bytes);
	incoming->eager_consumed += length + RT_EAGER_CHARGE;
	if (incoming->eager_consumed < CREDIT_EVERY)
		return;
	credit.head.length = (uint32_t)incoming->eager_consumed;
	incoming->eager_bytes -= incoming->eager_consumed;
	incoming->eager_consumed = 0;
	rt_outbound_reply(peer, &credit);
}

/* Tells the sender that its message is matched, and that `wanted` bytes of it are needed. */
static void answer(struct rt_peer *peer, const struct rt_envelope *envelope, size_t wanted,
		   bool allows_zcopy)
{
	struct rt_record cts = {
		.head = {.type = RT_RECORD_CTS, .flags = allows_zcopy ? RT_RECORD_TAKES_ZCOPY : 0},
		.cts = {envelope->offer, wanted}};

	if (!envelope->offer) {
		return_credit(peer, envelope->length);
		return;
	}
	peer->incoming.offers--;
	rt_outbound_reply(peer, &cts);
}

void rt_receive_drop(struct rt_engine *engine, const struct rt_envelope *envelope)
{
	struct rt_peer *peer = sender_of(engine, envelope);

	if (peer)
		answer(peer, envelope, 0, false);
}

static size_t wanted_by(const struct rt_receive *receive)
{
	return rt_min(receive->capacity, receive->envelope.length);
}

static bool takes_zcopy(const struct rt_receive *receive)
{
	return wanted_by(receive) && !receive->places.any_gpu &&
	       receive->buffer.segments->iov_len >= wanted_by(receive);
}

static void deliver(struct rt_engine *engine, struct rt_receive *receive,
		    const struct rt_envelope *envelope, const void *payload)
{
	struct rt_peer *peer = sender_of(engine, envelope);

	receive->envelope = *envelope;
	if (peer && envelope->address && takes_zcopy(receive) &&
	    rt_zcopy_pull(peer, receive->buffer.segments->iov_base, envelope->address,
			  wanted_by(receive))) {
		receive->received = wanted_by(receive);
		answer(peer, envelope, 0, false);
		complete(engine, receive, 0);
		return;
	}
	if (peer)
		answer(peer, envelope, wanted_by(receive),
		       envelope->offer && (peer->session.features & RT_FEATURE_ZCOPY) &&
			       takes_zcopy(receive));

	if (!envelope->offer || !wanted_by(receive)) {
		fill(engine, receive, peer, payload, wanted_by(receive));
		complete(engine, receive, 0);
	} else if (peer) {
		rt_list_move(&peer->incoming.rendezvous, &receive->node);
	} else {
		complete(engine, receive, FI_ECONNRESET);
	}
}

static struct rt_receive *cut_part(struct rt_engine *engine, struct rt_receive *whole,
				   size_t length)
{
	struct rt_receive *part = rt_pool_get(&engine->rx.pool);
	struct iovec *rest = &whole->buffer.segments[0];

	if (!part)
		return NULL;
	*part = (struct rt_receive){
		.context = whole->context,
		.flags = whole->flags & ~FI_MULTI_RECV,
		.places = whole->places,
		.capacity = rt_min(length, whole->capacity),
		.whole = whole,
		.part_start = rest->iov_base,
	};
	rt_list_init(&part->node);
	rt_cursor_set_one(&part->buffer, part->part_start, part->capacity);

	rest->iov_base = (char *)rest->iov_base + part->capacity;
	whole->capacity -= part->capacity;
	whole->open_parts++;
	whole->has_been_cut = true;
	return part;
}

static enum rt_match match_multi(struct rt_engine *engine, struct rt_receive *whole,
				 const struct rt_envelope *envelope, const void *payload)
{
	/* Only a message too large for an unused buffer is truncated. */
	bool fits = envelope->length <= whole->capacity || !whole->has_been_cut;
	struct rt_receive *part = fits ? cut_part(engine, whole, envelope->length) : NULL;
	bool full = !part || whole->capacity < rt_max(engine->rx.min_multi_receive, 1);

	if (full)
		close_whole(engine, whole, RT_MULTI_FULL);
	if (!part)
		return RT_MATCH_NO_ROOM;
	deliver(engine, part, envelope, payload);
	return full ? RT_MATCH_TAKEN : RT_MATCH_TAKEN_AND_OPEN;
}

enum rt_match rt_receive_match(struct rt_engine *engine, struct rt_receive *receive,
			       const struct rt_envelope *envelope, const void *payload)
{
	if (receive->flags & FI_MULTI_RECV)
		return match_multi(engine, receive, envelope, payload);
	deliver(engine, receive, envelope, payload);
	return RT_MATCH_TAKEN;
}

void rt_receive_keep(struct rt_peer *peer, struct rt_list *messages,
		     const struct rt_envelope *envelope, const void *payload)
{
	size_t length = envelope->offer ? 0 : envelope->length;
	struct rt_message *message = malloc(sizeof(*message) + length);

	if (!message) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for an unexpected message");
		return;
	}
	message->envelope = *envelope;
	memcpy(message->payload, payload, length);
	rt_list_append(messages, &message->node);
}

bool rt_receive_read_envelope(struct rt_peer *peer, const struct rt_record *record,
			      struct rt_envelope *envelope)
{
	const struct rt_record_head *head = &record->head;
	bool tagged = head->flags & RT_RECORD_TAGGED;

	*envelope = (struct rt_envelope){
		.identity = peer->identity,
		.session_id = peer->session.id,
		.source = peer->owner,
		.flags = (tagged ? FI_TAGGED : FI_MSG) |
			 (head->flags & RT_RECORD_CQ_DATA ? FI_REMOTE_CQ_DATA : 0),
		.tag = tagged ? record->message.tag : 0,
		.cq_data = record->cq_data,
		.length = head->type == RT_RECORD_EAGER ? head->length : record->message.size,
		.offer = record->message.id,
	};
	if (head->type == RT_RECORD_RTS && head->length == sizeof(envelope->address))
		memcpy(&envelope->address, record->payload, sizeof(envelope->address));
	if (head->type == RT_RECORD_RTS)
		return envelope->offer && ++peer->incoming.offers <= RT_OFFERS_MAX;

	if (!rt_eager_allowed(envelope->length, peer->incoming.eager_bytes))
		return false;
	peer->incoming.eager_bytes += envelope->length + RT_EAGER_CHARGE;
	return true;
}

/* Gives the engine the oldest shared receive that matches, or NULL. */
static struct rt_receive *take_shared(struct rt_engine *engine, const struct rt_envelope *envelope)
{
	struct rt_shared_receives *shared = engine->rx.shared;
	struct rt_receive *found = NULL;

	rt_lock(&shared->lock);
	rt_list_each(node, &shared->posted) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if ((receive->flags & envelope->flags & (FI_MSG | FI_TAGGED)) &&
		    rt_pattern_matches(&receive->pattern, envelope)) {
			rt_list_remove(node);
			receive->flags |= engine->rx.shared_flags;
			found = receive;
			break;
		}
	}
	rt_unlock(&shared->lock);
	return found;
}

bool rt_receive_message(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_engine *engine = peer->engine;
	struct rt_envelope envelope;
	struct rt_receive *shared;

	if (!rt_receive_read_envelope(peer, record, &envelope))
		return false;
	shared = engine->rx.shared ? take_shared(engine, &envelope) : NULL;
	if (shared) {
		deliver(engine, shared, &envelope, record->payload);
		return true;
	}
	rt_list_each(node, &rt_match_lists_for(engine, envelope.flags)->receives) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if (rt_pattern_matches(&receive->pattern, &envelope) &&
		    rt_receive_match(engine, receive, &envelope, record->payload) !=
			    RT_MATCH_NO_ROOM)
			return true;
	}
	rt_receive_keep(peer, &rt_match_lists_for(engine, envelope.flags)->messages, &envelope,
			record->payload);
	return true;
}

/* On one node no NIC takes part. The copy fails only with its sender, whose error says why. */
static void finish_local_copy(struct rt_engine *engine, const struct rt_async_op *async,
			      const void *result)
{
	struct rt_receive *receive = rt_container(async->copy.copies, struct rt_receive, copies);

	if (!result)
		receive->error = -async->peer->error;
	if (!--receive->copies.pending)
		copies_settled(engine, &receive->copies);
}

static bool fill_by_rdma(struct rt_receive *receive, struct rt_peer *peer,
			 const struct rt_record *record)
{
	struct iovec *rest = receive->buffer.segments;
	struct rt_async_op async = {
		.work = {.address = (uintptr_t)rest->iov_base, .op = FI_ATOMIC_WRITE},
		.peer = peer,
		.from_record = true,
		.finish = rt_peer_is_on_node(peer) ? finish_local_copy : rt_copies_finish,
		.copy.copies = &receive->copies};

	if (!rt_zcopy_is_valid(peer, record) || record->cts.size > rest->iov_len ||
	    receive->places.any_gpu)
		return false;
	rt_cursor_next(&receive->buffer, record->cts.size);
	receive->received += record->cts.size;
	receive->copies.settled = copies_settled;
	receive->copies.pending++;
	rt_zcopy_start(record, &async);
	return true;
}

bool rt_receive_payload(struct rt_peer *peer, const struct rt_record *record)
{
	bool is_zcopy = record->head.type == RT_RECORD_ZCOPY_PAYLOAD;

	/*
	 * Payloads almost always come in the order of their CTS records, so this stops at the
	 * first.
	 */
	rt_list_each(node, &peer->incoming.rendezvous) {
		struct rt_receive *receive = rt_container(node, struct rt_receive, node);

		if (receive->envelope.offer != record->cts.id)
			continue;
		if ((is_zcopy ? record->cts.size : record->head.length) >
		    wanted_by(receive) - receive->received)
			return false;
		if (!is_zcopy)
			fill(peer->engine, receive, peer, record->payload, record->head.length);
		else if (!fill_by_rdma(receive, peer, record))
			return false;
		if (record->head.flags & RT_RECORD_FAILED)
			complete(peer->engine, receive, FI_EREMOTEIO);
		else if (receive->received == wanted_by(receive))
			complete(peer->engine, receive, 0);
		return true;
	}
	return false;
}

void rt_receive_fail_all(struct rt_peer *peer)
{
	rt_list_each(node, &peer->incoming.expected)
		complete(peer->engine, rt_container(node, struct rt_receive, node), -peer->error);
	rt_list_each(node, &peer->incoming.rendezvous)
		complete(peer->engine, rt_container(node, struct rt_receive, node), -peer->error);
}

static void free_all(struct rt_list *list)
{
	while (!rt_list_empty(list))
		free(rt_list_pop(list));
}

void rt_rx_init(struct rt_rx *rx)
{
	rt_pool_init(&rx->pool, sizeof(struct rt_receive), RT_POOL_SPARES);
	rt_list_init(&rx->untagged.receives);
	rt_list_init(&rx->untagged.messages);
	rt_list_init(&rx->tagged.receives);
	rt_list_init(&rx->tagged.messages);
	rt_list_init(&rx->claimed);
	rx->min_multi_receive = DEFAULT_MIN_MULTI_RECEIVE;
}

void rt_rx_close(struct rt_rx *rx)
{
	free_all(&rx->untagged.receives);
	free_all(&rx->untagged.messages);
	free_all(&rx->tagged.receives);
	free_all(&rx->tagged.messages);
	free_all(&rx->claimed);
	rt_pool_drain(&rx->pool);
}
