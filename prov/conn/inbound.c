/* Holds frames that cannot be applied yet, and schedules acknowledgements. */
#include "prov/conn/inbound.h"

#include <rdma/fi_errno.h>

#include "prov/conn/copies.h"

static void acknowledge_now(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, inbound.acknowledging);

	if (peer->engine->progress.passes == peer->inbound.acknowledging_since) {
		rt_retry_later(peer->engine, retry);
	} else if (peer->outbound.ack_due) {
		peer->inbound.is_answered_at_once = false;
		rt_peer_needs_flush(peer);
	}
}

RT_NOINLINE void rt_inbound_acknowledge(struct rt_peer *peer, bool may_wait)
{
	struct rt_inbound *inbound = &peer->inbound;
	bool was_due = peer->outbound.ack_due;

	peer->outbound.ack_due = true;
	if (!may_wait || !inbound->is_answered_at_once || was_due) {
		rt_peer_needs_flush(peer);
		return;
	}
	inbound->acknowledging_since = peer->engine->progress.passes;
	rt_retry_later(peer->engine, &inbound->acknowledging);
}

static void resume(struct rt_retry *retry)
{
	rt_peer_resume(rt_container(retry, struct rt_peer, inbound.resuming));
}

void rt_inbound_init(struct rt_peer *peer)
{
	rt_list_init(&peer->inbound.node);
	rt_list_init(&peer->inbound.held);
	rt_list_init(&peer->inbound.resuming.node);
	peer->inbound.resuming.attempt = resume;
	rt_list_init(&peer->inbound.acknowledging.node);
	peer->inbound.acknowledging.attempt = acknowledge_now;
}

static uint32_t end_of(const struct rt_held_frame *frame)
{
	return frame->header.sequence + (uint32_t)frame->size;
}

/* Returns the node that the frame goes before, or NULL if it overlaps one that is held. */
static struct rt_list *place_for(struct rt_peer *peer, uint32_t sequence, size_t size)
{
	struct rt_list *held = &peer->inbound.held, *after = held;
	uint32_t previous_end = peer->inbound.sequence;

	while (after->prev != held) {
		struct rt_held_frame *frame = rt_container(after->prev, struct rt_held_frame, node);

		if (!rt_before(sequence, end_of(frame))) {
			previous_end = end_of(frame);
			break;
		}
		if (rt_before(frame->header.sequence, sequence + (uint32_t)size))
			return NULL;
		after = after->prev;
	}
	if (previous_end != sequence)
		peer->engine->stats.frames_reordered++;
	return after;
}

RT_NOINLINE bool rt_inbound_is_repeat(const struct rt_peer *peer, uint32_t end)
{
	const struct rt_list *held = &peer->inbound.held;

	if (!(peer->session.features & RT_FEATURE_FAILOVER))
		return false;
	for (const struct rt_list *node = held->prev; node != held; node = node->prev) {
		uint32_t held_end = end_of(rt_container(node, struct rt_held_frame, node));

		if (!rt_before(end, held_end))
			return end == held_end;
	}
	return !rt_before(peer->inbound.sequence, end);
}

RT_NOINLINE struct rt_held_frame *rt_inbound_hold(struct rt_peer *peer,
						  const struct rt_frame_header *header,
						  const void *records, size_t size)
{
	size_t ahead = header->sequence - peer->inbound.sequence;
	size_t window = RT_WINDOW +
			(peer->session.features & RT_FEATURE_FAILOVER ? RT_EXTRA_WINDOW_MAX : 0);
	struct rt_list *place =
		ahead + size <= window ? place_for(peer, header->sequence, size) : NULL;
	struct rt_held_frame *frame;

	if (!place) {
		rt_peer_break(peer, -FI_EIO, "it sent a frame twice, or outside the window");
		return NULL;
	}
	frame = rt_frame_copy_get(peer->engine, sizeof(*frame) + size);
	if (!frame) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory to hold a frame");
		return NULL;
	}
	frame->header = *header;
	frame->link = peer->inbound.link;
	frame->size = size;
	frame->records = memcpy(frame->bytes, records, size);
	rt_list_append(place, &frame->node);
	if (!ahead)
		rt_peer_await_call(peer);
	return frame;
}

uint32_t rt_inbound_arrived(const struct rt_peer *peer)
{
	uint32_t arrived = peer->inbound.sequence;

	rt_list_each(node, &peer->inbound.held) {
		struct rt_held_frame *frame = rt_container(node, struct rt_held_frame, node);

		if (frame->header.sequence == arrived)
			arrived = end_of(frame);
	}
	return arrived;
}

RT_COLD void rt_inbound_ack_fin(struct rt_peer *peer)
{
	struct rt_inbound *inbound = &peer->inbound;

	if (rt_before(rt_inbound_arrived(peer), inbound->fin_sequence))
		return;
	inbound->has_fin = false;
	peer->outbound.flags |= RT_FRAME_FIN_ACK;
	rt_peer_needs_flush(peer);
}

void rt_inbound_forget_link(struct rt_peer *peer, const struct rt_link *link)
{
	rt_list_each(node, &peer->inbound.held) {
		struct rt_held_frame *frame = rt_container(node, struct rt_held_frame, node);

		if (frame->link == link)
			frame->link = NULL;
	}
}

void rt_inbound_discard(struct rt_peer *peer)
{
	rt_list_remove(&peer->inbound.resuming.node);
	rt_list_remove(&peer->inbound.acknowledging.node);
	while (!rt_list_empty(&peer->inbound.held))
		rt_frame_copy_put(peer->engine, rt_list_pop(&peer->inbound.held));
	rt_list_remove(&peer->inbound.node);
}
