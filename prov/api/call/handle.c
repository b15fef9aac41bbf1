/*
 * A handle is constant, and holds its mapping, so its calls take the engine's lock only after the
 * endpoint has posted something to the same peer.
 */
#include "prov/api/call/handle.h"

#include <unistd.h>

#include "prov/api/call/strided.h"
#include "prov/api/limits.h"
#include "prov/api/pairs.h"
#include "prov/engine/progress.h"
#include "prov/proto/direct.h"
#include "prov/proto/flush.h"
#include "prov/wireup/peers.h"

enum {
	/*
	 * A lock that is held for this many rounds of contention has a holder that is not running.
	 */
	ROUNDS_BEFORE_NAPS = 16,
	NAP_MICROSECONDS = 100,
};

struct fi_ratchet_handle {
	struct rt_mapped_region region;
	struct rt_attachment *attachment;
	const struct rt_kernel_set *set;
	/* The endpoint's, less the datatypes of the peer's NIC. */
	struct rt_pairs pairs;
	/* NULL unless statistics are printed, since counting costs a processor atomic. */
	struct rt_stats *stats;
	struct rt_endpoint *endpoint;
	struct rt_list node;
};

static int find_region(struct rt_peer *peer, uint64_t key)
{
	int ret;

	if (peer->state > RT_PEER_UP)
		return rt_peer_take_error(peer);
	if (!rt_peer_is_open(peer))
		return -FI_EAGAIN;
	ret = rt_attachment_find(peer, key);
	return ret == -FI_ENOENT ? -FI_EOPNOTSUPP : ret;
}

static int open_locked(struct rt_endpoint *endpoint, fi_addr_t address, uint64_t key,
		       struct fi_ratchet_handle **result)
{
	struct rt_engine *engine = &endpoint->engine;
	struct fi_ratchet_handle *handle;
	struct rt_peer *peer;
	int ret = engine->started ? rt_peer_at(engine, address, &peer) : -FI_EOPBADSTATE;

	if (!ret)
		ret = find_region(peer, key);
	if (ret)
		return ret;
	handle = malloc(sizeof(*handle));
	if (!handle)
		return -FI_ENOMEM;
	*handle = (struct fi_ratchet_handle){
		.region = peer->attachment->recent,
		.attachment = peer->attachment,
		.set = engine->target.cpu.set,
		.pairs = {.datatypes = endpoint->pairs.datatypes & ~peer->session.nic_datatypes,
			  .ops = endpoint->pairs.ops},
		.stats = engine->options.print_stats ? &engine->stats : NULL,
		.endpoint = endpoint,
	};
	handle->attachment->references++;
	rt_list_append(&endpoint->handles, &handle->node);
	*result = handle;
	return 0;
}

int rt_handle_open(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
		   struct fi_ratchet_handle **handle)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	int ret;

	rt_lock(&endpoint->engine.lock);
	ret = open_locked(endpoint, peer, key, handle);
	if (ret == -FI_EAGAIN)
		rt_progress_locked(&endpoint->engine);
	rt_unlock(&endpoint->engine.lock);
	return ret;
}

static void discard(struct fi_ratchet_handle *handle)
{
	rt_list_remove(&handle->node);
	rt_attachment_release(handle->attachment);
	free(handle);
}

void rt_handle_close(struct fi_ratchet_handle *handle)
{
	struct rt_engine *engine = &handle->endpoint->engine;

	if (engine->is_inherited)
		return;
	rt_lock(&engine->lock);
	discard(handle);
	rt_unlock(&engine->lock);
}

void rt_handles_discard(struct rt_endpoint *endpoint)
{
	if (!endpoint->engine.is_inherited)
		rt_list_each(node, &endpoint->handles)
			discard(rt_container(node, struct fi_ratchet_handle, node));
}

static int try_gate(struct rt_attachment *attachment)
{
	struct rt_peer *peer = attachment->peer;

	if (!peer || peer->state > RT_PEER_UP)
		return peer ? peer->error : atomic_load(&attachment->gate);
	if (rt_presence_has_ended(attachment->presence))
		return -FI_ECONNRESET;
	if (!rt_direct_would_keep_order(peer)) {
		rt_direct_ask_for_ack(peer);
		return -FI_EAGAIN;
	}
	atomic_store(&attachment->gate, RT_GATE_OPEN);
	return 0;
}

static RT_COLD int open_gate(const struct fi_ratchet_handle *handle)
{
	struct rt_engine *engine = &handle->endpoint->engine;
	int ret;

	rt_lock(&engine->lock);
	ret = engine->started ? try_gate(handle->attachment) : -FI_EOPBADSTATE;
	if (ret == -FI_EAGAIN) {
		rt_progress_locked(engine);
		ret = try_gate(handle->attachment);
	}
	rt_flush_all(engine);
	rt_unlock(&engine->lock);
	return ret;
}

static RT_COLD int refuse(const struct fi_ratchet_handle *handle, enum rt_nak nak)
{
	return -rt_nak_errno(rt_mapped_is_open(&handle->region) ? nak : RT_NAK_KEY);
}

static RT_INLINE int admit(const struct fi_ratchet_handle *handle, uint64_t address, size_t span,
			   unsigned int rights)
{
	enum rt_nak nak = rt_mapped_check(&handle->region, address, span, rights);

	if (nak)
		return refuse(handle, nak);
	return atomic_load_explicit(&handle->attachment->gate, memory_order_acquire) ==
				       RT_GATE_OPEN &&
			       !rt_presence_has_ended(handle->attachment->presence)
		       ? 0
		       : open_gate(handle);
}

static RT_INLINE void count(const struct fi_ratchet_handle *handle, bool is_atomic, size_t number)
{
	if (handle->stats)
		atomic_fetch_add_explicit(is_atomic ? &handle->stats->atomics_at_once
						    : &handle->stats->bytes_at_once,
					  number, memory_order_relaxed);
}

/* It waits for a stopped holder, but not past the loss of the region's owner. */
static int run(const struct fi_ratchet_handle *handle, struct rt_sweep *sweep)
{
	size_t length = sweep->left;
	int ret = rt_mapped_is_open(&handle->region) ? -EAGAIN : -EKEYREJECTED;

	for (size_t round = 0; ret == -EAGAIN; round++) {
		int gate = atomic_load(&handle->attachment->gate);

		if (round > ROUNDS_BEFORE_NAPS)
			usleep(NAP_MICROSECONDS);
		/* The gate tells of a loss only after progress, which this caller cannot make. */
		if (round && gate >= 0 && rt_presence_has_ended(handle->attachment->presence))
			gate = -FI_ECONNRESET;
		ret = gate < 0 ? gate : rt_mapped_run(&handle->region, sweep, sweep->left);
	}
	count(handle, sweep->is_atomic, (length - sweep->left) >> sweep->shift);
	/* The caller's next load must not pass these stores, which are complete. */
	rt_fence(memory_order_seq_cst);
	return ret == -ENOLCK ? -rt_nak_errno(RT_NAK_LOCK) : ret;
}

static RT_NOINLINE int run_contiguous(const struct fi_ratchet_handle *handle,
				      const struct rt_update *update, bool is_atomic)
{
	struct rt_sweep sweep;

	rt_sweep_start(&sweep, handle->set, is_atomic, update->result, update->datatype, update->op,
		       update->count * rt_datatypes[update->datatype].size);
	rt_walk_start_packed(&sweep.target, update->target);
	rt_walk_start_packed(&sweep.operand, update->operand);
	rt_walk_start_packed(&sweep.compare, update->compare);
	rt_walk_start_packed(&sweep.result, update->result);
	return run(handle, &sweep);
}

RT_FLATTEN int rt_handle_atomic(struct fi_ratchet_handle *handle, uint64_t address,
				enum fi_datatype datatype, enum fi_op op, size_t elements,
				const void *operand, const void *compare, void *result)
{
	enum rt_call call = rt_op_compares(op) ? RT_CALL_COMPARE
			    : result	       ? RT_CALL_FETCH
					       : RT_CALL_PLAIN;
	struct rt_update update = {.target = (void *)rt_mapped_at(&handle->region, address),
				   .operand = operand,
				   .compare = compare,
				   .result = result,
				   .count = elements,
				   .datatype = datatype,
				   .op = op};
	size_t size;
	int ret;

	if (!rt_pair_offered(handle->pairs, call, datatype, op))
		return -FI_EOPNOTSUPP;
	size = rt_datatypes[datatype].size;
	if (elements - 1 >= RT_MESSAGE_MAX || elements * size > RT_MESSAGE_MAX)
		return -FI_EMSGSIZE;
	if ((!operand && op != FI_ATOMIC_READ) || (call == RT_CALL_COMPARE && !(compare && result)))
		return -FI_EINVAL;
	ret = admit(handle, address, elements * size,
		    rt_rights_for(FI_ATOMIC | (result ? FI_READ : FI_WRITE), op));
	if (ret)
		return ret;
	if (elements != 1 || !rt_cpu_is_word(update.target, size) ||
	    rt_mapped_apply_word(&handle->region, handle->set, &update))
		return run_contiguous(handle,
				      &(struct rt_update){update.target, operand, compare, result,
							  elements, datatype, op, false},
				      true);
	count(handle, true, 1);
	return 0;
}

static int copy(struct fi_ratchet_handle *handle, uint64_t address, const void *source,
		void *result, size_t length, unsigned int rights)
{
	struct rt_update update = {.target = (void *)rt_mapped_at(&handle->region, address),
				   .operand = source,
				   .result = result,
				   .count = length,
				   .datatype = FI_UINT8};
	int ret =
		length && !source && !result ? -FI_EINVAL : admit(handle, address, length, rights);

	return ret ? ret : run_contiguous(handle, &update, false);
}

int rt_handle_write(struct fi_ratchet_handle *handle, uint64_t address, const void *buffer,
		    size_t length)
{
	return copy(handle, address, buffer, NULL, length, RT_RECORD_WRITES);
}

int rt_handle_read(struct fi_ratchet_handle *handle, uint64_t address, void *buffer, size_t length)
{
	return copy(handle, address, NULL, buffer, length, RT_RECORD_READS);
}

static void walk_local(struct rt_walk *walk, const struct fi_ratchet_layout *layout,
		       const void *buffer)
{
	if (layout)
		rt_walk_start(walk, layout, (uintptr_t)buffer);
	else
		rt_walk_start_packed(walk, buffer);
}

static int run_strided(struct fi_ratchet_handle *handle, const struct fi_ratchet_strided *given,
		       uint64_t kind)
{
	struct rt_strided_call call;
	struct rt_sweep sweep;
	int ret = rt_strided_call_read(handle->endpoint, given, kind, &call);

	if (!ret && kind == FI_ATOMIC && !(handle->pairs.datatypes & (1U << given->datatype)))
		ret = -FI_EOPNOTSUPP;
	if (!ret)
		ret = admit(handle, given->addr + (uint64_t)call.extent.low, call.extent.span,
			    rt_rights_for(call.kind, given->op));
	if (ret)
		return ret;
	rt_sweep_start(&sweep, handle->set, kind == FI_ATOMIC, call.kind & FI_READ, given->datatype,
		       given->op, call.extent.length);
	rt_walk_start(&sweep.target, given->remote_layout,
		      rt_mapped_at(&handle->region, given->addr));
	walk_local(&sweep.operand, call.layouts.source_layout, call.layouts.source);
	rt_walk_start_packed(&sweep.compare, NULL);
	walk_local(&sweep.result, call.layouts.result_layout, call.layouts.result);
	return run(handle, &sweep);
}

int rt_handle_atomic_strided(struct fi_ratchet_handle *handle,
			     const struct fi_ratchet_strided *call)
{
	return run_strided(handle, call, FI_ATOMIC);
}

int rt_handle_write_strided(struct fi_ratchet_handle *handle, const struct fi_ratchet_strided *call)
{
	return run_strided(handle, call, FI_RMA | FI_WRITE);
}

int rt_handle_read_strided(struct fi_ratchet_handle *handle, const struct fi_ratchet_strided *call)
{
	return run_strided(handle, call, FI_RMA | FI_READ);
}
