/*
 * Whoever gives a link up says so in sequence. Otherwise frames that are stuck in it could arrive
 * after the sequence numbers have wrapped, and pass for new ones.
 */
#include "prov/conn/failover.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/handshake.h"
#include "prov/conn/outbound.h"
#include "prov/conn/ping.h"
#include "prov/conn/stripe.h"
#include "prov/conn/zcopy_target.h"
#include "prov/engine/dispatch.h"

struct kept_frame {
	struct rt_list node;
	/* The link that last took it, or NULL if it must be sent again. */
	struct rt_link *link;
	size_t size;
	struct rt_frame_header header;
	uint64_t records[];
};

void rt_failover_keep(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size)
{
	struct kept_frame *kept = malloc(offsetof(struct kept_frame, header) + size);

	if (!kept) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory to keep a frame");
		return;
	}
	kept->link = link;
	kept->size = size - sizeof(kept->header);
	memcpy(&kept->header, frame, sizeof(kept->header));
	memcpy(kept->records, (const char *)frame + sizeof(kept->header), kept->size);
	rt_list_append(&peer->failover.kept, &kept->node);
}

void rt_failover_acked(struct rt_peer *peer)
{
	struct rt_list *list = &peer->failover.kept;

	while (!rt_list_empty(list)) {
		struct kept_frame *kept = rt_list_first(list, struct kept_frame, node);

		if (rt_before(peer->outbound.acked, kept->header.sequence + (uint32_t)kept->size))
			return;
		free(rt_list_pop(list));
	}
}

bool rt_failover_is_possible(const struct rt_peer *peer, const struct rt_link *link)
{
	if (peer->state != RT_PEER_UP || !(peer->features & RT_FEATURE_FAILOVER) ||
	    !link->rail->slow_poll)
		return false;
	rt_list_each(node, &peer->links) {
		const struct rt_link *other = rt_container(node, struct rt_link, peer_node);

		if (other != link && rt_link_carries_frames(other))
			return true;
	}
	return false;
}

void rt_failover_leave(struct rt_peer *peer, struct rt_link *link, enum rt_link_standing standing)
{
	if (link->is_up && !rt_failover_is_possible(peer, link)) {
		rt_peer_drain(peer, -FI_ECONNRESET);
		return;
	}
	if (peer->state != RT_PEER_UP || standing <= link->standing)
		return;
	link->standing = standing;
	if (link->is_up) {
		rt_warn("peer %016" PRIx64 ": the link on rail %s is lost, and others take over\n",
			peer->identity, link->rail->name);
		peer->engine->stats.links_lost++;
		link->is_up = false;
		rt_stripe_choose_links(peer);
	}
	rt_retry_later(peer->engine, &peer->failover.mending);
}

void rt_failover_take_farewell(struct rt_peer *peer, const struct rt_record *record)
{
	rt_list_each(node, &peer->links) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->purpose == RT_PURPOSE_FRAMES && link->number == record->head.length &&
		    link->opened_here != !!record->head.op)
			rt_failover_leave(peer, link, RT_LINK_RELEASED);
	}
}

static void vacate(struct rt_peer *peer, struct rt_link *link)
{
	enum rt_link_standing standing = link->standing;
	struct rt_record farewell = {.head = {.type = RT_RECORD_FAREWELL,
					      .op = link->opened_here,
					      .length = link->number}};

	rt_list_each(node, &peer->failover.kept) {
		struct kept_frame *kept = rt_container(node, struct kept_frame, node);

		if (kept->link == link)
			kept->link = NULL;
	}
	rt_inbound_forget_link(peer, link);
	rt_moves_forget_link(peer, link);
	if (standing == RT_LINK_BROKEN)
		link->standing = RT_LINK_DRAINING;
	else
		rt_handshake_end(peer->engine, link);
	if (standing != RT_LINK_RELEASED)
		rt_outbound_reply(peer, &farewell);
}

static bool send_again(struct rt_peer *peer, struct kept_frame *kept)
{
	struct rt_link *link = peer->link;

	/* Set first, since the link may fail as it takes the frame. */
	kept->link = link;
	if (!rt_outbound_repeat(peer, link, &kept->header, kept->records, kept->size)) {
		kept->link = NULL;
		return false;
	}
	peer->engine->stats.retransmissions++;
	return true;
}

static void mend(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, failover.mending);

	if (peer->state != RT_PEER_UP)
		return;
	rt_outbound_send(peer);
	rt_list_each(node, &peer->links) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->standing == RT_LINK_IN_USE || link->standing == RT_LINK_DRAINING)
			continue;
		vacate(peer, link);
		/* Frames without records are not kept, so what they said is said again. */
		rt_liveness_ping(peer);
		if (peer->leave != RT_LEAVE_GIVEN)
			peer->leave = RT_LEAVE_NOT_WANTED;
	}

	rt_outbound_send(peer);
	rt_list_each(node, &peer->failover.kept) {
		struct kept_frame *kept = rt_container(node, struct kept_frame, node);

		if (!kept->link && !send_again(peer, kept)) {
			rt_retry_later(peer->engine, retry);
			return;
		}
	}
}

void rt_failover_init(struct rt_peer *peer)
{
	rt_list_init(&peer->failover.kept);
	rt_list_init(&peer->failover.mending.node);
	peer->failover.mending.attempt = mend;
}

void rt_failover_discard(struct rt_peer *peer)
{
	rt_list_remove(&peer->failover.mending.node);
	while (!rt_list_empty(&peer->failover.kept))
		free(rt_list_pop(&peer->failover.kept));
}
