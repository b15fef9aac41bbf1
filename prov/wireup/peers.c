/* Making, finding and forgetting peers. */
#include "prov/wireup/peers.h"

#include <assert.h>
#include <rdma/fi_errno.h>
#include <sys/random.h>

#include "prov/base/log.h"
#include "prov/conn/inbound.h"
#include "prov/conn/outbound.h"
#include "prov/mapped/attachment.h"
#include "prov/wireup/connect.h"
#include "prov/wireup/failover.h"
#include "prov/wireup/idle.h"
#include "prov/zcopy/origin.h"
#include "prov/zcopy/relay.h"
#include "prov/zcopy/target.h"

/* A connection that takes longer is not hurried by polling for it, which slows the other peers. */
#define EAGER_TIME (20 * RT_MILLISECOND)

void rt_peers_init(struct rt_engine *engine)
{
	rt_list_init(&engine->peers.all);
	rt_list_init(&engine->wireup.retrying);
	rt_list_init(&engine->wireup.ended_links);
	rt_list_init(&engine->wireup.redirected_links);
	engine->wireup.next_attempt = RT_NEVER;
	rt_idling_init_engine(engine);
}

void rt_peers_close(struct rt_peers *peers)
{
	assert(rt_list_empty(&peers->all));
	rt_table_clear(&peers->by_identity);
	rt_table_clear(&peers->by_context);
	free(peers->by_index);
}

static struct rt_peer *make(struct rt_engine *engine, uint64_t identity)
{
	struct rt_peer *peer = calloc(1, sizeof(*peer));

	rt_assert_held(&engine->lock);
	if (!peer || getentropy(&peer->session.id, sizeof(peer->session.id)) ||
	    rt_table_put(&engine->peers.by_identity, identity, peer)) {
		free(peer);
		return NULL;
	}
	peer->session.id |= 1;
	rt_peer_init(peer, engine, identity);
	rt_connect_init(peer);
	rt_inbound_init(peer);
	rt_failover_init(peer);
	rt_relay_init(peer);
	rt_idling_init(peer);
	rt_list_append(&engine->peers.all, &peer->node);
	engine->wireup.eager_until = rt_now() + EAGER_TIME;
	return peer;
}

struct rt_peer *rt_peer_new(struct rt_engine *engine, uint64_t identity)
{
	assert(!rt_table_get(&engine->peers.by_identity, identity));
	return make(engine, identity);
}

struct rt_peer *rt_peer_new_successor(const struct rt_peer *old)
{
	return make(old->engine, old->identity);
}

void rt_peer_hang_up(struct rt_peer *peer)
{
	if (!peer->error)
		peer->error = -FI_ECANCELED;
	if (peer->state < RT_PEER_BROKEN)
		rt_peer_set_state(peer, RT_PEER_BROKEN);
	rt_list_remove(&peer->connecting.node);
	rt_outbound_send(peer);
	peer->links.best = NULL;
	peer->links.stripe_count = 0;
	rt_zcopy_withdraw_all(peer);
	rt_zcopy_forget_link(peer, NULL);
	if (peer->offload)
		peer->offload->link = peer->offload->run.link = NULL;
	while (!rt_list_empty(&peer->links.all)) {
		struct rt_link *link =
			rt_container(rt_list_pop(&peer->links.all), struct rt_link, peer_node);

		link->rail->ops->disconnect(link);
	}
}

void rt_peer_release(struct rt_peer *peer)
{
	assert(peer->state >= RT_PEER_BROKEN && rt_list_empty(&peer->links.all));
	rt_attachment_detach(peer);
	rt_outbound_discard(peer);
	rt_inbound_discard(peer);
	rt_failover_discard(peer);
	rt_connect_discard(peer);
	free(peer->links.reconnect.contacts);
	peer->links.reconnect.contacts = NULL;
	rt_list_remove(&peer->idling.ending.node);
	rt_list_remove(&peer->liveness.node);
	rt_list_remove(&peer->lateness.node);
	rt_list_remove(&peer->outbound.node);
	rt_list_remove(&peer->failing_node);
}

bool rt_peer_was_only_short(const struct rt_peer *peer)
{
	return rt_is_shortage(peer->connecting.cause) && peer->error == peer->connecting.cause;
}

RT_COLD int rt_peer_take_error(struct rt_peer *peer)
{
	int error = peer->error;

	if (peer->state == RT_PEER_LOST && rt_peer_was_only_short(peer))
		rt_peer_destroy(peer);
	return error;
}

static void forget_indices(struct rt_engine *engine)
{
	free(engine->peers.by_index);
	engine->peers.by_index = NULL;
	engine->peers.by_index_count = 0;
	rt_table_clear(&engine->peers.by_context);
}

void rt_peer_destroy(struct rt_peer *peer)
{
	assert(!peer->outgoing.active && !peer->async_ops.count && !peer->offload);
	assert(rt_list_empty(&peer->incoming.expected) &&
	       rt_list_empty(&peer->incoming.rendezvous));
	rt_peer_hang_up(peer);
	rt_peer_release(peer);
	if (peer->serial)
		forget_indices(peer->engine);
	if (rt_table_get(&peer->engine->peers.by_identity, peer->identity) == peer)
		rt_table_remove(&peer->engine->peers.by_identity, peer->identity);
	rt_list_remove(&peer->node);
	free(peer);
}

static RT_COLD void note_removals(struct rt_engine *engine, uint64_t removals)
{
	engine->peers.removals_seen = removals;
	forget_indices(engine);
	rt_list_each(node, &engine->peers.all) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		if (peer->state == RT_PEER_LOST &&
		    rt_av_table_find(engine->av_table, peer->owner) == FI_ADDR_NOTAVAIL)
			rt_peer_destroy(peer);
	}
}

/* Only a cache, so failing to grow it is harmless. */
static void remember_index(struct rt_engine *engine, fi_addr_t index, struct rt_peer *peer)
{
	size_t count = engine->peers.by_index_count;

	if (rt_av_table_context(engine->av_table, index)) {
		rt_table_put(&engine->peers.by_context, index, peer);
		return;
	}
	if (index >= count) {
		size_t larger = rt_max(index + 1, 2 * count);
		struct rt_peer **peers =
			reallocarray(engine->peers.by_index, larger, sizeof(struct rt_peer *));

		if (!peers)
			return;
		memset(peers + count, 0, (larger - count) * sizeof(struct rt_peer *));
		engine->peers.by_index = peers;
		engine->peers.by_index_count = larger;
	}
	engine->peers.by_index[index] = peer;
}

static int connect_to(struct rt_engine *engine, const struct rt_address *address, uint8_t context,
		      struct rt_peer **result)
{
	struct rt_peer *peer =
		rt_peer_new(engine, rt_address_context_identity(address->identity, context));
	int ret;

	if (!peer)
		return -FI_ENOMEM;
	ret = rt_connect_start(peer, address, context);
	if (ret) {
		char text[128];

		rt_address_format(address, text, sizeof(text));
		rt_warn("cannot connect to %s: %s\n", text, fi_strerror(-ret));
		rt_peer_destroy(peer);
		return ret;
	}
	*result = peer;
	return 0;
}

static RT_NOINLINE int look_up(struct rt_engine *engine, fi_addr_t index, struct rt_peer **result)
{
	uint64_t context = rt_av_table_context(engine->av_table, index);
	struct rt_peer *peer = context ? rt_table_get(&engine->peers.by_context, index) : NULL;
	struct rt_av_table_entry entry;
	int ret;

	if (peer) {
		*result = peer;
		return 0;
	}
	if (context >= RT_CONTEXTS_MAX)
		return -FI_EADDRNOTAVAIL;
	ret = rt_av_table_get(engine->av_table, index, &entry);
	if (ret)
		return ret;
	peer = rt_table_get(&engine->peers.by_identity,
			    rt_address_context_identity(entry.address.identity, (uint8_t)context));

	/* Inserting its address again is how an application retries a lost peer. */
	if (peer && peer->state > RT_PEER_UP && entry.serial > peer->serial) {
		if (peer->state != RT_PEER_LOST)
			return -FI_EAGAIN;
		rt_peer_destroy(peer);
		peer = NULL;
	}
	if (!peer)
		ret = connect_to(engine, &entry.address, (uint8_t)context, &peer);
	else if (peer->state == RT_PEER_CONNECTING && !peer->connecting.address.identity)
		rt_connect_stand_by(peer, &entry.address, (uint8_t)context);
	if (ret)
		return ret;
	if (!context && !(peer->connecting.was_redirected && peer->state == RT_PEER_CONNECTING))
		peer->connecting.address = entry.address;
	peer->naming = (struct rt_naming){entry.address, (uint8_t)context};
	peer->serial = rt_max(peer->serial, entry.serial);
	remember_index(engine, index, peer);
	*result = peer;
	return 0;
}

int rt_peer_at(struct rt_engine *engine, fi_addr_t index, struct rt_peer **peer)
{
	uint64_t removals = atomic_load_explicit(&engine->av_table->removals, memory_order_relaxed);

	rt_assert_held(&engine->lock);
	if (removals != engine->peers.removals_seen)
		note_removals(engine, removals);
	if (index >= engine->peers.by_index_count || !engine->peers.by_index[index])
		return look_up(engine, index, peer);
	*peer = engine->peers.by_index[index];
	return 0;
}

int rt_peer_named(struct rt_engine *engine, fi_addr_t index, uint64_t identity,
		  struct rt_peer **peer)
{
	int ret = rt_peer_at(engine, index, peer);

	/* What a peer sent before it closed may be yet to be applied. */
	if (ret == -FI_EAGAIN)
		*peer = rt_table_get(&engine->peers.by_identity, identity);
	if (ret == -FI_EAGAIN && *peer)
		ret = 0;
	if (ret)
		return ret == -FI_EAGAIN ? -FI_EADDRNOTAVAIL : ret;
	if ((*peer)->identity != identity)
		return -FI_EADDRNOTAVAIL;
	return (*peer)->state >= RT_PEER_BROKEN ? rt_peer_take_error(*peer) : 0;
}
