/*
 * The records are applied in sequence, so each side has all that the other sent before. Only the
 * side that agrees is bound: it sends nothing more until the other hangs up or releases it.
 */
#include "prov/wireup/idle.h"

#include <rdma/fi_errno.h>

#include "prov/conn/outbound.h"
#include "prov/conn/ping.h"
#include "prov/mapped/attachment.h"
#include "prov/state/operation.h"
#include "prov/wireup/connect.h"
#include "prov/wireup/peers.h"

enum {
	OFFERS_AT_ONCE = 16,
};

#define OFFERING_INTERVAL (2 * RT_MILLISECOND)

static bool has_only_descriptors(const struct rt_peer *peer)
{
	rt_list_each(node, &peer->links.all)
		if (rt_container(node, struct rt_link, peer_node)->rail->is_hardware)
			return false;
	return !peer->session.nic_datatypes && !peer->offload && !peer->rkeys.known.capacity &&
	       !peer->rkeys.cached_by_peer.capacity;
}

/* Unmatched eager messages need no session. Held frames matter only to the side that hangs up. */
static bool is_idle(const struct rt_peer *peer)
{
	const struct rt_incoming *incoming = &peer->incoming;

	return peer->state == RT_PEER_UP && peer->identity != peer->engine->address.identity &&
	       peer->lingering.fin == RT_FIN_NONE && !peer->outgoing.active &&
	       !peer->async_ops.count && rt_list_empty(&peer->outbound.backlog) &&
	       !incoming->offers && !incoming->request_bytes && !incoming->scatter &&
	       rt_list_empty(&incoming->expected) && rt_list_empty(&incoming->rendezvous) &&
	       !(peer->attachment && peer->attachment->references > 1) &&
	       has_only_descriptors(peer);
}

static struct rt_record record_of(enum rt_idle_step step)
{
	return (struct rt_record){.head = {.type = RT_RECORD_IDLE, .op = (uint8_t)step}};
}

/* In a frame of its own, which a progress thread may apply. */
static bool send_now(struct rt_peer *peer, enum rt_idle_step step)
{
	struct rt_record record = record_of(step);

	rt_outbound_send(peer);
	if (!rt_list_empty(&peer->outbound.backlog) || !rt_outbound_add(peer, &record))
		return false;
	peer->outbound.flags |= rt_peer_is_on_network(peer) ? RT_FRAME_ACK_SOON : 0;
	rt_outbound_send(peer);
	return true;
}

static void tell(struct rt_peer *peer, enum rt_idle_step step)
{
	struct rt_record record = record_of(step);

	if (!send_now(peer, step))
		rt_outbound_reply(peer, &record);
}

static void set_state(struct rt_peer *peer, enum rt_idling_state state)
{
	peer->idling.state = state;
	peer->idling.has_lost_link = false;
	rt_peer_choose_fast_link(peer);
}

bool rt_idling_offer(struct rt_peer *peer)
{
	if (peer->idling.state != RT_IDLING_NONE || !is_idle(peer) ||
	    !rt_list_empty(&peer->inbound.held) || !send_now(peer, RT_IDLE_OFFER))
		return false;
	set_state(peer, RT_IDLING_OFFERED);
	peer->idling.position = rt_outbound_position(peer);
	return true;
}

/* Of two offers that cross, the lower identity's stands. */
static void take_offer(struct rt_peer *peer, uint32_t end)
{
	if (peer->idling.state == RT_IDLING_OFFERED &&
	    peer->engine->address.identity < peer->identity)
		return;
	if (is_idle(peer) && send_now(peer, RT_IDLE_AGREE)) {
		set_state(peer, RT_IDLING_BOUND);
		peer->idling.position = end;
		return;
	}
	set_state(peer, RT_IDLING_NONE);
	tell(peer, RT_IDLE_REFUSE);
}

bool rt_idling_take_record(struct rt_peer *peer, const struct rt_record *record, uint32_t end)
{
	enum rt_idling_state state = peer->idling.state;

	if (record->head.op == RT_IDLE_OFFER && state <= RT_IDLING_OFFERED) {
		take_offer(peer, end);
	} else if (record->head.op == RT_IDLE_OFFER && state == RT_IDLING_WITHDRAWN) {
		/* It crossed this side's offer, which stood. */
	} else if ((record->head.op == RT_IDLE_REFUSE && state == RT_IDLING_OFFERED) ||
		   (record->head.op == RT_IDLE_AGREE && state == RT_IDLING_WITHDRAWN)) {
		set_state(peer, RT_IDLING_NONE);
	} else if (record->head.op == RT_IDLE_AGREE && state == RT_IDLING_OFFERED) {
		set_state(peer, RT_IDLING_AGREED);
		rt_retry_later(peer->engine, &peer->idling.ending);
	} else if (record->head.op == RT_IDLE_RELEASE && state == RT_IDLING_BOUND) {
		set_state(peer, RT_IDLING_NONE);
		rt_peer_needs_flush(peer);
	} else {
		return false;
	}
	return true;
}

void rt_idling_note_held(struct rt_peer *peer, const struct rt_record_head *head)
{
	if (head->op != RT_IDLE_AGREE || peer->idling.state != RT_IDLING_OFFERED)
		return;
	set_state(peer, RT_IDLING_WITHDRAWN);
	tell(peer, RT_IDLE_RELEASE);
}

bool rt_idling_take_end(struct rt_peer *peer, int error)
{
	if (peer->idling.state != RT_IDLING_BOUND)
		return false;
	if (!peer->idling.error)
		peer->idling.ended_pass = peer->engine->progress.passes;
	peer->idling.error = error;
	rt_retry_later(peer->engine, &peer->idling.ending);
	return true;
}

void rt_idling_check_silence(struct rt_peer *peer)
{
	if (peer->idling.has_lost_link && rt_ping_is_overdue(peer))
		rt_idling_take_end(peer, -FI_ECONNRESET);
}

static void hang_up_if_still_idle(struct rt_peer *peer)
{
	struct rt_engine *engine = peer->engine;

	if (!is_idle(peer) || rt_outbound_position(peer) != peer->idling.position ||
	    !rt_list_empty(&peer->inbound.held)) {
		set_state(peer, RT_IDLING_NONE);
		tell(peer, RT_IDLE_RELEASE);
		return;
	}
	engine->stats.idle_closes++;
	engine->wireup.shortage.last_relief = rt_now();
	rt_peer_destroy(peer);
}

static void move_operations(struct rt_list *to, struct rt_list *from, struct rt_peer *peer)
{
	rt_list_each(node, from) {
		rt_container(node, struct rt_operation, node)->peer = peer;
		rt_list_move(to, node);
	}
}

/* Nothing that was posted since the agreement has begun to leave. */
static void hand_on(struct rt_peer *old, struct rt_peer *peer)
{
	move_operations(&peer->outgoing.fenced, &old->outgoing.fenced, peer);
	for (enum rt_lane lane = 0; lane < RT_LANE_END; lane++)
		move_operations(&peer->outgoing.lanes[lane], &old->outgoing.lanes[lane], peer);
	rt_list_each(node, &old->incoming.expected)
		rt_list_move(&peer->incoming.expected, node);
	peer->outgoing.active = old->outgoing.active;
	peer->outgoing.counted = old->outgoing.counted;
	peer->serial = old->serial;
	peer->naming = old->naming;
	old->outgoing.active = old->outgoing.counted = 0;
}

static void start_afresh(struct rt_peer *old)
{
	bool is_needed = old->outgoing.active || !rt_list_empty(&old->incoming.expected);
	struct rt_peer *peer = is_needed ? rt_peer_new_successor(old) : NULL;
	int ret;

	if (is_needed && !peer) {
		rt_peer_drain(old, -FI_ENOMEM);
		return;
	}
	if (peer)
		hand_on(old, peer);
	rt_peer_destroy(old);
	ret = peer ? rt_connect_start(peer, &peer->naming.address, peer->naming.context) : 0;
	if (ret && !rt_is_shortage(ret))
		rt_peer_drain(peer, ret);
}

/* A peer that has sent anything since its offer would not have hung up. */
static void end(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, idling.ending);
	struct rt_idling *idling = &peer->idling;

	if (peer->state != RT_PEER_UP)
		return;
	if (idling->state == RT_IDLING_AGREED)
		hang_up_if_still_idle(peer);
	else if (peer->engine->progress.passes - idling->ended_pass < RT_SETTLING_PASSES ||
		 peer->async_ops.count)
		rt_retry_later(peer->engine, retry);
	else if (idling->state != RT_IDLING_BOUND || peer->inbound.sequence != idling->position ||
		 !rt_list_empty(&peer->inbound.held))
		rt_peer_drain(peer, idling->error);
	else
		start_afresh(peer);
}

/* Peers take turns, and one that has been heard lately is passed over if others will do. */
static void relieve(struct rt_retry *retry)
{
	struct rt_engine *engine = rt_container(retry, struct rt_engine, wireup.shortage.relieving);
	struct rt_shortage *shortage = &engine->wireup.shortage;
	size_t offers = 0, peers = engine->peers.by_identity.count;
	uint64_t now = rt_now();

	if (now < shortage->next_offers)
		return;
	shortage->next_offers = now + OFFERING_INTERVAL;
	shortage->has_offers = false;
	for (size_t turn = 0; turn < 2 * peers && offers < OFFERS_AT_ONCE; turn++) {
		struct rt_peer *peer = rt_list_first(&engine->peers.all, struct rt_peer, node);

		rt_list_move(&engine->peers.all, &peer->node);
		offers += peer->idling.heard == peer->inbound.last_pass && rt_idling_offer(peer);
		peer->idling.heard = peer->inbound.last_pass;
		shortage->has_offers |=
			peer->state == RT_PEER_UP && peer->idling.state == RT_IDLING_OFFERED;
	}
}

void rt_idling_init_engine(struct rt_engine *engine)
{
	rt_list_init(&engine->wireup.shortage.relieving.node);
	engine->wireup.shortage.relieving.attempt = relieve;
}

void rt_idling_init(struct rt_peer *peer)
{
	rt_list_init(&peer->idling.ending.node);
	peer->idling.ending.attempt = end;
}
