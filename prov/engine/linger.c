/*
 * Closing a socket can discard what it has not delivered, so a closing engine first sends each peer
 * a FIN, and waits for its FIN ack.
 */
#include "prov/engine/linger.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/device/tester.h"
#include "prov/engine/progress.h"
#include "prov/engine/stats.h"
#include "prov/proto/direct.h"
#include "prov/proto/operation.h"
#include "prov/zcopy/origin.h"

enum {
	NAP_MIN_MICROSECONDS = 50,
	NAP_MAX_MICROSECONDS = 1000,
	/* Of the longest naps. */
	LOCK_ATTEMPTS = 1000,
};

/*
 * A peer's progress thread answers within milliseconds, so only a stopped or cut-off one takes this
 * long.
 */
#define GRACE_TIME (2 * RT_SECOND)
/* Time in which this process did not run, as in a suspended MPI job, counts against nobody. */
#define STEP_MAX (200 * RT_MILLISECOND)

static bool has_injected(const struct rt_list *operations)
{
	rt_list_each(node, operations)
		if (rt_is_injected(rt_container(node, struct rt_operation, node)->flags))
			return true;
	return false;
}

/* The peer has yet to read or write a buffer here, and applies nothing behind that until it has. */
static bool awaits_zcopy(const struct rt_peer *peer)
{
	return !rt_list_empty(&peer->outgoing.zcopy) &&
	       rt_outbound_is_unacked(peer, peer->outgoing.zcopy_end);
}

/* Nothing but injected operations is ever queued ahead of one. */
static bool holds_injected(const struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;

	for (enum rt_lane lane = 0; lane < RT_LANE_END; lane++)
		if (!rt_list_empty(&outgoing->lanes[lane]) &&
		    rt_is_injected(rt_list_first(&outgoing->lanes[lane], struct rt_operation, node)
					   ->flags))
			return true;
	return (outgoing->issuing && rt_is_injected(outgoing->issuing->flags)) ||
	       (peer->offload && has_injected(&peer->offload->operations));
}

/*
 * What is in the local rail's memory outlasts this process, unless it waits behind a zero-copy
 * transfer.
 */
static bool is_owed_locally(const struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;
	const struct rt_operation *oldest;
	bool is_behind;
	uint32_t start;

	if (!awaits_zcopy(peer))
		return false;
	oldest = rt_zcopy_oldest(peer, &start);
	is_behind = oldest->flags & FI_SEND;
	rt_list_each(node, &outgoing->requested) {
		const struct rt_operation *one = rt_container(node, struct rt_operation, node);

		is_behind |= one == oldest;
		if (is_behind && rt_is_injected(one->flags))
			return true;
	}
	return has_injected(&outgoing->unconfirmed) ||
	       (rt_outbound_is_unacked(peer, outgoing->completed_end) &&
		rt_before(start, outgoing->completed_end));
}

static bool is_owed(const struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;

	if (holds_injected(peer))
		return true;
	if (!rt_peer_is_on_network(peer))
		return peer->links.best && is_owed_locally(peer);
	return rt_outbound_is_unacked(peer, outgoing->completed_end) ||
	       has_injected(&outgoing->unconfirmed) || has_injected(&outgoing->requested);
}

/* What a NIC's rail has yet to deliver ends with this process, where a kernel would send it on. */
static bool may_lose_replies(const struct rt_peer *peer)
{
	const struct rt_outbound *outbound = &peer->outbound;

	return peer->links.best && peer->links.best->rail->is_hardware &&
	       (outbound->acked != rt_outbound_position(peer) ||
		!rt_list_empty(&outbound->backlog) ||
		outbound->served_sent != peer->incoming.served ||
		peer->lingering.fin != RT_FIN_NONE);
}

/* A closing engine takes no more results, so it would wait in vain for credit or a direct read. */
static bool can_send_more(const struct rt_peer *peer)
{
	return (rt_peer_has_unsent(peer) || rt_offload_is_busy(peer->offload)) &&
	       !rt_direct_is_reading(peer) &&
	       peer->outgoing.results_due <= RT_RESULT_CREDIT - RT_PIECE_MAX;
}

static void signal_peer(struct rt_peer *peer, enum rt_fin_state fin, uint32_t flag)
{
	peer->lingering.fin = fin;
	peer->outbound.flags |= flag;
	rt_peer_needs_flush(peer);
}

static bool has_waited_too_long(struct rt_peer *peer, uint64_t elapsed)
{
	struct rt_lingering *lingering = &peer->lingering;
	uint64_t timeout = peer->engine->options.timeout;

	lingering->waited =
		lingering->acked == peer->outbound.acked ? lingering->waited + elapsed : 0;
	lingering->acked = peer->outbound.acked;
	return timeout && lingering->waited >= timeout;
}

/* Called until it returns true, which means that nothing more can be done for the peer. */
static bool shut_down(struct rt_peer *peer, uint64_t grace, uint64_t total, uint64_t elapsed)
{
	bool is_in_grace = total < grace;

	if (peer->state > RT_PEER_UP || peer->lingering.fin == RT_FIN_ACKED)
		return true;
	if (!is_in_grace && (peer->lingering.is_closing ||
			     !(is_owed(peer) || (total < GRACE_TIME && may_lose_replies(peer)))))
		return true;
	if (has_waited_too_long(peer, elapsed)) {
		peer->lingering.fin = RT_FIN_ACKED;
		peer->lingering.is_unconfirmed = true;
		return true;
	}

	if (peer->lingering.fin == RT_FIN_NONE)
		signal_peer(peer, RT_FIN_DUE, RT_FRAME_CLOSING);
	if (peer->lingering.fin == RT_FIN_DUE && !holds_injected(peer) && !awaits_zcopy(peer) &&
	    !(is_in_grace && (can_send_more(peer) || peer->async_ops.count)))
		signal_peer(peer, RT_FIN_SENT, RT_FRAME_FIN);
	return false;
}

/* A process that exits in a signal handler may hold the lock itself. */
static bool lock_patiently(struct rt_engine *engine)
{
	for (int i = 0; i < LOCK_ATTEMPTS; i++) {
		if (rt_lock_try(&engine->lock))
			return true;
		/* If the holder is the progress thread, this tells it to step aside. */
		atomic_store(&engine->thread.application_polled, true);
		usleep(NAP_MAX_MICROSECONDS);
	}
	return false;
}

/* The caller holds the lock, which is free during the naps. */
static void linger(struct rt_engine *engine, uint64_t grace)
{
	uint64_t total = 0, last = rt_now();

	rt_assert_held(&engine->lock);
	assert(!rt_on_progress_thread);
	for (;;) {
		uint64_t now = rt_now(), elapsed = rt_min(now - last, STEP_MAX);
		bool is_settled = true;

		last = now;
		total += elapsed;
		rt_list_each(node, &engine->peers.all)
			is_settled &= shut_down(rt_container(node, struct rt_peer, node), grace,
						total, elapsed);
		if (is_settled)
			return;
		if (rt_progress_in_background(engine))
			continue;
		rt_unlock(&engine->lock);
		usleep((useconds_t)rt_min(NAP_MIN_MICROSECONDS + total / 16 / RT_MICROSECOND,
					  NAP_MAX_MICROSECONDS));
		rt_lock(&engine->lock);
	}
}

static void finish(struct rt_peer *peer)
{
	if (peer->lingering.was_owed &&
	    (peer->lingering.is_unconfirmed || peer->error == -FI_ETIMEDOUT))
		rt_tell_user("peer %016" PRIx64 " has not taken what was sent to it within "
			     "FI_RATCHET_TIMEOUT, and this endpoint waits no longer",
			     peer->identity);
	peer->lingering = (struct rt_lingering){.is_closing = peer->lingering.is_closing};
}

static void shut_down_peers(struct rt_engine *engine, uint64_t grace)
{
	rt_list_each(node, &engine->peers.all) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		peer->lingering.was_owed = peer->state <= RT_PEER_UP && is_owed(peer);
	}
	linger(engine, grace);
	rt_list_each(node, &engine->peers.all)
		finish(rt_container(node, struct rt_peer, node));
}

void rt_linger_to_close(struct rt_engine *engine)
{
	rt_lock(&engine->lock);
	shut_down_peers(engine, GRACE_TIME);
	rt_unlock(&engine->lock);
}

/* The frame also carries an acknowledgement that was waiting for the application's answer. */
void rt_linger_announce_exit(struct rt_engine *engine)
{
	if (!lock_patiently(engine))
		return;
	rt_list_each(node, &engine->peers.all) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		peer->outbound.flags |= RT_FRAME_CLOSING;
		rt_outbound_finish(peer);
	}
	rt_unlock(&engine->lock);
}

void rt_linger_to_exit(struct rt_engine *engine)
{
	enum rt_apply_mode background;

	if (!lock_patiently(engine))
		return;
	/* The application's memory may be gone. A later destructor may still need progress. */
	background = engine->options.background;
	engine->options.background = RT_APPLY_NOTHING;
	shut_down_peers(engine, 0);
	engine->options.background = background;
	rt_tester_settle(&engine->tester);
	if (engine->started)
		rt_stats_print(engine);
	rt_unlock(&engine->lock);
}
