/* Monitored peers are looked at on each tick, so the data path reads no clock. */
#include "prov/engine/timeout.h"

#include <rdma/fi_errno.h>

#include "prov/conn/inbound.h"
#include "prov/conn/link.h"
#include "prov/conn/ping.h"
#include "prov/proto/offload.h"
#include "prov/wireup/idle.h"
#include "prov/wireup/multirail.h"
#include "prov/zcopy/target.h"

enum {
	PINGS_PER_TIMEOUT = 4
};

#define PING_INTERVAL_MAX (15 * RT_SECOND)

struct tick {
	uint64_t now;
	uint64_t length;
	/*
	 * Time in which this process did not run, as in a suspended MPI job, counts against nobody.
	 */
	uint64_t elapsed;
	uint64_t silence_max;
	uint64_t ping_interval_max;
	uint64_t ack_patience;
};

/* A NIC's atomics cannot be repeated on another link, so this one has the whole timeout. */
static void check_nic_link(struct rt_peer *peer, const struct tick *tick)
{
	struct rt_offload *offload = peer->offload;

	if (!offload || !offload->link)
		return;
	offload->silence = rt_offload_is_busy(offload) && !offload->link->health.was_heard
				   ? offload->silence + tick->elapsed
				   : 0;
	if (offload->silence >= tick->silence_max)
		rt_offload_lose_link(peer, offload->link, -FI_ETIMEDOUT);
}

/*
 * Nothing stops an RDMA read or write on a connectionless rail, so it cannot be repeated before it
 * ends.
 */
static void check_zcopy(struct rt_peer *peer, const struct tick *tick)
{
	uint64_t *time = &peer->liveness.stranded_time;

	*time = rt_zcopy_is_stranded(peer) ? *time + tick->elapsed : 0;
	if (*time >= tick->silence_max)
		rt_peer_break(peer, -FI_ETIMEDOUT, "an RDMA transfer on a lost link does not end");
}

static void check_gap(struct rt_peer *peer, const struct tick *tick)
{
	struct rt_liveness *liveness = &peer->liveness;
	uint32_t arrived;

	if (!liveness->has_gap)
		return;
	arrived = rt_inbound_arrived(peer);
	liveness->has_gap = rt_before(arrived, liveness->announced);
	liveness->gap_time = arrived == liveness->arrived ? liveness->gap_time + tick->elapsed : 0;
	liveness->arrived = arrived;
	if (liveness->has_gap && liveness->gap_time >= tick->silence_max)
		rt_peer_break(peer, -FI_ETIMEDOUT, "a frame that it sent has not arrived");
}

struct news {
	bool was_heard;
	bool has_answered;
	bool owes_answer;
};

static struct news news_of(const struct rt_peer *peer)
{
	struct news news = {0};

	rt_list_each(node, &peer->links.all) {
		const struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		/* A peer on this node is monitored only for the sake of its NIC. */
		news.was_heard |= link->health.was_heard || !link->rail->is_network;
		news.has_answered |= link->is_up && link->health.has_answered;
		news.owes_answer |=
			link->is_up ? link->health.is_pinged : link->status == RT_LINK_DRAINING;
	}
	return news;
}

/* Leaving a link that is only slow must cost nothing, or else it has the whole timeout. */
static void note_lag(struct rt_peer *peer, struct rt_link *link, const struct tick *tick)
{
	bool is_dispensable =
		rt_link_is_dispensable(peer, link) && !rt_zcopy_depends_on(peer, link);

	link->health.lag++;
	if (is_dispensable && link->health.lag >= RT_LAG_MAX)
		rt_link_give_up(peer, link, RT_LINK_SILENT);
	else if (link->health.lag * tick->length >= tick->silence_max)
		rt_peer_drain(peer, -FI_ETIMEDOUT);
}

static void check_links(struct rt_peer *peer, bool another_has_answered, const struct tick *tick)
{
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);
		struct rt_link_health *health = &link->health;
		bool was_heard = health->was_heard;

		peer->liveness.was_announced |= health->has_announced;
		health->was_heard = health->has_answered = health->has_announced = false;
		health->unannounced = 0;
		if (was_heard || !health->is_pinged)
			health->lag = 0;
		else if (another_has_answered && link->is_up)
			note_lag(peer, link, tick);
		link->rail->silent_links += link->is_up && health->is_pinged && !was_heard;
		if (link->status == RT_LINK_DRAINING && !was_heard)
			rt_link_give_up(peer, link, RT_LINK_RELEASED);
	}
}

static bool is_awaited(const struct rt_peer *peer)
{
	return peer->outgoing.active || !rt_list_empty(&peer->incoming.expected) ||
	       !rt_list_empty(&peer->incoming.rendezvous) || !rt_list_empty(&peer->inbound.held) ||
	       !rt_list_empty(&peer->incoming.transfers) || peer->liveness.has_gap;
}

/* Returns true if an acknowledgement is awaited, and may yet come unasked. */
static bool settle_acks(struct rt_peer *peer, const struct tick *tick)
{
	struct rt_liveness *liveness = &peer->liveness;

	if (liveness->owes_ack)
		rt_inbound_acknowledge(peer, false);
	liveness->owes_ack = false;
	liveness->awaits_ack &= peer->outbound.sequence != peer->outbound.acked;
	liveness->unacked_time = liveness->awaits_ack && liveness->acked == peer->outbound.acked
					 ? liveness->unacked_time + tick->elapsed
					 : 0;
	liveness->acked = peer->outbound.acked;
	return liveness->awaits_ack && liveness->unacked_time < tick->ack_patience;
}

/*
 * A peer that is used lightly is not pinged, and one that only keeps this side waiting less and
 * less often.
 */
static void ping_if_due(struct rt_peer *peer, bool owes_answer, const struct tick *tick)
{
	struct rt_liveness *liveness = &peer->liveness;
	bool is_busy = liveness->sent != peer->outbound.sequence ||
		       liveness->applied != peer->inbound.sequence;
	bool expects_ack = settle_acks(peer, tick);

	liveness->sent = peer->outbound.sequence;
	liveness->applied = peer->inbound.sequence;
	liveness->since_ping += tick->elapsed;
	if (owes_answer || (is_busy && (liveness->was_announced || is_awaited(peer))))
		liveness->ping_interval = 0;
	else if (!is_awaited(peer) && (expects_ack || !liveness->awaits_ack)) {
		liveness->was_announced = false;
		liveness->ping_interval = 0;
		liveness->is_counting = expects_ack;
		if (!expects_ack)
			rt_list_remove(&liveness->node);
		return;
	}
	if (liveness->since_ping < liveness->ping_interval)
		return;
	liveness->ping_interval =
		rt_min(2 * liveness->ping_interval + tick->elapsed, tick->ping_interval_max);
	liveness->since_ping = 0;
	rt_ping(peer);
}

static void check(struct rt_peer *peer, const struct tick *tick)
{
	struct rt_liveness *liveness = &peer->liveness;
	struct news news = news_of(peer);

	if (peer->state > RT_PEER_UP) {
		rt_list_remove(&liveness->node);
		return;
	}
	liveness->silence =
		news.was_heard || !liveness->is_counting ? 0 : liveness->silence + tick->elapsed;
	liveness->is_counting = true;
	if (liveness->silence >= tick->silence_max) {
		rt_peer_drain(peer,
			      peer->connecting.cause && peer->connecting.cause != RT_REJECT_BUSY
				      ? peer->connecting.cause
				      : -FI_ETIMEDOUT);
		return;
	}
	if (peer->state != RT_PEER_UP)
		return;
	rt_idling_check_silence(peer);
	check_nic_link(peer, tick);
	check_zcopy(peer, tick);
	check_gap(peer, tick);
	check_links(peer, news.has_answered, tick);
	if (peer->state != RT_PEER_UP)
		return;
	rt_links_reconnect(peer, tick->now, news.owes_answer && liveness->silence > tick->elapsed);
	ping_if_due(peer, news.owes_answer, tick);
}

void rt_timeouts_check(struct rt_engine *engine)
{
	uint64_t timeout = rt_timeout_of(engine), length = rt_tick_length(engine);
	struct tick tick = {.length = length};

	rt_assert_held(&engine->lock);
	if (rt_list_empty(&engine->pending.monitored))
		return;
	tick.now = rt_now();
	if (tick.now < engine->progress.next_tick)
		return;
	tick.elapsed = length + rt_min(tick.now - engine->progress.next_tick, length);
	/*
	 * A silence is seen up to a tick late, and so is its end, which must be within the timeout.
	 */
	tick.silence_max = timeout - 2 * length;
	tick.ping_interval_max = rt_min(timeout / PINGS_PER_TIMEOUT, PING_INTERVAL_MAX);
	/* A short timeout has no ticks to spare before a cut link must be found. */
	tick.ack_patience = timeout >= 2 * length * RT_TICKS_PER_TIMEOUT ? 3 * length : 0;
	engine->progress.next_tick = tick.now + length;
	for (size_t i = 0; i < engine->rails.count; i++)
		engine->rails.all[i]->silent_links = 0;
	rt_list_each(node, &engine->pending.monitored)
		check(rt_container(node, struct rt_peer, liveness.node), &tick);
}
