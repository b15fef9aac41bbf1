/* A peer's life: finding it, and losing it. */
#include "prov/state/peer.h"

#include <inttypes.h>
#include <rdma/fi_errno.h>
#include <sys/random.h>

#include "prov/base/log.h"
#include "prov/conn/connect.h"
#include "prov/conn/failover.h"
#include "prov/conn/outbound.h"
#include "prov/conn/relay.h"
#include "prov/conn/zcopy_target.h"
#include "prov/engine/dispatch.h"
#include "prov/proto/offload.h"
#include "prov/proto/post.h"
#include "prov/proto/receive.h"
#include "prov/proto/rkey.h"

/* A draining peer is given up after this many passes that bring no frame from it. */
enum {
	QUIET_PASSES = 2
};

/* A connection that takes longer is not hurried by polling for it, which slows the other peers. */
#define EAGER_TIME (20 * RT_MILLISECOND)

static void init_lists(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;
	struct rt_list *lists[] = {
		&peer->links,
		&peer->outbound.backlog,
		&outgoing->fenced,
		&outgoing->lanes[RT_LANE_REQUESTS],
		&outgoing->lanes[RT_LANE_MESSAGES],
		&outgoing->requested,
		&outgoing->offered,
		&outgoing->streaming,
		&outgoing->unconfirmed,
		&outgoing->moves,
		&peer->incoming.expected,
		&peer->incoming.pulling,
		&peer->jobs.from_records,
		&peer->unflushed_node,
		&peer->holding_node,
		&peer->failing_node,
		&peer->incoming.moves,
		&peer->liveness.node,
	};

	for (size_t i = 0; i < RT_COUNT(lists); i++)
		rt_list_init(lists[i]);
}

struct rt_peer *rt_peer_new(struct rt_engine *engine, uint64_t identity)
{
	struct rt_peer *peer = calloc(1, sizeof(*peer));

	if (!peer || getentropy(&peer->pairing, sizeof(peer->pairing)) ||
	    rt_table_put(&engine->peers_by_identity, identity, peer)) {
		free(peer);
		return NULL;
	}
	peer->pairing |= 1;
	peer->engine = engine;
	peer->identity = peer->owner = identity;
	peer->state = RT_PEER_CONNECTING;
	init_lists(peer);
	rt_dial_init(peer);
	rt_inbound_init(peer);
	rt_failover_init(peer);
	rt_relay_init(peer);
	rt_list_append(&engine->peers, &peer->node);
	engine->connecting_count++;
	engine->eager_until = rt_now() + EAGER_TIME;
	return peer;
}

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

void rt_peer_hang_up(struct rt_peer *peer)
{
	if (!peer->error)
		peer->error = -FI_ECANCELED;
	if (peer->state < RT_PEER_BROKEN)
		rt_peer_set_state(peer, RT_PEER_BROKEN);
	rt_list_remove(&peer->dial.node);
	rt_outbound_send(peer);
	peer->link = NULL;
	peer->stripe_count = 0;
	rt_moves_withdraw_all(peer);
	rt_moves_forget_link(peer, NULL);
	if (peer->direct)
		peer->direct->link = peer->direct->run.link = NULL;
	while (!rt_list_empty(&peer->links)) {
		struct rt_link *link =
			rt_container(rt_list_pop(&peer->links), struct rt_link, peer_node);

		link->rail->ops->disconnect(link);
	}
}

static void fail_operations(struct rt_peer *peer)
{
	rt_direct_discard(peer);
	rt_transmit_fail_all(peer);
	rt_receive_fail_all(peer);
}

static void lose(struct rt_peer *peer)
{
	rt_peer_hang_up(peer);
	rt_peer_set_state(peer, RT_PEER_LOST);
	fail_operations(peer);
	rt_keys_discard(peer);
	rt_outbound_discard(peer);
	rt_inbound_discard(peer);
	rt_failover_discard(peer);
	rt_dial_discard(peer);
	free(peer->dialling.contacts);
	peer->dialling.contacts = NULL;
	rt_list_remove(&peer->liveness.node);
	rt_list_remove(&peer->unflushed_node);
	rt_list_remove(&peer->failing_node);
}

/* A shortage at first contact fails what was posted, or else one call, and is then forgotten. */
static bool was_only_short(const struct rt_peer *peer)
{
	return rt_is_shortage(peer->dial.cause) && peer->error == peer->dial.cause;
}

RT_COLD int rt_peer_take_error(struct rt_peer *peer)
{
	int error = peer->error;

	if (peer->state == RT_PEER_LOST && was_only_short(peer))
		rt_peer_free(peer);
	return error;
}

RT_COLD size_t rt_peer_reap(struct rt_engine *engine)
{
	size_t count = 0;

	rt_list_each(node, &engine->failing) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, failing_node);
		bool drained = engine->passes - peer->inbound.last_pass >= QUIET_PASSES &&
			       !rt_list_linked(&peer->holding_node);

		if (peer->state == RT_PEER_BROKEN ||
		    (drained && (!peer->jobs.count || !rt_list_empty(&peer->incoming.moves))))
			rt_peer_hang_up(peer);
		if (peer->state != RT_PEER_BROKEN)
			continue;
		if (peer->jobs.count) {
			/* Its moves may long outlive their links, and need hold up nothing else. */
			if (peer->jobs.count == rt_moves_count(peer))
				fail_operations(peer);
			continue;
		}
		/* A loss is remembered for the application, so not if it never named the peer. */
		if (peer->serial && !(was_only_short(peer) && peer->outgoing.active))
			lose(peer);
		else
			rt_peer_free(peer);
		count++;
	}
	return count;
}

static void forget_indices(struct rt_engine *engine)
{
	free(engine->peers_by_index);
	engine->peers_by_index = NULL;
	engine->peers_by_index_count = 0;
	rt_table_clear(&engine->context_peers);
}

void rt_peer_free(struct rt_peer *peer)
{
	lose(peer);
	if (peer->serial)
		forget_indices(peer->engine);
	rt_table_remove(&peer->engine->peers_by_identity, peer->identity);
	rt_list_remove(&peer->node);
	free(peer);
}

static RT_COLD void note_removals(struct rt_engine *engine, uint64_t removals)
{
	engine->removals_seen = removals;
	forget_indices(engine);
	rt_list_each(node, &engine->peers) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		if (peer->state == RT_PEER_LOST &&
		    rt_directory_find(engine->directory, peer->owner) == FI_ADDR_NOTAVAIL)
			rt_peer_free(peer);
	}
}

/* Only a cache, so failing to grow it is harmless. */
static void remember_index(struct rt_engine *engine, fi_addr_t index, struct rt_peer *peer)
{
	size_t count = engine->peers_by_index_count;

	if (rt_directory_context(engine->directory, index)) {
		rt_table_put(&engine->context_peers, index, peer);
		return;
	}
	if (index >= count) {
		size_t larger = rt_max(index + 1, 2 * count);
		struct rt_peer **peers =
			reallocarray(engine->peers_by_index, larger, sizeof(struct rt_peer *));

		if (!peers)
			return;
		memset(peers + count, 0, (larger - count) * sizeof(struct rt_peer *));
		engine->peers_by_index = peers;
		engine->peers_by_index_count = larger;
	}
	engine->peers_by_index[index] = peer;
}

static RT_APART int look_up(struct rt_engine *engine, fi_addr_t index, struct rt_peer **result)
{
	uint64_t context = rt_directory_context(engine->directory, index);
	struct rt_peer *peer = context ? rt_table_get(&engine->context_peers, index) : NULL;
	struct rt_directory_entry entry;
	int ret;

	if (peer) {
		*result = peer;
		return 0;
	}
	if (context >= RT_CONTEXTS_MAX)
		return -FI_EADDRNOTAVAIL;
	ret = rt_directory_get(engine->directory, index, &entry);
	if (ret)
		return ret;
	peer = rt_table_get(&engine->peers_by_identity,
			    rt_address_context_identity(entry.address.identity, (uint8_t)context));

	/* Inserting its address again is how an application retries a lost peer. */
	if (peer && peer->state > RT_PEER_UP && entry.serial > peer->serial) {
		if (peer->state != RT_PEER_LOST)
			return -FI_EAGAIN;
		rt_peer_free(peer);
		peer = NULL;
	}
	if (!peer)
		ret = rt_dial_connect(engine, &entry.address, (uint8_t)context, &peer);
	else if (peer->state == RT_PEER_CONNECTING && !peer->address.identity)
		rt_dial_stand_by(peer, &entry.address, (uint8_t)context);
	if (ret)
		return ret;
	if (!context && !(peer->was_referred && peer->state == RT_PEER_CONNECTING))
		peer->address = entry.address;
	peer->serial = rt_max(peer->serial, entry.serial);
	remember_index(engine, index, peer);
	*result = peer;
	return 0;
}

int rt_peer_at(struct rt_engine *engine, fi_addr_t index, struct rt_peer **peer)
{
	uint64_t removals =
		atomic_load_explicit(&engine->directory->removals, memory_order_relaxed);

	if (removals != engine->removals_seen)
		note_removals(engine, removals);
	if (index >= engine->peers_by_index_count || !engine->peers_by_index[index])
		return look_up(engine, index, peer);
	*peer = engine->peers_by_index[index];
	return 0;
}

int rt_peer_named(struct rt_engine *engine, fi_addr_t index, uint64_t identity,
		  struct rt_peer **peer)
{
	int ret = rt_peer_at(engine, index, peer);

	/* What a peer sent before it closed may be yet to be applied. */
	if (ret == -FI_EAGAIN)
		*peer = rt_table_get(&engine->peers_by_identity, identity);
	if (ret == -FI_EAGAIN && *peer)
		ret = 0;
	if (ret)
		return ret == -FI_EAGAIN ? -FI_EADDRNOTAVAIL : ret;
	if ((*peer)->identity != identity)
		return -FI_EADDRNOTAVAIL;
	return (*peer)->state >= RT_PEER_BROKEN ? rt_peer_take_error(*peer) : 0;
}
