/* Queues operations for their peer, and decides when they leave. */
#include "prov/proto/post.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/device/gpu_queue.h"
#include "prov/proto/direct.h"
#include "prov/proto/flush.h"
#include "prov/proto/offload.h"
#include "prov/proto/operation.h"
#include "prov/proto/origin.h"
#include "prov/proto/send.h"
#include "prov/proto/staging.h"
#include "prov/proto/strided.h"
#include "prov/state/trace.h"
#include "prov/wireup/peers.h"

enum {
	/* About what a small operation's record takes, beyond its payload. */
	RECORD_OVERHEAD = 24,
	/* The most that an injected one's takes: its head, words, CQ data and padding. */
	INJECT_OVERHEAD = 40,
	/* Of the transmit depth, what a peer may have while others have filled it. */
	SPARE_SHARE = 8,
	/* Operations in flight to a peer that make a stream, in which one more need not hurry. */
	STREAM_DEPTH = 8,
	/* Up to this, an operation with nothing queued ahead of it goes straight into a frame. */
	SMALL_SIZE = 8 * 1024,
};

/* Between calls that leave nothing in flight: less than this makes a stream, and more ends one. */
#define STREAM_GAP (2 * RT_MICROSECOND)
#define STREAM_PAUSE (50 * RT_MICROSECOND)

static RT_INLINE void take_buffers(struct rt_cursor *cursor, const struct rt_buffers *buffers,
				   uint8_t *copy, size_t length)
{
	if (!buffers->count)
		return;
	rt_cursor_set(cursor, buffers->iov, buffers->count);
	if (copy) {
		rt_cursor_gather(cursor, copy, length);
		rt_cursor_set_one(cursor, copy, length);
	}
}

static RT_INLINE void begin(struct rt_operation *operation, struct rt_peer *peer, uint64_t flags,
			    void *context, size_t length, uint8_t datatype)
{
	rt_attachment_shut_gate(peer);
	operation->peer = peer;
	operation->context = context;
	operation->flags = flags;
	operation->length = length;
	operation->datatype = datatype;
	operation->received = 0;
	operation->offer = 0;
	operation->repeats = 0;
	operation->nak = RT_NAK_NONE;
}

/* Keeps all that is needed to send the operation after the call has returned. */
static RT_NOINLINE void enqueue(struct rt_operation *operation, const struct rt_post *post)
{
	bool inject = post->flags & FI_INJECT;

	operation->tag = post->tag;
	operation->cq_data = post->cq_data;
	operation->issued = 0;
	operation->ready = post->places && rt_staging_has_input(operation) ? 0 : post->length;
	operation->has_cts = false;
	operation->needs_frames = false;
	operation->op = post->op;
	operation->remote_count = (uint8_t)post->remote_count;
	operation->remote_checked = 0;
	operation->remote_index = 0;
	for (size_t i = 0; i < post->remote_count; i++)
		operation->remote[i] = post->remote[i];
	take_buffers(&operation->source, &post->source, inject ? operation->copies : NULL,
		     post->length);
	take_buffers(&operation->compare, &post->compare,
		     inject ? operation->copies + RT_INJECT_SIZE : NULL, post->length);
	rt_operation_enqueue(operation);
}

static RT_INLINE bool may_skip_queue(const struct rt_peer *peer, const struct rt_post *post)
{
	if ((post->flags & (FI_FENCE | FI_MATCH_COMPLETE | FI_COLLECTIVE | RT_STRIDED)) ||
	    post->length > SMALL_SIZE || post->source.count > 1 || post->compare.count > 1 ||
	    post->places)
		return false;
	if (rt_lane_for(peer, post->flags) == RT_LANE_MESSAGES)
		return rt_list_empty(&peer->outgoing.lanes[RT_LANE_MESSAGES]) &&
		       rt_list_empty(&peer->outgoing.fenced);
	return rt_peer_has_no_requests_queued(peer) &&
	       ((post->flags & FI_SEND) ||
		(!(post->flags & FI_REMOTE_CQ_DATA) && post->remote_count == 1 && post->length &&
		 !rt_peer_may_map(peer, post->remote->key)));
}

static bool is_awaited(const struct rt_peer *peer, uint64_t flags)
{
	return (flags & FI_COMPLETION) || rt_counter_for(peer->engine, flags);
}

/* A short burst leaves call by call, and so does whatever follows a pause. */
static bool continues_stream(struct rt_outgoing *outgoing)
{
	uint64_t now = rt_now(), gap = now - outgoing->last_post;

	outgoing->last_post = now;
	if (gap < STREAM_GAP)
		outgoing->streak += outgoing->streak < 2 * STREAM_DEPTH;
	else
		outgoing->streak =
			gap < STREAM_PAUSE && outgoing->streak ? outgoing->streak - 1 : 0;
	return outgoing->streak > STREAM_DEPTH;
}

/*
 * A frame costs a system call there. The caller need not come back, so the progress thread must see
 * to it.
 */
static RT_NOINLINE bool may_batch_on_network(struct rt_peer *peer, uint64_t flags)
{
	struct rt_outgoing *outgoing = &peer->outgoing;

	if ((flags & FI_SEND) && (flags & RT_CONFIRMED)
		    ? outgoing->counted <= STREAM_DEPTH || rt_list_empty(&outgoing->unconfirmed)
		    : (flags & RT_FOR_TASK) || !continues_stream(outgoing))
		return false;
	rt_thread_alert(&peer->engine->thread);
	rt_thread_rearm(&peer->engine->thread);
	return true;
}

/*
 * An operation may wait to be batched only in a stream, or if the caller has promised more, or must
 * come back to collect it. In that last case it leaves at once if nothing is in flight, to keep
 * latency low, or if the answers have come while the caller was away, since no more would wake the
 * progress thread. That thread sends it if the promised call never comes.
 */
static bool may_batch(struct rt_peer *peer, uint64_t flags)
{
	if (peer->state != RT_PEER_UP ||
	    peer->outgoing.batched_bytes >= peer->links.best->rail->batch_size)
		return false;
	if (flags & FI_MORE) {
		rt_thread_rearm(&peer->engine->thread);
		return true;
	}
	if ((flags & FI_SEND) || !is_awaited(peer, flags))
		return peer->links.best->rail->is_network && may_batch_on_network(peer, flags);
	return !rt_list_empty(&peer->outgoing.requested) && !rt_list_linked(&peer->inbound.node);
}

static RT_INLINE void depart(struct rt_peer *peer, uint64_t flags, bool batch)
{
	struct rt_engine *engine = peer->engine;

	if (!batch)
		rt_flush(peer);
	/* The time that the rail took is no pause of the caller's. */
	if (!batch && rt_peer_is_on_network(peer))
		peer->outgoing.last_post = rt_now();
	if (engine->tx.more_promised && !(flags & FI_MORE))
		rt_flush_all(engine);
	engine->tx.more_promised = flags & FI_MORE;
}

/* A send that completes as it enters a frame must not then wait there, unless nobody is told. */
static RT_INLINE bool emit_at_once(struct rt_operation *operation, const struct rt_post *post,
				   bool batch)
{
	struct rt_peer *peer = operation->peer;

	if (!(post->flags & FI_SEND))
		return !peer->session.nic_datatypes && rt_origin_emit_at_once(operation, post);
	return (!batch || (post->flags & RT_CONFIRMED) || !is_awaited(peer, post->flags)) &&
	       rt_send_emit_at_once(operation, post);
}

static RT_INLINE void launch(struct rt_peer *peer, struct rt_operation *operation,
			     const struct rt_post *post)
{
	uint64_t flags = post->flags;
	bool batch, skips;

	peer->outgoing.batched_bytes += RECORD_OVERHEAD + post->length;
	batch = may_batch(peer, flags);
	begin(operation, peer, flags, post->context, post->length, post->datatype);
	take_buffers(&operation->result, &post->result, NULL, post->length);
	if (flags & FI_SEND)
		peer->inbound.is_answered_at_once =
			peer->inbound.last_pass == peer->engine->progress.passes &&
			rt_peer_is_on_network(peer);
	skips = may_skip_queue(peer, post);
	if (skips && emit_at_once(operation, post, batch)) {
		rt_peer_needs_flush(peer);
	} else if (skips && peer->session.nic_datatypes && (flags & FI_ATOMIC) &&
		   post->length <= RT_INJECT_SIZE && rt_offload_start_at_once(operation, post)) {
		peer->outgoing.active++;
		peer->outgoing.batched_bytes = 0;
		batch = true;
	} else {
		enqueue(operation, post);
		/* Only what is in a frame may wait with nothing to show for it. */
		batch &= (flags & FI_MORE) || is_awaited(peer, flags);
	}

	depart(peer, flags, batch);
}

/* Returns false, having done nothing, unless the short atomic can go straight into a frame. */
static RT_INLINE bool launch_short(struct rt_peer *peer, const struct rt_short_atomic *atomic,
				   enum rt_call call)
{
	struct rt_engine *engine = peer->engine;
	struct rt_operation *operation;
	bool batch;

	if (engine->trace || rt_is_debugging() || peer->session.nic_datatypes ||
	    !rt_peer_has_no_requests_queued(peer))
		return false;
	operation = rt_pool_get(&engine->tx.pool);
	if (!operation)
		return false;
	if (!rt_origin_emit_short(peer, atomic, call)) {
		rt_pool_put(&engine->tx.pool, operation);
		return false;
	}

	peer->outgoing.batched_bytes += RECORD_OVERHEAD + atomic->length;
	batch = may_batch(peer, atomic->flags & ~FI_SEND);
	rt_operation_begin_short(operation, peer, atomic, call != RT_CALL_PLAIN);
	if (batch)
		rt_peer_needs_flush(peer);
	depart(peer, atomic->flags, batch);
	return true;
}

static RT_INLINE bool apply_short(struct rt_peer *peer, const struct rt_short_atomic *atomic)
{
	if (!rt_direct_try_short(peer, atomic))
		return false;
	depart(peer, atomic->flags, true);
	return true;
}

/* A peer that is slow or cut off can fill the queue, so the others may go some way past its end. */
static RT_COLD bool has_spare_room(const struct rt_peer *peer)
{
	const struct rt_engine *engine = peer->engine;
	size_t depth = engine->options.transmit_depth;

	return !peer->outgoing.counted ||
	       (engine->tx.count < 2 * depth && peer->outgoing.counted < depth / SPARE_SHARE);
}

/* Even if all that is queued ahead of it takes credit first, it need not wait for a CTS. */
static bool has_credit_to_inject(const struct rt_outgoing *outgoing)
{
	return rt_eager_allowed(RT_INJECT_SIZE,
				outgoing->eager_bytes + RT_EAGER_CREDIT +
					outgoing->counted * (RT_INJECT_SIZE + RT_EAGER_CHARGE));
}

static bool has_frame_to_inject(struct rt_peer *peer, uint64_t flags, size_t length)
{
	struct rt_outbound *outbound = &peer->outbound;
	size_t size = INJECT_OVERHEAD + length;

	if (peer->state != RT_PEER_UP || !rt_list_empty(&outbound->backlog))
		return false;
	if (outbound->room - outbound->used >= size ||
	    ((flags & FI_ATOMIC) && peer->session.nic_datatypes))
		return true;
	rt_peer_needs_flush(peer);
	return rt_outbound_open(peer, size, RT_LANE_WINDOW);
}

/*
 * It must be able to arrive with no more help from the application, so it may queue only behind
 * its like. If it leaves its caller nothing to wait for, it must go to the rail in this call.
 */
static RT_NOINLINE bool can_inject(struct rt_peer *peer, uint64_t flags, size_t length,
				   uint64_t key)
{
	const struct rt_outgoing *outgoing = &peer->outgoing;
	enum rt_lane lane = rt_lane_for(peer, flags);
	const struct rt_list *queued = &outgoing->lanes[lane];
	bool is_first = rt_list_empty(queued) &&
			!(lane == RT_LANE_REQUESTS &&
			  (outgoing->issuing || rt_offload_may_requeue(peer->offload)));

	if (!rt_list_empty(&outgoing->fenced) || ((flags & FI_FENCE) && outgoing->active) ||
	    ((flags & FI_SEND) && !has_credit_to_inject(outgoing)))
		return false;
	if (is_awaited(peer, flags))
		return is_first ||
		       (!rt_list_empty(queued) &&
			rt_is_injected(
				rt_container(queued->prev, struct rt_operation, node)->flags));
	return is_first && (lane == RT_LANE_MESSAGES || rt_list_empty(&outgoing->zcopy)) &&
	       (rt_direct_is_ready(peer, flags, key) || has_frame_to_inject(peer, flags, length));
}

static RT_INLINE bool has_room(struct rt_peer *peer, uint64_t flags, size_t length, uint64_t key)
{
	const struct rt_engine *engine = peer->engine;
	struct rt_completions *queue = engine->reports.transmit;

	if ((flags & FI_COMPLETION) && queue && rt_completions_is_full(queue))
		return false;
	if ((flags & FI_SEND) && peer->outgoing.offers + peer->outgoing.counted >= RT_OFFERS_MAX)
		return false;
	return (engine->tx.count < engine->options.transmit_depth || has_spare_room(peer)) &&
	       (!rt_is_injected(flags) || can_inject(peer, flags, length, key));
}

static RT_INLINE int find_peer(struct rt_engine *engine, fi_addr_t destination,
			       struct rt_peer **peer)
{
	int ret = engine->started ? rt_peer_at(engine, destination, peer) : -FI_EOPBADSTATE;

	rt_assert_held(&engine->lock);
	return !ret && (*peer)->state > RT_PEER_UP ? rt_peer_take_error(*peer) : ret;
}

static RT_INLINE int admit(struct rt_engine *engine, fi_addr_t destination, uint64_t flags,
			   size_t length, uint64_t key, struct rt_peer **peer)
{
	int ret = find_peer(engine, destination, peer);

	return ret || has_room(*peer, flags, length, key) ? ret : -FI_EAGAIN;
}

static RT_INLINE int post_admitted(struct rt_peer *peer, const struct rt_post *post)
{
	struct rt_engine *engine = peer->engine;
	struct rt_operation *operation = rt_pool_get(&engine->tx.pool);

	/* Looking for room may have sent a frame, and so found the peer failing. */
	assert(peer->state < RT_PEER_LOST);
	if (!operation)
		return -FI_ENOMEM;
	operation->staging = NULL;
	operation->zcopy = NULL;
	if ((post->places && !rt_staging_open(operation, post)) ||
	    ((post->flags & RT_STRIDED) && !rt_strided_open(operation, post->strided))) {
		rt_pool_put(&engine->tx.pool, operation);
		return -FI_ENOMEM;
	}

	if (rt_is_debugging())
		rt_operation_log(peer, post->flags, post->context, post->length, "posted");
	engine->tx.count++;
	peer->outgoing.counted++;
	if (post->flags & FI_ATOMIC)
		engine->stats.atomics_issued +=
			post->length >> __builtin_ctz(rt_datatypes[post->datatype].size);
	launch(peer, operation, post);
	if (post->places && !(post->flags & FI_MORE))
		rt_gpu_queues_launch(engine);
	return 0;
}

static RT_NOINLINE int post_traced(struct rt_peer *peer, const struct rt_post *post)
{
	bool has_entered = rt_trace_enter_transmit(peer, post);
	int ret = post_admitted(peer, post);

	if (has_entered)
		rt_trace_leave(peer->engine->trace, true);
	return ret;
}

static RT_INLINE int post_locked(struct rt_engine *engine, const struct rt_post *post,
				 bool is_limited)
{
	struct rt_peer *peer;
	int ret = is_limited ? admit(engine, post->destination, post->flags, post->length,
				     post->remote_count ? post->remote->key : 0, &peer)
			     : find_peer(engine, post->destination, &peer);

	if (ret)
		return ret;
	return engine->trace ? post_traced(peer, post) : post_admitted(peer, post);
}

int rt_post_operation(struct rt_engine *engine, const struct rt_post *post)
{
	return post_locked(engine, post, true);
}

static RT_NOINLINE RT_FLATTEN int post_short_in_full(struct rt_peer *peer,
						     const struct rt_short_atomic *atomic)
{
	struct iovec source = {atomic->operand, atomic->length},
		     compare = {atomic->compare, atomic->length};
	struct iovec result = {atomic->result, atomic->length};
	struct fi_rma_iov remote = {atomic->address, atomic->length, atomic->key};
	struct rt_post post;

	assert(!(atomic->flags & RT_STRIDED));
	rt_post_init(&post, atomic->flags, atomic->destination, atomic->context, 0);
	post.length = atomic->length;
	post.datatype = atomic->datatype;
	post.op = atomic->op;
	post.source = (struct rt_buffers){&source, atomic->op != FI_ATOMIC_READ, NULL};
	post.compare = (struct rt_buffers){&compare, rt_op_compares(atomic->op), NULL};
	post.result = (struct rt_buffers){&result, !!(atomic->flags & FI_READ), NULL};
	post.remote = &remote;
	post.remote_count = 1;
	return peer->engine->trace ? post_traced(peer, &post) : post_admitted(peer, &post);
}

int rt_post_short(struct rt_engine *engine, const struct rt_short_atomic *atomic, enum rt_call call)
{
	struct rt_peer *peer;
	int ret = admit(engine, atomic->destination, atomic->flags, atomic->length, atomic->key,
			&peer);

	if (ret)
		return ret;
	if (rt_peer_may_map(peer, atomic->key) ? apply_short(peer, atomic)
					       : launch_short(peer, atomic, call))
		return 0;
	return post_short_in_full(peer, atomic);
}

int rt_post_for_task(struct rt_engine *engine, const struct rt_post *post)
{
	return post_locked(engine, post, false);
}

bool rt_post_run(struct rt_engine *engine, void *task, const struct rt_listed_atomic *run,
		 size_t count)
{
	struct rt_operation *operation;
	struct rt_peer *peer;
	const uint64_t flags = RT_FOR_TASK | FI_ATOMIC | FI_WRITE;

	if (engine->trace || find_peer(engine, run->destination, &peer) ||
	    peer->session.nic_datatypes || !rt_peer_has_no_requests_queued(peer))
		return false;
	for (size_t i = 0; i < count; i++)
		if (rt_peer_may_map(peer, run[i].remote.key))
			return false;
	operation = rt_pool_get(&engine->tx.pool);
	if (!operation)
		return false;
	begin(operation, peer, flags, task, 0, 0);
	operation->staging = NULL;
	operation->zcopy = NULL;
	if (!rt_origin_emit_run(operation, run, count)) {
		rt_pool_put(&engine->tx.pool, operation);
		return false;
	}
	engine->tx.count++;
	engine->stats.atomics_issued += count;
	peer->outgoing.counted++;
	peer->outgoing.active++;
	rt_peer_needs_flush(peer);
	if (run->run > count && !peer->links.best->rail->is_network)
		rt_flush(peer);
	return true;
}
