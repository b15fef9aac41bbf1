/*
 * These atomics have a link of their own, so that the NIC's rejection of one costs no frames.
 * Whatever cannot go this way goes in a frame, and the target runs it through the same NIC.
 */
#include "prov/proto/offload.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/link.h"
#include "prov/device/nic.h"
#include "prov/device/tester.h"
#include "prov/proto/operation.h"
#include "prov/proto/rkey.h"
#include "prov/wireup/hello.h"

/* Long enough for a connection, and short enough to bear once if packets are being dropped. */
#define CONNECTING_TIME (3 * RT_SECOND)

static size_t element_count(const struct rt_operation *operation)
{
	return operation->length >> __builtin_ctz(rt_datatypes[operation->datatype].size);
}

static void note_start(struct rt_offload *offload, struct rt_operation *operation)
{
	rt_list_append(&offload->operations, &operation->node);
	offload->count++;
	rt_peer_monitor(offload->peer);
}

static void note_end(struct rt_offload *offload)
{
	struct rt_peer *peer = offload->peer;

	offload->count--;
	if (!offload->count && !rt_list_empty(&peer->rkeys.unconfirmed))
		rt_rkeys_confirm(peer);
	if (rt_peer_has_unsent(peer))
		rt_peer_needs_flush(peer);
}

static void complete(struct rt_offload *offload, struct rt_operation *operation, int error)
{
	offload->failures += error != 0;
	if (!error) {
		offload->run.engine->stats.atomics_offloaded += element_count(operation);
	} else if (offload->peer->error) {
		error = -offload->peer->error;
	} else {
		operation->nak = RT_NAK_NIC;
		error = rt_nak_errno(RT_NAK_NIC);
	}
	rt_operation_complete(operation, error);
	note_end(offload);
}

/* The rest of a vector that a recall has cut short is the next request, by whatever path. */
static void requeue(struct rt_offload *offload, struct rt_operation *operation)
{
	struct rt_peer *peer = offload->peer;
	size_t done = element_count(operation) - offload->run.task.count;
	size_t bytes = done * rt_datatypes[operation->datatype].size;

	peer->engine->stats.atomics_offloaded += done;
	operation->needs_frames =
		rt_rkeys_is_for_processor(peer, operation->remote->key, element_count(operation));
	operation->remote->addr += bytes;
	operation->remote->len -= bytes;
	operation->length -= bytes;
	operation->ready = operation->length;
	rt_list_move(peer->outgoing.lanes[RT_LANE_REQUESTS].next, &operation->node);
	note_end(offload);
}

static void task_finished(struct rt_nic_run *run, int error)
{
	struct rt_offload *offload = rt_container(run, struct rt_offload, run);
	struct rt_operation *operation =
		rt_list_first(&offload->operations, struct rt_operation, node);

	if (!error && run->task.count)
		requeue(offload, operation);
	else
		complete(offload, operation, error);
}

static RT_FLATTEN void lone_atomic_done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct rt_operation *operation = rt_container(work, struct rt_operation, work);
	struct rt_offload *offload = operation->peer->offload;

	fetched = rt_nic_fetched(offload->run.nic, fetched, operation->length);
	if (!error && offload->run.link)
		offload->run.link->health.was_heard = true;
	if (!error && (operation->flags & FI_READ))
		rt_cursor_scatter(&operation->result, &fetched, operation->length);
	complete(offload, operation, error);
}

void rt_offload_learn(struct rt_peer *peer, const struct rt_rail_list *list,
		      const struct rt_rail_contact *contact)
{
	struct rt_offload *offload = calloc(1, sizeof(*offload));

	rt_peer_needs_flush(peer);
	if (!offload)
		return;
	offload->peer = peer;
	offload->contact = *contact;
	memcpy(offload->name, list->nic_name, sizeof(offload->name) - 1);
	memcpy(offload->native_ops, list->native_ops, sizeof(offload->native_ops));
	offload->run.engine = peer->engine;
	offload->run.finish = task_finished;
	rt_nic_init(&offload->run);
	rt_list_init(&offload->operations);
	peer->offload = offload;
}

/* This side's NIC and provider have faults of their own, so they are tested first. */
static void connect_to_nic(struct rt_offload *offload)
{
	struct rt_engine *engine = offload->peer->engine;
	struct rt_rail *rail = rt_rail_for(engine, &offload->contact, UINT32_MAX);
	bool has_atomics = rail && rail->candidate && rail->candidate->has_atomics;
	const struct rt_nic *nic = has_atomics ? rt_tester_ask(engine, rail) : NULL;

	if (has_atomics && !nic)
		return;
	offload->is_unreachable = !nic || !nic->datatypes ||
				  rt_hello_connect(engine, offload->peer, rail, &offload->contact,
						   RT_PURPOSE_NIC, &offload->link);
	if (offload->is_unreachable) {
		rt_info("no rail reaches a peer's NIC %s, so its atomics go in frames\n",
			offload->name);
		return;
	}
	offload->run.nic = nic;
	offload->depth = rail->candidate->provider->keeps_atomic_order ? RT_NIC_DEPTH : 1;
	offload->deadline = rt_now() + CONNECTING_TIME;
}

enum rt_path rt_offload_path(struct rt_peer *peer, unsigned int datatype)
{
	struct rt_offload *offload = peer->offload;

	/* A NIC keeps no order with messages, which wait for the target's processor. */
	if (!(peer->session.nic_datatypes & (1U << datatype)) || peer->engine->options.one_lane)
		return RT_PATH_FRAMES;
	if (!offload)
		return peer->links.has_listed ? RT_PATH_FRAMES : RT_PATH_UNKNOWN;
	if (!offload->link && !offload->is_unreachable && !offload->count)
		connect_to_nic(offload);
	if (offload->link ? !(offload->run.nic->datatypes & (1U << datatype))
			  : offload->is_unreachable)
		return RT_PATH_FRAMES;
	if (offload->link && offload->link->is_up)
		return RT_PATH_NIC;
	if (offload->link && rt_now() >= offload->deadline)
		return RT_PATH_FRAMES;

	/* No event marks the end of the test, or the deadline. */
	peer->outbound.rail_full = true;
	return RT_PATH_UNKNOWN;
}

bool rt_offload_is_native(const struct rt_offload *offload, enum rt_path path,
			  unsigned int datatype, unsigned int op)
{
	return rt_nic_is_native(offload->native_ops, datatype, op) &&
	       (path != RT_PATH_NIC ||
		rt_nic_is_native(offload->run.nic->native_ops, datatype, op));
}

/* A request that the target would refuse goes in a frame, and so fails alone. */
static RT_INLINE bool is_good(const struct rt_region_facts *facts, uint64_t address, size_t length,
			      unsigned int datatype)
{
	uint64_t offset = address - facts->base;

	return facts->kind == RT_REGION_NIC && address >= facts->base && offset <= facts->length &&
	       length <= facts->length - offset &&
	       !((facts->misalignment + offset) & (rt_datatypes[datatype].size - 1U));
}

static void start_run(struct rt_offload *offload, struct rt_operation *operation,
		      const struct rt_region_facts *facts)
{
	struct rt_nic_task task = {
		.address = facts->nic_address + (operation->remote->addr - facts->base),
		.key = facts->nic_key,
		.count = element_count(operation),
		.datatype = operation->datatype,
		.op = operation->op,
		.is_native = rt_offload_is_native(offload, RT_PATH_NIC, operation->datatype,
						  operation->op),
		.operands = operation->op == FI_ATOMIC_READ ? NULL : &operation->source,
		.compares = rt_op_compares(operation->op) ? &operation->compare : NULL,
		.results = operation->flags & FI_READ ? &operation->result : NULL,
	};

	rt_list_remove(&operation->node);
	note_start(offload, operation);
	rt_nic_start(&offload->run, &task);
	/* It goes on by itself if the target is away, and a recall cuts it short if not. */
	if (rt_facts_call_long(facts, task.count))
		rt_rkeys_tell_of_vector(offload->peer, operation->remote->key);
}

static RT_INLINE bool is_lone(const struct rt_offload *offload, size_t length,
			      unsigned int datatype, unsigned int op)
{
	return length == rt_datatypes[datatype].size &&
	       rt_offload_is_native(offload, RT_PATH_NIC, datatype, op);
}

/*
 * `step` has its values, and `address` is in the recent region. Returns false if nothing was done.
 */
static RT_INLINE bool post_lone(struct rt_offload *offload, struct rt_operation *operation,
				struct rt_rail_atomic *step, uint64_t address)
{
	const struct rt_region_facts *facts = offload->recent_facts;
	struct rt_link *link = offload->run.link;

	step->address = facts->nic_address + (address - facts->base);
	step->key = facts->nic_key;
	step->values_as_pointers = offload->run.nic->values_as_pointers;
	if (step->op == FI_ATOMIC_READ) {
		step->datatype = rt_unsigned_datatype(operation->length);
		step->op = FI_SUM;
	}
	operation->work.done = lone_atomic_done;
	if (link->rail->ops->atomic(link, step, &operation->work))
		return false;
	offload->run.engine->stats.nic_steps++;
	rt_engine_used_rail(offload->run.engine, link->rail);
	return true;
}

static bool start_lone(struct rt_offload *offload, struct rt_operation *operation)
{
	struct rt_rail_atomic step = {.datatype = operation->datatype, .op = operation->op};
	struct rt_cursor cursor;

	if (operation->op != FI_ATOMIC_READ) {
		cursor = operation->source;
		rt_cursor_gather(&cursor, &step.operand, operation->length);
	}
	if (rt_op_compares(operation->op)) {
		cursor = operation->compare;
		rt_cursor_gather(&cursor, &step.compare, operation->length);
	}
	if (!post_lone(offload, operation, &step, operation->remote->addr))
		return false;
	rt_list_remove(&operation->node);
	note_start(offload, operation);
	return true;
}

/*
 * Returns false if it must wait for those in flight. A run takes a lone atomic that a full rail has
 * refused.
 */
static bool start(struct rt_offload *offload, struct rt_operation *operation,
		  const struct rt_region_facts *facts)
{
	assert(offload->link->is_up && (!offload->count || offload->run.link == offload->link));
	offload->recent_facts = facts;
	offload->recent_key = operation->remote->key;
	offload->run.link = offload->link;
	if (is_lone(offload, operation->length, operation->datatype, operation->op) &&
	    start_lone(offload, operation))
		return true;
	if (offload->count)
		return false;
	start_run(offload, operation, facts);
	return true;
}

/* Whether one more lone atomic would keep its order, and hold up no invalidation. */
static RT_INLINE bool has_room(const struct rt_offload *offload)
{
	return offload->run.link && !offload->run.is_busy && offload->count < offload->depth &&
	       rt_list_empty(&offload->peer->rkeys.unconfirmed);
}

/* They may be far from complete, since their replies wait for the application. */
static bool are_all_served(const struct rt_outgoing *outgoing)
{
	uint32_t number = outgoing->requests_completed;

	rt_list_each(node, &outgoing->requested)
		if (!rt_before(number++, outgoing->served_seen))
			return false;
	return true;
}

/* Sets `*facts` for RT_PATH_NIC. */
static enum rt_path choose_path(struct rt_operation *operation,
				const struct rt_region_facts **facts)
{
	struct rt_peer *peer = operation->peer;
	enum rt_path path;

	if ((operation->flags & (FI_ATOMIC | FI_REMOTE_CQ_DATA | RT_STRIDED)) != FI_ATOMIC ||
	    operation->remote_count != 1 || operation->staging || operation->needs_frames ||
	    rt_peer_has_fenced_messages(peer))
		return RT_PATH_FRAMES;
	path = rt_offload_path(peer, operation->datatype);
	if (path != RT_PATH_NIC)
		return path;
	if (rt_rkeys_is_for_processor(peer, operation->remote->key, element_count(operation)))
		return RT_PATH_FRAMES;

	*facts = rt_rkeys_look_up(peer, operation->remote->key);
	if (!*facts)
		return RT_PATH_UNKNOWN;
	operation->needs_frames =
		!is_good(*facts, operation->remote->addr, operation->length, operation->datatype);
	if (operation->needs_frames)
		return RT_PATH_FRAMES;
	if (are_all_served(&peer->outgoing))
		return RT_PATH_NIC;
	/*
	 * A closing engine cannot wait for the target's next call, and a long vector gains by not
	 * waiting.
	 */
	return peer->lingering.fin != RT_FIN_NONE ||
			       rt_facts_call_long(*facts, element_count(operation))
		       ? RT_PATH_FRAMES
		       : RT_PATH_UNKNOWN;
}

enum rt_path rt_offload_offer(struct rt_operation *operation)
{
	struct rt_offload *offload = operation->peer->offload;
	bool is_busy = rt_offload_is_busy(offload);
	const struct rt_region_facts *facts;
	enum rt_path path;

	if (operation->peer->state != RT_PEER_UP || (is_busy && !has_room(offload)))
		return RT_PATH_UNKNOWN;
	path = choose_path(operation, &facts);
	if (path == RT_PATH_NIC)
		return start(offload, operation, facts) ? RT_PATH_NIC : RT_PATH_UNKNOWN;
	return is_busy ? RT_PATH_UNKNOWN : path;
}

static bool can_start_at_once(const struct rt_peer *peer, const struct rt_post *post)
{
	const struct rt_offload *offload = peer->offload;

	return offload && has_room(offload) && offload->recent_facts &&
	       offload->recent_key == post->remote->key &&
	       rt_list_empty(&peer->outgoing.requested) && !peer->outgoing.has_fenced_messages &&
	       (peer->session.nic_datatypes & offload->run.nic->datatypes &
		(1U << post->datatype)) &&
	       is_lone(offload, post->length, post->datatype, post->op) &&
	       is_good(offload->recent_facts, post->remote->addr, post->length, post->datatype);
}

bool rt_offload_start_at_once(struct rt_operation *operation, const struct rt_post *post)
{
	struct rt_offload *offload = operation->peer->offload;
	struct rt_rail_atomic step = {.datatype = post->datatype, .op = post->op};

	if (!can_start_at_once(operation->peer, post))
		return false;
	if (post->op != FI_ATOMIC_READ)
		rt_copy(&step.operand, post->source.iov->iov_base, post->length);
	if (post->compare.count)
		rt_copy(&step.compare, post->compare.iov->iov_base, post->length);
	if (!post_lone(offload, operation, &step, post->remote->addr))
		return false;
	note_start(offload, operation);
	return true;
}

bool rt_offload_may_requeue(const struct rt_offload *offload)
{
	return offload && offload->run.is_busy && offload->run.task.count &&
	       !rt_is_injected(
		       rt_list_first(&offload->operations, struct rt_operation, node)->flags);
}

void rt_offload_lose_link(struct rt_peer *peer, struct rt_link *link, int error)
{
	struct rt_offload *offload = peer->offload;

	if (link->opened_here) {
		if (!peer->lingering.is_closing)
			rt_info("the link to a peer's NIC %s ended: %s\n", offload->name,
				fi_strerror(-error));
		offload->is_unreachable = !link->is_up;
		offload->link = offload->run.link = NULL;
		rt_peer_needs_flush(peer);
	}
	rt_link_end(peer->engine, link);
}

void rt_offload_discard(struct rt_peer *peer)
{
	if (!peer->offload)
		return;
	/* Closing a link that had ended before fails its atomics. */
	rt_links_close_ended(peer->engine);
	rt_nic_cancel(&peer->offload->run, peer->error);
	assert(!peer->offload->count);
	free(peer->offload);
	peer->offload = NULL;
}
