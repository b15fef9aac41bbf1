/* fi_ext_ratchet.h's persistent requests, each of which is a task. */
#include "prov/api/call/collective.h"

#include "prov/api/call/tables.h"
#include "prov/api/extensions.h"
#include "prov/api/hmem.h"
#include "prov/api/pairs.h"
#include "prov/base/log.h"
#include "prov/coll/atomic_list.h"
#include "prov/engine/progress.h"

static struct rt_task *task_of(struct fi_ratchet_request *request)
{
	return (struct rt_task *)request;
}

static void hand_out(struct rt_task *task, struct fi_ratchet_request **request)
{
	task->is_persistent = true;
	*request = (struct fi_ratchet_request *)task;
}

static int collective_init(struct fid_ep *ep, const struct fi_ratchet_collective *call,
			   uint64_t flags, void *context, struct fi_ratchet_request **request)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct rt_task *task;
	int ret;

	if (call->size < RT_FIRST_SIZE(fi_ratchet_collective, result_desc))
		return -FI_EINVAL;
	if (rt_has_unknown_fields(call, call->size, sizeof(*call)))
		return -FI_E2BIG;
	rt_lock(&endpoint->engine.lock);
	ret = rt_collective_prepare(endpoint, call, flags, context, &task);
	if (!ret)
		hand_out(task, request);
	rt_unlock(&endpoint->engine.lock);
	return ret;
}

static int locate(void *buffer, size_t length, void *descriptor, union rt_places *places)
{
	struct iovec iov = {buffer, length};

	return rt_hmem_locate(&(struct rt_buffers){&iov, buffer != NULL, &descriptor}, places);
}

static int read_atomic(const struct rt_endpoint *endpoint, const struct fi_ratchet_atomic *given,
		       struct rt_listed_atomic *atomic)
{
	enum rt_call call = rt_op_compares(given->op) ? RT_CALL_COMPARE
			    : given->result	      ? RT_CALL_FETCH
						      : RT_CALL_PLAIN;
	size_t length;

	if (rt_has_unknown_fields(given, given->size, sizeof(*given)))
		return -FI_E2BIG;
	if (!rt_pair_offered(endpoint->pairs, call, given->datatype, given->op))
		return -FI_EOPNOTSUPP;
	if (!given->count || given->count > RT_MESSAGE_MAX / rt_datatypes[given->datatype].size)
		return -FI_EMSGSIZE;
	if ((!given->buf && given->op != FI_ATOMIC_READ) ||
	    (call == RT_CALL_COMPARE && (!given->compare || !given->result)))
		return -FI_EINVAL;

	length = given->count * rt_datatypes[given->datatype].size;
	*atomic = (struct rt_listed_atomic){
		.destination = given->dest_addr,
		.remote = {given->addr, length, given->key},
		.operand = given->op == FI_ATOMIC_READ ? NULL : (void *)given->buf,
		.compare = call == RT_CALL_COMPARE ? (void *)given->compare : NULL,
		.result = given->result,
		.datatype = (uint8_t)given->datatype,
		.op = (uint8_t)given->op,
	};
	if (endpoint->domain->has_hmem &&
	    (locate(atomic->operand, length, given->desc, &atomic->places.source) ||
	     locate(atomic->compare, length, given->compare_desc, &atomic->places.compare) ||
	     locate(atomic->result, length, given->result_desc, &atomic->places.result)))
		return -FI_EINVAL;
	return 0;
}

static int read_list(struct rt_endpoint *endpoint, const struct fi_ratchet_atomic *list,
		     struct rt_task *task)
{
	bool fetches = false;

	for (size_t i = 0; i < task->atomic_count; i++) {
		const struct fi_ratchet_atomic *given =
			(const void *)((char *)list + i * list->size);
		int ret = given->size == list->size
				  ? read_atomic(endpoint, given, &task->atomics[i])
				  : -FI_EINVAL;

		if (ret) {
			rt_warn("atomic %zu of a list is refused: %s\n", i, fi_strerror(-ret));
			return ret;
		}
		fetches |= given->result != NULL;
	}
	task->flags |= FI_ATOMIC | (fetches ? FI_READ : FI_WRITE);
	return rt_atomic_list_route(task);
}

static int make_list(struct rt_endpoint *endpoint, const struct fi_ratchet_atomic *list,
		     size_t count, uint64_t flags, void *context,
		     struct fi_ratchet_request **request)
{
	struct rt_engine *engine = &endpoint->engine;
	struct rt_task *task;
	int ret;

	if (!engine->started)
		return -FI_EOPBADSTATE;
	if (count > engine->options.transmit_depth) {
		rt_warn("a list has %zu atomics, and tx_attr->size is %zu\n", count,
			engine->options.transmit_depth);
		return -FI_EMSGSIZE;
	}
	task = rt_task_new(engine, flags, context);
	if (!task)
		return -FI_ENOMEM;
	task->atomic_count = count;
	task->atomics = calloc(rt_max(count, 1), sizeof(*task->atomics));
	ret = task->atomics ? read_list(endpoint, list, task) : -FI_ENOMEM;
	if (ret)
		rt_task_free(task);
	else
		hand_out(task, request);
	return ret;
}

static int atomics_init(struct fid_ep *ep, const struct fi_ratchet_atomic *list, size_t count,
			uint64_t flags, void *context, struct fi_ratchet_request **request)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	int ret;

	if (count && list->size < RT_FIRST_SIZE(fi_ratchet_atomic, result_desc))
		return -FI_EINVAL;
	if (!rt_task_flags(endpoint, flags, &flags))
		return -FI_EBADFLAGS;
	rt_lock(&endpoint->engine.lock);
	ret = make_list(endpoint, list, count, flags, context, request);
	if (ret == -FI_EAGAIN)
		rt_progress_locked(&endpoint->engine);
	rt_unlock(&endpoint->engine.lock);
	return ret;
}

static int start_all(struct fi_ratchet_request *const *requests, size_t count)
{
	struct rt_task *const *tasks = (struct rt_task *const *)requests;
	struct rt_engine *engine;
	int ret;

	if (!count)
		return 0;
	engine = tasks[0]->engine;
	for (size_t i = 1; i < count; i++)
		if (tasks[i]->engine != engine)
			return -FI_EINVAL;
	rt_lock(&engine->lock);
	ret = rt_task_start(tasks, count);
	if (ret)
		rt_progress_locked(engine);
	rt_unlock(&engine->lock);
	return ret;
}

static int start(struct fi_ratchet_request *request)
{
	return start_all(&request, 1);
}

static enum fi_ratchet_request_state state_of(struct fi_ratchet_request *request)
{
	static const enum fi_ratchet_request_state states[] = {
		[RT_TASK_INACTIVE] = FI_RATCHET_REQUEST_INACTIVE,
		[RT_TASK_ACTIVE] = FI_RATCHET_REQUEST_ACTIVE,
		[RT_TASK_COMPLETE] = FI_RATCHET_REQUEST_COMPLETE,
	};
	struct rt_task *task = task_of(request);
	enum rt_task_state state;

	rt_lock(&task->engine->lock);
	state = task->state;
	rt_unlock(&task->engine->lock);
	return states[state];
}

static int release(struct fi_ratchet_request *request)
{
	struct rt_task *task = task_of(request);
	struct rt_engine *engine = task->engine;
	bool is_inactive;

	rt_lock(&engine->lock);
	is_inactive = task->state == RT_TASK_INACTIVE;
	if (is_inactive)
		rt_task_free(task);
	rt_unlock(&engine->lock);
	return is_inactive ? 0 : -FI_EBUSY;
}

struct fi_ratchet_request_ops rt_request_ops = {
	.size = sizeof(struct fi_ratchet_request_ops),
	.collective_init = collective_init,
	.atomics_init = atomics_init,
	.start = start,
	.start_all = start_all,
	.state = state_of,
	.release = release,
};
