/* A failing peer is drained, then disconnected, and lost once its work on devices has ended. */
#include "prov/engine/teardown.h"

#include <assert.h>

#include "prov/proto/offload.h"
#include "prov/proto/operation.h"
#include "prov/proto/receive.h"
#include "prov/proto/rkey.h"
#include "prov/proto/scatter.h"
#include "prov/wireup/peers.h"
#include "prov/zcopy/target.h"

/* A draining peer is given up after this many passes that bring no frame from it. */
enum {
	QUIET_PASSES = 2
};

static void fail_operations(struct rt_peer *peer)
{
	rt_offload_discard(peer);
	rt_operations_fail_all(peer);
	rt_receive_fail_all(peer);
}

static void lose(struct rt_peer *peer)
{
	rt_assert_held(&peer->engine->lock);
	assert(!peer->async_ops.count);
	rt_peer_hang_up(peer);
	rt_peer_set_state(peer, RT_PEER_LOST);
	fail_operations(peer);
	assert(!peer->outgoing.active && !peer->outgoing.counted && !peer->outgoing.offers);
	rt_rkeys_discard(peer);
	rt_scatter_discard(peer);
	rt_peer_release(peer);
}

void rt_peer_free(struct rt_peer *peer)
{
	lose(peer);
	rt_peer_destroy(peer);
}

RT_COLD size_t rt_peer_reap(struct rt_engine *engine)
{
	size_t count = 0;

	rt_list_each(node, &engine->pending.failing) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, failing_node);
		bool drained = engine->progress.passes - peer->inbound.last_pass >= QUIET_PASSES &&
			       !rt_list_linked(&peer->inbound.node);

		if (peer->state == RT_PEER_BROKEN ||
		    (drained &&
		     (!peer->async_ops.count || !rt_list_empty(&peer->incoming.transfers))))
			rt_peer_hang_up(peer);
		if (peer->state != RT_PEER_BROKEN)
			continue;
		if (peer->async_ops.count) {
			/*
			 * Its zero-copy transfers may long outlive their links, and need hold up
			 * nothing else.
			 */
			if (peer->async_ops.count ==
			    rt_zcopy_count(peer) + peer->incoming.is_bouncing)
				fail_operations(peer);
			continue;
		}
		/* A loss is remembered for the application, so not if it never named the peer. */
		if (peer->serial && !(rt_peer_was_only_short(peer) && peer->outgoing.active))
			lose(peer);
		else
			rt_peer_free(peer);
		count++;
	}
	return count;
}
