/* Registers a buffer with each rail that might carry it, and names its pieces in records. */
#include "prov/zcopy/origin.h"

#include <assert.h>

#include "prov/conn/outbound.h"
#include "prov/conn/stripe.h"
#include "prov/rail/plan.h"

enum {
	/* Below this, a copy costs less than two registrations and a round trip. */
	ZCOPY_MIN = 2 * RT_PIECE_MAX,
	/*
	 * On one node it costs only a system call. A read would change memory outside its origin's
	 * calls.
	 */
	LOCAL_WRITE_MIN = 32 * 1024,
	/* Small enough that 1 MiB is shared among links. */
	STRIPED_PIECE = 256 * 1024,
	SPARE_OFFERS = 256,
	/*
	 * A zero-copy piece takes almost none of the frames' window, yet all that follows it waits
	 * for its copy. Link acks limit the bytes ahead on a network, and this does on one node.
	 */
	LOCAL_WINDOW = 8 * RT_ZCOPY_MAX,
};

struct rt_zcopy_buffer {
	struct rt_list node;
	struct rt_operation *operation;
	char *memory;
	/* Its records lie past this sequence number. */
	uint32_t start;
	uint32_t rail_mask;
	struct rt_registration by_rail[RT_RAILS_MAX];
};

void rt_zcopy_init_offers(struct rt_engine *engine)
{
	rt_pool_init(&engine->zcopy.offers, sizeof(struct rt_zcopy_buffer), SPARE_OFFERS);
}

RT_NOINLINE void rt_zcopy_withdraw(struct rt_operation *operation)
{
	for (size_t i = 0; i < RT_RAILS_MAX; i++)
		rt_registration_end(&operation->zcopy->by_rail[i]);
	rt_list_remove(&operation->zcopy->node);
	rt_pool_put(&operation->peer->engine->zcopy.offers, operation->zcopy);
	operation->zcopy = NULL;
}

void rt_zcopy_withdraw_all(struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.zcopy)
		rt_zcopy_withdraw(rt_container(node, struct rt_zcopy_buffer, node)->operation);
}

/* With a rail that copies among the links, zero-copy transfers would leave that one idle. */
static bool all_links_have_rdma(const struct rt_peer *peer)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++) {
		const struct rt_rail *rail = peer->links.stripes[i]->rail;

		if (rail->rdma_limit < RT_ZCOPY_MAX ||
		    (rail->ops->allows_rdma && !rail->ops->allows_rdma(peer->links.stripes[i])))
			return false;
	}
	return peer->links.stripe_count && (peer->session.features & RT_FEATURE_ZCOPY);
}

static bool pins_each_time(const struct rt_peer *peer)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++) {
		const struct rt_candidate *candidate = peer->links.stripes[i]->rail->candidate;

		if (candidate && rt_core_provider_pins_each_time(candidate->provider))
			return true;
	}
	return false;
}

/*
 * The origin registers once for each link, and the target once for each piece. Where each of those
 * pins, its fixed cost is repaid only by pieces of the largest size, and one for every link.
 */
bool rt_zcopy_may_pay(const struct rt_operation *operation)
{
	const struct rt_peer *peer = operation->peer;
	size_t length = operation->length;

	if (length < ZCOPY_MIN)
		return length >= LOCAL_WRITE_MIN && (operation->flags & FI_WRITE) &&
		       rt_peer_is_on_node(peer) && all_links_have_rdma(peer);
	return (length >= peer->links.stripe_count * RT_ZCOPY_MAX || !pins_each_time(peer)) &&
	       all_links_have_rdma(peer);
}

static size_t piece_size(const struct rt_peer *peer)
{
	return peer->links.stripe_count > 1 && !pins_each_time(peer) ? STRIPED_PIECE : RT_ZCOPY_MAX;
}

void rt_zcopy_offer(struct rt_operation *operation, const struct rt_cursor *cursor)
{
	uint64_t access = operation->flags & FI_READ ? FI_REMOTE_WRITE : FI_REMOTE_READ;
	struct rt_peer *peer = operation->peer;

	if (!rt_zcopy_may_pay(operation) || cursor->segments->iov_len < operation->length)
		return;
	operation->zcopy = rt_pool_get(&peer->engine->zcopy.offers);
	if (!operation->zcopy)
		return;
	*operation->zcopy = (struct rt_zcopy_buffer){.operation = operation,
						     .memory = cursor->segments->iov_base,
						     .start = rt_outbound_position(peer)};
	rt_list_append(&peer->outgoing.zcopy, &operation->zcopy->node);
	/* Also on rails that have no link yet, since one of those may have to take over. */
	for (size_t i = 0; i < peer->engine->rails.count && operation->zcopy; i++) {
		struct rt_rail *rail = peer->engine->rails.all[i];

		if (rail->rdma_limit < RT_ZCOPY_MAX ||
		    rail->is_network != peer->links.stripes[0]->rail->is_network ||
		    (rail != peer->links.stripes[0]->rail &&
		     !(peer->session.features & RT_FEATURE_FAILOVER)))
			continue;
		operation->zcopy->rail_mask |= 1U << rail->index;
		if (rail->ops->register_memory(rail, cursor->segments->iov_base, operation->length,
					       access, &operation->zcopy->by_rail[rail->index]))
			rt_zcopy_withdraw(operation);
	}
}

uint64_t rt_zcopy_address_to_pull(const struct rt_operation *operation)
{
	const struct iovec *first = operation->source.segments;

	return rt_peer_is_on_node(operation->peer) && operation->length > RT_PIECE_MAX &&
			       operation->length <= RT_PULL_MAX && !operation->staging &&
			       first->iov_len >= operation->length &&
			       all_links_have_rdma(operation->peer)
		       ? (uintptr_t)first->iov_base
		       : 0;
}

const struct rt_operation *rt_zcopy_oldest(const struct rt_peer *peer, uint32_t *start)
{
	const struct rt_zcopy_buffer *oldest =
		rt_list_first(&peer->outgoing.zcopy, struct rt_zcopy_buffer, node);

	*start = oldest->start;
	return oldest->operation;
}

void *rt_zcopy_find(const struct rt_peer *peer, const struct rt_remote_buffer *place, size_t length,
		    bool is_read)
{
	rt_list_each(node, &peer->outgoing.zcopy) {
		const struct rt_zcopy_buffer *buffer =
			rt_container(node, struct rt_zcopy_buffer, node);
		const struct rt_registration *registration =
			&buffer->by_rail[place->rail % RT_RAILS_MAX];
		uint64_t offset = place->address - registration->address;

		if ((buffer->rail_mask & (1U << place->rail % RT_RAILS_MAX)) &&
		    registration->key == place->key &&
		    is_read == !(buffer->operation->flags & FI_READ) &&
		    offset <= buffer->operation->length &&
		    length <= buffer->operation->length - offset)
			return buffer->memory + offset;
	}
	return NULL;
}

/* Returns the size of the names. */
static uint32_t name_buffer(const struct rt_operation *operation, struct rt_remote_buffer buffers[])
{
	uint32_t count = 0;

	for (size_t i = 0; i < RT_RAILS_MAX; i++) {
		const struct rt_registration *registration = &operation->zcopy->by_rail[i];

		if (operation->zcopy->rail_mask & (1U << i))
			buffers[count++] = (struct rt_remote_buffer){
				i, registration->address + operation->issued, registration->key};
	}
	return count * (uint32_t)sizeof(*buffers);
}

/* Asks for an acknowledgement at half the window, so the peer has work while it comes. */
static void charge_local_window(struct rt_peer *peer, size_t length)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	outgoing->zcopy_bytes += (uint32_t)length;
	if (outgoing->marked_bytes || outgoing->zcopy_bytes < LOCAL_WINDOW / 2)
		return;
	outgoing->marked_bytes = outgoing->zcopy_bytes;
	outgoing->zcopy_mark = rt_outbound_position(peer);
	peer->outbound.flags |= RT_FRAME_ACK_NOW;
}

void rt_zcopy_acked(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	if (!outgoing->marked_bytes || rt_before(peer->outbound.acked, outgoing->zcopy_mark))
		return;
	outgoing->zcopy_bytes -= outgoing->marked_bytes;
	outgoing->marked_bytes = 0;
	rt_peer_needs_flush(peer);
}

size_t rt_zcopy_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags)
{
	struct rt_peer *peer = operation->peer;
	size_t left = operation->length - operation->issued;
	size_t length = rt_min(left, piece_size(peer));
	struct rt_link *link = rt_stripe_choose(peer, length, operation->zcopy->rail_mask);
	struct rt_remote_buffer buffers[RT_RAILS_MAX];

	assert(left);
	record->head.flags |= length == left ? last_flags : 0;
	record->head.length = name_buffer(operation, buffers);
	*(record->head.type == RT_RECORD_ZCOPY ? &record->remote.extent : &record->cts.size) =
		length;
	if (!link || peer->outgoing.zcopy_bytes >= LOCAL_WINDOW ||
	    !rt_outbound_open_on(peer, link, rt_record_size(&record->head), RT_LANE_WINDOW))
		return 0;
	memcpy(rt_outbound_add(peer, record), buffers, record->head.length);
	peer->outgoing.zcopy_end = rt_outbound_position(peer);

	if (link->rail->is_network)
		rt_stripe_charge(link, length);
	else
		charge_local_window(peer, length);
	operation->issued += length;
	return length;
}

static bool has_rail_for(const struct rt_peer *peer, const struct rt_zcopy_buffer *buffer)
{
	for (size_t i = 0; i < peer->links.stripe_count; i++)
		if (buffer->rail_mask & (1U << peer->links.stripes[i]->rail->index))
			return true;
	return false;
}

bool rt_zcopy_has_rails(const struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.zcopy)
		if (!has_rail_for(peer, rt_container(node, struct rt_zcopy_buffer, node)))
			return false;
	return true;
}
