/*
 * A piece is transferred, and its link ack sent, on the link that its record travels on. If that
 * link is lost, the whole piece is transferred again on another, which does no harm.
 */
#include "prov/zcopy/target.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/link.h"
#include "prov/conn/stripe.h"
#include "prov/zcopy/origin.h"
#include "prov/zcopy/relay.h"

enum {
	SPARE_TRANSFERS = 256
};

#define NO_RDMA_LEFT "no link is left for an RDMA transfer that has begun"

struct transfer {
	struct rt_list node;
	struct rt_rail_work work;
	struct rt_retry retry;
	struct rt_async_op *async;
	/* NULL if it has none yet, or has lost it. */
	struct rt_link *link;
	struct rt_rdma rdma;
	struct rt_registration registration;
	bool is_relayed;
	bool is_done;
	bool failed;
	size_t buffer_count;
	struct rt_remote_buffer buffers[RT_RAILS_MAX];
};

void rt_zcopy_init(struct rt_engine *engine)
{
	rt_zcopy_init_offers(engine);
	rt_pool_init(&engine->zcopy.transfers, sizeof(struct transfer), SPARE_TRANSFERS);
}

void rt_zcopy_close(struct rt_zcopy_pools *pools)
{
	rt_pool_drain(&pools->offers);
	rt_pool_drain(&pools->transfers);
}

void rt_zcopy_forget_link(struct rt_peer *peer, const struct rt_link *link)
{
	rt_list_each(node, &peer->incoming.transfers) {
		struct transfer *transfer = rt_container(node, struct transfer, node);

		if (!link || transfer->link == link)
			transfer->link = NULL;
	}
	rt_relay_forget_link(peer, link);
	if (!rt_zcopy_has_rails(peer))
		rt_peer_break(peer, -FI_ECONNRESET, NO_RDMA_LEFT);
}

bool rt_zcopy_depends_on(const struct rt_peer *peer, const struct rt_link *link)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++)
		if (peer->links.stripes[i] != link && peer->links.stripes[i]->rail->rdma_limit)
			return false;
	return !rt_list_empty(&peer->outgoing.zcopy) || !rt_list_empty(&peer->incoming.transfers);
}

bool rt_zcopy_is_stranded(const struct rt_peer *peer)
{
	const struct transfer *oldest =
		rt_list_first(&peer->incoming.transfers, struct transfer, node);

	return !rt_list_empty(&peer->incoming.transfers) && !oldest->link;
}

size_t rt_zcopy_count(const struct rt_peer *peer)
{
	size_t count = 0;

	rt_list_each(node, &peer->incoming.transfers)
		count++;
	return count;
}

static uint64_t extent_of(const struct rt_record *record)
{
	return record->head.type == RT_RECORD_ZCOPY ? record->remote.extent : record->cts.size;
}

bool rt_zcopy_is_valid(const struct rt_peer *peer, const struct rt_record *record)
{
	size_t length = record->head.length;

	return (peer->session.features & RT_FEATURE_ZCOPY) &&
	       length % sizeof(struct rt_remote_buffer) == 0 && length &&
	       length <= RT_RAILS_MAX * sizeof(struct rt_remote_buffer) && extent_of(record) &&
	       extent_of(record) <= RT_ZCOPY_MAX;
}

static void finish_in_order(struct rt_peer *peer)
{
	struct rt_list *transfers = &peer->incoming.transfers;

	while (!rt_list_empty(transfers) &&
	       rt_list_first(transfers, struct transfer, node)->is_done) {
		struct transfer *transfer =
			rt_container(rt_list_pop(transfers), struct transfer, node);

		rt_async_end(peer->engine, transfer->async,
			     transfer->failed ? NULL : transfer->rdma.memory);
		rt_pool_put(&peer->engine->zcopy.transfers, transfer);
	}
}

/*
 * Nothing that is ordered after these bytes may be applied without them. On one node the cause is
 * that their origin is gone, and the messages that it had completed meanwhile are here.
 */
static void cut_off(struct rt_peer *peer, int error, const char *reason)
{
	if (!rt_peer_is_on_node(peer) || !(peer->session.hello_flags & RT_HELLO_TWO_LANES)) {
		rt_peer_break(peer, error, reason);
		return;
	}
	peer->incoming.refused = peer->incoming.is_cut_off = true;
	rt_peer_drain(peer, error);
}

static void end(struct transfer *transfer, int error, const char *reason)
{
	struct rt_peer *peer = transfer->async->peer;

	assert(!transfer->is_done);
	rt_registration_end(&transfer->registration);
	transfer->is_done = true;
	transfer->failed = error;
	if (error && peer->state < RT_PEER_BROKEN)
		cut_off(peer, error, reason);
	if (!error && transfer->link && peer->state <= RT_PEER_UP) {
		transfer->link->rail->stats.bytes_moved +=
			transfer->is_relayed ? 0 : transfer->rdma.length;
		rt_stripe_acknowledge(transfer->link, transfer->rdma.length);
	}
	finish_in_order(peer);
}

static void transfer_done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct transfer *transfer = rt_container(work, struct transfer, work);
	struct rt_peer *peer = transfer->async->peer;

	(void)fetched;
	/*
	 * The frame that completes the origin's read may take another link, and overtake the write.
	 */
	if (!error && !transfer->rdma.reads && !transfer->rdma.flushes && !transfer->is_relayed) {
		transfer->rdma.flushes = true;
		transfer->retry.attempt(&transfer->retry);
		return;
	}
	if (error && transfer->link && transfer->link->is_up &&
	    rt_link_is_dispensable(peer, transfer->link))
		rt_link_give_up(peer, transfer->link, RT_LINK_BROKEN);
	if (!error || peer->state > RT_PEER_UP || (transfer->link && transfer->link->is_up)) {
		end(transfer, error, "its buffer cannot be reached by RDMA");
		return;
	}
	transfer->link = NULL;
	rt_retry_later(peer->engine, &transfer->retry);
}

void rt_zcopy_release_region(struct rt_peer *peer, const struct rt_region *region)
{
	rt_list_each(node, &peer->incoming.transfers) {
		struct transfer *transfer = rt_container(node, struct transfer, node);

		if (transfer->async->region != region || transfer->is_done ||
		    !transfer->is_relayed || !transfer->link || transfer->link->rail->is_network)
			continue;
		rt_relay_cancel(peer, &transfer->work);
		rt_list_remove(&transfer->retry.node);
		transfer->is_done = transfer->failed = true;
	}
	finish_in_order(peer);
}

static bool try_link(struct transfer *transfer, struct rt_link *link)
{
	if (!link || !rt_link_carries_frames(link) || !link->rail->rdma_limit)
		return false;
	for (size_t i = 0; i < transfer->buffer_count; i++) {
		if (transfer->buffers[i].rail != link->peer_rail)
			continue;
		transfer->link = link;
		transfer->rdma.address = transfer->buffers[i].address;
		transfer->rdma.key = transfer->buffers[i].key;
		return true;
	}
	return false;
}

static bool take_link(struct transfer *transfer, struct rt_link *preferred)
{
	struct rt_peer *peer = transfer->async->peer;
	struct rt_rail *rail;

	rt_registration_end(&transfer->registration);
	if (!try_link(transfer, preferred))
		for (size_t i = 0; i < peer->links.stripe_count && !transfer->link; i++)
			try_link(transfer, peer->links.stripes[i]);
	if (!transfer->link) {
		end(transfer, -FI_ECONNRESET, NO_RDMA_LEFT);
		return false;
	}
	rail = transfer->link->rail;
	transfer->rdma.flushes = false;
	transfer->is_relayed =
		rail->ops->register_memory(rail, transfer->rdma.memory, transfer->rdma.length,
					   transfer->rdma.reads ? FI_READ : FI_WRITE,
					   &transfer->registration) != 0;
	transfer->rdma.descriptor = transfer->registration.descriptor;
	return true;
}

static void post(struct rt_retry *retry)
{
	struct transfer *transfer = rt_container(retry, struct transfer, retry);
	struct rt_peer *peer = transfer->async->peer;
	int ret = RT_RDMA_IMPOSSIBLE;

	if (peer->state > RT_PEER_UP) {
		transfer_done(&transfer->work, peer->error, 0);
		return;
	}
	if (!transfer->link && !take_link(transfer, NULL))
		return;
	if (!transfer->is_relayed)
		ret = transfer->link->rail->ops->rdma(transfer->link, &transfer->rdma,
						      &transfer->work);
	if (ret == RT_RDMA_IMPOSSIBLE) {
		transfer->is_relayed = true;
		ret = rt_relay_start(transfer->link, &transfer->rdma, &transfer->work);
	}
	if (ret == -FI_EAGAIN)
		rt_retry_later(peer->engine, retry);
	else if (ret == RT_RDMA_DONE)
		end(transfer, 0, NULL);
	else if (ret)
		transfer_done(&transfer->work, ret, 0);
	else if (transfer->link->rail->is_network)
		rt_engine_used_rail(peer->engine, transfer->link->rail);
}

void rt_zcopy_start(const struct rt_record *record, const struct rt_async_op *async)
{
	struct rt_peer *peer = async->peer;
	struct transfer *transfer = rt_pool_get(&peer->engine->zcopy.transfers);
	struct rt_async_op model = *async;

	model.ends_at_once = rt_peer_is_on_node(peer);
	if (transfer)
		*transfer = (struct transfer){.async = rt_async_begin(peer->engine, &model, false)};
	if (!transfer || !transfer->async) {
		free(transfer);
		rt_peer_break(peer, -FI_ENOMEM, "no memory for an RDMA transfer");
		async->finish(peer->engine, async, NULL);
		return;
	}
	memcpy(transfer->buffers, record->payload, record->head.length);
	transfer->buffer_count = record->head.length / sizeof(*transfer->buffers);
	transfer->work.done = transfer_done;
	transfer->retry.attempt = post;
	transfer->rdma = (struct rt_rdma){.reads = async->work.op == FI_ATOMIC_WRITE,
					  .memory = (void *)async->work.address,
					  .length = extent_of(record)};
	rt_list_init(&transfer->retry.node);
	rt_list_append(&peer->incoming.transfers, &transfer->node);
	if (take_link(transfer, peer->inbound.link))
		post(&transfer->retry);
}

bool rt_zcopy_pull(struct rt_peer *peer, void *memory, uint64_t address, size_t length)
{
	struct rt_rdma rdma = {
		.reads = true, .memory = memory, .length = length, .address = address};
	struct rt_link *link = peer->links.best;

	if (!rt_peer_is_on_node(peer) || length > RT_PULL_MAX ||
	    link->rail->ops->rdma(link, &rdma, NULL) != RT_RDMA_DONE)
		return false;
	link->rail->stats.bytes_moved += length;
	return true;
}
