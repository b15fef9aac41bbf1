/* An operation's life in its peer's queues: fences, lanes and completion. */
#include "prov/proto/operation.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/mapped/attachment.h"
#include "prov/proto/staging.h"
#include "prov/state/trace.h"
#include "prov/zcopy/origin.h"

#define COMPLETION_FLAGS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_COLLECTIVE | FI_SEND | FI_READ | FI_WRITE)

enum {
	/* Completions that share one hold of the queue's lock. */
	SHORT_AT_ONCE = 32
};

void rt_tx_init(struct rt_tx *tx)
{
	rt_pool_init(&tx->pool, sizeof(struct rt_operation), RT_POOL_SPARES);
}

void rt_tx_close(struct rt_tx *tx)
{
	assert(!tx->count && !tx->offers.count && !tx->staged_bytes);
	rt_table_clear(&tx->offers);
	rt_pool_drain(&tx->pool);
}

void rt_operation_begin_short(struct rt_operation *operation, struct rt_peer *peer,
			      const struct rt_short_atomic *atomic, bool fetches)
{
	const size_t zeros = offsetof(struct rt_operation, received);

	rt_attachment_shut_gate(peer);
	operation->peer = peer;
	operation->context = atomic->context;
	operation->flags = atomic->flags | RT_SHORT;
	operation->length = operation->issued = atomic->length;
	memset((char *)operation + zeros, 0, offsetof(struct rt_operation, datatype) - zeros);
	operation->datatype = atomic->datatype;
	if (fetches) {
		rt_cursor_set_one(&operation->result, atomic->result, atomic->length);
		peer->outgoing.results_due += atomic->length;
	}
	peer->engine->stats.atomics_issued += atomic->count;
	peer->engine->tx.count++;
	peer->outgoing.counted++;
	peer->outgoing.active++;
	rt_list_append(&peer->outgoing.requested, &operation->node);
}

/* Messages complete before they arrive, so atomics after a fence follow them in frames. */
static void note_fence(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	if (!outgoing->has_unfenced_messages)
		return;
	outgoing->has_unfenced_messages = false;
	outgoing->has_fenced_messages = true;
	outgoing->fence_position = rt_outbound_position(peer);
}

static void enter_lane(struct rt_peer *peer, struct rt_operation *operation)
{
	if (operation->flags & FI_FENCE)
		note_fence(peer);
	rt_list_append(&peer->outgoing.lanes[rt_lane_for(peer, operation->flags)],
		       &operation->node);
	peer->outgoing.active++;
	rt_peer_needs_flush(peer);

	/* A long message may wait hours for its CTS. */
	if (operation->staging &&
	    (!(operation->flags & FI_SEND) || operation->length <= RT_PIECE_MAX))
		rt_staging_prefetch(operation);
}

static bool must_wait_at_fence(const struct rt_peer *peer, const struct rt_operation *operation)
{
	return (operation->flags & FI_FENCE) && peer->outgoing.active;
}

void rt_operation_enqueue(struct rt_operation *operation)
{
	struct rt_peer *peer = operation->peer;

	if (must_wait_at_fence(peer, operation) || !rt_list_empty(&peer->outgoing.fenced))
		rt_list_append(&peer->outgoing.fenced, &operation->node);
	else
		enter_lane(peer, operation);
}

static RT_NOINLINE void open_fence(struct rt_peer *peer)
{
	rt_list_each(node, &peer->outgoing.fenced) {
		struct rt_operation *operation = rt_container(node, struct rt_operation, node);

		if (must_wait_at_fence(peer, operation))
			return;
		rt_list_remove(node);
		enter_lane(peer, operation);
	}
}

/* This many operations that were past the fence have ended. */
static RT_INLINE void leave_fence(struct rt_peer *peer, size_t count)
{
	assert(peer->outgoing.active >= count);
	peer->outgoing.active -= count;
	if (!peer->outgoing.active && !rt_list_empty(&peer->outgoing.fenced))
		open_fence(peer);
}

void rt_operation_report(struct rt_engine *engine, uint64_t flags, void *context, int error,
			 uint8_t nak)
{
	/* The count comes first, so whoever has read the completion sees it counted. */
	rt_counter_count(rt_counter_for(engine, flags), error);
	if (engine->reports.transmit && (error || (flags & FI_COMPLETION))) {
		struct rt_completion completion = {
			.entry = {.op_context = context, .flags = flags & COMPLETION_FLAGS},
			.source = FI_ADDR_NOTAVAIL,
			.error = error,
			.nak = nak,
		};

		rt_completions_push(engine->reports.transmit, &completion);
	}
}

void rt_operation_complete(struct rt_operation *operation, int error)
{
	struct rt_peer *peer = operation->peer;
	struct rt_engine *engine = peer->engine;

	rt_assert_held(&engine->lock);
	assert(error >= 0 && operation != peer->outgoing.issuing);
	if (operation->staging && !rt_staging_close(operation, &error))
		return;
	if (operation->zcopy)
		rt_zcopy_withdraw(operation);
	if (operation->flags & RT_STRIDED)
		free(operation->strided);
	if (rt_is_debugging())
		rt_operation_log(peer, operation->flags, operation->context, operation->length,
				 error ? fi_strerror(error) : "complete");
	if (engine->trace && !error && !rt_is_notice(operation->flags, operation->context))
		rt_trace_complete(peer, operation->flags, operation->datatype, operation->length);
	if (!(operation->flags & RT_FOR_TASK))
		rt_operation_report(engine, operation->flags, operation->context, error,
				    operation->nak);
	else if (operation->context)
		rt_parent_take_end(operation->context, error, operation->nak);
	if (operation->offer) {
		rt_table_remove(&engine->tx.offers, operation->offer);
		peer->outgoing.offers--;
	} else {
		rt_operation_uncount(peer);
	}
	rt_list_remove(&operation->node);
	rt_pool_put(&engine->tx.pool, operation);
	leave_fence(peer, 1);
}

static RT_INLINE bool is_good_short(const struct rt_operation *operation)
{
	return (operation->flags & RT_SHORT) && !operation->nak &&
	       (!(operation->flags & FI_READ) || operation->received == operation->length);
}

/* The counts come first here too. */
static RT_INLINE void report_shorts(struct rt_peer *peer, uint32_t count, uint32_t reads,
				    const struct rt_success successes[], size_t reported)
{
	struct rt_engine *engine = peer->engine;

	rt_counter_add(rt_counter_for(engine, FI_READ), reads);
	rt_counter_add(rt_counter_for(engine, FI_WRITE), count - reads);
	if (reported && engine->reports.transmit)
		rt_completions_push_successes(engine->reports.transmit, successes, reported);
	engine->tx.count -= count;
	peer->outgoing.counted -= count;
	leave_fence(peer, count);
}

void rt_operation_complete_lone_short(struct rt_operation *operation, bool fetches)
{
	struct rt_success success = {operation->context,
				     FI_ATOMIC | (fetches ? FI_READ : FI_WRITE)};
	struct rt_peer *peer = operation->peer;
	bool is_reported = operation->flags & FI_COMPLETION;

	rt_list_drop_until(&peer->outgoing.requested, operation->node.next);
	rt_pool_put(&peer->engine->tx.pool, operation);
	report_shorts(peer, 1, fetches, &success, is_reported);
}

uint32_t rt_operations_complete_short(struct rt_peer *peer, uint32_t limit)
{
	struct rt_list *requested = &peer->outgoing.requested, *node = requested->next;
	struct rt_success successes[SHORT_AT_ONCE];
	struct rt_pool pool = peer->engine->tx.pool;
	uint32_t count = 0, reads = 0, reported = 0;

	for (limit = (uint32_t)rt_min(limit, SHORT_AT_ONCE); count < limit && node != requested;
	     count++) {
		struct rt_operation *operation = rt_container(node, struct rt_operation, node);
		uint64_t flags = operation->flags;

		if (!is_good_short(operation))
			break;
		reads += !!(flags & FI_READ);
		if (flags & FI_COMPLETION)
			successes[reported++] =
				(struct rt_success){operation->context, flags & COMPLETION_FLAGS};
		node = node->next;
		rt_pool_put(&pool, operation);
	}
	if (!count)
		return 0;
	peer->engine->tx.pool = pool;
	rt_list_drop_until(requested, node);
	report_shorts(peer, count, reads, successes, reported);
	return count;
}

static void fail_list(struct rt_list *list, int error)
{
	while (!rt_list_empty(list))
		rt_operation_complete(rt_container(rt_list_pop(list), struct rt_operation, node),
				      error);
}

void rt_operations_fail_all(struct rt_peer *peer)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	outgoing->issuing = NULL;
	fail_list(&outgoing->requested, -peer->error);
	fail_list(&outgoing->unconfirmed, -peer->error);
	fail_list(&outgoing->streaming, -peer->error);
	fail_list(&outgoing->offered, -peer->error);

	/* Each fence opens into the lanes as those before it fail. */
	while (outgoing->active) {
		fail_list(&outgoing->lanes[RT_LANE_REQUESTS], -peer->error);
		fail_list(&outgoing->lanes[RT_LANE_MESSAGES], -peer->error);
	}
}

bool rt_peer_has_unsent(const struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;

	return outgoing->issuing || !rt_list_empty(&outgoing->lanes[RT_LANE_REQUESTS]) ||
	       !rt_list_empty(&outgoing->lanes[RT_LANE_MESSAGES]) ||
	       !rt_list_empty(&outgoing->streaming) || !rt_list_empty(&outgoing->fenced) ||
	       !rt_list_empty(&peer->outbound.backlog);
}

RT_COLD void rt_operation_log(const struct rt_peer *peer, uint64_t flags, const void *context,
			      size_t length, const char *news)
{
	const char *kind = flags & FI_ATOMIC ? "atomic"
			   : flags & FI_SEND ? "send"
			   : flags & FI_READ ? "read"
					     : "write";

	rt_debug("peer %016" PRIx64 ": %s of %zu bytes, context %p: %s\n", peer->identity, kind,
		 length, context, news);
}
