/* Serves requests. Nothing in a record is trusted. */
#include "prov/proto/target.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"
#include "prov/conn/stripe.h"
#include "prov/device/bounce.h"
#include "prov/device/gpu_queue.h"
#include "prov/device/handover.h"
#include "prov/device/loopback.h"
#include "prov/mapped/owned.h"
#include "prov/proto/host.h"
#include "prov/proto/receive.h"
#include "prov/proto/rkey.h"
#include "prov/proto/rma_event.h"
#include "prov/zcopy/target.h"

enum {
	PREFETCH_DISTANCE = 8
};

/* On success, the record's region is the engine's recent one. */
static RT_INLINE enum rt_nak resolve(struct rt_peer *peer, const struct rt_record *record,
				     uint64_t length, unsigned int rights)
{
	struct rt_engine *engine = peer->engine;

	if (!engine->target.recent_region ||
	    engine->target.recent_region->key != record->remote.key)
		rt_target_set_region(&engine->target,
				     rt_regions_find(engine->options.regions, record->remote.key));
	if (!engine->target.recent_region)
		return RT_NAK_KEY;
	return rt_region_check(engine->target.recent_region, record->remote.address, length,
			       rights);
}

static void *memory_of(const struct rt_peer *peer, const struct rt_record *record)
{
	return rt_region_at(peer->engine->target.recent_region, record->remote.address);
}

static void serve_read(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *result = rt_host_add_result(peer, record->head.length);

	if (result)
		memcpy(result, memory_of(peer, record), record->head.length);
}

static RT_INLINE enum rt_nak check_atomic(struct rt_peer *peer, const struct rt_record *record,
					  uint64_t extent)
{
	const struct rt_record_head *head = &record->head;
	bool fetches = head->flags & RT_RECORD_READS;
	enum rt_call call = RT_CALL_PLAIN;

	if (fetches)
		call = rt_op_compares(head->op) ? RT_CALL_COMPARE : RT_CALL_FETCH;
	if (!rt_pair_valid(call, head->datatype, head->op))
		return RT_NAK_PAIR;
	if (peer->session.foreign_long_double && rt_datatype_is_long_double(head->datatype))
		return RT_NAK_LONG_DOUBLE;
	if (!head->length || head->length & (rt_datatypes[head->datatype].size - 1U))
		return RT_NAK_LENGTH;
	return resolve(peer, record, extent,
		       (fetches ? RT_RECORD_READS : 0) |
			       (head->op == FI_ATOMIC_READ ? 0 : RT_RECORD_WRITES));
}

/* The memory and the datatype decide, and nothing else does. */
static RT_INLINE unsigned int actor_of(const struct rt_engine *engine, unsigned int datatype)
{
	if (engine->target.recent_region->place)
		return engine->target.recent_region->place;
	return engine->loopback.datatypes & (1U << datatype) ? RT_PLACE_NIC : RT_PLACE_HOST;
}

static enum rt_nak check_elements(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_engine *engine = peer->engine;
	unsigned int datatype = record->head.datatype, place = actor_of(engine, datatype);

	if (place == RT_PLACE_HOST)
		return RT_NAK_NONE;
	if (place != RT_PLACE_NIC &&
	    !(rt_gpu_queues_gpu(&engine->gpu_queues, place)->device.datatypes & (1U << datatype)))
		return RT_NAK_ACTOR;
	return (uintptr_t)memory_of(peer, record) % rt_datatypes[datatype].size ? RT_NAK_ALIGNMENT
										: RT_NAK_NONE;
}

/* The check for RMA has datatype 0, bytes, which every actor takes at any address. */
static enum rt_nak check_range(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_nak nak =
		resolve(peer, record, record->remote.extent, record->head.flags & RT_BOTH_RIGHTS);

	if (nak)
		return nak;
	return record->head.datatype < RT_DATATYPE_COUNT ? check_elements(peer, record)
							 : RT_NAK_PAIR;
}

static enum rt_nak check(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_nak nak;

	if (record->head.length > RT_PIECE_MAX)
		return RT_NAK_LENGTH;

	switch (record->head.type) {
	case RT_RECORD_ATOMIC:
		nak = check_atomic(peer, record, record->head.length);
		return nak ? nak : check_elements(peer, record);
	case RT_RECORD_ZCOPY:
		return resolve(peer, record, record->remote.extent,
			       record->head.flags & RT_RECORD_WRITES ? RT_RECORD_WRITES
								     : RT_RECORD_READS);
	case RT_RECORD_WRITE:
		return resolve(peer, record, record->head.length, RT_RECORD_WRITES);
	case RT_RECORD_READ:
		return resolve(peer, record, record->head.length, RT_RECORD_READS);
	case RT_RECORD_CHECK:
		return check_range(peer, record);
	default:
		/* An abort ends a request that was refused, or that its origin gave up. */
		return RT_NAK_LENGTH;
	}
}

static RT_INLINE void describe(struct rt_update *update, const struct rt_peer *peer,
			       const struct rt_record *record, void *result)
{
	const struct rt_record_head *head = &record->head;

	update->target = memory_of(peer, record);
	update->operand = head->op == FI_ATOMIC_READ ? NULL : record->payload;
	update->compare =
		rt_op_compares(head->op) ? record->payload + rt_padded(head->length) : NULL;
	update->result = result;
	update->count = head->length >> __builtin_ctz(rt_datatypes[head->datatype].size);
	update->datatype = head->datatype;
	update->op = head->op;
}

static enum rt_nak run_atomic(struct rt_peer *peer, const struct rt_record *record, void *result)
{
	const struct rt_record_head *head = &record->head;
	struct rt_engine *engine = peer->engine;
	struct rt_update update;
	int ret;

	assert(engine->progress.apply_mode == RT_APPLY_ALL ||
	       actor_of(engine, head->datatype) == RT_PLACE_NIC);
	assert(!engine->target.recent_region->place);
	describe(&update, peer, record, result);
	/* Between passes the application runs, and may map the range anew. */
	update.continues = peer->incoming.atomic_pass == engine->progress.passes;
	peer->incoming.atomic_pass = engine->progress.passes;
	ret = rt_cpu_apply(&engine->target.cpu, &update);
	if (ret) {
		rt_tell_user("an atomic failed, since its shared memory cannot be locked: %s",
			     fi_strerror(-ret));
		if (result)
			memset(result, 0, head->length);
		return RT_NAK_LOCK;
	}
	engine->stats.atomics_by_datatype[head->datatype] += update.count;
	return RT_NAK_NONE;
}

static enum rt_nak serve_atomic(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *result;

	if (!(record->head.flags & RT_RECORD_READS))
		return run_atomic(peer, record, NULL);
	result = rt_host_add_result(peer, record->head.length);
	return result ? run_atomic(peer, record, result) : RT_NAK_NONE;
}

/* Returns false if the rest of the piece must wait for a lock. */
static bool serve_on_cpu(struct rt_peer *peer, const struct rt_record *record, enum rt_nak *nak)
{
	size_t *done = &peer->incoming.piece_done;

	if (record->head.type == RT_RECORD_READ)
		serve_read(peer, record);
	else if (record->head.type != RT_RECORD_ATOMIC)
		memcpy(memory_of(peer, record), record->payload, record->head.length);
	else if (*done || rt_owned_overlaps(peer->engine->target.recent_region))
		return rt_host_serve_atomic(peer, record, done, nak);
	else
		*nak = serve_atomic(peer, record);
	return true;
}

/* The least that the request is known to have. */
static size_t count_elements(const struct rt_peer *peer, const struct rt_record_head *head)
{
	return (peer->incoming.request_bytes + rt_max(head->length, peer->incoming.strided_bytes)) /
	       rt_datatypes[head->datatype].size;
}

/* As serve_on_cpu, for a region that the NIC has handed over. */
static bool serve_for_nic(struct rt_peer *peer, const struct rt_record *record,
			  struct rt_nic_region *nic_region, enum rt_nak *nak)
{
	bool is_done;

	/* A stripe's lock may be held from the last record, and comes after the region's. */
	rt_cpu_release(&peer->engine->target.cpu);
	if (!rt_nic_region_enter(nic_region)) {
		rt_retry_later(peer->engine, &peer->inbound.resuming);
		return false;
	}
	is_done = serve_on_cpu(peer, record, nak);
	rt_cpu_release(&peer->engine->target.cpu);
	rt_nic_region_leave(nic_region);
	/* A stripe's holder may be stopped, so waiting for one earns the processor no more time. */
	if (is_done)
		rt_handover_note_piece(nic_region, count_elements(peer, &record->head),
				       record->head.flags & RT_RECORD_LAST);
	else
		peer->incoming.has_awaited_recall = true;
	return is_done;
}

static void send_nak(struct rt_peer *peer, enum rt_nak nak)
{
	struct rt_record reply = {.head = {.type = RT_RECORD_NAK, .op = (uint8_t)nak},
				  .request = peer->incoming.served};

	rt_outbound_reply(peer, &reply);
	peer->incoming.refused = true;
}

static void report_cq_data(struct rt_peer *peer, const struct rt_record_head *head, uint64_t data)
{
	struct rt_completions *queue = peer->engine->reports.receive;
	struct rt_completion completion = {
		.entry = {.flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA |
				   (head->type == RT_RECORD_ATOMIC ? FI_ATOMIC : FI_RMA),
			  .len = peer->incoming.request_bytes,
			  .data = data},
		.source = rt_receive_source(peer->engine, peer->owner),
	};

	if (queue)
		rt_completions_push(queue, &completion);
}

static bool is_write(const struct rt_record_head *head)
{
	return head->type == RT_RECORD_WRITE ||
	       (head->type == RT_RECORD_ZCOPY && (head->flags & RT_RECORD_WRITES)) ||
	       (head->type == RT_RECORD_ATOMIC && head->op != FI_ATOMIC_READ);
}

static bool is_read(const struct rt_record_head *head)
{
	return head->type == RT_RECORD_READ ||
	       (head->type == RT_RECORD_ATOMIC && (head->flags & RT_RECORD_READS));
}

/* `region` is NULL unless the piece has passed its checks. */
static void finish_piece(struct rt_peer *peer, const struct rt_record_head *head, uint64_t cq_data,
			 const struct rt_region *region, enum rt_nak nak)
{
	struct rt_incoming *incoming = &peer->incoming;

	if (nak && !incoming->refused)
		send_nak(peer, nak);
	incoming->piece_done = 0;
	incoming->request_bytes += head->length;
	if (region && atomic_load(&region->counter) && is_write(head))
		rt_rma_event_note_write(peer, region);
	if (!(head->flags & RT_RECORD_LAST) || peer->state >= RT_PEER_BROKEN ||
	    incoming->is_cut_off)
		return;

	if (peer->engine->target.counts_requests || incoming->counted_key_count)
		rt_rma_event_finish(peer, is_read(head) || !is_write(head));
	if ((head->flags & RT_RECORD_CQ_DATA) && is_write(head) && !incoming->refused)
		report_cq_data(peer, head, cq_data);
	incoming->served++;
	incoming->refused = false;
	incoming->request_bytes = 0;
	incoming->user = 0;
	incoming->atomic_pass = 0;
	rt_peer_needs_flush(peer);
}

static enum rt_nak failure_of(const struct rt_async_op *async)
{
	/* Closing gives up a transfer that waits for its origin. */
	if (async->request.head.type == RT_RECORD_ZCOPY && atomic_load(&async->region->is_closing))
		return RT_NAK_KEY;
	return async->request.place <= RT_GPUS_MAX ? RT_NAK_GPU : RT_NAK_NIC;
}

static void finish_async(struct rt_engine *engine, const struct rt_async_op *async, const void *old)
{
	const struct rt_record_head *head = &async->request.head;
	bool on_gpu = async->request.place <= RT_GPUS_MAX;
	struct rt_peer *peer = async->peer;

	assert(peer->incoming.pending_pieces);
	peer->incoming.pending_pieces--;
	peer->incoming.used_gpu = on_gpu;
	if (old && head->type == RT_RECORD_ATOMIC) {
		size_t count = head->length / rt_datatypes[head->datatype].size;

		engine->stats.atomics_by_datatype[head->datatype] += count;
		*(on_gpu ? &engine->stats.atomics_gpu : &engine->stats.atomics_loopback) += count;
	}
	if (peer->state >= RT_PEER_BROKEN)
		return;
	if (old && is_read(head) && !peer->incoming.refused) {
		uint8_t *result = rt_host_add_result(peer, head->length);

		if (result)
			memcpy(result, old, head->length);
	}
	finish_piece(peer, head, async->request.cq_data, async->region,
		     old ? RT_NAK_NONE : failure_of(async));
}

/* The processor had applied the start of this piece when it handed the region back. */
static RT_COLD void skip_done(struct rt_incoming *incoming, struct rt_async_op *async)
{
	struct rt_device_work *work = &async->work;
	size_t done = incoming->piece_done;

	work->address += done;
	work->length -= done;
	work->operand = work->operand ? (const uint8_t *)work->operand + done : NULL;
	work->compare = work->compare ? (const uint8_t *)work->compare + done : NULL;
	async->request.head.length -= (uint32_t)done;
	incoming->request_bytes += done;
	incoming->piece_done = 0;
}

static void start_async(struct rt_peer *peer, const struct rt_record *record, unsigned int place)
{
	const struct rt_record_head *head = &record->head;
	struct rt_engine *engine = peer->engine;
	struct rt_async_op async = {
		.work = {.address = (uintptr_t)memory_of(peer, record),
			 .length = head->length,
			 .datatype = RT_GPU_BYTES,
			 .op = is_write(head) ? FI_ATOMIC_WRITE : FI_ATOMIC_READ,
			 .fetches = is_read(head),
			 .operand = is_write(head) ? record->payload : NULL},
		.peer = peer,
		.region = engine->target.recent_region,
		.from_record = true,
		.finish = finish_async,
		.request = {*head, record->cq_data, place},
	};

	if (head->type == RT_RECORD_ATOMIC) {
		async.work.datatype = head->datatype;
		async.work.op = head->op;
		if (rt_op_compares(head->op))
			async.work.compare = record->payload + rt_padded(head->length);
	}
	if (peer->incoming.piece_done)
		skip_done(&peer->incoming, &async);
	peer->incoming.pending_pieces++;
	peer->incoming.pending_place = place;
	if (place == RT_PLACE_RDMA && async.region->place) {
		peer->incoming.pending_place = RT_PLACE_HOST;
		async.request.place = async.region->place;
		async.request.head.length = (uint32_t)record->remote.extent;
		rt_bounce_start(record, &async);
	} else if (place == RT_PLACE_RDMA) {
		/*
		 * Zero-copy transfers run side by side, which only the pieces of one request may
		 * do.
		 */
		if (head->flags & RT_RECORD_LAST)
			peer->incoming.pending_place = RT_PLACE_HOST;
		async.request.head.length = (uint32_t)record->remote.extent;
		rt_zcopy_start(record, &async);
	} else if (!(place == RT_PLACE_NIC ? rt_loopback_submit(engine, &async)
					   : rt_gpu_queues_submit(engine, place, &async))) {
		rt_peer_break(peer, -FI_ENOMEM, "a device cannot take its request");
	}
}

/* Where a good piece's work is done. */
struct site {
	unsigned int place;
	/* Set if the processor stands in for the NIC. */
	struct rt_nic_region *handed_over;
};

/* Returns false if the piece must wait for a recall. It may yet refuse it. */
static bool find_site(struct rt_peer *peer, const struct rt_record *record, struct site *site,
		      enum rt_nak *nak)
{
	const struct rt_region *region = peer->engine->target.recent_region;
	struct rt_nic_region *nic_region;
	enum rt_custody custody = RT_CUSTODY_NIC;

	if (record->head.type != RT_RECORD_ATOMIC)
		site->place = record->head.type == RT_RECORD_ZCOPY ? RT_PLACE_RDMA : region->place;
	else
		site->place = actor_of(peer->engine, record->head.datatype);
	if (site->place != RT_PLACE_NIC)
		return true;

	/* A NIC's read adds 0, which would undo its owner's stores. A load races with nothing. */
	site->place = RT_PLACE_HOST;
	if (!(region->rights & RT_RECORD_WRITES))
		return true;
	if (!rt_nic_region_open(peer->engine, region, &nic_region))
		custody = rt_handover_choose(nic_region, peer, count_elements(peer, &record->head));
	if (custody == RT_CUSTODY_RECALLING)
		rt_retry_later(peer->engine, &peer->inbound.resuming);
	else if (custody == RT_CUSTODY_CPU)
		site->handed_over = nic_region;
	else if (nic_region && nic_region->registration.mr)
		site->place = RT_PLACE_NIC;
	else
		*nak = RT_NAK_NIC;
	return custody != RT_CUSTODY_RECALLING;
}

/* A peer that asked for order with its messages must not overtake one on its way to a GPU. */
static RT_INLINE bool follows_a_message(const struct rt_peer *peer)
{
	return peer->async_ops.from_record_count > peer->incoming.pending_pieces &&
	       !(peer->session.hello_flags & RT_HELLO_TWO_LANES);
}

static bool serve_checked(struct rt_peer *peer, const struct rt_record *record, enum rt_nak nak)
{
	const struct rt_record_head *head = &record->head;
	struct rt_incoming *incoming = &peer->incoming;
	bool is_good = !incoming->refused && !nak;
	bool has_work = is_good && head->length && head->type != RT_RECORD_CHECK;
	struct site site = {RT_PLACE_HOST, NULL};

	rt_assert_held(&peer->engine->lock);
	assert(peer->engine->progress.apply_mode != RT_APPLY_NOTHING);
	if (head->type == RT_RECORD_ZCOPY && !rt_zcopy_is_valid(peer, record)) {
		rt_peer_break(peer, -FI_EIO, "it sent a malformed request for RDMA");
		return true;
	}
	if (follows_a_message(peer) || (has_work && !find_site(peer, record, &site, &nak)))
		return false;

	/* Requests take effect and are answered in order. Only a good check does neither. */
	if (incoming->pending_pieces &&
	    (site.place == RT_PLACE_HOST || site.place != incoming->pending_place))
		return is_good && head->type == RT_RECORD_CHECK && !(head->flags & RT_RECORD_LAST);
	if (site.place != RT_PLACE_HOST) {
		start_async(peer, record, site.place);
		return true;
	}
	if (head->type == RT_RECORD_ZCOPY && peer->inbound.link)
		rt_stripe_acknowledge(peer->inbound.link, record->remote.extent);
	if (has_work && !nak &&
	    !(site.handed_over ? serve_for_nic(peer, record, site.handed_over, &nak)
			       : serve_on_cpu(peer, record, &nak)))
		return false;
	finish_piece(peer, head, record->cq_data,
		     is_good ? peer->engine->target.recent_region : NULL, nak);
	return true;
}

RT_NOINLINE bool rt_target_serve(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_nak nak = peer->incoming.refused ? RT_NAK_NONE : check(peer, record);
	struct rt_region *region = peer->engine->target.recent_region;

	if (!peer->incoming.refused && !nak && region->is_single_use) {
		/* Until they end, this piece cannot be told from those of an earlier request. */
		if (peer->incoming.pending_pieces)
			return false;
		if (!rt_rma_event_admit(peer, region, record->head.type != RT_RECORD_CHECK))
			nak = RT_NAK_KEY;
	}
	return serve_checked(peer, record, nak);
}

bool rt_target_is_for_nic(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_engine *engine = peer->engine;
	const struct rt_region *region;

	if (peer->incoming.scatter || record->head.datatype >= RT_DATATYPE_COUNT ||
	    !(engine->loopback.datatypes & (1U << record->head.datatype)))
		return false;
	region = rt_regions_find(engine->options.regions, record->remote.key);
	return region && rt_rkeys_may_lease(engine, region);
}

bool rt_target_is_for_host(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;

	if (peer->incoming.pending_pieces || follows_a_message(peer))
		return false;
	if (head->type == RT_RECORD_ATOMIC)
		return !check_atomic(peer, record, record->remote.extent) &&
		       actor_of(peer->engine, head->datatype) == RT_PLACE_HOST;
	return !resolve(peer, record, record->remote.extent,
			is_write(head) ? RT_RECORD_WRITES : RT_RECORD_READS) &&
	       !peer->engine->target.recent_region->place;
}

void rt_target_finish_piece(struct rt_peer *peer, const struct rt_record_head *head,
			    enum rt_nak nak)
{
	finish_piece(peer, head, 0, peer->engine->target.recent_region, nak);
}

static RT_INLINE bool is_good_short(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;

	return (head->flags & (RT_RECORD_LAST | RT_RECORD_CQ_DATA)) == RT_RECORD_LAST &&
	       !check_atomic(peer, record, head->length) &&
	       head->length == rt_datatypes[head->datatype].size &&
	       actor_of(peer->engine, head->datatype) == RT_PLACE_HOST &&
	       !rt_rma_event_is_counted(peer->engine, peer->engine->target.recent_region) &&
	       (peer->engine->target.recent_region->mapped ||
		!rt_owned_overlaps(peer->engine->target.recent_region)) &&
	       rt_cpu_is_word(memory_of(peer, record), head->length);
}

/* The stripe's lock is not held while the result is added, which may send a frame. */
static RT_INLINE bool serve_short_mapped(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_target *target = &peer->engine->target;
	struct rt_update update;
	uint8_t *result;
	uint64_t old;

	describe(&update, peer, record, &old);
	rt_cpu_release(&target->cpu);
	if (rt_mapped_apply_word(target->recent_region->mapped, target->cpu.set, &update))
		return false;
	result = record->head.flags & RT_RECORD_READS
			 ? rt_host_add_result(peer, record->head.length)
			 : NULL;
	if (result)
		memcpy(result, &old, record->head.length);
	peer->incoming.served++;
	return true;
}

/*
 * Returns false, having done nothing, if there is no room for its result or it must wait for a
 * lock.
 */
static RT_INLINE bool serve_short(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *result = NULL;
	struct rt_update update;

	if (peer->engine->target.recent_region->mapped)
		return serve_short_mapped(peer, record);
	if (record->head.flags & RT_RECORD_READS) {
		result = rt_host_add_result(peer, record->head.length);
		if (!result)
			return false;
	}
	describe(&update, peer, record, result);
	rt_cpu_apply_word(&peer->engine->target.cpu, &update);
	peer->incoming.served++;
	return true;
}

/*
 * Serves the records from `next` on that differ from this good one only in their address and
 * payload, which leaves only the address to check. Returns how many.
 */
static RT_NOINLINE RT_FLATTEN size_t serve_alike(struct rt_peer *peer, struct rt_record record,
						 const uint8_t *next, size_t size, size_t stride)
{
	const struct rt_region *region = peer->engine->target.recent_region;
	uint64_t base = region->base, last = region->length - record.head.length;
	size_t count = 0;

	for (; size >= stride && rt_record_parse_alike(next, &record);
	     next += stride, size -= stride) {
		uint64_t offset = record.remote.address - base;

		/* An atomic instruction waits for its own miss, and so would overlap no other. */
		if (size >= (PREFETCH_DISTANCE + 1) * stride)
			__builtin_prefetch(
				rt_region_at(region, rt_record_address_at(next + PREFETCH_DISTANCE *
											 stride)),
				1);
		if (record.remote.address < base || offset > last ||
		    !rt_cpu_is_word(memory_of(peer, &record), record.head.length) ||
		    !serve_short(peer, &record))
			break;
		count++;
	}
	return count;
}

/* For engine/fast_path.c. */
static RT_INLINE void remember_good(struct rt_target *target, const struct rt_record_head *head,
				    size_t size)
{
	if (rt_op_compares(head->op) || target->recent_region->mapped)
		return;
	target->good_short = (struct rt_good_short){
		.frame_size = sizeof(struct rt_frame_header) + size,
		.first_word = rt_record_first_word(head),
		.head = *head,
		.last_offset = target->recent_region->length - head->length,
		.kernel = target->cpu.set->kernels[head->datatype][head->op],
		.is_addition = head->op == FI_SUM && rt_datatypes[head->datatype].integer,
	};
}

size_t rt_target_serve_short(struct rt_peer *peer, const void *records, size_t size)
{
	const uint8_t *bytes = records;
	struct rt_record record;
	size_t offset = 0, used;

	rt_assert_held(&peer->engine->lock);
	assert(peer->engine->progress.apply_mode == RT_APPLY_ALL);
	if (peer->incoming.refused || peer->incoming.request_bytes || peer->incoming.scatter ||
	    peer->incoming.piece_done || peer->incoming.counted_key_count ||
	    peer->async_ops.from_record_count)
		return 0;
	while ((used = rt_record_parse_as(RT_RECORD_ATOMIC, bytes + offset, size - offset,
					  &record)) &&
	       is_good_short(peer, &record) && serve_short(peer, &record)) {
		size_t count = 1, left = size - offset - used;

		if (left)
			count += serve_alike(peer, record, bytes + offset + used, left, used);
		else
			remember_good(&peer->engine->target, &record.head, used);
		peer->engine->stats.atomics_by_datatype[record.head.datatype] += count;
		offset += count * used;
	}
	rt_peer_needs_flush(peer);
	return offset;
}
