/* Serves requests. Nothing in a record is trusted. */
#include "prov/proto/target.h"

#include "prov/proto/outbound.h"
#include "prov/proto/receive.h"

#define RIGHTS (RT_RECORD_READS | RT_RECORD_WRITES)

/* On success, the record's region is the engine's recent one. */
static RT_INLINE enum rt_refusal resolve(struct rt_peer *peer, const struct rt_record *record,
					 uint64_t length, unsigned int rights)
{
	struct rt_engine *engine = peer->engine;

	if (!engine->recent_region || engine->recent_region->key != record->remote.key)
		engine->recent_region =
			rt_regions_find(engine->options.regions, record->remote.key);
	if (!engine->recent_region)
		return RT_REFUSAL_KEY;
	return rt_region_check(engine->recent_region, record->remote.address, length, rights);
}

static void *memory_of(const struct rt_peer *peer, const struct rt_record *record)
{
	return rt_region_at(peer->engine->recent_region, record->remote.address);
}

static RT_INLINE uint8_t *add_result(struct rt_peer *peer, uint32_t length)
{
	struct rt_record reply = {.head = {.type = RT_RECORD_RESULT, .length = length},
				  .request = peer->incoming.served};

	return rt_outbound_reply(peer, &reply);
}

static void serve_read(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *result = add_result(peer, record->head.length);

	if (result)
		memcpy(result, memory_of(peer, record), record->head.length);
}

static RT_INLINE enum rt_refusal check_atomic(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;
	bool fetches = head->flags & RT_RECORD_READS;
	enum rt_call call = RT_CALL_PLAIN;

	if (fetches)
		call = rt_op_compares(head->op) ? RT_CALL_COMPARE : RT_CALL_FETCH;
	if (!rt_pair_valid(call, head->datatype, head->op))
		return RT_REFUSAL_PAIR;
	if (peer->foreign_long_double && rt_datatype_is_long_double(head->datatype))
		return RT_REFUSAL_LONG_DOUBLE;
	if (!head->length || head->length & (rt_datatypes[head->datatype].size - 1U))
		return RT_REFUSAL_LENGTH;
	return resolve(peer, record, head->length,
		       (fetches ? RT_RECORD_READS : 0) |
			       (head->op == FI_ATOMIC_READ ? 0 : RT_RECORD_WRITES));
}

static enum rt_refusal check_gpu_elements(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_engine *engine = peer->engine;
	const struct rt_gpu *gpu = rt_jobs_gpu(&engine->jobs, engine->recent_region->place);
	unsigned int datatype = record->head.datatype;

	if (!(gpu->device.datatypes & (1U << datatype)))
		return RT_REFUSAL_ACTOR;
	return (uintptr_t)memory_of(peer, record) % rt_datatypes[datatype].size
		       ? RT_REFUSAL_ALIGNMENT
		       : RT_REFUSAL_NONE;
}

/* The check for RMA has datatype 0, bytes, which every actor takes at any address. */
static enum rt_refusal check_range(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_refusal refusal =
		resolve(peer, record, record->remote.extent, record->head.flags & RIGHTS);

	if (refusal || !peer->engine->recent_region->place)
		return refusal;
	return record->head.datatype < RT_DATATYPE_COUNT ? check_gpu_elements(peer, record)
							 : RT_REFUSAL_PAIR;
}

static enum rt_refusal check(struct rt_peer *peer, const struct rt_record *record)
{
	enum rt_refusal refusal;

	if (record->head.length > RT_PIECE_MAX)
		return RT_REFUSAL_LENGTH;

	switch (record->head.type) {
	case RT_RECORD_ATOMIC:
		refusal = check_atomic(peer, record);
		return refusal || !peer->engine->recent_region->place
			       ? refusal
			       : check_gpu_elements(peer, record);
	case RT_RECORD_WRITE:
		return resolve(peer, record, record->head.length, RT_RECORD_WRITES);
	case RT_RECORD_READ:
		return resolve(peer, record, record->head.length, RT_RECORD_READS);
	case RT_RECORD_CHECK:
		return check_range(peer, record);
	default:
		/* An abort ends a request that was refused, or that its origin gave up. */
		return RT_REFUSAL_LENGTH;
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
	update->is_private = false;
}

/* Every element in host memory has the processor as its actor. */
static enum rt_refusal run_atomic(struct rt_peer *peer, const struct rt_record *record,
				  void *result)
{
	const struct rt_record_head *head = &record->head;
	struct rt_engine *engine = peer->engine;
	unsigned int size = rt_datatypes[head->datatype].size;
	struct rt_update update;

	describe(&update, peer, record, result);
	if (update.count > 1 || !rt_cpu_is_word(update.target, size))
		update.is_private = rt_region_is_private(engine->recent_region);
	if (rt_cpu_apply(&engine->cpu, &update)) {
		if (result)
			memset(result, 0, head->length);
		return RT_REFUSAL_LOCK;
	}
	engine->stats.atomics_by_datatype[head->datatype] += update.count;
	return RT_REFUSAL_NONE;
}

static enum rt_refusal serve_atomic(struct rt_peer *peer, const struct rt_record *record)
{
	uint8_t *result;

	if (!(record->head.flags & RT_RECORD_READS))
		return run_atomic(peer, record, NULL);
	result = add_result(peer, record->head.length);
	return result ? run_atomic(peer, record, result) : RT_REFUSAL_NONE;
}

static enum rt_refusal serve_on_cpu(struct rt_peer *peer, const struct rt_record *record)
{
	if (record->head.type == RT_RECORD_ATOMIC)
		return serve_atomic(peer, record);
	if (record->head.type == RT_RECORD_READ)
		serve_read(peer, record);
	else
		memcpy(memory_of(peer, record), record->payload, record->head.length);
	return RT_REFUSAL_NONE;
}

static void refuse(struct rt_peer *peer, enum rt_refusal refusal)
{
	struct rt_record reply = {.head = {.type = RT_RECORD_REFUSAL,
					   .op = (uint8_t)rt_refusal_for(refusal, peer->features)},
				  .request = peer->incoming.served};

	rt_outbound_reply(peer, &reply);
	peer->incoming.refused = true;
}

static void report_cq_data(struct rt_peer *peer, const struct rt_record_head *head, uint64_t data)
{
	struct rt_queue *queue = peer->engine->reports.receive;
	struct rt_completion completion = {
		.entry = {.flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA |
				   (head->type == RT_RECORD_ATOMIC ? FI_ATOMIC : FI_RMA),
			  .len = peer->incoming.request_bytes,
			  .data = data},
		.source = rt_receive_source(peer->engine, peer->identity),
	};

	if (queue)
		rt_queue_push(queue, &completion);
}

static bool is_write(const struct rt_record_head *head)
{
	return head->type == RT_RECORD_WRITE ||
	       (head->type == RT_RECORD_ATOMIC && head->op != FI_ATOMIC_READ);
}

static bool is_read(const struct rt_record_head *head)
{
	return head->type == RT_RECORD_READ ||
	       (head->type == RT_RECORD_ATOMIC && (head->flags & RT_RECORD_READS));
}

static void finish_piece(struct rt_peer *peer, const struct rt_record_head *head, uint64_t cq_data,
			 enum rt_refusal refusal)
{
	struct rt_incoming *incoming = &peer->incoming;

	if (refusal && !incoming->refused)
		refuse(peer, refusal);
	incoming->request_bytes += head->length;
	if (!(head->flags & RT_RECORD_LAST) || peer->state >= RT_PEER_BROKEN)
		return;

	if ((head->flags & RT_RECORD_CQ_DATA) && is_write(head) && !incoming->refused)
		report_cq_data(peer, head, cq_data);
	incoming->served++;
	incoming->refused = false;
	incoming->request_bytes = 0;
	rt_peer_needs_flush(peer);
}

static void finish_on_gpu(struct rt_engine *engine, const struct rt_job *job, const void *old)
{
	const struct rt_record_head *head = &job->request.head;
	struct rt_peer *peer = job->peer;

	peer->incoming.gpu_pieces--;
	if (old && head->type == RT_RECORD_ATOMIC) {
		size_t count = head->length / rt_datatypes[head->datatype].size;

		engine->stats.atomics_by_datatype[head->datatype] += count;
		engine->stats.atomics_gpu += count;
	}
	if (peer->state >= RT_PEER_BROKEN)
		return;
	if (old && is_read(head) && !peer->incoming.refused) {
		uint8_t *result = add_result(peer, head->length);

		if (result)
			memcpy(result, old, head->length);
	}
	finish_piece(peer, head, job->request.cq_data, old ? RT_REFUSAL_NONE : RT_REFUSAL_GPU);
}

static bool serve_on_gpu(struct rt_peer *peer, const struct rt_record *record, unsigned int place)
{
	const struct rt_record_head *head = &record->head;
	struct rt_incoming *incoming = &peer->incoming;
	struct rt_job job = {
		.work = {.address = (uintptr_t)memory_of(peer, record),
			 .length = head->length,
			 .datatype = RT_GPU_BYTES,
			 .op = is_write(head) ? FI_ATOMIC_WRITE : FI_ATOMIC_READ,
			 .fetches = is_read(head),
			 .operand = is_write(head) ? record->payload : NULL},
		.peer = peer,
		.from_record = true,
		.finish = finish_on_gpu,
		.request = {*head, record->cq_data},
	};

	if (incoming->gpu_pieces && incoming->gpu_place != place)
		return false;
	if (head->type == RT_RECORD_ATOMIC) {
		job.work.datatype = head->datatype;
		job.work.op = head->op;
		if (rt_op_compares(head->op))
			job.work.compare = record->payload + rt_padded(head->length);
	}
	if (rt_jobs_submit(peer->engine, place, &job)) {
		incoming->gpu_pieces++;
		incoming->gpu_place = place;
	} else {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for a GPU's work");
	}
	return true;
}

RT_APART bool rt_target_serve(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;
	struct rt_incoming *incoming = &peer->incoming;
	enum rt_refusal refusal = incoming->refused ? RT_REFUSAL_NONE : check(peer, record);
	bool is_good = !incoming->refused && !refusal;
	bool has_work = is_good && head->length && head->type != RT_RECORD_CHECK;

	if (has_work && peer->engine->recent_region->place)
		return serve_on_gpu(peer, record, peer->engine->recent_region->place);

	/* Requests take effect and are answered in order. Only a good check does neither. */
	if (incoming->gpu_pieces)
		return is_good && head->type == RT_RECORD_CHECK && !(head->flags & RT_RECORD_LAST);
	if (has_work)
		refusal = serve_on_cpu(peer, record);
	finish_piece(peer, head, record->cq_data, refusal);
	return true;
}

static RT_INLINE bool is_good_word(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;

	return (head->flags & (RT_RECORD_LAST | RT_RECORD_CQ_DATA)) == RT_RECORD_LAST &&
	       !check_atomic(peer, record) && head->length == rt_datatypes[head->datatype].size &&
	       !peer->engine->recent_region->place &&
	       rt_cpu_is_word(memory_of(peer, record), head->length);
}

size_t rt_target_serve_words(struct rt_peer *peer, const void *records, size_t size)
{
	struct rt_engine *engine = peer->engine;
	struct rt_record record;
	size_t offset = 0, used;

	if (peer->incoming.refused || peer->incoming.request_bytes || peer->incoming.gpu_pieces)
		return 0;
	while ((used = rt_record_parse_as(RT_RECORD_ATOMIC, (const char *)records + offset,
					  size - offset, &record)) &&
	       is_good_word(peer, &record)) {
		uint8_t *result = NULL;
		struct rt_update update;

		if (record.head.flags & RT_RECORD_READS) {
			result = add_result(peer, record.head.length);
			if (!result)
				break;
		}
		describe(&update, peer, &record, result);
		rt_cpu_apply_word(&engine->cpu, &update);
		engine->stats.atomics_by_datatype[record.head.datatype]++;
		peer->incoming.served++;
		offset += used;
	}
	rt_peer_needs_flush(peer);
	return offset;
}
