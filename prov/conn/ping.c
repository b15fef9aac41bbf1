/* Sending and answering pings. */
#include "prov/conn/ping.h"

#include "prov/conn/inbound.h"

static void owe(struct rt_link *link, uint8_t flag)
{
	struct rt_peer *peer = link->peer;

	link->flags_due |= flag;
	peer->outbound.links_due = true;
	rt_peer_needs_flush(peer);
}

/* A connectionless rail can lose a frame, tell nobody, and go on carrying pings. */
static RT_COLD void expect_frames(struct rt_peer *peer, uint32_t announced)
{
	struct rt_liveness *liveness = &peer->liveness;

	if (liveness->has_gap || !rt_before(rt_inbound_arrived(peer), announced))
		return;
	liveness->has_gap = true;
	liveness->announced = announced;
	liveness->gap_time = 0;
	rt_peer_monitor(peer);
}

static RT_COLD void time_pong(struct rt_peer *peer)
{
	struct rt_liveness *liveness = &peer->liveness;
	uint64_t time = rt_now() - liveness->pinged_at;

	if (!liveness->round_trip || time < liveness->round_trip)
		liveness->round_trip = time;
}

void rt_ping_hear(struct rt_link *link, const struct rt_frame_header *header, bool has_records)
{
	struct rt_peer *peer = link->peer;
	uint32_t flags = header->flags;

	link->health.was_heard = true;
	if (has_records || (flags & RT_FRAME_ACK_SOON))
		rt_peer_monitor(peer);
	if (flags & RT_FRAME_ACK_SOON)
		peer->liveness.owes_ack = true;
	if (flags & RT_FRAME_ANNOUNCE) {
		peer->liveness.was_announced = true;
		rt_ping(peer);
	}
	if (flags & RT_FRAME_PING)
		owe(link, RT_FRAME_PONG);
	if ((flags & (RT_FRAME_PING | RT_FRAME_PONG)) && !has_records &&
	    link->rail->contact.kind == RT_RAIL_CONNECTIONLESS)
		expect_frames(peer, header->sequence);
	if (flags & RT_FRAME_PONG) {
		if (link->health.is_pinged)
			time_pong(peer);
		link->health.is_pinged = false;
		link->health.has_answered = true;
	}
}

void rt_ping(struct rt_peer *peer)
{
	rt_peer_monitor(peer);
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (rt_link_carries_frames(link) && link->rail->is_network &&
		    !link->health.is_pinged) {
			link->health.is_pinged = true;
			peer->liveness.pinged_at = rt_now();
			owe(link, RT_FRAME_PING);
		}
	}
}

bool rt_ping_is_overdue(const struct rt_peer *peer)
{
	return peer->liveness.silence >= RT_LAG_MAX * rt_tick_length(peer->engine);
}
