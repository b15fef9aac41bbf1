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
#include "prov/proto/operation.h"
#include "prov/proto/rkey.h"
#include "prov/wireup/hello.h"

/* Long enough for a connection, and short enough to bear once if packets are being dropped. */
#define CONNECTING_TIME (3 * RT_SECOND)

static RT_FLATTEN void task_finished(struct rt_nic_run *run, int error)
{
	struct rt_offload *offload = rt_container(run, struct rt_offload, run);
	struct rt_operation *operation = offload->operation;
	size_t count = operation->length >> __builtin_ctz(rt_datatypes[operation->datatype].size);

	if (!error) {
		run->engine->stats.atomics_offloaded += count;
	} else if (offload->peer->error) {
		error = -offload->peer->error;
	} else {
		operation->nak = RT_NAK_NIC;
		error = rt_nak_errno(RT_NAK_NIC);
	}
	rt_operation_complete(operation, error);
	if (rt_peer_has_unsent(offload->peer))
		rt_peer_needs_flush(offload->peer);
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
	peer->offload = offload;
}

/* This side's NIC and provider have faults of their own, so they are tested too. */
static void connect_to_nic(struct rt_offload *offload)
{
	struct rt_engine *engine = offload->peer->engine;
	struct rt_rail *rail = rt_rail_for(engine, &offload->contact, UINT32_MAX);

	offload->run.nic = rail && rail->candidate ? rt_nic_test(rail->candidate) : NULL;
	offload->is_unreachable = !offload->run.nic || !offload->run.nic->datatypes ||
				  rt_hello_connect(engine, offload->peer, rail, &offload->contact,
						   RT_PURPOSE_NIC, &offload->link);
	offload->deadline = rt_now() + CONNECTING_TIME;
	if (offload->is_unreachable)
		rt_info("no rail reaches a peer's NIC %s, so its atomics go in frames\n",
			offload->name);
}

enum rt_path rt_offload_path(struct rt_peer *peer, unsigned int datatype)
{
	struct rt_offload *offload = peer->offload;

	/* A NIC keeps no order with messages, which wait for the target's processor. */
	if (!(peer->session.nic_datatypes & (1U << datatype)) || peer->engine->options.one_lane)
		return RT_PATH_FRAMES;
	if (!offload)
		return peer->links.has_listed ? RT_PATH_FRAMES : RT_PATH_UNKNOWN;
	if (!offload->link && !offload->is_unreachable)
		connect_to_nic(offload);
	if (!offload->link || !(offload->run.nic->datatypes & (1U << datatype)))
		return RT_PATH_FRAMES;
	if (offload->link->is_up)
		return RT_PATH_NIC;
	if (rt_now() >= offload->deadline)
		return RT_PATH_FRAMES;

	/* No event marks the deadline. */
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

static void start(struct rt_offload *offload, struct rt_operation *operation,
		  const struct rt_region_facts *facts)
{
	struct rt_nic_task task = {
		.address = facts->nic_address + (operation->remote->addr - facts->base),
		.key = facts->nic_key,
		.count = operation->length / rt_datatypes[operation->datatype].size,
		.datatype = operation->datatype,
		.op = operation->op,
		.is_native = rt_offload_is_native(offload, RT_PATH_NIC, operation->datatype,
						  operation->op),
		.operands = operation->op == FI_ATOMIC_READ ? NULL : &operation->source,
		.compares = rt_op_compares(operation->op) ? &operation->compare : NULL,
		.results = operation->flags & FI_READ ? &operation->result : NULL,
	};

	assert(!offload->run.is_busy && offload->link->is_up);
	rt_list_remove(&operation->node);
	rt_peer_monitor(offload->peer);
	offload->operation = operation;
	offload->recent_facts = facts;
	offload->recent_key = operation->remote->key;
	offload->run.link = offload->link;
	rt_nic_start(&offload->run, &task);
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

enum rt_path rt_offload_offer(struct rt_operation *operation)
{
	struct rt_peer *peer = operation->peer;
	const struct rt_region_facts *facts;
	enum rt_path path;

	if (peer->state != RT_PEER_UP || (peer->offload && peer->offload->run.is_busy))
		return RT_PATH_UNKNOWN;
	if ((operation->flags & (FI_ATOMIC | FI_REMOTE_CQ_DATA | RT_STRIDED)) != FI_ATOMIC ||
	    operation->remote_count != 1 || operation->staging || operation->needs_frames ||
	    rt_peer_has_fenced_messages(peer))
		return RT_PATH_FRAMES;
	path = rt_offload_path(peer, operation->datatype);
	if (path != RT_PATH_NIC)
		return path;

	facts = rt_rkeys_look_up(peer, operation->remote->key);
	if (!facts)
		return RT_PATH_UNKNOWN;
	operation->needs_frames =
		!is_good(facts, operation->remote->addr, operation->length, operation->datatype);
	if (operation->needs_frames)
		return RT_PATH_FRAMES;
	/* A closing engine cannot wait for the target's next call, and frames keep order too. */
	if (!are_all_served(&peer->outgoing))
		return peer->lingering.fin == RT_FIN_NONE ? RT_PATH_UNKNOWN : RT_PATH_FRAMES;
	start(peer->offload, operation, facts);
	return RT_PATH_NIC;
}

static bool can_start_at_once(const struct rt_peer *peer, const struct rt_post *post)
{
	const struct rt_offload *offload = peer->offload;

	return offload && offload->run.link && !offload->run.is_busy && offload->recent_facts &&
	       offload->recent_key == post->remote->key && post->result.count <= 1 &&
	       rt_list_empty(&peer->outgoing.requested) && !peer->outgoing.has_fenced_messages &&
	       (peer->session.nic_datatypes & (1U << post->datatype)) &&
	       post->length == rt_datatypes[post->datatype].size && post->op != FI_ATOMIC_READ &&
	       rt_offload_is_native(offload, RT_PATH_NIC, post->datatype, post->op) &&
	       is_good(offload->recent_facts, post->remote->addr, post->length, post->datatype);
}

bool rt_offload_start_at_once(struct rt_operation *operation, const struct rt_post *post)
{
	struct rt_offload *offload = operation->peer->offload;
	const struct rt_region_facts *facts;
	struct rt_rail_atomic step;

	if (!can_start_at_once(operation->peer, post))
		return false;
	facts = offload->recent_facts;
	step = (struct rt_rail_atomic){.address = facts->nic_address +
						  (post->remote->addr - facts->base),
				       .key = facts->nic_key,
				       .datatype = post->datatype,
				       .op = post->op};
	rt_copy(&step.operand, post->source.iov->iov_base, post->length);
	if (post->compare.count)
		rt_copy(&step.compare, post->compare.iov->iov_base, post->length);
	if (!rt_nic_start_step(&offload->run, &step,
			       post->flags & FI_READ ? &operation->result : NULL))
		return false;
	operation->length = post->length;
	operation->datatype = post->datatype;
	rt_list_init(&operation->node);
	rt_peer_monitor(offload->peer);
	offload->operation = operation;
	return true;
}

void rt_offload_lose_link(struct rt_peer *peer, struct rt_link *link, int error)
{
	struct rt_offload *offload = peer->offload;

	if (link->opened_here) {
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
	rt_nic_cancel(&peer->offload->run, peer->error);
	free(peer->offload);
	peer->offload = NULL;
}
