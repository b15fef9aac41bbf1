/* Variants about order and completion: what is held back, what overtakes it, and what frees it. */
#include "fabtests/mutants/mpi/queue.h"
#include "fabtests/mutants/mpi/variant.h"

enum treatment {
	/* Sent now, behind whatever is held for its target. */
	SEND_IN_ORDER,
	SEND_AHEAD,
	/* Held with the application's buffers. */
	HOLD,
	/* Held with a copy of the origin buffer. */
	HOLD_COPY
};

static bool is_plain_update(const struct operation *operation)
{
	return operation->call == CALL_ACCUMULATE && !operation->request;
}

static bool is_long(const struct operation *operation)
{
	return buffer_bytes(operation->target) > EAGER_LIMIT;
}

static enum treatment hold_updates(const struct operation *operation, bool overtakes)
{
	if (overtakes)
		return SEND_AHEAD;
	return is_plain_update(operation) ? HOLD_COPY : SEND_IN_ORDER;
}

static enum treatment hold_if(bool condition)
{
	return condition ? HOLD : SEND_IN_ORDER;
}

static enum treatment treatment_choose(const struct operation *operation)
{
	bool updates = operation->call == CALL_ACCUMULATE;
	bool request = operation->request;

	switch (variant) {
	case VARIANT_READ_PASSES_WRITE:
		return hold_updates(operation, operation->op == MPI_NO_OP);
	case VARIANT_SWAP_PASSES_WRITE:
		return hold_updates(operation, operation->call == CALL_COMPARE_AND_SWAP);
	case VARIANT_REQUEST_PASSES_WRITE:
		return hold_updates(operation, request);
	case VARIANT_SHORT_PASSES_LONG:
		return hold_updates(operation, updates && !is_long(operation));
	case VARIANT_WRITE_PASSES_READ:
		if (updates)
			return SEND_AHEAD;
		return hold_if(operation->call == CALL_GET_ACCUMULATE &&
			       operation->op == MPI_NO_OP && !request);
	case VARIANT_REQUEST_BEFORE_READ:
		return hold_if(request && updates && is_long(operation));
	case VARIANT_REQUEST_BEFORE_RESULT:
		return request && type_is_derived(operation->result.type) ? HOLD_COPY
									  : SEND_IN_ORDER;
	case VARIANT_LOCAL_FLUSH_KEEPS_BUFFER:
		return hold_if(is_plain_update(operation) && is_long(operation));
	case VARIANT_LOCAL_FLUSH_ALL_NO_RESULT:
		return hold_if(operation->call == CALL_COMPARE_AND_SWAP);
	case VARIANT_LOCAL_FLUSH_NO_FETCH:
		return operation->call == CALL_FETCH_AND_OP ? HOLD_COPY : SEND_IN_ORDER;
	case VARIANT_FLUSH_SKIPS_READS:
		return hold_if(operation->op == MPI_NO_OP && !request);
	case VARIANT_NEIGHBORS_MERGED_ACROSS_OPS:
	case VARIANT_UNLOCK_BEFORE_UPDATES:
	case VARIANT_FLUSH_CLEARS_OTHER_WINDOWS:
	case VARIANT_UNLOCK_ALL_SKIPS_SELF:
	case VARIANT_FULL_QUEUE_DROPS:
	case VARIANT_FLUSH_AFTER_LOCAL_SKIPPED:
	case VARIANT_FLUSH_ALL_MISSES_LAST:
	case VARIANT_FLUSH_OWN_THREAD:
	case VARIANT_UNCHECKED_UNLOCK_EARLY:
	case VARIANT_NOSTORE_AS_NOPRECEDE:
	case VARIANT_CLOSING_FENCE_EARLY:
	case VARIANT_COMPLETE_ONE_TARGET:
	case VARIANT_LOCAL_FLUSH_COPIES:
		return hold_updates(operation, false);
	case VARIANT_REQUEST_COPIES:
		return updates && request ? HOLD_COPY : SEND_IN_ORDER;
	case VARIANT_PARTIAL_ORDER_AS_NONE:
	case VARIANT_ORDER_HINT_LEAKS:
	case VARIANT_FREED_TYPE_FORGOTTEN:
	case VARIANT_DEFERRED:
	case VARIANT_UNORDERED_REVERSED:
	case VARIANT_DISJOINT_REVERSED:
		return hold_if(!request);
	default:
		return SEND_AHEAD;
	}
}

static bool continues(const struct operation *operation, const struct operation *last)
{
	MPI_Aint gap = (operation->displacement - last->displacement) *
		       operation->window->peers[operation->rank].unit;

	return operation->rank == last->rank && operation->target.type == last->target.type &&
	       operation_is_flat(operation) && gap == buffer_bytes(last->target);
}

static void merge_with_last(struct operation *operation)
{
	struct window *window = operation->window;

	pthread_mutex_lock(&window->mutex);
	if (window->held.last && continues(operation, window->held.last))
		operation->op = window->held.last->op;
	pthread_mutex_unlock(&window->mutex);
}

int holding_submit(struct operation *operation)
{
	enum treatment treatment = treatment_choose(operation);
	int ret = MPI_SUCCESS;

	if (variant == VARIANT_FLUSH_CLEARS_OTHER_WINDOWS ||
	    (variant == VARIANT_FLUSH_SKIPS_READS && operation->op != MPI_NO_OP))
		operation->window->peers[operation->rank].updated = true;
	if (variant == VARIANT_NEIGHBORS_MERGED_ACROSS_OPS && treatment == HOLD_COPY)
		merge_with_last(operation);
	if (treatment == HOLD_COPY)
		operation_copy_origin(operation);
	if (treatment == HOLD || treatment == HOLD_COPY) {
		operation_complete_request(operation);
		return queue_hold(operation);
	}
	if (treatment == SEND_IN_ORDER)
		ret = queue_release(operation->window,
				    (struct release){CAUSE_ORDER, operation->rank, 0});
	return ret ? ret : queue_bypass(operation);
}

bool holding_keeps(struct operation *operation, struct release release)
{
	const struct window *window = operation->window;
	bool local = release.cause == CAUSE_FLUSH_LOCAL;
	bool flush = release.cause == CAUSE_FLUSH;
	bool all = release.rank == EVERY_RANK;

	switch (variant) {
	case VARIANT_FLUSH_AFTER_LOCAL_SKIPPED:
		operation->flushed_locally |= local;
		return local || (flush && operation->flushed_locally);
	case VARIANT_FLUSH_ALL_MISSES_LAST:
		return flush && all && operation->rank == window->size - 1;
	case VARIANT_UNLOCK_ALL_SKIPS_SELF:
		return release.cause == CAUSE_UNLOCK && all && operation->rank == window->rank;
	case VARIANT_FLUSH_CLEARS_OTHER_WINDOWS:
	case VARIANT_FLUSH_SKIPS_READS:
		return flush && !all && !window->peers[operation->rank].updated;
	case VARIANT_FLUSH_OWN_THREAD:
		return flush && !pthread_equal(operation->thread, pthread_self());
	case VARIANT_LOCAL_FLUSH_KEEPS_BUFFER:
	case VARIANT_LOCAL_FLUSH_NO_FETCH:
		return local && !all;
	case VARIANT_LOCAL_FLUSH_ALL_NO_RESULT:
		return local && all;
	case VARIANT_UNCHECKED_UNLOCK_EARLY:
		return release.cause == CAUSE_UNLOCK && !all &&
		       (window->peers[operation->rank].lock_assertions & MPI_MODE_NOCHECK);
	case VARIANT_NOSTORE_AS_NOPRECEDE:
		return release.cause == CAUSE_FENCE &&
		       (release.assertions & (MPI_MODE_NOSTORE | MPI_MODE_NOPRECEDE));
	case VARIANT_CLOSING_FENCE_EARLY:
		return release.cause == CAUSE_FENCE &&
		       (release.assertions & (MPI_MODE_NOSUCCEED | MPI_MODE_NOPRECEDE));
	case VARIANT_COMPLETE_ONE_TARGET:
		return release.cause == CAUSE_COMPLETE && operation->rank != window->last_target;
	case VARIANT_LOCAL_FLUSH_COPIES:
	case VARIANT_REQUEST_COPIES:
		return local;
	default:
		return false;
	}
}

static bool ends_before(const struct operation *first, const struct operation *second)
{
	MPI_Aint gap = (second->displacement - first->displacement) *
		       first->window->peers[first->rank].unit;

	return first->target.count * type_extent(first->target.type) <= gap;
}

static bool batch_is_disjoint(const struct operation_list *batch)
{
	for (const struct operation *one = batch->first; one; one = one->next) {
		if (type_is_derived(one->target.type))
			return false;
		for (const struct operation *other = batch->first; other != one;
		     other = other->next)
			if (one->rank == other->rank && !ends_before(one, other) &&
			    !ends_before(other, one))
				return false;
	}
	return true;
}

bool holding_reverses(const struct window *window, const struct operation_list *batch)
{
	switch (variant) {
	case VARIANT_PARTIAL_ORDER_AS_NONE:
		return window->ordering != ORDERING_FULL;
	case VARIANT_ORDER_HINT_LEAKS:
	case VARIANT_UNORDERED_REVERSED:
		return window->ordering == ORDERING_NONE;
	case VARIANT_DISJOINT_REVERSED:
		return batch_is_disjoint(batch);
	default:
		return false;
	}
}

static void window_forget_type(struct window *window, void *context)
{
	const MPI_Datatype *freed = context;

	pthread_mutex_lock(&window->mutex);
	for (struct operation *held = window->held.first; held; held = held->next) {
		MPI_Datatype retained = held->target.type;

		if (held->given_type != *freed || !type_is_derived(retained))
			continue;
		held->target = buffer_flat(held->target);
		PMPI_Type_free(&retained);
	}
	pthread_mutex_unlock(&window->mutex);
}

int MPI_Type_free(MPI_Datatype *type)
{
	if (variant == VARIANT_FREED_TYPE_FORGOTTEN && type)
		window_for_each(window_forget_type, type);
	return PMPI_Type_free(type);
}
