/*
 * A request stays at the head of its lane until those that went before it in frames have completed,
 * and until it has been applied whole. So it overtakes nothing, and nothing overtakes it.
 */
#include "prov/proto/direct.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/proto/operation.h"
#include "prov/proto/strided.h"

enum {
	/* After this many bytes, other peers have a turn. */
	TURN_SIZE = 4 * 1024 * 1024
};

static bool has_requests_in_flight(const struct rt_peer *peer)
{
	return !rt_list_empty(&peer->outgoing.requested) || rt_offload_is_busy(peer->offload);
}

/* Messages complete before they arrive, which only the peer's acknowledgement tells. */
static bool must_follow_messages(struct rt_peer *peer)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;

	return rt_peer_has_fenced_messages(peer) ||
	       (peer->engine->options.one_lane &&
		(rt_outbound_is_unacked(peer, outgoing->completed_end) ||
		 !rt_list_empty(&outgoing->unconfirmed)));
}

bool rt_direct_would_keep_order(struct rt_peer *peer)
{
	return peer->state == RT_PEER_UP && rt_peer_has_no_requests_queued(peer) &&
	       !has_requests_in_flight(peer) && !must_follow_messages(peer);
}

/* A frame asks for an acknowledgement only if it has a record, and this one changes nothing. */
void rt_direct_ask_for_ack(struct rt_peer *peer)
{
	if (!must_follow_messages(peer) || peer->attachment->asked == rt_outbound_position(peer) ||
	    !rt_outbound_add(peer, &(struct rt_record){.head.type = RT_RECORD_CREDIT}))
		return;
	peer->attachment->asked = rt_outbound_position(peer);
	peer->outbound.flags |= RT_FRAME_ACK_NOW;
	rt_peer_needs_flush(peer);
}

bool rt_direct_is_ready(struct rt_peer *peer, uint64_t flags, uint64_t key)
{
	return !(flags & (FI_REMOTE_CQ_DATA | FI_FENCE)) && !rt_attachment_find(peer, key) &&
	       rt_direct_would_keep_order(peer);
}

bool rt_direct_is_reading(const struct rt_peer *peer)
{
	const struct rt_list *lane = &peer->outgoing.lanes[RT_LANE_REQUESTS];
	const struct rt_operation *first;

	if (peer->outgoing.issuing || rt_list_empty(lane))
		return false;
	first = rt_list_first(lane, struct rt_operation, node);
	return (first->flags & FI_READ) && rt_peer_may_map(peer, first->remote->key);
}

static bool is_for_nic(const struct rt_peer *peer, unsigned int datatype)
{
	return peer->session.nic_datatypes & (1U << datatype);
}

bool rt_direct_try_short(struct rt_peer *peer, const struct rt_short_atomic *atomic)
{
	struct rt_engine *engine = peer->engine;
	const struct rt_mapped_region *region;
	struct rt_update update;

	if (atomic->count != 1 || engine->trace || rt_is_debugging() ||
	    is_for_nic(peer, atomic->datatype) || !rt_direct_would_keep_order(peer) ||
	    rt_attachment_find(peer, atomic->key))
		return false;
	region = &peer->attachment->recent;
	update = (struct rt_update){.target = (void *)rt_mapped_at(region, atomic->address),
				    .operand = atomic->operand,
				    .compare = atomic->compare,
				    .result = atomic->result,
				    .count = 1,
				    .datatype = atomic->datatype,
				    .op = atomic->op};
	if (rt_mapped_check(region, atomic->address, atomic->length,
			    rt_rights_for(atomic->flags, atomic->op)) ||
	    !rt_cpu_is_word(update.target, atomic->length) ||
	    rt_mapped_apply_word(region, engine->target.cpu.set, &update))
		return false;
	engine->stats.atomics_issued++;
	engine->stats.atomics_mapped++;
	rt_operation_report(engine, atomic->flags, atomic->context, 0, RT_NAK_NONE);
	return true;
}

/* No event marks the end of these waits, so every pass of progress looks again. */
static enum rt_path wait_a_while(struct rt_peer *peer)
{
	peer->outbound.rail_full = true;
	return RT_PATH_UNKNOWN;
}

static enum rt_path end(struct rt_operation *operation, enum rt_nak nak)
{
	operation->nak = (uint8_t)nak;
	rt_operation_complete(operation, nak ? rt_nak_errno(nak) : 0);
	return RT_PATH_DIRECT;
}

/* An operation's ranges, or its local segments, as a list of blocks. */
struct segments {
	struct fi_ratchet_layout layout;
	struct fi_ratchet_block blocks[RT_IOV_LIMIT];
};

/* The cursor has not moved, and has no end, so the length says how many segments count. */
static void walk_cursor(struct rt_walk *walk, struct segments *segments,
			const struct rt_cursor *cursor, const struct rt_operation *operation)
{
	size_t length = 0;

	for (size_t i = 0; length < operation->length; length += cursor->segments[i++].iov_len)
		segments->blocks[i] =
			(struct fi_ratchet_block){(int64_t)(uintptr_t)cursor->segments[i].iov_base,
						  cursor->segments[i].iov_len};
	segments->layout.blocks = segments->blocks;
	rt_walk_start(walk, &segments->layout, 0);
	rt_walk_skip(walk, operation->issued);
}

static void start_sweep(struct rt_sweep *sweep, const struct rt_operation *operation,
			struct segments segments[3])
{
	bool is_atomic = operation->flags & FI_ATOMIC, fetches = operation->flags & FI_READ;

	rt_sweep_start(sweep, operation->peer->engine->target.cpu.set, is_atomic, fetches,
		       operation->datatype, operation->op, operation->length - operation->issued);
	rt_walk_start_packed(&sweep->operand, NULL);
	rt_walk_start_packed(&sweep->compare, NULL);
	rt_walk_start_packed(&sweep->result, NULL);
	if (operation->flags & RT_STRIDED) {
		sweep->operand = operation->strided->source;
		sweep->result = operation->strided->result;
		return;
	}
	if (rt_rights_for(operation->flags, operation->op) & RT_RECORD_WRITES)
		walk_cursor(&sweep->operand, &segments[0], &operation->source, operation);
	if (is_atomic && rt_op_compares(operation->op))
		walk_cursor(&sweep->compare, &segments[1], &operation->compare, operation);
	if (fetches)
		walk_cursor(&sweep->result, &segments[2], &operation->result, operation);
}

static int run_strided(const struct rt_mapped_region *region, struct rt_strided *strided,
		       struct rt_sweep *sweep)
{
	uintptr_t distance = rt_mapped_at(region, 0);
	int ret;

	sweep->target = strided->remote;
	rt_walk_shift(&sweep->target, distance);
	ret = rt_mapped_run(region, sweep, rt_min(sweep->left, TURN_SIZE));
	rt_walk_shift(&sweep->target, -distance);
	strided->remote = sweep->target;
	strided->source = sweep->operand;
	strided->result = sweep->result;
	return ret;
}

static int run_range(const struct rt_mapped_region *region, struct rt_operation *operation,
		     struct rt_sweep *sweep)
{
	struct fi_rma_iov *range = &operation->remote[operation->remote_index];
	size_t before = sweep->left;
	int ret;

	rt_walk_start_packed(&sweep->target, (void *)rt_mapped_at(region, range->addr));
	ret = rt_mapped_run(region, sweep, rt_min(range->len, TURN_SIZE));
	range->addr += before - sweep->left;
	range->len -= before - sweep->left;
	operation->remote_index += !range->len;
	return ret;
}

/* Applies what it can in one turn. Returns as rt_mapped_run. */
static int run(struct rt_operation *operation)
{
	struct rt_attachment *attachment = operation->peer->attachment;
	struct rt_stats *stats = &operation->peer->engine->stats;
	struct segments segments[3];
	struct rt_sweep sweep;
	size_t before, done = 0;
	int ret = 0;

	start_sweep(&sweep, operation, segments);
	for (before = sweep.left; sweep.left && !ret && done < TURN_SIZE;
	     done = before - sweep.left) {
		if (rt_attachment_find(operation->peer,
				       operation->remote[operation->remote_index].key))
			ret = -EKEYREJECTED;
		else if (operation->flags & RT_STRIDED)
			ret = run_strided(&attachment->recent, operation->strided, &sweep);
		else
			ret = run_range(&attachment->recent, operation, &sweep);
	}
	operation->issued += done;
	*(sweep.is_atomic ? &stats->atomics_mapped : &stats->bytes_mapped) += done >> sweep.shift;
	/* The caller's next load must not pass these stores, which are complete. */
	rt_fence(memory_order_seq_cst);
	return ret;
}

/* Checks every range before any byte changes. Returns false if only the target can. */
static bool check(const struct rt_operation *operation, enum rt_nak *nak)
{
	*nak = RT_NAK_NONE;
	for (size_t i = 0; i < operation->remote_count && !*nak; i++) {
		const struct fi_rma_iov *range = &operation->remote[i];
		int ret = rt_attachment_find(operation->peer, range->key);

		if (ret == -FI_ENOENT)
			return false;
		*nak = ret ? RT_NAK_KEY
			   : rt_mapped_check(&operation->peer->attachment->recent, range->addr,
					     range->len,
					     rt_rights_for(operation->flags, operation->op));
	}
	return true;
}

static bool needs_its_target(const struct rt_operation *operation)
{
	return (operation->flags & FI_REMOTE_CQ_DATA) || operation->staging ||
	       ((operation->flags & FI_ATOMIC) && is_for_nic(operation->peer, operation->datatype));
}

/*
 * Under manual progress only the application's calls store results, and a closing engine has none.
 */
static bool may_store_results(struct rt_peer *peer)
{
	if (peer->lingering.fin != RT_FIN_NONE)
		return false;
	if (!rt_on_progress_thread || peer->engine->options.background > RT_APPLY_AS_NIC)
		return true;
	rt_peer_await_call(peer);
	return false;
}

static enum rt_path go_on(struct rt_operation *operation)
{
	int ret;

	if ((operation->flags & FI_READ) && !may_store_results(operation->peer))
		return wait_a_while(operation->peer);
	ret = run(operation);
	if (ret && ret != -EAGAIN)
		return end(operation, ret == -EKEYREJECTED ? RT_NAK_KEY : RT_NAK_LOCK);
	return operation->issued == operation->length ? end(operation, RT_NAK_NONE)
						      : wait_a_while(operation->peer);
}

enum rt_path rt_direct_offer(struct rt_operation *operation)
{
	struct rt_peer *peer = operation->peer;
	enum rt_nak nak;

	rt_assert_held(&peer->engine->lock);
	/* A peer that is failing ends its operations soon. */
	if (operation->issued)
		return peer->state == RT_PEER_UP ? go_on(operation) : RT_PATH_UNKNOWN;
	if (!rt_peer_may_map(peer, operation->remote->key) || needs_its_target(operation) ||
	    must_follow_messages(peer) || !check(operation, &nak))
		return RT_PATH_FRAMES;
	if (nak)
		return end(operation, nak);
	/* Frames keep order too, and an inject must not depend on its target's next call. */
	if (has_requests_in_flight(peer))
		return rt_is_injected(operation->flags) ? RT_PATH_FRAMES : wait_a_while(peer);
	return go_on(operation);
}
