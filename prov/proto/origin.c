/*
 * Requests are numbered in the order they leave, and the target serves and answers in that order.
 */
#include "prov/proto/origin.h"

#include <assert.h>

#include "prov/conn/outbound.h"
#include "prov/conn/resend.h"
#include "prov/proto/operation.h"
#include "prov/proto/staging.h"
#include "prov/proto/strided.h"
#include "prov/zcopy/origin.h"

static size_t piece_limit(const struct rt_operation *operation)
{
	return operation->flags & FI_ATOMIC && rt_op_compares(operation->op)
		       ? RT_PIECE_MAX / 2
		       : rt_outbound_piece(operation->peer, operation->length);
}

static void note_emitted(struct rt_operation *operation, bool last)
{
	struct rt_outgoing *outgoing = &operation->peer->outgoing;

	if (!outgoing->issuing)
		rt_list_move(&outgoing->requested, &operation->node);
	outgoing->issuing = last ? NULL : operation;
}

/* A request of several pieces names its whole ranges first, so a bad one changes nothing. */
static bool needs_check(const struct rt_operation *operation)
{
	return operation->remote_checked < operation->remote_count &&
	       (operation->remote_count > 1 || (operation->flags & RT_STRIDED) ||
		operation->length > piece_limit(operation) ||
		((operation->flags & FI_RMA) && !operation->issued && rt_zcopy_may_pay(operation)));
}

static bool emit_check(struct rt_operation *operation)
{
	const struct fi_rma_iov *range = &operation->remote[operation->remote_checked];
	struct rt_record record = {
		.head = {.type = RT_RECORD_CHECK,
			 .flags = rt_rights_for(operation->flags, operation->op),
			 .datatype = operation->datatype},
		.remote = {range->key, range->addr, range->len},
	};

	if (!rt_outbound_add(operation->peer, &record))
		return false;
	operation->remote_checked++;
	if ((operation->flags & (FI_RMA | RT_STRIDED)) == FI_RMA && operation->remote_count == 1 &&
	    !operation->staging)
		rt_zcopy_offer(operation, operation->flags & FI_READ ? &operation->result
								     : &operation->source);
	note_emitted(operation, false);
	return true;
}

static bool emit_abort(struct rt_operation *operation)
{
	struct rt_record record = {.head = {.type = RT_RECORD_ABORT, .flags = RT_RECORD_LAST}};

	if (!rt_outbound_add(operation->peer, &record))
		return false;
	note_emitted(operation, true);
	return true;
}

static struct rt_record_head piece_head(const struct rt_operation *operation, size_t length)
{
	struct rt_record_head head = {
		.type = operation->flags & FI_READ ? RT_RECORD_READ : RT_RECORD_WRITE,
		.flags = rt_rights_for(operation->flags, operation->op),
		.datatype = operation->datatype,
		.op = operation->op,
		.length = (uint32_t)length,
	};

	if (operation->flags & FI_ATOMIC)
		head.type = RT_RECORD_ATOMIC;
	if (operation->issued + length == operation->length)
		head.flags |= RT_RECORD_LAST |
			      (operation->flags & FI_REMOTE_CQ_DATA ? RT_RECORD_CQ_DATA : 0);
	return head;
}

static RT_INLINE size_t results_of(const struct rt_record *record)
{
	return record->head.flags & RT_RECORD_READS ? record->head.length : 0;
}

static RT_INLINE bool has_credit(const struct rt_peer *peer, const struct rt_record *record)
{
	return peer->outgoing.results_due + results_of(record) <= RT_RESULT_CREDIT;
}

/* Adds a piece and charges for its results. Returns as rt_outbound_add, and NULL without credit. */
static RT_INLINE uint8_t *add_piece(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *payload = has_credit(peer, record) ? rt_outbound_add(peer, record) : NULL;

	if (payload)
		peer->outgoing.results_due += results_of(record);
	return payload;
}

static bool add_piece_of(struct rt_operation *operation, const struct rt_record *record)
{
	size_t buffers = rt_record_buffers(&record->head), length = record->head.length;
	uint8_t *payload;

	/*
	 * A fetch may put its results where its operands were, and a bounce buffer is used again.
	 */
	if (buffers == 1 && !results_of(record))
		return rt_outbound_add_from(operation->peer, record, &operation->source,
					    !operation->staging);
	payload = add_piece(operation->peer, record);
	if (payload && buffers >= 1)
		rt_cursor_gather(&operation->source, payload, length);
	if (payload && buffers == 2)
		rt_cursor_gather(&operation->compare, payload + rt_padded(length), length);
	return payload;
}

static bool emit_piece(struct rt_operation *operation)
{
	struct fi_rma_iov *range = &operation->remote[operation->remote_index];
	size_t length = rt_min(rt_min(range->len, piece_limit(operation)),
			       operation->ready - operation->issued);
	struct rt_record record = {
		.head = piece_head(operation, length),
		.remote = {range->key, range->addr, 0},
		.cq_data = operation->cq_data,
	};

	if (!add_piece_of(operation, &record))
		return false;
	operation->issued += length;
	range->addr += length;
	range->len -= length;
	if (!range->len)
		operation->remote_index++;
	note_emitted(operation, record.head.flags & RT_RECORD_LAST);
	return true;
}

/* Its pieces are packed data, and name no address. */
static bool emit_strided(struct rt_operation *operation)
{
	struct rt_strided *strided = operation->strided;
	size_t length = rt_min(strided->described - operation->issued, piece_limit(operation));
	struct rt_record record = {.head = piece_head(operation, length)};
	uint8_t *payload;

	if (!length)
		return rt_strided_emit_layout(operation);
	payload = add_piece(operation->peer, &record);
	if (!payload)
		return false;
	if (rt_record_buffers(&record.head))
		rt_walk_gather(&strided->source, payload, length);
	operation->issued += length;
	note_emitted(operation, record.head.flags & RT_RECORD_LAST);
	return true;
}

static bool emit_zcopy(struct rt_operation *operation)
{
	struct rt_record record = {
		.head = {.type = RT_RECORD_ZCOPY,
			 .flags = rt_rights_for(operation->flags, operation->op)},
		.remote = {operation->remote->key, operation->remote->addr + operation->issued, 0},
		.cq_data = operation->cq_data,
	};
	uint8_t last =
		RT_RECORD_LAST | (operation->flags & FI_REMOTE_CQ_DATA ? RT_RECORD_CQ_DATA : 0);

	if (!rt_zcopy_emit(operation, &record, last))
		return false;
	/* No results come in frames. */
	operation->received = operation->issued;
	note_emitted(operation, record.head.flags & RT_RECORD_LAST);
	return true;
}

bool rt_origin_emit_at_once(struct rt_operation *operation, const struct rt_post *post)
{
	struct rt_record record = {
		.head = {.type = post->flags & FI_ATOMIC ? RT_RECORD_ATOMIC
				 : post->flags & FI_READ ? RT_RECORD_READ
							 : RT_RECORD_WRITE,
			 .flags = RT_RECORD_LAST | (post->flags & FI_READ ? RT_RECORD_READS : 0),
			 .datatype = post->datatype,
			 .op = post->op,
			 .length = (uint32_t)post->length},
		.remote = {post->remote->key, post->remote->addr, 0},
	};
	uint8_t *payload = add_piece(operation->peer, &record);

	if (!payload)
		return false;
	if (post->source.count)
		rt_copy(payload, post->source.iov->iov_base, post->length);
	if (post->compare.count)
		rt_copy(payload + rt_padded(post->length), post->compare.iov->iov_base,
			post->length);

	operation->issued = post->length;
	operation->peer->outgoing.active++;
	rt_list_append(&operation->peer->outgoing.requested, &operation->node);
	return true;
}

bool rt_origin_emit_short(struct rt_peer *peer, const struct rt_short_atomic *atomic,
			  enum rt_call call)
{
	bool fetches = call != RT_CALL_PLAIN;
	size_t buffers = call == RT_CALL_COMPARE ? 2 : !fetches || atomic->op != FI_ATOMIC_READ;
	uint64_t *space =
		!fetches || peer->outgoing.results_due + atomic->length <= RT_RESULT_CREDIT
			? rt_outbound_claim(peer, (3 + buffers) * sizeof(*space), RT_LANE_WINDOW)
			: NULL;

	if (!space)
		return false;
	space[0] = rt_short_atomic_head(atomic, fetches);
	space[1] = atomic->key;
	space[2] = atomic->address;
	if (buffers >= 1)
		space[3] = rt_load_word(atomic->operand, atomic->length);
	if (buffers == 2)
		space[4] = rt_load_word(atomic->compare, atomic->length);
	return true;
}

bool rt_origin_emit_run(struct rt_operation *operation, const struct rt_listed_atomic *run,
			size_t count)
{
	struct rt_record record = {.head = {RT_RECORD_ATOMIC, RT_RECORD_LAST, 0, FI_SUM, 1}};
	size_t size = rt_record_size(&record.head);
	uint8_t *space = rt_outbound_claim(operation->peer, count * size, RT_LANE_WINDOW);

	if (!space)
		return false;
	for (size_t i = 0; i < count; i++, space += size) {
		record.head.datatype = run[i].datatype;
		record.head.op = run[i].op;
		record.head.length = (uint32_t)run[i].remote.len;
		record.remote.key = run[i].remote.key;
		record.remote.address = run[i].remote.addr;
		rt_copy(rt_record_write(&record, space), run[i].operand, record.head.length);
	}
	operation->repeats = (uint32_t)count - 1;
	rt_list_append(&operation->peer->outgoing.requested, &operation->node);
	return true;
}

static bool give_up(struct rt_operation *operation)
{
	if (operation == operation->peer->outgoing.issuing)
		return emit_abort(operation);
	rt_operation_complete(operation, FI_EIO);
	return true;
}

bool rt_origin_emit(struct rt_operation *operation)
{
	assert(!operation->peer->outgoing.issuing ||
	       operation == operation->peer->outgoing.issuing);
	if (operation->nak)
		return emit_abort(operation);
	if (rt_staging_is_dry(operation) && !rt_staging_refill(operation))
		return give_up(operation);
	if (rt_staging_is_dry(operation))
		return false;
	if (needs_check(operation))
		return emit_check(operation);
	if (operation->flags & RT_STRIDED)
		return emit_strided(operation);
	return operation->zcopy ? emit_zcopy(operation) : emit_piece(operation);
}

static struct rt_operation *oldest_request(struct rt_peer *peer)
{
	struct rt_list *requested = &peer->outgoing.requested;

	return rt_list_empty(requested) ? NULL
					: rt_list_first(requested, struct rt_operation, node);
}

static size_t results_missing(const struct rt_operation *operation)
{
	return operation->flags & FI_READ ? operation->issued - operation->received : 0;
}

bool rt_origin_served(struct rt_peer *peer, uint32_t served)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	while (rt_before(outgoing->requests_completed, served)) {
		uint32_t shorts =
			rt_operations_complete_short(peer, served - outgoing->requests_completed);
		struct rt_operation *operation;

		outgoing->requests_completed += shorts;
		if (shorts)
			continue;
		operation = oldest_request(peer);
		if (!operation || operation == outgoing->issuing || results_missing(operation))
			return false;
		if (operation->repeats) {
			uint32_t count = (uint32_t)rt_min(operation->repeats,
							  served - outgoing->requests_completed);

			operation->repeats -= count;
			outgoing->requests_completed += count;
			continue;
		}
		outgoing->requests_completed++;
		if (operation->length >= RT_LENT_SIZE)
			rt_resend_return_tails(peer, &operation->source);
		rt_operation_complete(operation, operation->nak ? rt_nak_errno(operation->nak) : 0);
	}
	return true;
}

/* A reply shows that every earlier request has been served. */
static RT_INLINE struct rt_operation *request_of(struct rt_peer *peer,
						 const struct rt_record *reply)
{
	if (reply->request != peer->outgoing.requests_completed)
		rt_origin_served(peer, (uint32_t)reply->request);
	return reply->request == peer->outgoing.requests_completed ? oldest_request(peer) : NULL;
}

static void restore_credit(struct rt_operation *operation, size_t length)
{
	struct rt_outgoing *outgoing = &operation->peer->outgoing;

	assert(length <= outgoing->results_due && outgoing->results_due <= RT_RESULT_CREDIT);
	/* Requests that wait for credit then share a frame. */
	if (outgoing->results_due > RT_RESULT_CREDIT / 2 &&
	    outgoing->results_due - length <= RT_RESULT_CREDIT / 2)
		rt_peer_needs_flush(operation->peer);
	outgoing->results_due -= length;
	operation->received += length;
}

size_t rt_origin_take_results(struct rt_peer *peer, const void *records, size_t size)
{
	struct rt_record record;
	size_t offset = 0, used;

	while ((used = rt_record_parse_as(RT_RECORD_RESULT, (const char *)records + offset,
					  size - offset, &record))) {
		struct rt_operation *operation = request_of(peer, &record);

		if (!operation || record.head.length > results_missing(operation))
			break;
		if (operation->staging)
			rt_staging_take_result(operation, record.payload, record.head.length);
		else if (operation->flags & RT_STRIDED)
			rt_walk_scatter(&operation->strided->result, record.payload,
					record.head.length);
		else
			rt_cursor_scatter(&operation->result, record.payload, record.head.length);
		restore_credit(operation, record.head.length);
		offset += used;
	}
	return offset;
}

bool rt_origin_take_nak(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_operation *operation = request_of(peer, record);

	if (!operation || record->head.op == RT_NAK_NONE || record->head.op >= RT_NAK_END)
		return false;
	operation->nak = record->head.op;
	restore_credit(operation, results_missing(operation));
	rt_peer_needs_flush(peer);
	return true;
}
