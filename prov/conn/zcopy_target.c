/*
 * A piece is moved, and its receipt sent, on the link that its record travels on. If that link is
 * lost, the whole piece is moved again on another, which does no harm.
 */
#include "prov/conn/zcopy_target.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/link.h"
#include "prov/conn/relay.h"
#include "prov/conn/stripe.h"
#include "prov/conn/zcopy_origin.h"

enum {
	SPARE_MOVES = 256
};

#define NO_RDMA_LEFT "no link is left for an RDMA transfer that has begun"

struct move {
	struct rt_list node;
	struct rt_rail_work work;
	struct rt_retry retry;
	struct rt_job *job;
	/* NULL if it has none yet, or has lost it. */
	struct rt_link *link;
	struct rt_rail_move move;
	struct rt_exposure registration;
	bool is_relayed;
	bool is_done;
	bool failed;
	size_t buffer_count;
	struct rt_remote_buffer buffers[RT_RAILS_MAX];
};

void rt_moves_init(struct rt_engine *engine)
{
	rt_moves_init_offers(engine);
	rt_pool_init(&engine->zcopy.transfers, sizeof(struct move), SPARE_MOVES);
}

void rt_moves_forget_link(struct rt_peer *peer, const struct rt_link *link)
{
	rt_list_each(node, &peer->incoming.moves) {
		struct move *move = rt_container(node, struct move, node);

		if (!link || move->link == link)
			move->link = NULL;
	}
	rt_relay_forget_link(peer, link);
	if (!rt_moves_have_rails(peer))
		rt_peer_break(peer, -FI_ECONNRESET, NO_RDMA_LEFT);
}

bool rt_moves_depend_on(const struct rt_peer *peer, const struct rt_link *link)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++)
		if (peer->links.stripes[i] != link && peer->links.stripes[i]->rail->move_limit)
			return false;
	return !rt_list_empty(&peer->outgoing.moves) || !rt_list_empty(&peer->incoming.moves);
}

bool rt_moves_is_stranded(const struct rt_peer *peer)
{
	const struct move *oldest = rt_list_first(&peer->incoming.moves, struct move, node);

	return !rt_list_empty(&peer->incoming.moves) && !oldest->link;
}

size_t rt_moves_count(const struct rt_peer *peer)
{
	size_t count = 0;

	rt_list_each(node, &peer->incoming.moves)
		count++;
	return count;
}

static uint64_t extent_of(const struct rt_record *record)
{
	return record->head.type == RT_RECORD_MOVE ? record->remote.extent : record->pull.size;
}

bool rt_moves_is_valid(const struct rt_peer *peer, const struct rt_record *record)
{
	size_t length = record->head.length;

	return (peer->session.features & RT_FEATURE_MOVES) &&
	       length % sizeof(struct rt_remote_buffer) == 0 && length &&
	       length <= RT_RAILS_MAX * sizeof(struct rt_remote_buffer) && extent_of(record) &&
	       extent_of(record) <= RT_MOVE_MAX;
}

static void finish_in_order(struct rt_peer *peer)
{
	struct rt_list *moves = &peer->incoming.moves;

	while (!rt_list_empty(moves) && rt_list_first(moves, struct move, node)->is_done) {
		struct move *move = rt_container(rt_list_pop(moves), struct move, node);

		rt_jobs_end(peer->engine, move->job, move->failed ? NULL : move->move.memory);
		rt_pool_put(&peer->engine->zcopy.transfers, move);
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

static void end(struct move *move, int error, const char *reason)
{
	struct rt_peer *peer = move->job->peer;

	assert(!move->is_done);
	rt_exposure_end(&move->registration);
	move->is_done = true;
	move->failed = error;
	if (error && peer->state < RT_PEER_BROKEN)
		cut_off(peer, error, reason);
	if (!error && move->link && peer->state <= RT_PEER_UP) {
		move->link->rail->stats.bytes_moved += move->is_relayed ? 0 : move->move.length;
		rt_stripe_acknowledge(move->link, move->move.length);
	}
	finish_in_order(peer);
}

static void move_done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct move *move = rt_container(work, struct move, work);
	struct rt_peer *peer = move->job->peer;

	(void)fetched;
	/* The frame that completes the origin's read may take another link, and overtake the write.
	 */
	if (!error && !move->move.reads && !move->move.flushes && !move->is_relayed) {
		move->move.flushes = true;
		move->retry.attempt(&move->retry);
		return;
	}
	if (error && move->link && move->link->is_up && rt_link_is_dispensable(peer, move->link))
		rt_link_give_up(peer, move->link, RT_LINK_BROKEN);
	if (!error || peer->state > RT_PEER_UP || (move->link && move->link->is_up)) {
		end(move, error, "its buffer cannot be reached by RDMA");
		return;
	}
	move->link = NULL;
	rt_retry_later(peer->engine, &move->retry);
}

void rt_moves_let_go(struct rt_peer *peer, const struct rt_region *region)
{
	rt_list_each(node, &peer->incoming.moves) {
		struct move *move = rt_container(node, struct move, node);

		if (move->job->region != region || move->is_done || !move->is_relayed ||
		    !move->link || move->link->rail->slow_poll)
			continue;
		rt_relay_cancel(peer, &move->work);
		rt_list_remove(&move->retry.node);
		move->is_done = move->failed = true;
	}
	finish_in_order(peer);
}

static bool try_link(struct move *move, struct rt_link *link)
{
	if (!link || !rt_link_carries_frames(link) || !link->rail->move_limit)
		return false;
	for (size_t i = 0; i < move->buffer_count; i++) {
		if (move->buffers[i].rail != link->peer_rail)
			continue;
		move->link = link;
		move->move.address = move->buffers[i].address;
		move->move.key = move->buffers[i].key;
		return true;
	}
	return false;
}

static bool take_link(struct move *move, struct rt_link *preferred)
{
	struct rt_peer *peer = move->job->peer;
	struct rt_rail *rail;

	rt_exposure_end(&move->registration);
	if (!try_link(move, preferred))
		for (size_t i = 0; i < peer->links.stripe_count && !move->link; i++)
			try_link(move, peer->links.stripes[i]);
	if (!move->link) {
		end(move, -FI_ECONNRESET, NO_RDMA_LEFT);
		return false;
	}
	rail = move->link->rail;
	move->move.flushes = false;
	move->is_relayed =
		rail->ops->expose(rail, move->move.memory, move->move.length,
				  move->move.reads ? FI_READ : FI_WRITE, &move->registration) != 0;
	move->move.descriptor = move->registration.descriptor;
	return true;
}

static void post(struct rt_retry *retry)
{
	struct move *move = rt_container(retry, struct move, retry);
	struct rt_peer *peer = move->job->peer;
	int ret = RT_MOVE_IMPOSSIBLE;

	if (peer->state > RT_PEER_UP) {
		move_done(&move->work, peer->error, 0);
		return;
	}
	if (!move->link && !take_link(move, NULL))
		return;
	if (!move->is_relayed)
		ret = move->link->rail->ops->move(move->link, &move->move, &move->work);
	if (ret == RT_MOVE_IMPOSSIBLE) {
		move->is_relayed = true;
		ret = rt_relay_move(move->link, &move->move, &move->work);
	}
	if (ret == -FI_EAGAIN)
		rt_retry_later(peer->engine, retry);
	else if (ret == RT_MOVE_DONE)
		end(move, 0, NULL);
	else if (ret)
		move_done(&move->work, ret, 0);
	else if (move->link->rail->slow_poll)
		rt_engine_used_rail(peer->engine, move->link->rail);
}

void rt_moves_start(const struct rt_record *record, const struct rt_job *job)
{
	struct rt_peer *peer = job->peer;
	struct move *move = rt_pool_get(&peer->engine->zcopy.transfers);
	struct rt_job model = *job;

	model.ends_at_once = rt_peer_is_on_node(peer);
	if (move)
		*move = (struct move){.job = rt_jobs_begin(peer->engine, &model, false)};
	if (!move || !move->job) {
		free(move);
		rt_peer_break(peer, -FI_ENOMEM, "no memory for an RDMA transfer");
		job->finish(peer->engine, job, NULL);
		return;
	}
	memcpy(move->buffers, record->payload, record->head.length);
	move->buffer_count = record->head.length / sizeof(*move->buffers);
	move->work.done = move_done;
	move->retry.attempt = post;
	move->move = (struct rt_rail_move){.reads = job->work.op == FI_ATOMIC_WRITE,
					   .memory = (void *)job->work.address,
					   .length = extent_of(record)};
	rt_list_init(&move->retry.node);
	rt_list_append(&peer->incoming.moves, &move->node);
	if (take_link(move, peer->inbound.link))
		post(&move->retry);
}

void rt_moves_close(struct rt_zcopy_pools *pools)
{
	rt_pool_drain(&pools->offers);
	rt_pool_drain(&pools->transfers);
}
