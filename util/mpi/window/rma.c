/*
 * A call is checked whole before anything moves. One with the same predefined datatype and count at
 * both ends takes the fast path, which leaves anything that is amiss to the slow one.
 */
#include "util/mpi/window/rma.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "util/mpi/abi/error.h"
#include "util/mpi/data/datatype.h"
#include "util/mpi/window/epoch.h"
#include "util/mpi/window/reduce.h"
#include "util/mpi/window/tally.h"

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

/* What a call does, beside its buffers. */
struct intent {
	/* OP_REPLACE for a put, and OP_NO_OP for a get. */
	enum op op;
	bool is_atomic;
	bool fetches;
	const void *compare;
};

struct fast_path {
	struct target *target;
	const struct element *element;
	uint64_t address;
	size_t length;
};

static INLINE bool is_native(const struct window *window, const struct element *element)
{
	return window->datatypes >> element->datatype & 1;
}

static INLINE bool is_like(struct buffer buffer, struct place place)
{
	return buffer.address && buffer.type == place.type && buffer.count == place.count;
}

static INLINE bool find_fast_path(struct window *window, struct place place, struct fast_path *fast)
{
	uint64_t offset;

	if ((unsigned int)place.rank >= (unsigned int)window->size ||
	    (uint64_t)place.count - 1 >= UINT32_MAX)
		return false;
	fast->target = &window->targets[place.rank];
	fast->element = element_slot(place.type);
	fast->length = (size_t)place.count * fast->element->size;
	if (!is_native(window, fast->element) || !fast->length ||
	    !epoch_is_open(window, fast->target) ||
	    __builtin_mul_overflow(place.displacement, fast->target->unit, &offset) ||
	    offset > fast->target->size || fast->length > fast->target->size - offset)
		return false;
	fast->address = fast->target->start + offset;
	return true;
}

static int describe(struct buffer buffer, struct shape *shape)
{
	int ret = datatype_describe(buffer.type, buffer.count, shape);

	return ret || !shape->size || buffer.address || shape->low
		       ? ret
		       : FAIL(BUFFER, "a buffer is null");
}

static bool is_same_element(const struct shape *shape, const struct shape *remote)
{
	const struct element *one = shape->element, *other = remote->element;

	return !shape->is_mixed && !remote->is_mixed &&
	       (!one || !other || one == other ||
		(one->datatype == other->datatype && one->datatype != NO_DATATYPE));
}

static int check_elements(const struct access_plan *plan, struct intent intent)
{
	if (!is_same_element(&plan->source, &plan->remote) ||
	    !is_same_element(&plan->result, &plan->remote))
		return FAIL(TYPE, "the datatypes are not all made of one predefined datatype");
	if (plan->remote.element && !element_takes(plan->remote.element, intent.op))
		return FAIL(OP, "the operation is not defined on the datatype");
	return 0;
}

static int locate(const struct window *window, struct place place, struct access_plan *plan)
{
	const struct target *target = plan->target;
	const struct shape *remote = &plan->remote;
	int64_t offset, low, high;

	if (place.displacement < 0 && window->flavor != MPI(WIN_FLAVOR_DYNAMIC))
		return FAIL(DISP, "the displacement is negative");
	if (!remote->size)
		return 0;
	if (__builtin_mul_overflow(place.displacement, target->unit, &offset) ||
	    __builtin_add_overflow(offset, remote->low, &low) ||
	    __builtin_add_overflow(offset, remote->high, &high) || low < 0 ||
	    (uint64_t)high > target->size)
		return FAIL(RMA_RANGE,
			    "the data at displacement %" PRId64 " is not within the %" PRIu64
			    " bytes of rank %d",
			    place.displacement, target->size, target->rank);
	plan->address = target->start + (uint64_t)offset;
	return 0;
}

/* As in a message, the data may be shorter than the buffer that takes it. */
static int match_sizes(struct access_plan *plan, struct intent intent)
{
	if (plan->source.size > plan->remote.size)
		return FAIL(TRUNCATE, "%" PRId64 " bytes do not fit the target's %" PRId64,
			    plan->source.size, plan->remote.size);
	if (!intent.fetches)
		return plan->source.size == plan->remote.size
			       ? 0
			       : shape_truncate(&plan->remote, plan->source.size);
	if (plan->remote.size > plan->result.size)
		return FAIL(TRUNCATE,
			    "the target's %" PRId64 " bytes do not fit a buffer of %" PRId64,
			    plan->remote.size, plan->result.size);
	return plan->remote.size == plan->result.size
		       ? 0
		       : shape_truncate(&plan->result, plan->remote.size);
}

static int make_plan(struct window *window, struct buffer origin, struct buffer result,
		     struct place place, struct intent intent, struct access_plan *plan)
{
	int ret = datatype_describe(place.type, place.count, &plan->remote);

	if (!ret && intent.op != OP_NO_OP)
		ret = describe(origin, &plan->source);
	if (!ret && intent.fetches)
		ret = describe(result, &plan->result);
	if (!ret && intent.is_atomic)
		ret = check_elements(plan, intent);
	if (!ret)
		ret = match_sizes(plan, intent);
	return ret ? ret : locate(window, place, plan);
}

static int carry_out(struct window *window, const struct access_plan *plan, struct intent intent)
{
	const struct element *element = plan->remote.element;
	struct transfer transfer = access_transfer(plan, intent.fetches);

	if (!plan->remote.size)
		return 0;
	if (intent.is_atomic && !is_native(window, element))
		return reduce_under_lock(plan, intent.op, intent.compare, intent.fetches);
	if (intent.is_atomic) {
		transfer.kind = TRANSFER_ATOMIC;
		transfer.datatype = element->datatype;
		transfer.op = intent.compare ? FI_CSWAP : op_in_fabric(intent.op);
		transfer.compare = intent.compare;
		transfer.count = transfer.length / element->size;
	}
	return transfer_start(plan->target, &plan->target->data, &transfer);
}

/* All of the target's data is fetched, and then its first part once more as that is updated. */
static int carry_out_with_few_operands(struct window *window, struct access_plan *plan,
				       struct intent intent)
{
	int ret = carry_out(window, plan,
			    (struct intent){.op = OP_NO_OP, .is_atomic = true, .fetches = true});

	if (!ret)
		ret = transfer_flush(plan->target);
	if (!ret)
		ret = shape_truncate(&plan->remote, plan->source.size);
	if (!ret)
		ret = shape_truncate(&plan->result, plan->source.size);
	return ret ? ret : carry_out(window, plan, intent);
}

static NOINLINE int take_slow_path(struct window *window, struct buffer origin,
				   struct buffer result, struct place place, struct intent intent)
{
	struct access_plan plan;
	int ret;

	if (intent.op == OP_END || (intent.op == OP_NO_OP && !intent.fetches))
		return FAIL(OP, "the operation is not one that this call takes");
	if (place.rank == MPI(PROC_NULL))
		return 0;
	if (place.rank < 0 || place.rank >= window->size)
		return FAIL(RANK, "the window has no rank %d", place.rank);
	access_plan_init(&plan, &window->targets[place.rank], origin.address,
			 (void *)result.address);
	ret = make_plan(window, origin, result, place, intent, &plan);
	if (!ret && !epoch_is_open(window, plan.target))
		ret = epoch_open(window, plan.target);
	if (!ret && intent.op != OP_NO_OP && plan.source.size < plan.remote.size)
		ret = carry_out_with_few_operands(window, &plan, intent);
	else if (!ret)
		ret = carry_out(window, &plan, intent);
	if (!ret && plan.remote.size)
		tally_operation(plan.target, (size_t)plan.remote.size,
				intent.is_atomic ? plan.remote.element : NULL);
	access_plan_release(&plan);
	return ret;
}

/* Puts and gets keep no order, so a rank copies its own memory whatever is under way. */
static INLINE int copy(struct window *window, const struct fast_path *fast, const void *source,
		       void *result)
{
	struct target *target = fast->target;
	void *own = (void *)((uintptr_t)window->base + (fast->address - target->start));
	int ret = 0;

	if (target->rank == window->rank) {
		memmove(result ? result : own, result ? own : source, fast->length);
		/* A flush will find nothing to do, and no load after it may pass these stores. */
		if (!result)
			atomic_thread_fence(memory_order_seq_cst);
	} else {
		ret = transfer_start(
			target, &target->data,
			&(struct transfer){.kind = result ? TRANSFER_READ : TRANSFER_WRITE,
					   .fetches = result,
					   .length = fast->length,
					   .address = fast->address,
					   .source = source,
					   .result = result});
	}
	tally_operation(target, fast->length, NULL);
	return ret;
}

int rma_put(struct window *window, struct buffer origin, struct place place)
{
	struct fast_path fast;

	if (is_like(origin, place) && find_fast_path(window, place, &fast))
		return copy(window, &fast, origin.address, NULL);
	return take_slow_path(window, origin, (struct buffer){0}, place,
			      (struct intent){.op = OP_REPLACE});
}

int rma_get(struct window *window, struct buffer result, struct place place)
{
	struct fast_path fast;

	if (is_like(result, place) && find_fast_path(window, place, &fast))
		return copy(window, &fast, NULL, (void *)result.address);
	return take_slow_path(window, (struct buffer){0}, result, place,
			      (struct intent){.op = OP_NO_OP, .fetches = true});
}

static INLINE int update(const struct fast_path *fast, int64_t count, enum fi_op op,
			 const void *operands, const void *compare, void *result)
{
	int ret = transfer_start_atomic(fast->target, &fast->target->data, fast->address,
					fast->element->datatype, op, (size_t)count, fast->length,
					operands, compare, result);

	tally_operation(fast->target, fast->length, fast->element);
	return ret;
}

int rma_accumulate(struct window *window, struct buffer origin, struct place place,
		   handle_t op_handle)
{
	enum op op = op_find(op_handle);
	struct fast_path fast;

	if (op != OP_NO_OP && is_like(origin, place) && find_fast_path(window, place, &fast) &&
	    element_takes(fast.element, op))
		return update(&fast, place.count, op_in_fabric(op), origin.address, NULL, NULL);
	return take_slow_path(window, origin, (struct buffer){0}, place,
			      (struct intent){.op = op, .is_atomic = true});
}

int rma_get_accumulate(struct window *window, struct buffer origin, struct buffer result,
		       struct place place, handle_t op_handle)
{
	enum op op = op_find(op_handle);
	struct fast_path fast;

	if ((op == OP_NO_OP || is_like(origin, place)) && is_like(result, place) &&
	    find_fast_path(window, place, &fast) && element_takes(fast.element, op))
		return update(&fast, place.count, op_in_fabric(op),
			      op == OP_NO_OP ? NULL : origin.address, NULL, (void *)result.address);
	return take_slow_path(window, op == OP_NO_OP ? (struct buffer){0} : origin, result, place,
			      (struct intent){.op = op, .is_atomic = true, .fetches = true});
}

static INLINE bool can_be_swapped(const struct element *element)
{
	return element_takes(element, OP_LAND) && element->size == element->extent;
}

int rma_compare_and_swap(struct window *window, const void *origin, const void *compare,
			 void *result, struct place place)
{
	const struct element *element;
	struct fast_path fast;
	struct shape shape;
	int ret;

	if (origin && compare && result && find_fast_path(window, place, &fast) &&
	    can_be_swapped(fast.element))
		return update(&fast, 1, FI_CSWAP, origin, compare, result);
	shape_init(&shape);
	ret = datatype_describe(place.type, 1, &shape);
	shape_release(&shape);
	element = element_find(place.type);
	if (!ret && (!element || !can_be_swapped(element)))
		ret = FAIL(TYPE, "the datatype is not a predefined integer, logical or byte");
	if (!ret && !compare && place.rank != MPI(PROC_NULL))
		ret = FAIL(BUFFER, "a buffer is null");
	if (ret)
		return ret;
	return take_slow_path(
		window, (struct buffer){origin, 1, place.type},
		(struct buffer){result, 1, place.type}, place,
		(struct intent){
			.op = OP_REPLACE, .is_atomic = true, .fetches = true, .compare = compare});
}
