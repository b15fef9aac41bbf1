/* When a reply counts as late. The clock is read only every few passes, and never to post. */
#include "prov/conn/lateness.h"

#include <inttypes.h>

#include "prov/base/log.h"
#include "prov/state/operation.h"

enum {
	/* A slow target's speed at copying and adding. */
	BYTES_PER_NANOSECOND = 4,
	/* Each further nudge waits this many times as long. */
	BACKOFF = 4,
};

/* Before the first look at a local target's pulse. */
#define LOCAL_PATIENCE (2 * RT_MICROSECOND)
/*
 * Between looks. A target that polls also stands still, for each interrupt, and in a virtual
 * machine for tens of microseconds. A nudge then would cost it more.
 */
#define PULSE_PATIENCE (50 * RT_MICROSECOND)
/* Beyond the network's round trip and its jitter. */
#define NETWORK_PATIENCE (10 * RT_MICROSECOND)
/* A pong may have waited for the very thread that a nudge is to wake. */
#define ROUND_TRIP_MAX (200 * RT_MICROSECOND)
/* Until a ping has measured it. */
#define ROUND_TRIP_GUESS (30 * RT_MICROSECOND)
#define PATIENCE_MAX RT_SECOND

static const struct rt_operation *oldest_awaited(const struct rt_peer *peer)
{
	const struct rt_list *list = &peer->outgoing.requested;

	if (rt_list_empty(list))
		list = &peer->outgoing.unconfirmed;
	return rt_list_empty(list) ? NULL : rt_list_first(list, struct rt_operation, node);
}

static uint64_t first_patience(const struct rt_peer *peer, const struct rt_operation *operation)
{
	uint64_t round_trip = peer->liveness.round_trip
				      ? rt_min(peer->liveness.round_trip, ROUND_TRIP_MAX)
				      : ROUND_TRIP_GUESS;

	return rt_min(operation->length, RT_LANE_WINDOW) / BYTES_PER_NANOSECOND +
	       (rt_peer_is_on_network(peer) ? round_trip * 3 / 2 + NETWORK_PATIENCE
					    : LOCAL_PATIENCE);
}

static void nudge_over_network(struct rt_peer *peer)
{
	const struct rt_address *address = &peer->connecting.address;
	const struct rt_rail_contact *own = &peer->links.best->rail->contact;
	struct rt_rail_contact contact, nearest;

	if (!peer->session.nudge_port || !rt_address_contact(address, 0, &nearest))
		return;
	for (size_t i = 1; rt_address_contact(address, i, &contact); i++)
		if (rt_contact_nearness(own, &contact) > rt_contact_nearness(own, &nearest))
			nearest = contact;
	rt_nudge_send_to(&peer->engine->nudge_sockets, &nearest.name.ip, peer->session.nudge_port,
			 &address->secret);
}

/* A target on the node that is only busy with other peers shows that it polls. */
static bool may_be_polling(struct rt_peer *peer)
{
	struct rt_lateness *lateness = &peer->lateness;
	struct rt_link *link = peer->links.best;
	uint32_t last = lateness->pulse;
	bool is_first_look = !lateness->has_pulse;

	if (!link->peer_presence)
		return false;
	lateness->pulse = atomic_load_explicit(&link->peer_presence->pulse, memory_order_relaxed);
	lateness->has_pulse = true;
	return is_first_look || lateness->pulse != last;
}

static void nudge(struct rt_peer *peer)
{
	rt_debug("peer %016" PRIx64 " is late, and is nudged\n", peer->identity);
	peer->engine->stats.nudges++;
	if (rt_peer_is_on_network(peer))
		nudge_over_network(peer);
	else
		rt_nudge_send_locally(&peer->engine->nudge_sockets, peer->identity,
				      &peer->connecting.address.secret);
}

static void check(struct rt_peer *peer, uint64_t now)
{
	const struct rt_operation *operation = oldest_awaited(peer);
	struct rt_lateness *lateness = &peer->lateness;

	if (!operation || peer->state != RT_PEER_UP || !peer->links.best) {
		lateness->since = 0;
		rt_list_remove(&lateness->node);
	} else if (!lateness->since || lateness->heard != peer->inbound.last_pass) {
		lateness->heard = peer->inbound.last_pass;
		lateness->since = now;
		lateness->patience = first_patience(peer, operation);
		lateness->has_pulse = false;
	} else if (now - lateness->since >= lateness->patience) {
		lateness->since = now;
		if (may_be_polling(peer)) {
			lateness->patience = rt_max(lateness->patience, PULSE_PATIENCE);
			return;
		}
		nudge(peer);
		lateness->patience = rt_min(BACKOFF * lateness->patience, PATIENCE_MAX);
	}
}

RT_NOINLINE void rt_lateness_check(struct rt_engine *engine, uint64_t now)
{
	rt_assert_held(&engine->lock);
	rt_list_each(node, &engine->pending.awaited)
		check(rt_container(node, struct rt_peer, lateness.node), now);
}
