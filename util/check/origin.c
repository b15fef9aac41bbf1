/* Makes an origin's calls, and holds the provider to one completion for each. */
#include <sched.h>

#include "util/check/ratchet/paths.h"
#include "util/common/clock.h"
#include "util/consistency/workload.h"

#define LINGER_TIME (20 * MILLISECOND)

size_t origin_limit(struct origin *origin, enum call_class kind, int datatype, int op)
{
	struct fid_ep *ep = origin->endpoint->ep;
	size_t count = 0, room = CALL_SIZE / reference_size(datatype);
	int ret = kind == CALL_PLAIN   ? fi_atomicvalid(ep, datatype, op, &count)
		  : kind == CALL_FETCH ? fi_fetch_atomicvalid(ep, datatype, op, &count)
				       : fi_compare_atomicvalid(ep, datatype, op, &count);

	/* Without delivery completion, only a fetched result shows that a call has taken effect. */
	if (kind == CALL_PLAIN && !origin->owner->completion_level)
		return 0;
	if (origin->owner->options->count_limit && origin->owner->options->count_limit < room)
		room = origin->owner->options->count_limit;
	return ret ? 0 : count < room ? count : room;
}

size_t origin_require(struct origin *origin, enum call_class kind, int op)
{
	size_t limit = origin_limit(origin, kind, FI_UINT64, op);

	if (!limit)
		rank_skip(origin->owner, "a %s %s on uint64 is not offered",
			  reference_call_name(kind), reference_op_name(op));
	return limit;
}

struct call *origin_prepare(struct origin *origin, size_t slot, enum call_class kind, int op,
			    size_t first_word, size_t count)
{
	struct call *call = &origin->calls[slot];

	call->kind = kind;
	call->datatype = FI_UINT64;
	call->op = op;
	call->count = count;
	call->offset = first_word * sizeof(uint64_t);
	call->stride = 1;
	call->flags = 0;
	for (size_t i = 0; kind != CALL_PLAIN && i < count; i++)
		((uint64_t *)call->results)[i] = UNWRITTEN;
	return call;
}

/* Where the provider finds one of a call's buffers. */
static void *given(const struct origin *origin, void *buffer)
{
	if (!origin->device_buffers)
		return buffer;
	return origin->device_buffers + ((uint8_t *)buffer - (uint8_t *)origin->calls[0].operands);
}

/* With some bytes more, in which a test may look for stray writes. */
static size_t copied_size(const struct call *call)
{
	size_t size = call->count * reference_size(call->datatype) + CALL_GUARD;

	return size < CALL_SIZE ? size : CALL_SIZE;
}

static void store_buffers(const struct origin *origin, const struct call *call)
{
	const struct gpu *gpu = origin->owner->gpu;

	gpu->upload(given(origin, call->operands), call->operands, copied_size(call));
	gpu->upload(given(origin, call->results), call->results, copied_size(call));
	if (call->kind == CALL_COMPARE)
		gpu->upload(given(origin, call->compares), call->compares, copied_size(call));
}

static void complete(const struct origin *origin, struct call *call)
{
	call->state = CALL_IDLE;
	if (origin->device_buffers)
		origin->owner->gpu->download(call->results, given(origin, call->results),
					     copied_size(call));
}

/* These take their completion level from the endpoint's default flags. */
static ssize_t try_simple_form(struct origin *origin, struct call *call)
{
	uint64_t address = origin->address.memory.address + call->offset,
		 key = origin->address.memory.key;
	void *descriptor = origin->registration.descriptor;
	void *operands = given(origin, call->operands), *results = given(origin, call->results);
	struct fid_ep *ep = origin->endpoint->ep;

	if (call->kind == CALL_PLAIN)
		return fi_atomic(ep, operands, call->count, descriptor, origin->target, address,
				 key, call->datatype, call->op, &call->context);
	if (call->kind == CALL_FETCH)
		return fi_fetch_atomic(ep, operands, call->count, descriptor, results, descriptor,
				       origin->target, address, key, call->datatype, call->op,
				       &call->context);
	return fi_compare_atomic(ep, operands, call->count, descriptor,
				 given(origin, call->compares), descriptor, results, descriptor,
				 origin->target, address, key, call->datatype, call->op,
				 &call->context);
}

static ssize_t try_message_form(struct origin *origin, struct call *call)
{
	struct remote_memory memory = origin->address.memory;
	struct fi_ioc operands = {given(origin, call->operands), call->count},
		      compares = {given(origin, call->compares), call->count};
	struct fi_ioc results = {given(origin, call->results), call->count};
	struct fi_rma_ioc range = {memory.address + call->offset, call->count, memory.key};
	void **descriptor = &origin->registration.descriptor;
	struct fi_msg_atomic message = {&operands, descriptor,	   1,	     origin->target, &range,
					1,	   call->datatype, call->op, &call->context, 0};
	uint64_t flags = call->flags | FI_COMPLETION | origin->owner->completion_level;
	struct fid_ep *ep = origin->endpoint->ep;

	if (call->kind == CALL_PLAIN)
		return fi_atomicmsg(ep, &message, flags);
	if (call->kind == CALL_FETCH)
		return fi_fetch_atomicmsg(ep, &message, &results, descriptor, 1, flags);
	return fi_compare_atomicmsg(ep, &message, &compares, descriptor, 1, &results, descriptor, 1,
				    flags);
}

static void fail(struct origin *origin, struct call *call, int error, const char *how)
{
	call->state = CALL_IDLE;
	call->error = error ? error : FI_EOTHER;
	if (!origin->expects_errors)
		rank_violation(origin->owner, "failed-call", "A valid %s %s on %zu of %s %s: %s.",
			       reference_call_name(call->kind), reference_op_name(call->op),
			       call->count, reference_datatype_name(call->datatype), how,
			       fi_strerror(call->error));
}

static void check_patience(struct origin *origin, const struct call *call, const char *how)
{
	int64_t timeout = origin->owner->options->plan.timeout;
	struct verdict verdict = {0};

	if (clock_now() - origin->heard < timeout)
		return;
	verdict_say(&verdict, OUTCOME_HANG,
		    "A %s %s on %zu of %s %s for %.3g s, while both sides polled.",
		    reference_call_name(call->kind), reference_op_name(call->op), call->count,
		    reference_datatype_name(call->datatype), how, (double)timeout / SECOND);
	rank_conclude(origin->owner, &verdict);
}

/* There may be more ranks than processors, and most providers only spin. */
static void let_others_run(struct origin *origin)
{
	if (!origin->owner->team.rank && origin->endpoint == &origin->own_endpoint)
		rank_serve(origin->owner);
	sched_yield();
}

void origin_bide(struct origin *origin, const struct call *call)
{
	origin_poll(origin);
	let_others_run(origin);
	check_patience(origin, call, "was refused with FI_EAGAIN");
}

void origin_note_post(struct origin *origin, struct call *call, ssize_t ret)
{
	call->state = origin->uses_handle ? CALL_IDLE : CALL_IN_FLIGHT;
	if (ret)
		fail(origin, call, (int)-ret, "was refused");
}

static ssize_t try_call(struct origin *origin, struct call *call, bool simple)
{
	if (origin->uses_handle || call->stride > 1)
		return paths_try_call(origin, call);
	return simple ? try_simple_form(origin, call) : try_message_form(origin, call);
}

void origin_post(struct origin *origin, struct call *call)
{
	bool simple = !call->flags && origin->posts++ % 3 == 0;
	ssize_t ret;

	if (origin->device_buffers)
		store_buffers(origin, call);
	origin->heard = clock_now();
	call->error = 0;
	while ((ret = try_call(origin, call, simple)) == -FI_EAGAIN)
		origin_bide(origin, call);
	origin_note_post(origin, call, ret);
}

void origin_inject(struct origin *origin, const struct call *call)
{
	struct remote_memory memory = origin->address.memory;
	ssize_t ret;

	origin->heard = clock_now();
	while ((ret = fi_inject_atomic(origin->endpoint->ep, call->operands, call->count,
				       origin->target, memory.address + call->offset, memory.key,
				       call->datatype, call->op)) == -FI_EAGAIN) {
		origin_poll(origin);
		check_patience(origin, call, "was refused with FI_EAGAIN");
	}
	if (ret)
		rank_violation(origin->owner, "failed-call", "A valid inject was refused: %s.",
			       fi_strerror((int)-ret));
}

static struct call *call_in_flight(struct origin *origin, const void *context, int error)
{
	for (size_t i = 0; i < WINDOW; i++)
		if (context == &origin->calls[i].context &&
		    origin->calls[i].state == CALL_IN_FLIGHT)
			return &origin->calls[i];
	if (error)
		rank_violation(
			origin->owner, "stray-error",
			"Origin %u got an entry that is no call's completion: the error \"%s\" with %s.",
			origin->number, fi_strerror(error),
			context ? "the context of no call in flight" : "no context");
	rank_violation(origin->owner, "extra-completion",
		       "Origin %u got a completion for a call that was not in flight.",
		       origin->number);
}

void origin_poll(struct origin *origin)
{
	struct fi_cq_entry entries[WINDOW];
	struct fi_cq_err_entry error = {0};
	ssize_t count = fi_cq_read(origin->endpoint->cq, entries, WINDOW);

	if (count == -FI_EAVAIL && fi_cq_readerr(origin->endpoint->cq, &error, 0) > 0)
		fail(origin, call_in_flight(origin, error.op_context, error.err), error.err,
		     "failed");
	for (ssize_t i = 0; i < count; i++)
		complete(origin, call_in_flight(origin, entries[i].op_context, 0));
	if (count > 0)
		origin->heard = clock_now();
}

void origin_await(struct origin *origin, struct call *call)
{
	while (call->state == CALL_IN_FLIGHT) {
		origin_poll(origin);
		if (call->state != CALL_IN_FLIGHT)
			return;
		check_patience(origin, call, "did not complete");
		let_others_run(origin);
	}
}

void origin_run(struct origin *origin, struct call *call)
{
	origin_post(origin, call);
	origin_await(origin, call);
}

void origin_linger(struct origin *origin)
{
	for (int64_t start = clock_now(); clock_now() - start < LINGER_TIME; sched_yield())
		origin_poll(origin);
}

uint64_t origin_result(struct origin *origin, const struct call *call, size_t index)
{
	uint64_t result = ((const uint64_t *)call->results)[index];

	if (result == UNWRITTEN)
		rank_violation(origin->owner, "unwritten-result",
			       "A %s %s on %zu of uint64 completed before its result was written.",
			       reference_call_name(call->kind), reference_op_name(call->op),
			       call->count);
	return result;
}
