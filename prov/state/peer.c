/* A peer's states. A change only marks the peer, and a pass of progress does the rest. */
#include "prov/state/peer.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"

void rt_peer_set_state(struct rt_peer *peer, enum rt_peer_state state)
{
	if (peer->state == RT_PEER_CONNECTING)
		peer->engine->connecting_count--;
	peer->state = state;
}

static void start_failing(struct rt_peer *peer, enum rt_peer_state state, int error)
{
	if (peer->state >= state)
		return;
	rt_peer_set_state(peer, state);
	peer->error = error;
	rt_list_remove(&peer->dial.node);
	peer->inbound.last_pass = peer->engine->passes;
	rt_list_append_once(&peer->engine->failing, &peer->failing_node);
	rt_keeper_alert(&peer->engine->keeper);
}

void rt_peer_drain(struct rt_peer *peer, int error)
{
	rt_info("peer %016" PRIx64 ": link ended: %s\n", peer->identity, fi_strerror(-error));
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
		rt_list_append_once(&peer->engine->holding, &peer->holding_node);
}
