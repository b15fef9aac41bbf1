/*
 * Sends a lost link's frames again on another. Whoever gives a link up says so in sequence, with a
 * LINK_CLOSE record. Otherwise frames that are stuck in it could arrive after the sequence numbers
 * have wrapped, and pass for new ones.
 */
#include "prov/wireup/failover.h"

#include "prov/conn/copies.h"
#include "prov/conn/inbound.h"
#include "prov/conn/link.h"
#include "prov/conn/outbound.h"
#include "prov/conn/ping.h"
#include "prov/conn/resend.h"
#include "prov/zcopy/target.h"

void rt_failover_take_link_close(struct rt_peer *peer, const struct rt_record *record)
{
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->purpose == RT_PURPOSE_FRAMES && link->number == record->head.length &&
		    link->opened_here != !!record->head.op)
			rt_link_give_up(peer, link, RT_LINK_RELEASED);
	}
}

static void vacate(struct rt_peer *peer, struct rt_link *link)
{
	enum rt_link_status status = link->status;
	struct rt_record link_close = {.head = {.type = RT_RECORD_LINK_CLOSE,
						.op = link->opened_here,
						.length = link->number}};

	rt_list_each(node, &peer->failover.kept) {
		struct rt_kept_frame *kept = rt_container(node, struct rt_kept_frame, node);

		if (kept->link == link)
			kept->link = NULL;
	}
	rt_inbound_forget_link(peer, link);
	rt_zcopy_forget_link(peer, link);
	if (status == RT_LINK_BROKEN)
		link->status = RT_LINK_DRAINING;
	else
		rt_link_end(peer->engine, link);
	if (status != RT_LINK_RELEASED)
		rt_outbound_reply(peer, &link_close);
}

static bool send_again(struct rt_peer *peer, struct rt_kept_frame *kept)
{
	struct rt_link *link = peer->links.best;

	/* Set first, since the link may fail as it takes the frame. */
	kept->link = link;
	if (!rt_outbound_repeat(peer, link, kept)) {
		kept->link = NULL;
		return false;
	}
	peer->engine->stats.retransmissions++;
	return true;
}

static void recover(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, failover.recovering);

	if (peer->state != RT_PEER_UP)
		return;
	rt_outbound_send(peer);
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->status == RT_LINK_IN_USE || link->status == RT_LINK_DRAINING)
			continue;
		vacate(peer, link);
		/* Frames without records are not kept, so what they said is said again. */
		rt_ping(peer);
		if (peer->lingering.fin != RT_FIN_ACKED)
			peer->lingering.fin = RT_FIN_NONE;
	}

	rt_outbound_send(peer);
	rt_list_each(node, &peer->failover.kept) {
		struct rt_kept_frame *kept = rt_container(node, struct rt_kept_frame, node);

		if (!kept->link && !send_again(peer, kept)) {
			rt_retry_later(peer->engine, retry);
			return;
		}
	}
}

void rt_failover_init(struct rt_peer *peer)
{
	rt_list_init(&peer->failover.kept);
	rt_list_init(&peer->failover.recovering.node);
	peer->failover.recovering.attempt = recover;
}

void rt_failover_discard(struct rt_peer *peer)
{
	rt_list_remove(&peer->failover.recovering.node);
	while (!rt_list_empty(&peer->failover.kept))
		rt_frame_copy_put(peer->engine, rt_list_pop(&peer->failover.kept));
}
