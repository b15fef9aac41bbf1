/* fi_collective(3). A call builds a task, and starts it. */
#include "prov/api/call/collective.h"

#include "prov/api/call/post.h"
#include "prov/api/call/tables.h"
#include "prov/api/pairs.h"
#include "prov/api/unsupported.h"
#include "prov/base/log.h"
#include "prov/coll/group.h"
#include "prov/engine/progress.h"

static int check_kind(struct rt_pairs pairs, enum fi_collective_op kind, unsigned int datatype,
		      unsigned int op)
{
	if (kind == FI_BARRIER)
		return 0;
	if (kind == FI_BROADCAST || kind == FI_ALLGATHER || kind == FI_ALLTOALL)
		op = FI_SUM;
	else if (kind != FI_ALLREDUCE)
		return -FI_EOPNOTSUPP;
	return op <= FI_BXOR && rt_pair_offered(pairs, RT_CALL_PLAIN, datatype, op)
		       ? 0
		       : -FI_EOPNOTSUPP;
}

int rt_query_collective(struct fid_domain *domain, enum fi_collective_op kind,
			struct fi_collective_attr *attr, uint64_t flags)
{
	size_t size;
	int ret;

	if (!attr || attr->mode)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	ret = check_kind(rt_object(domain, domain)->pairs, kind, attr->datatype, attr->op);
	if (ret)
		return ret;
	size = kind == FI_BARRIER ? 0 : rt_datatypes[attr->datatype].size;
	attr->datatype_attr = (struct fi_atomic_attr){size ? RT_MESSAGE_MAX / size : 0, size};
	attr->max_members = RT_MEMBERS_MAX;
	return 0;
}

static bool is_on_gpu(const struct rt_endpoint *endpoint, const struct rt_region *descriptor)
{
	return endpoint->domain->has_hmem && rt_hmem_is_on_gpu(descriptor);
}

static int refuse(int error, const char *problem)
{
	rt_warn("a collective is refused: %s\n", problem);
	return error;
}

static int check_buffers(const struct rt_group *group, struct rt_collective *collective)
{
	bool is_per_member = collective->kind == FI_ALLGATHER || collective->kind == FI_ALLTOALL;
	size_t size = rt_datatypes[collective->datatype].size,
	       blocks = is_per_member ? group->size : 1;
	uintptr_t source = (uintptr_t)collective->source, result = (uintptr_t)collective->result;
	size_t block = collective->count * size;

	if (collective->count > RT_MESSAGE_MAX / size / blocks)
		return -FI_EMSGSIZE;
	if (block && (!source || !result))
		return refuse(-FI_EINVAL, "a buffer is NULL");
	if (collective->kind == FI_ALLGATHER && source == result + group->rank * block)
		collective->source = collective->result;
	else if (collective->kind == FI_ALLGATHER && source == result && block)
		return refuse(-FI_EINVAL,
			      "in place, an allgather's buffer is the member's own block");
	else if (source != result && source < result + blocks * block &&
		 result < source + (collective->kind == FI_ALLTOALL ? blocks : 1) * block)
		return refuse(-FI_EINVAL, "its buffers overlap");
	return 0;
}

static int read_call(const struct rt_group *group, const struct fi_ratchet_collective *call,
		     struct rt_collective *collective)
{
	*collective = (struct rt_collective){.kind = call->coll};
	if (call->coll == FI_BARRIER)
		return 0;
	collective->datatype = (uint8_t)call->datatype;
	collective->op = (uint8_t)call->op;
	collective->count = call->count;
	collective->source = call->buf;
	collective->result = call->result;
	if (call->coll == FI_BROADCAST) {
		collective->source = call->result;
		collective->root = rt_group_rank_of(group, call->root_addr);
		if (collective->root == RT_NO_RANK)
			return refuse(-FI_EINVAL, "its root is not a member");
	}
	return check_buffers(group, collective);
}

int rt_collective_prepare(struct rt_endpoint *endpoint, const struct fi_ratchet_collective *call,
			  uint64_t flags, void *context, struct rt_task **result)
{
	struct rt_group *group = rt_group_find(&endpoint->engine, call->coll_addr);
	int ret = check_kind(endpoint->pairs, call->coll, call->datatype, call->op);
	struct rt_collective collective;
	struct rt_task *task;

	if (ret)
		return ret;
	if (!rt_task_flags(endpoint, flags, &flags))
		return -FI_EBADFLAGS;
	if (!group)
		return refuse(-FI_EINVAL,
			      "its address is not that of a group that has been joined");
	if (group->error)
		return -group->error;
	if (is_on_gpu(endpoint, call->desc) || is_on_gpu(endpoint, call->result_desc))
		return refuse(-FI_EOPNOTSUPP, "a buffer is on a GPU");
	ret = read_call(group, call, &collective);
	if (ret)
		return ret;

	task = rt_task_new(&endpoint->engine, flags | FI_COLLECTIVE, context);
	ret = task ? rt_task_plan(task, group, &collective) : -FI_ENOMEM;
	if (!ret)
		*result = task;
	else if (task)
		rt_task_free(task);
	return ret;
}

bool rt_task_flags(const struct rt_endpoint *endpoint, uint64_t given, uint64_t *flags)
{
	*flags = (given | rt_default_flags(&endpoint->transmit)) & FI_COMPLETION;
	return !(given & ~(FI_COMPLETION | FI_MORE | FI_COLLECTIVE | RT_COMPLETION_LEVELS |
			   RT_REDUNDANT_FLAGS));
}

static ssize_t run(struct fid_ep *ep, const struct fi_ratchet_collective *call, uint64_t flags,
		   void *context)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct rt_engine *engine = &endpoint->engine;
	struct rt_task *task = NULL;
	int ret = -FI_EAGAIN;

	/*
	 * Room comes first, since a task that has been prepared has its place in the group's order.
	 */
	rt_lock(&engine->lock);
	if (rt_tasks_have_room(engine, 1, 0))
		ret = rt_collective_prepare(endpoint, call, flags, context, &task);
	if (task)
		rt_task_launch(task);
	else
		rt_progress_locked(engine);
	rt_unlock(&engine->lock);
	return ret;
}

static ssize_t barrier2(struct fid_ep *ep, fi_addr_t group, uint64_t flags, void *context)
{
	return run(ep, &(struct fi_ratchet_collective){.coll = FI_BARRIER, .coll_addr = group},
		   flags, context);
}

static ssize_t barrier(struct fid_ep *ep, fi_addr_t group, void *context)
{
	return barrier2(ep, group, 0, context);
}

static ssize_t broadcast(struct fid_ep *ep, void *buffer, size_t count, void *desc, fi_addr_t group,
			 fi_addr_t root, enum fi_datatype datatype, uint64_t flags, void *context)
{
	struct fi_ratchet_collective call = {.coll = FI_BROADCAST,
					     .datatype = datatype,
					     .coll_addr = group,
					     .root_addr = root,
					     .count = count,
					     .result = buffer,
					     .result_desc = desc};

	return run(ep, &call, flags, context);
}

#define CALL_WITH_RESULT(kind, operation) \
	(&(struct fi_ratchet_collective){.coll = (kind), \
					 .datatype = datatype, \
					 .op = (operation), \
					 .coll_addr = group, \
					 .count = count, \
					 .buf = buffer, \
					 .desc = desc, \
					 .result = result, \
					 .result_desc = result_desc})

static ssize_t allreduce(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t group,
			 enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	return run(ep, CALL_WITH_RESULT(FI_ALLREDUCE, op), flags, context);
}

static ssize_t allgather(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
			 void *result, void *result_desc, fi_addr_t group,
			 enum fi_datatype datatype, uint64_t flags, void *context)
{
	return run(ep, CALL_WITH_RESULT(FI_ALLGATHER, FI_NOOP), flags, context);
}

static ssize_t alltoall(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
			void *result, void *result_desc, fi_addr_t group, enum fi_datatype datatype,
			uint64_t flags, void *context)
{
	return run(ep, CALL_WITH_RESULT(FI_ALLTOALL, FI_NOOP), flags, context);
}

static ssize_t collective_msg(struct fid_ep *ep, const struct fi_msg_collective *message,
			      struct fi_ioc *results, void **result_desc, size_t result_count,
			      uint64_t flags)
{
	struct fi_ratchet_collective call = {.coll = message->coll,
					     .datatype = message->datatype,
					     .op = message->op,
					     .coll_addr = message->coll_addr,
					     .root_addr = message->root_addr};

	if (message->iov_count > 1 || result_count > 1)
		return -FI_EMSGSIZE;
	if (message->iov_count) {
		call.count = message->msg_iov->count;
		call.buf = message->msg_iov->addr;
		call.desc = message->desc ? *message->desc : NULL;
	}
	if (message->coll == FI_BROADCAST) {
		call.result = (void *)call.buf;
	} else if (result_count) {
		call.result = results->addr;
		call.result_desc = result_desc ? *result_desc : NULL;
	}
	return run(ep, &call, flags, message->context);
}

struct fi_ops_collective rt_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = barrier,
	.broadcast = broadcast,
	.alltoall = alltoall,
	.allreduce = allreduce,
	.allgather = allgather,
	.reduce_scatter = rt_no_reduce_scatter,
	.reduce = rt_no_reduce,
	.scatter = rt_no_scatter_or_gather,
	.gather = rt_no_scatter_or_gather,
	.msg = collective_msg,
	.barrier2 = barrier2,
};
