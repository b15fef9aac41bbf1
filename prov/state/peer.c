/* A peer's states. A change only marks the peer, and a pass of progress does the rest. */
#include "prov/state/peer.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"

static void init_outgoing(struct rt_outgoing *outgoing)
{
	rt_list_init(&outgoing->fenced);
	for (enum rt_lane lane = 0; lane < RT_LANE_END; lane++)
		rt_list_init(&outgoing->lanes[lane]);
	rt_list_init(&outgoing->requested);
	rt_list_init(&outgoing->offered);
	rt_list_init(&outgoing->streaming);
	rt_list_init(&outgoing->unconfirmed);
	rt_list_init(&outgoing->zcopy);
}

static void init_incoming(struct rt_incoming *incoming)
{
	rt_list_init(&incoming->expected);
	rt_list_init(&incoming->rendezvous);
	rt_list_init(&incoming->transfers);
}

void rt_peer_init(struct rt_peer *peer, struct rt_engine *engine, uint64_t identity)
{
	peer->engine = engine;
	peer->identity = peer->owner = identity;
	peer->state = RT_PEER_CONNECTING;
	engine->wireup.connecting_count++;
	rt_engine_note_work(engine);
	init_outgoing(&peer->outgoing);
	init_incoming(&peer->incoming);
	rt_list_init(&peer->rkeys.unconfirmed);
	rt_list_init(&peer->links.all);
	rt_list_init(&peer->outbound.node);
	rt_list_init(&peer->outbound.backlog);
	rt_list_init(&peer->async_ops.from_records);
	rt_list_init(&peer->liveness.node);
	rt_list_init(&peer->lateness.node);
	rt_list_init(&peer->failing_node);
}

void rt_peer_choose_fast_link(struct rt_peer *peer)
{
	bool is_plain = rt_peer_is_open(peer) && rt_peer_is_on_node(peer) &&
			!peer->session.nic_datatypes && !peer->engine->trace && !rt_is_debugging();

	peer->links.fast = is_plain ? peer->links.best : NULL;
}

void rt_peer_set_state(struct rt_peer *peer, enum rt_peer_state state)
{
	static const char *const names[] = {[RT_PEER_UP] = "up",
					    [RT_PEER_DRAINING] = "draining",
					    [RT_PEER_BROKEN] = "broken",
					    [RT_PEER_LOST] = "lost"};

	rt_assert_held(&peer->engine->lock);
	assert(state > peer->state || state == RT_PEER_LOST);
	rt_debug("peer %016" PRIx64 " is %s\n", peer->identity, names[state]);
	if (peer->state == RT_PEER_CONNECTING)
		peer->engine->wireup.connecting_count--;
	peer->state = state;
	rt_peer_choose_fast_link(peer);
}

static void start_failing(struct rt_peer *peer, enum rt_peer_state state, int error)
{
	assert(error < 0);
	if (peer->state >= state)
		return;
	rt_peer_set_state(peer, state);
	peer->error = error;
	rt_list_remove(&peer->connecting.node);
	peer->inbound.last_pass = peer->engine->progress.passes;
	rt_list_append_once(&peer->engine->pending.failing, &peer->failing_node);
	rt_engine_note_work(peer->engine);
	rt_thread_alert(&peer->engine->thread);
}

void rt_peer_drain(struct rt_peer *peer, int error)
{
	if (peer->lingering.is_closing)
		rt_debug("peer %016" PRIx64 " has closed\n", peer->identity);
	else
		rt_info("peer %016" PRIx64 ": link ended: %s\n", peer->identity,
			fi_strerror(-error));
	start_failing(peer, RT_PEER_DRAINING, error);
}

RT_COLD void rt_peer_break(struct rt_peer *peer, int error, const char *reason)
{
	rt_warn("peer %016" PRIx64 " is dropped: %s\n", peer->identity, reason);
	start_failing(peer, RT_PEER_BROKEN, error);
}

void rt_peer_resume(struct rt_peer *peer)
{
	if (!rt_list_empty(&peer->inbound.held))
		rt_peer_await_call(peer);
}
