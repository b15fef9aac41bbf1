/* A piece is moved, and its receipt sent, on the link that its record travels on. */
#include "prov/proto/moves.h"

#include <rdma/fi_errno.h>

#include "prov/proto/outbound.h"
#include "prov/proto/stripe.h"

enum {
	/* Below this, a copy costs less than two registrations and a round trip. */
	MOVED_SIZE = 2 * RT_PIECE_MAX,
	/* Small enough that 1 MiB is shared among links. */
	STRIPED_PIECE = 256 * 1024,
};

struct rt_moves {
	struct rt_list node;
	struct rt_operation *operation;
	uint32_t rail_mask;
	struct rt_exposure by_rail[RT_RAILS_MAX];
};

void rt_moves_withdraw(struct rt_operation *operation)
{
	for (size_t i = 0; i < RT_RAILS_MAX; i++)
		rt_exposure_end(&operation->moves->by_rail[i]);
	rt_list_remove(&operation->moves->node);
	free(operation->moves);
	operation->moves = NULL;
}

void rt_moves_withdraw_all(struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.moves)
		rt_moves_withdraw(rt_container(node, struct rt_moves, node)->operation);
}

/* With a rail that copies among the links, moves would leave that one idle. */
static bool all_links_move(const struct rt_peer *peer)
{
	for (size_t i = 0; i < peer->stripe_count; i++)
		if (peer->stripes[i]->rail->move_limit < RT_MOVE_MAX)
			return false;
	return peer->stripe_count && (peer->features & RT_FEATURE_MOVES);
}

void rt_moves_offer(struct rt_operation *operation, const struct rt_cursor *buffer)
{
	uint64_t access = operation->flags & FI_READ ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	struct rt_peer *peer = operation->peer;

	if (operation->length < MOVED_SIZE || buffer->segments->iov_len < operation->length ||
	    !all_links_move(peer))
		return;
	operation->moves = calloc(1, sizeof(*operation->moves));
	if (!operation->moves)
		return;
	operation->moves->operation = operation;
	rt_list_append(&peer->outgoing.moves, &operation->moves->node);
	for (size_t i = 0; i < peer->stripe_count && operation->moves; i++) {
		struct rt_rail *rail = peer->stripes[i]->rail;

		operation->moves->rail_mask |= 1U << rail->index;
		if (rail->ops->expose(rail, buffer->segments->iov_base, operation->length, access,
				      &operation->moves->by_rail[rail->index]))
			rt_moves_withdraw(operation);
	}
}

size_t rt_moves_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags)
{
	struct rt_peer *peer = operation->peer;
	size_t left = operation->length - operation->issued;
	size_t length = rt_min(left, peer->stripe_count > 1 ? STRIPED_PIECE : RT_MOVE_MAX);
	struct rt_link *link = rt_stripe_choose(peer, length, operation->moves->rail_mask);
	const struct rt_exposure *exposure;
	struct rt_remote_buffer buffer;
	uint8_t *payload;

	record->head.flags |= length == left ? last_flags : 0;
	record->head.length = sizeof(buffer);
	*(record->head.type == RT_RECORD_MOVE ? &record->remote.extent : &record->pull.size) =
		length;
	if (!link ||
	    !rt_outbound_open_on(peer, link, rt_record_size(&record->head), RT_LANE_WINDOW))
		return 0;
	exposure = &operation->moves->by_rail[link->rail->index];
	buffer = (struct rt_remote_buffer){exposure->address + operation->issued, exposure->key};
	payload = rt_outbound_add(peer, record);
	memcpy(payload, &buffer, sizeof(buffer));

	rt_stripe_charge(link, length);
	operation->issued += length;
	return length;
}

struct move {
	struct rt_list node;
	struct rt_rail_work work;
	struct rt_retry retry;
	struct rt_job *job;
	struct rt_link *link;
	struct rt_rail_move move;
	struct rt_exposure registration;
	/* Takes the place of memory that cannot be registered. */
	void *bounce;
	bool is_done;
	bool failed;
};

uint64_t rt_moves_extent(const struct rt_record *record)
{
	return record->head.type == RT_RECORD_MOVE ? record->remote.extent : record->pull.size;
}

struct rt_link *rt_moves_link(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_link *link = peer->inbound.link;
	uint64_t extent = rt_moves_extent(record);

	if (!(peer->features & RT_FEATURE_MOVES) ||
	    record->head.length != sizeof(struct rt_remote_buffer) || !extent ||
	    extent > RT_MOVE_MAX)
		return NULL;
	return link && link->rail->move_limit ? link : NULL;
}

static void finish_in_order(struct rt_peer *peer)
{
	struct rt_list *moves = &peer->incoming.moves;

	while (!rt_list_empty(moves) && rt_list_first(moves, struct move, node)->is_done) {
		struct move *move = rt_container(rt_list_pop(moves), struct move, node);
		void *memory = (void *)move->job->work.address;

		if (move->bounce && move->move.reads && !move->failed)
			memcpy(memory, move->bounce, move->move.length);
		rt_jobs_end(peer->engine, move->job, move->failed ? NULL : memory);
		free(move->bounce);
		free(move);
	}
}

static void move_done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct move *move = rt_container(work, struct move, work);
	struct rt_peer *peer = move->job->peer;

	(void)fetched;
	rt_exposure_end(&move->registration);
	move->is_done = true;
	move->failed = error;
	/* Nothing sent after these bytes may be applied without them, or acknowledged. */
	if (error && peer->state < RT_PEER_BROKEN)
		rt_peer_break(peer, error, "its buffer cannot be reached by RDMA");
	if (peer->state <= RT_PEER_UP) {
		move->link->rail->stats.bytes_moved += move->move.length;
		rt_stripe_acknowledge(move->link, move->move.length);
	}
	finish_in_order(peer);
}

static void post(struct rt_retry *retry)
{
	struct move *move = rt_container(retry, struct move, retry);
	struct rt_peer *peer = move->job->peer;
	int ret = peer->state > RT_PEER_UP
			  ? peer->error
			  : move->link->rail->ops->move(move->link, &move->move, &move->work);

	if (ret == -FI_EAGAIN)
		rt_retry_later(peer->engine, retry);
	else if (ret)
		move_done(&move->work, ret, 0);
	else
		rt_engine_used_rail(peer->engine, move->link->rail);
}

static int register_memory(struct move *move)
{
	uint64_t access = move->move.reads ? FI_READ : FI_WRITE;
	struct rt_rail *rail = move->link->rail;
	size_t length = move->move.length;

	if (!rail->ops->expose(rail, move->move.memory, length, access, &move->registration))
		return 0;
	move->bounce = malloc(length);
	if (!move->bounce)
		return -FI_ENOMEM;
	if (!move->move.reads)
		memcpy(move->bounce, move->move.memory, length);
	move->move.memory = move->bounce;
	return rail->ops->expose(rail, move->bounce, length, access, &move->registration);
}

void rt_moves_start(struct rt_link *link, const struct rt_record *record, const struct rt_job *job)
{
	struct rt_peer *peer = job->peer;
	struct move *move = calloc(1, sizeof(*move));
	struct rt_remote_buffer buffer;
	int ret;

	if (move)
		move->job = rt_jobs_begin(peer->engine, job, false);
	if (!move || !move->job) {
		free(move);
		job->finish(peer->engine, job, NULL);
		rt_peer_break(peer, -FI_ENOMEM, "no memory for an RDMA transfer");
		return;
	}
	memcpy(&buffer, record->payload, sizeof(buffer));
	move->link = link;
	move->work.done = move_done;
	move->retry.attempt = post;
	move->move = (struct rt_rail_move){.reads = job->work.op == FI_ATOMIC_WRITE,
					   .memory = (void *)job->work.address,
					   .length = rt_moves_extent(record),
					   .address = buffer.address,
					   .key = buffer.key};
	rt_list_init(&move->retry.node);
	rt_list_append(&peer->incoming.moves, &move->node);

	ret = register_memory(move);
	move->move.descriptor = move->registration.descriptor;
	if (ret)
		move_done(&move->work, ret, 0);
	else
		post(&move->retry);
}
