/* Opening and sending frames, and the backlog of replies. */
#include "prov/conn/outbound.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/resend.h"
#include "prov/conn/stripe.h"
#include "prov/state/trace.h"
#include "prov/wire/log.h"

enum {
	/* More than a NAK for each operation and a CTS for each RTS that a peer can have. */
	BACKLOG_MAX = 1 << 22,
	ONE_PACKET = 1200,
};

struct waiting_reply {
	struct rt_list node;
	size_t size;
	size_t results;
	uint64_t bytes[];
};

static size_t record_bytes(const struct rt_outbound *outbound)
{
	return outbound->link ? outbound->used - sizeof(struct rt_frame_header) : 0;
}

uint32_t rt_outbound_position(const struct rt_peer *peer)
{
	return peer->outbound.sequence + (uint32_t)record_bytes(&peer->outbound);
}

bool rt_outbound_is_unacked(const struct rt_peer *peer, uint32_t end)
{
	uint32_t acked = peer->outbound.acked;

	return end - acked - 1 < rt_outbound_position(peer) - acked;
}

/* A request is not reported as served ahead of its reply. */
static uint32_t reportable_served(const struct rt_peer *peer)
{
	return rt_list_empty(&peer->outbound.backlog) ? peer->incoming.served
						      : peer->outbound.served_sent;
}

/* A record has not been applied while a GPU is still at work on it. */
static uint32_t reportable_ack(const struct rt_peer *peer)
{
	const struct rt_list *async_ops = &peer->async_ops.from_records;

	return rt_list_empty(async_ops)
		       ? peer->inbound.sequence
		       : rt_list_first(async_ops, struct rt_async_op, peer_node)->sequence;
}

static uint32_t take_link_flags(struct rt_link *link, size_t size)
{
	uint32_t flags = rt_stripe_flags(link, size) | link->flags_due;

	link->flags_due = 0;
	return flags;
}

/* `size` counts the tail, which may be empty. */
static RT_INLINE void commit(struct rt_peer *peer, struct rt_link *link, const void *frame,
			     size_t size, struct iovec tail)
{
	if (rt_is_debugging())
		rt_log_frame(peer->identity, "sent", link->rail->name, frame, size);
	link->rail->stats.frames_sent++;
	link->rail->stats.bytes_sent += size;
	if (tail.iov_len)
		link->rail->ops->commit_with_tail(link, size - tail.iov_len, tail.iov_base,
						  tail.iov_len);
	else
		link->rail->ops->commit(link, size);
	if (link->rail->is_network)
		rt_engine_used_rail(peer->engine, link->rail);
}

/* A frame that its records fill goes without a stamp, so tracing never adds a frame. */
static RT_NOINLINE size_t add_stamp(struct rt_peer *peer, size_t size)
{
	struct rt_outbound *outbound = &peer->outbound;

	if (size + sizeof(struct rt_stamp) > outbound->capacity)
		return size;
	((struct rt_frame_header *)outbound->frame)->flags |= RT_FRAME_STAMPED;
	rt_trace_write_stamp(peer, outbound->frame + size);
	return size + sizeof(struct rt_stamp);
}

static RT_INLINE void send_with_tail(struct rt_peer *peer, struct iovec tail,
				     const struct rt_cursor *lender)
{
	struct rt_outbound *outbound = &peer->outbound;
	struct rt_link *link = outbound->link;
	size_t size = outbound->used;
	struct rt_frame_header header = {
		.sequence = outbound->sequence,
		.ack = reportable_ack(peer),
		.served = reportable_served(peer),
		.flags = outbound->flags,
	};

	rt_assert_held(&peer->engine->lock);
	assert(size <= outbound->capacity);
	assert(rt_outbound_position(peer) - outbound->acked <= RT_WINDOW + outbound->extra_window);
	if (link->rail->is_network)
		header.flags |= take_link_flags(link, size);
	peer->liveness.awaits_ack |= link->rail->is_network && (header.flags & RT_FRAME_ACK_SOON);
	memcpy(outbound->frame, &header, sizeof(header));
	if (link->rail->is_network && size > sizeof(header)) {
		rt_peer_monitor(peer);
		link->health.unannounced += size;
		if (peer->session.features & RT_FEATURE_FAILOVER)
			rt_resend_keep(peer, link, outbound->frame, size - tail.iov_len, tail,
				       lender);
	}
	if (peer->session.features & RT_FEATURE_STAMPS)
		size = add_stamp(peer, size);
	outbound->sequence = rt_outbound_position(peer);
	outbound->ack_sent = header.ack;
	outbound->served_sent = header.served;
	outbound->ack_due &= header.ack != peer->inbound.sequence;
	outbound->flags = 0;
	outbound->link = NULL;
	outbound->used = 0;
	outbound->room = 0;
	commit(peer, link, outbound->frame, size, tail);
}

static void send_frame(struct rt_peer *peer)
{
	send_with_tail(peer, (struct iovec){0}, NULL);
}

bool rt_outbound_repeat(struct rt_peer *peer, struct rt_link *link,
			const struct rt_kept_frame *kept)
{
	struct rt_frame_header header = kept->header;
	size_t room, whole = sizeof(header) + kept->size, copied = kept->size - kept->tail.iov_len;
	uint8_t *frame = link->rail->ops->reserve(link, whole, &room);

	assert(!peer->outbound.link);
	if (!frame)
		return false;
	header.ack = reportable_ack(peer);
	header.flags = (header.flags & RT_FRAME_ACK_NOW) | take_link_flags(link, whole);
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), kept->records, copied);
	if (kept->lender)
		memcpy(frame + sizeof(header) + copied, kept->tail.iov_base, kept->tail.iov_len);
	else
		memset(frame + sizeof(header) + copied, 0, kept->tail.iov_len);
	commit(peer, link, frame, whole, (struct iovec){0});
	return true;
}

bool rt_outbound_relay(struct rt_peer *peer, struct rt_link *link, const struct rt_relay *relay,
		       const void *bytes)
{
	struct rt_frame_header header = {.flags = RT_FRAME_RELAY};
	size_t room, start = sizeof(header) + sizeof(*relay), length = bytes ? relay->length : 0;
	uint8_t *frame;

	rt_outbound_send(peer);
	frame = link->rail->ops->reserve(link, start + rt_padded(length), &room);
	if (!frame)
		return false;
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), relay, sizeof(*relay));
	if (bytes)
		memcpy(frame + start, bytes, length);
	memset(frame + start + length, 0, rt_padded(length) - length);
	commit(peer, link, frame, start + rt_padded(length), (struct iovec){0});
	return true;
}

void rt_outbound_send(struct rt_peer *peer)
{
	if (peer->outbound.link)
		send_frame(peer);
}

bool rt_outbound_open(struct rt_peer *peer, size_t size, size_t window)
{
	struct rt_link *link;

	rt_outbound_send(peer);
	link = peer->links.best;
	if (size >= RT_STRIPED_SIZE && peer->links.stripe_count > 1)
		link = rt_stripe_choose(peer, size, UINT32_MAX);
	return link && rt_outbound_open_on(peer, link, size, window);
}

static void announce(struct rt_peer *peer, struct rt_link *link)
{
	struct rt_outbound *outbound = &peer->outbound;

	outbound->frame =
		link->rail->ops->reserve(link, sizeof(struct rt_frame_header), &outbound->capacity);
	if (!outbound->frame)
		return;
	outbound->link = link;
	outbound->used = sizeof(struct rt_frame_header);
	link->flags_due |= RT_FRAME_ANNOUNCE;
	rt_outbound_send(peer);
}

/*
 * A receiver pings only a peer that has announced more, so until then a tick's frames must fit one
 * packet. Returns the most that the frame now to be opened may hold.
 */
static RT_NOINLINE size_t announce_if_needed(struct rt_peer *peer, struct rt_link *link,
					     size_t size)
{
	if (link->health.unannounced + sizeof(struct rt_frame_header) + size <= ONE_PACKET)
		return ONE_PACKET - link->health.unannounced;
	link->health.has_announced = true;
	announce(peer, link);
	return RT_FRAME_MAX;
}

bool rt_outbound_open_on(struct rt_peer *peer, struct rt_link *link, size_t size, size_t window)
{
	const size_t header = sizeof(struct rt_frame_header);
	struct rt_outbound *outbound = &peer->outbound;
	size_t unacked, limit = RT_FRAME_MAX, wanted = header + size;

	assert(size <= RT_FRAME_MAX - header);
	rt_outbound_send(peer);
	unacked = outbound->sequence - outbound->acked;
	if (peer->state != RT_PEER_UP || (size && !rt_peer_is_open(peer)) ||
	    unacked + size > window + outbound->extra_window)
		return false;
	if (link->rail->is_network && size && !link->health.has_announced)
		limit = announce_if_needed(peer, link, size);

	if (peer->session.features & RT_FEATURE_STAMPS)
		wanted = rt_min(wanted + sizeof(struct rt_stamp), RT_FRAME_MAX);
	outbound->frame = link->rail->ops->reserve(link, wanted, &outbound->capacity);
	if (!outbound->frame) {
		outbound->rail_full = true;
		return false;
	}
	outbound->link = link;
	outbound->used = header;
	/* Any record may join the frame, so only its first may go past the lanes' window. */
	outbound->room = rt_min(
		rt_min(outbound->capacity, limit),
		header + rt_max(unacked + size, RT_LANE_WINDOW + outbound->extra_window) - unacked);
	return true;
}

/* A stamp would have to follow the tail. */
static bool can_lend(const struct rt_peer *peer, const struct rt_cursor *payload, size_t length)
{
	return length >= RT_LENT_SIZE && length == rt_padded(length) &&
	       peer->outbound.link->rail->takes_tails && !peer->outbound.recalls_tails &&
	       !(peer->session.features & RT_FEATURE_STAMPS) &&
	       payload->segments[payload->index].iov_len >= length;
}

bool rt_outbound_add_from(struct rt_peer *peer, const struct rt_record *record,
			  struct rt_cursor *payload, bool may_lend)
{
	uint8_t *space = rt_outbound_add(peer, record);

	if (!space)
		return false;
	if (may_lend && can_lend(peer, payload, record->head.length))
		send_with_tail(peer, rt_cursor_next(payload, record->head.length), payload);
	else
		rt_cursor_gather(payload, space, record->head.length);
	return true;
}

RT_NOINLINE void *rt_outbound_defer(struct rt_peer *peer, size_t size, size_t results)
{
	struct rt_outbound *outbound = &peer->outbound;
	struct waiting_reply *reply;

	if (outbound->backlog_results + results > RT_RESULT_CREDIT ||
	    outbound->backlog_count == BACKLOG_MAX) {
		rt_peer_break(peer, -FI_EIO, "it asked for more replies than its credit");
		return NULL;
	}
	reply = malloc(sizeof(*reply) + size);
	if (!reply) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for a reply");
		return NULL;
	}
	reply->size = size;
	reply->results = results;
	outbound->backlog_count++;
	outbound->backlog_results += results;
	rt_list_append(&outbound->backlog, &reply->node);
	return reply->bytes;
}

static void drop_first_reply(struct rt_outbound *outbound)
{
	struct waiting_reply *reply =
		rt_container(rt_list_pop(&outbound->backlog), struct waiting_reply, node);

	outbound->backlog_count--;
	outbound->backlog_results -= reply->results;
	free(reply);
}

bool rt_outbound_send_backlog(struct rt_peer *peer)
{
	struct rt_outbound *outbound = &peer->outbound;

	while (!rt_list_empty(&outbound->backlog)) {
		struct waiting_reply *reply =
			rt_list_first(&outbound->backlog, struct waiting_reply, node);
		void *space = rt_outbound_claim(peer, reply->size, RT_WINDOW);

		if (!space)
			return false;
		memcpy(space, reply->bytes, reply->size);
		drop_first_reply(outbound);
	}
	return true;
}

static bool owes_news(const struct rt_link *link)
{
	return link->is_up && (link->meter.unacked || link->flags_due);
}

static RT_NOINLINE void send_on_each_link(struct rt_peer *peer)
{
	peer->outbound.links_due = false;
	rt_outbound_send(peer);
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (owes_news(link) && rt_outbound_open_on(peer, link, 0, RT_WINDOW))
			send_frame(peer);
		peer->outbound.links_due |= owes_news(link);
	}
}

void rt_outbound_finish(struct rt_peer *peer)
{
	struct rt_outbound *outbound = &peer->outbound;

	if (outbound->links_due)
		send_on_each_link(peer);
	if (!outbound->link &&
	    ((outbound->ack_due && outbound->ack_sent != reportable_ack(peer)) || outbound->flags ||
	     outbound->served_sent != reportable_served(peer)))
		rt_outbound_open(peer, 0, RT_WINDOW);
	if (outbound->link)
		send_frame(peer);
}

void rt_outbound_discard(struct rt_peer *peer)
{
	while (!rt_list_empty(&peer->outbound.backlog))
		drop_first_reply(&peer->outbound);
}
