/* Takes a peer's queued operations in turn, until none is left or one cannot go. */
#include "prov/proto/flush.h"

#include "prov/conn/lateness.h"
#include "prov/conn/outbound.h"
#include "prov/proto/direct.h"
#include "prov/proto/offload.h"
#include "prov/proto/operation.h"
#include "prov/proto/origin.h"
#include "prov/proto/send.h"

enum {
	/* Records that one lane may add before the next has its turn. */
	LANE_TURN = 4,
};

static bool emit_from_lane(struct rt_peer *peer, enum rt_lane lane)
{
	struct rt_outgoing *outgoing = &peer->outgoing;
	struct rt_operation *operation;
	enum rt_path path;

	if (lane == RT_LANE_REQUESTS && outgoing->issuing)
		return rt_origin_emit(outgoing->issuing);
	if (rt_list_empty(&outgoing->lanes[lane]))
		return false;
	operation = rt_list_first(&outgoing->lanes[lane], struct rt_operation, node);
	if (operation->flags & FI_SEND)
		return rt_send_emit(operation);
	path = rt_direct_offer(operation);
	if (path == RT_PATH_FRAMES && peer->session.nic_datatypes)
		path = rt_offload_offer(operation);
	return path == RT_PATH_FRAMES ? rt_origin_emit(operation) : path != RT_PATH_UNKNOWN;
}

/* The lanes take turns, so that a long transfer in one does not stop the others. */
static void emit_all(struct rt_peer *peer)
{
	size_t emitted;

	do {
		emitted = 0;
		for (enum rt_lane lane = 0; lane < RT_LANE_END; lane++)
			for (size_t i = 0; i < LANE_TURN && emit_from_lane(peer, lane); i++)
				emitted++;
		if (!rt_list_empty(&peer->outgoing.streaming))
			emitted += rt_send_emit_payload(peer);
	} while (emitted);
}

static RT_NOINLINE void flush_queues(struct rt_peer *peer)
{
	if (rt_outbound_send_backlog(peer))
		emit_all(peer);
	if (!rt_peer_has_unsent(peer))
		return;
	rt_thread_alert(&peer->engine->thread);
	/* A link that is cut may be too full to take even the first frame. */
	if (rt_peer_is_on_network(peer))
		rt_peer_monitor(peer);
}

void rt_flush(struct rt_peer *peer)
{
	rt_assert_held(&peer->engine->lock);
	peer->outbound.rail_full = false;
	peer->outgoing.batched_bytes = 0;
	if (rt_peer_has_unsent(peer))
		flush_queues(peer);
	rt_outbound_finish(peer);
	rt_lateness_watch(peer);

	/* A full rail must be retried. Whatever else stops a peer ends with news from it. */
	if (peer->outbound.rail_full) {
		rt_peer_needs_flush(peer);
		rt_thread_alert(&peer->engine->thread);
	} else {
		rt_list_remove(&peer->outbound.node);
	}
}

RT_NOINLINE RT_FLATTEN void rt_flush_marked(struct rt_engine *engine)
{
	rt_list_each(node, &engine->pending.unflushed)
		rt_flush(rt_container(node, struct rt_peer, outbound.node));
}
