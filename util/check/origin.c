/* Makes an origin's calls, and holds the provider to one completion for each. */
#include <sched.h>

#include "util/check/ratchet/paths.h"
#include "util/common/clock.h"
#include "util/consistency/workload.h"

#define LINGER_TIME (20 * MILLISECOND)

size_t origin_limit(struct origin *origin, enum call_class kind, int datatype, int op)
{
	size_t count = endpoint_atomic_limit(origin->endpoint, kind, datatype, op);
	size_t room = CALL_SIZE / reference_size(datatype);

	/* Without delivery completion, only a fetched result shows that a call has taken effect. */
	if (kind == CALL_PLAIN && !origin->owner->completion_level)
		return 0;
	if (origin->owner->options->count_limit && origin->owner->options->count_limit < room)
		room = origin->owner->options->count_limit;
	return count < room ? count : room;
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
	for (size_t i = 0; kind != CALL_PLAIN && i < count; i++)
		((uint64_t *)call->results)[i] = UNWRITTEN;
	return call;
}

/* These take their completion level from the endpoint's default flags. */
static ssize_t try_simple_form(struct origin *origin, struct call *call)
{
	uint64_t address = origin->address.memory.address + call->offset,
		 key = origin->address.memory.key;
	void *descriptor = origin->registration.descriptor;
	void *operands = call->operands, *results = call->results;
	struct fid_ep *ep = origin->endpoint->ep;

	if (call->kind == CALL_PLAIN)
		return fi_atomic(ep, operands, call->count, descriptor, origin->target, address,
				 key, call->datatype, call->op, &call->context);
	if (call->kind == CALL_FETCH)
		return fi_fetch_atomic(ep, operands, call->count, descriptor, results, descriptor,
				       origin->target, address, key, call->datatype, call->op,
				       &call->context);
	return fi_compare_atomic(ep, operands, call->count, descriptor, call->compares, descriptor,
				 results, descriptor, origin->target, address, key, call->datatype,
				 call->op, &call->context);
}

static ssize_t try_message_form(struct origin *origin, struct call *call)
{
	struct remote_memory memory = origin->address.memory;
	struct fi_ioc operands = {call->operands, call->count},
		      compares = {call->compares, call->count};
	struct fi_ioc results = {call->results, call->count};
	struct fi_rma_ioc range = {memory.address + call->offset, call->count, memory.key};
	void **descriptor = &origin->registration.descriptor;
	struct fi_msg_atomic message = {&operands, descriptor,	   1,	     origin->target, &range,
					1,	   call->datatype, call->op, &call->context, 0};
	uint64_t flags = FI_COMPLETION | origin->owner->completion_level;
	struct fid_ep *ep = origin->endpoint->ep;

	if (call->kind == CALL_PLAIN)
		return fi_atomicmsg(ep, &message, flags);
	if (call->kind == CALL_FETCH)
		return fi_fetch_atomicmsg(ep, &message, &results, descriptor, 1, flags);
	return fi_compare_atomicmsg(ep, &message, &compares, descriptor, 1, &results, descriptor, 1,
				    flags);
}

static _Noreturn void fail(struct origin *origin, const struct call *call, int error,
			   const char *how)
{
	rank_violation(origin->owner, "failed-call", "A valid %s %s on %zu of %s %s: %s.",
		       reference_call_name(call->kind), reference_op_name(call->op), call->count,
		       reference_datatype_name(call->datatype), how, fi_strerror(error));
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

void origin_back_off(struct origin *origin, const struct call *call)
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
	bool simple = origin->posts++ % 3 == 0;
	ssize_t ret;

	origin->heard = clock_now();
	while ((ret = try_call(origin, call, simple)) == -FI_EAGAIN)
		origin_back_off(origin, call);
	origin_note_post(origin, call, ret);
}

static struct call *call_in_flight(struct origin *origin, const void *context, int error)
{
	for (size_t i = 0; i <= CANARY_SLOT; i++)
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
		call_in_flight(origin, entries[i].op_context, 0)->state = CALL_IDLE;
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
