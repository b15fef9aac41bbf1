/*
 * A sweep is one operation over memory with any layouts, taken a row at a time. A row is as many
 * bytes as are contiguous in all its buffers. The functions here take no lock.
 */
#ifndef RT_ATOMICS_SWEEP_H
#define RT_ATOMICS_SWEEP_H

#include <string.h>

#include "atomics/kernels.h"
#include "prov/base/layout.h"

struct rt_sweep {
	/* One that it does not use is packed, at any address. Blocks hold whole elements. */
	struct rt_walk target;
	struct rt_walk operand;
	struct rt_walk compare;
	struct rt_walk result;
	/* Bytes. */
	size_t left;
	/* NULL for a read, and for RMA. */
	rt_kernel *kernel;
	uint8_t datatype;
	uint8_t op;
	/* An element's size is 1 << this. */
	uint8_t shift;
	/* Otherwise it is RMA, which writes unless it fetches. */
	bool is_atomic;
	bool fetches;
};

/* Sets all but the walks. */
static inline void rt_sweep_start(struct rt_sweep *sweep, const struct rt_kernel_set *set,
				  bool is_atomic, bool fetches, unsigned int datatype,
				  unsigned int op, size_t length)
{
	sweep->left = length;
	sweep->kernel = is_atomic ? set->kernels[datatype][op] : NULL;
	sweep->datatype = (uint8_t)datatype;
	sweep->op = (uint8_t)op;
	sweep->shift = is_atomic ? (uint8_t)__builtin_ctz(rt_datatypes[datatype].size) : 0;
	sweep->is_atomic = is_atomic;
	sweep->fetches = fetches;
}

/* Of a sweep with bytes left. */
static inline size_t rt_sweep_peek(struct rt_sweep *sweep)
{
	return rt_min(rt_min(rt_min(rt_walk_peek(&sweep->target), rt_walk_peek(&sweep->operand)),
			     rt_min(rt_walk_peek(&sweep->compare), rt_walk_peek(&sweep->result))),
		      sweep->left);
}

static inline void rt_sweep_advance(struct rt_sweep *sweep, size_t length)
{
	rt_walk_advance(&sweep->target, length);
	rt_walk_advance(&sweep->operand, length);
	rt_walk_advance(&sweep->compare, length);
	rt_walk_advance(&sweep->result, length);
	sweep->left -= length;
}

/* The bytes of the elements that start in so many bytes. */
static inline size_t rt_sweep_whole_elements(const struct rt_sweep *sweep, size_t length)
{
	size_t size = (size_t)1 << sweep->shift;

	return (length + size - 1) & -size;
}

/* The results may replace the operands. */
void rt_sweep_fetch_and_update(const struct rt_sweep *sweep, size_t length);

/* Applies so many bytes of the current row with plain loads and stores, and passes over them. */
static inline void rt_sweep_apply(struct rt_sweep *sweep, size_t length)
{
	void *target = (void *)sweep->target.at;

	if (sweep->kernel && !sweep->fetches)
		sweep->kernel(target, (const void *)sweep->operand.at, NULL,
			      length >> sweep->shift);
	else if (sweep->kernel)
		rt_sweep_fetch_and_update(sweep, length);
	else if (sweep->fetches)
		memmove((void *)sweep->result.at, target, length);
	else
		memmove(target, (const void *)sweep->operand.at, length);
	rt_sweep_advance(sweep, length);
}

/*
 * The same for up to `length` bytes, as long as whole rows lie between these addresses. Returns how
 * many bytes that was.
 */
size_t rt_sweep_apply_within(struct rt_sweep *sweep, size_t length, uintptr_t low, uintptr_t high);

#endif
