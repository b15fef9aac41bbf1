/* Registers a buffer with each rail that might move it, and names its pieces in records. */
#include "prov/conn/zcopy_origin.h"

#include <assert.h>

#include "prov/conn/outbound.h"
#include "prov/conn/stripe.h"

enum {
	/* Below this, a copy costs less than two registrations and a round trip. */
	MOVED_SIZE = 2 * RT_PIECE_MAX,
	/* Small enough that 1 MiB is shared among links. */
	STRIPED_PIECE = 256 * 1024,
	SPARE_OFFERS = 256,
	/*
	 * A move takes almost none of the frames' window, yet all that follows it waits for its
	 * copy. Receipts limit the bytes ahead on a network, and this does on one node.
	 */
	LOCAL_WINDOW = 8 * RT_MOVE_MAX,
};

struct rt_moves {
	struct rt_list node;
	struct rt_operation *operation;
	char *memory;
	/* Its records lie past this sequence number. */
	uint32_t start;
	uint32_t rail_mask;
	struct rt_exposure by_rail[RT_RAILS_MAX];
};

RT_APART void rt_moves_withdraw(struct rt_operation *operation)
{
	for (size_t i = 0; i < RT_RAILS_MAX; i++)
		rt_exposure_end(&operation->moves->by_rail[i]);
	rt_list_remove(&operation->moves->node);
	rt_pool_put(&operation->peer->engine->zcopy.offers, operation->moves);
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
	for (size_t i = 0; i < peer->links.stripe_count; i++) {
		const struct rt_rail *rail = peer->links.stripes[i]->rail;

		if (rail->move_limit < RT_MOVE_MAX ||
		    (rail->ops->is_reached && !rail->ops->is_reached(peer->links.stripes[i])))
			return false;
	}
	return peer->links.stripe_count && (peer->session.features & RT_FEATURE_MOVES);
}

void rt_moves_offer(struct rt_operation *operation, const struct rt_cursor *buffer)
{
	uint64_t access = operation->flags & FI_READ ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	struct rt_peer *peer = operation->peer;

	if (operation->length < MOVED_SIZE || buffer->segments->iov_len < operation->length ||
	    !all_links_move(peer))
		return;
	operation->moves = rt_pool_get(&peer->engine->zcopy.offers);
	if (!operation->moves)
		return;
	*operation->moves = (struct rt_moves){.operation = operation,
					      .memory = buffer->segments->iov_base,
					      .start = rt_outbound_position(peer)};
	rt_list_append(&peer->outgoing.moves, &operation->moves->node);
	/* Also on rails that have no link yet, since one of those may have to take over. */
	for (size_t i = 0; i < peer->engine->rails.count && operation->moves; i++) {
		struct rt_rail *rail = peer->engine->rails.all[i];

		if (rail->move_limit < RT_MOVE_MAX ||
		    rail->slow_poll != peer->links.stripes[0]->rail->slow_poll ||
		    (rail != peer->links.stripes[0]->rail &&
		     !(peer->session.features & RT_FEATURE_FAILOVER)))
			continue;
		operation->moves->rail_mask |= 1U << rail->index;
		if (rail->ops->expose(rail, buffer->segments->iov_base, operation->length, access,
				      &operation->moves->by_rail[rail->index]))
			rt_moves_withdraw(operation);
	}
}

const struct rt_operation *rt_moves_oldest(const struct rt_peer *peer, uint32_t *start)
{
	const struct rt_moves *oldest = rt_list_first(&peer->outgoing.moves, struct rt_moves, node);

	*start = oldest->start;
	return oldest->operation;
}

void *rt_moves_find(const struct rt_peer *peer, const struct rt_remote_buffer *place, size_t length,
		    bool is_read)
{
	rt_list_each(node, &peer->outgoing.moves) {
		const struct rt_moves *moves = rt_container(node, struct rt_moves, node);
		const struct rt_exposure *exposure = &moves->by_rail[place->rail % RT_RAILS_MAX];
		uint64_t offset = place->address - exposure->address;

		if ((moves->rail_mask & (1U << place->rail % RT_RAILS_MAX)) &&
		    exposure->key == place->key &&
		    is_read == !(moves->operation->flags & FI_READ) &&
		    offset <= moves->operation->length &&
		    length <= moves->operation->length - offset)
			return moves->memory + offset;
	}
	return NULL;
}

/* Returns the size of the names. */
static uint32_t name_buffer(const struct rt_operation *operation, struct rt_remote_buffer buffers[])
{
	uint32_t count = 0;

	for (size_t i = 0; i < RT_RAILS_MAX; i++) {
		const struct rt_exposure *exposure = &operation->moves->by_rail[i];

		if (operation->moves->rail_mask & (1U << i))
			buffers[count++] = (struct rt_remote_buffer){
				i, exposure->address + operation->issued, exposure->key};
	}
	return count * (uint32_t)sizeof(*buffers);
}

/* Asks for an acknowledgement at half the window, so the peer has work while it comes. */
static void charge_local_window(struct rt_peer *peer, size_t length)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	outgoing->moved_bytes += (uint32_t)length;
	if (outgoing->marked_bytes || outgoing->moved_bytes < LOCAL_WINDOW / 2)
		return;
	outgoing->marked_bytes = outgoing->moved_bytes;
	outgoing->move_mark = rt_outbound_position(peer);
	peer->outbound.flags |= RT_FRAME_ACK_NOW;
}

void rt_moves_acked(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	if (!outgoing->marked_bytes || rt_before(peer->outbound.acked, outgoing->move_mark))
		return;
	outgoing->moved_bytes -= outgoing->marked_bytes;
	outgoing->marked_bytes = 0;
	rt_peer_needs_flush(peer);
}

size_t rt_moves_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags)
{
	struct rt_peer *peer = operation->peer;
	size_t left = operation->length - operation->issued;
	size_t length = rt_min(left, peer->links.stripe_count > 1 ? STRIPED_PIECE : RT_MOVE_MAX);
	struct rt_link *link = rt_stripe_choose(peer, length, operation->moves->rail_mask);
	struct rt_remote_buffer buffers[RT_RAILS_MAX];

	assert(left);
	record->head.flags |= length == left ? last_flags : 0;
	record->head.length = name_buffer(operation, buffers);
	*(record->head.type == RT_RECORD_MOVE ? &record->remote.extent : &record->pull.size) =
		length;
	if (!link || peer->outgoing.moved_bytes >= LOCAL_WINDOW ||
	    !rt_outbound_open_on(peer, link, rt_record_size(&record->head), RT_LANE_WINDOW))
		return 0;
	memcpy(rt_outbound_add(peer, record), buffers, record->head.length);
	peer->outgoing.moves_end = rt_outbound_position(peer);

	if (link->rail->slow_poll)
		rt_stripe_charge(link, length);
	else
		charge_local_window(peer, length);
	operation->issued += length;
	return length;
}

static bool has_rail_for(const struct rt_peer *peer, const struct rt_moves *moves)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++)
		if (moves->rail_mask & (1U << peer->links.stripes[i]->rail->index))
			return true;
	return false;
}

bool rt_moves_have_rails(const struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.moves)
		if (!has_rail_for(peer, rt_container(node, struct rt_moves, node)))
			return false;
	return true;
}

void rt_moves_init_offers(struct rt_engine *engine)
{
	rt_pool_init(&engine->zcopy.offers, sizeof(struct rt_moves), SPARE_OFFERS);
}
