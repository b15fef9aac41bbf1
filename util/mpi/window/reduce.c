/*
 * Lock, get, compute and put. Every operation on such a datatype comes this way, even one that only
 * reads or replaces, so its elements have one actor too.
 */
#include "util/mpi/window/reduce.h"

#include "util/mpi/abi/error.h"
#include "util/mpi/window/control.h"

/* The target's elements and the operands, as C would hold them. */
struct arrays {
	struct shape shape;
	size_t count;
	char *values;
	char *operands;
};

static int move(const struct access_plan *plan, const struct arrays *arrays, bool reads)
{
	struct transfer transfer = access_transfer(plan, reads);
	int ret;

	transfer.source = reads ? NULL : arrays->values;
	transfer.source_layout = reads ? NULL : shape_layout(&arrays->shape);
	transfer.result = reads ? arrays->values : NULL;
	transfer.result_layout = reads ? shape_layout(&arrays->shape) : NULL;
	ret = transfer_start(plan->target, &plan->target->data, &transfer);
	return ret || !reads ? ret : transfer_flush(plan->target);
}

static int update(const struct access_plan *plan, const struct arrays *arrays, enum op op,
		  const void *compare, bool fetches)
{
	const struct element *element = plan->remote.element;
	int ret = fetches || op != OP_REPLACE ? move(plan, arrays, true) : 0;

	if (!ret && fetches) {
		/* The result may be where the compare value was. */
		if (compare && memcmp(compare, arrays->values, element->size) != 0)
			op = OP_NO_OP;
		shape_copy(plan->result_base, &plan->result, arrays->values, &arrays->shape);
	}
	if (ret || op == OP_NO_OP)
		return ret;
	ret = element_reduce(element, op, arrays->operands, arrays->values, arrays->count);
	return ret ? ret : move(plan, arrays, false);
}

static int update_under_lock(const struct access_plan *plan, const struct arrays *arrays,
			     enum op op, const void *compare, bool fetches)
{
	int ret = control_lock(plan->target, REDUCE_LOCK_AT, WEIGHT_EXCLUSIVE), unlocking, flushing;

	if (ret)
		return ret;
	ret = update(plan, arrays, op, compare, fetches);
	unlocking = control_unlock(plan->target, REDUCE_LOCK_AT, WEIGHT_EXCLUSIVE);
	flushing = transfer_flush(plan->target);
	return ret ? ret : unlocking ? unlocking : flushing;
}

int reduce_under_lock(const struct access_plan *plan, enum op op, const void *compare, bool fetches)
{
	const struct element *element = plan->remote.element;
	struct arrays arrays = {.count = (size_t)plan->remote.size / element->size};
	int ret;

	arrays.values = calloc(2 * arrays.count, element->extent);
	if (!arrays.values)
		return FAIL_FOR_MEMORY();
	arrays.operands = arrays.values + arrays.count * element->extent;
	ret = shape_set_element(&arrays.shape, element);
	if (!ret)
		ret = shape_repeat(&arrays.shape, (int64_t)arrays.count, element->extent);
	if (!ret && op != OP_NO_OP)
		shape_copy(arrays.operands, &arrays.shape, plan->source_base, &plan->source);
	if (!ret)
		ret = update_under_lock(plan, &arrays, op, compare, fetches);
	shape_release(&arrays.shape);
	free(arrays.values);
	return ret;
}
