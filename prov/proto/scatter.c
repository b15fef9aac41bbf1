/*
 * On host memory a piece is one sweep. Otherwise each of its rows is served as a piece of its own,
 * which gives it the checks, the order and the device that any other piece has.
 */
#include "prov/proto/scatter.h"

#include <rdma/fi_errno.h>

#include "prov/proto/host.h"
#include "prov/proto/target.h"

struct rt_scatter {
	uint64_t key;
	/* The addresses that the layout lies within. */
	uint64_t low;
	struct rt_extent extent;
	/* Over the addresses by which the origin knows the region. */
	struct rt_walk walk;
	/* Packed bytes that are still to come, and those of the current piece that are done. */
	uint64_t left;
	size_t done;
	struct fi_ratchet_layout layout;
	struct fi_ratchet_block blocks[];
};

void rt_scatter_discard(struct rt_peer *peer)
{
	free(peer->incoming.scatter);
	peer->incoming.scatter = NULL;
	peer->incoming.strided_bytes = 0;
}

/* The copy comes first, since a local peer could still change the frame. */
static bool read_layout(struct rt_scatter *scatter, const struct rt_record *record)
{
	struct fi_ratchet_layout *layout = &scatter->layout;
	size_t length = record->head.length, count = length / sizeof(*scatter->blocks);

	*scatter = (struct rt_scatter){.key = record->remote.key};
	if (!record->remote.extent) {
		layout->blocks = memcpy(scatter->blocks, record->payload, length);
		layout->block_count = count;
	} else if (count <= FI_RATCHET_DIMENSIONS_MAX) {
		memcpy(layout->dimensions, record->payload, length);
		layout->dimension_count = count;
		layout->block_length = record->remote.extent;
	} else {
		return false;
	}
	if (!rt_layout_measure(layout, &scatter->extent))
		return false;
	scatter->low = record->remote.address + (uint64_t)scatter->extent.low;
	scatter->left = scatter->extent.length;
	rt_walk_start(&scatter->walk, layout, record->remote.address);
	return true;
}

bool rt_scatter_take_layout(struct rt_peer *peer, const struct rt_record *record)
{
	size_t length = record->head.length;
	struct rt_scatter *scatter;

	_Static_assert(sizeof(struct fi_ratchet_block) == sizeof(struct fi_ratchet_dimension),
		       "a layout record counts either alike");
	if (length % sizeof(*scatter->blocks) || length > RT_PIECE_MAX)
		return false;
	rt_scatter_discard(peer);
	scatter = malloc(sizeof(*scatter) + length);
	if (!scatter) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for a layout");
		return true;
	}
	peer->incoming.scatter = scatter;
	return read_layout(scatter, record);
}

static bool fits_layout(const struct rt_scatter *scatter, const struct rt_record_head *head)
{
	size_t size = 1;

	if (head->type == RT_RECORD_ATOMIC) {
		if (head->datatype >= RT_DATATYPE_COUNT || rt_op_compares(head->op))
			return false;
		size = rt_datatypes[head->datatype].size;
	} else if (head->type != RT_RECORD_WRITE && head->type != RT_RECORD_READ) {
		return false;
	}
	/* Earlier pieces may have had another datatype. */
	return head->length && head->length <= RT_PIECE_MAX &&
	       head->length - scatter->done <= scatter->left &&
	       !((scatter->extent.length_bits | scatter->left | head->length) % size) &&
	       !(head->flags & RT_RECORD_CQ_DATA);
}

static bool serve_rows(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_scatter *scatter = peer->incoming.scatter;

	while (scatter->done < record->head.length && peer->state < RT_PEER_BROKEN) {
		size_t rest = record->head.length - scatter->done;
		size_t length = rt_min(rt_walk_peek(&scatter->walk), rest);
		struct rt_record row = {.head = record->head,
					.remote = {scatter->key, scatter->walk.at, 0},
					.payload = record->payload + scatter->done};

		row.head.length = (uint32_t)length;
		if (length < rest)
			row.head.flags &= (uint8_t)~RT_RECORD_LAST;
		peer->incoming.strided_bytes = scatter->left;
		if (peer->async_ops.bytes > RT_ASYNC_BYTES_MAX || !rt_target_serve(peer, &row))
			return false;
		rt_walk_advance(&scatter->walk, length);
		scatter->done += length;
		scatter->left -= length;
	}
	return true;
}

static bool serve_sweep(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_scatter *scatter = peer->incoming.scatter;
	uintptr_t distance = (uintptr_t)rt_region_at(peer->engine->target.recent_region, 0);
	size_t before = scatter->done;
	enum rt_nak nak;
	bool is_done;

	rt_walk_shift(&scatter->walk, distance);
	is_done = rt_host_serve_layout(peer, record, &scatter->walk, scatter->low + distance,
				       scatter->extent.span, &scatter->done, &nak);
	if (is_done)
		rt_walk_skip(&scatter->walk, record->head.length - scatter->done);
	rt_walk_shift(&scatter->walk, -distance);
	scatter->left -= (is_done ? record->head.length : scatter->done) - before;
	if (is_done)
		rt_target_finish_piece(peer, &record->head, nak);
	return is_done;
}

static bool can_sweep(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_scatter *scatter = peer->incoming.scatter;
	struct rt_record whole = {.head = record->head,
				  .remote = {scatter->key, scatter->low, scatter->extent.span}};

	/* A row that was put off halfway is finished as a row. */
	return !peer->incoming.piece_done && rt_target_is_for_host(peer, &whole) &&
	       !peer->engine->target.recent_region->is_single_use &&
	       rt_host_is_uniform(peer->engine->target.recent_region, scatter->low,
				  scatter->extent.span);
}

bool rt_scatter_serve(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_scatter *scatter = peer->incoming.scatter;
	bool is_done;

	if (peer->incoming.refused || record->head.type == RT_RECORD_ABORT) {
		is_done = rt_target_serve(peer, record);
	} else if (fits_layout(scatter, &record->head)) {
		is_done = can_sweep(peer, record) ? serve_sweep(peer, record)
						  : serve_rows(peer, record);
	} else {
		rt_peer_break(peer, -FI_EIO, "it sent a piece that does not fit its layout");
		return true;
	}
	if (is_done)
		scatter->done = 0;
	if (is_done && (record->head.flags & RT_RECORD_LAST))
		rt_scatter_discard(peer);
	return is_done;
}
