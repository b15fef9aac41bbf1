/* A communication call whose datatypes have been read and checked. */
#ifndef UTIL_MPI_WINDOW_PLAN_H
#define UTIL_MPI_WINDOW_PLAN_H

#include "util/mpi/data/shape.h"
#include "util/mpi/transport/transfer.h"

/* A shape is empty if the call has no such buffer. */
struct access_plan {
	struct target *target;
	/* From which the offsets in the shapes count. */
	uint64_t address;
	const void *source_base;
	void *result_base;
	struct shape remote;
	struct shape source;
	struct shape result;
};

static inline void access_plan_init(struct access_plan *plan, struct target *target,
				    const void *source, void *result)
{
	plan->target = target;
	plan->address = 0;
	plan->source_base = source;
	plan->result_base = result;
	shape_init(&plan->remote);
	shape_init(&plan->source);
	shape_init(&plan->result);
}

static inline void access_plan_release(struct access_plan *plan)
{
	shape_release(&plan->remote);
	shape_release(&plan->source);
	shape_release(&plan->result);
}

/* As a get or a put. A buffer may be MPI_BOTTOM, so offsets are not added to pointers. */
static inline struct transfer access_transfer(const struct access_plan *plan, bool fetches)
{
	return (struct transfer){
		.kind = fetches ? TRANSFER_READ : TRANSFER_WRITE,
		.fetches = fetches,
		.length = (size_t)plan->remote.size,
		.address = plan->address + (uint64_t)plan->remote.offset,
		.source = (const void *)((uintptr_t)plan->source_base +
					 (uintptr_t)plan->source.offset),
		.result = fetches ? (void *)((uintptr_t)plan->result_base +
					     (uintptr_t)plan->result.offset)
				  : NULL,
		.remote_layout = shape_layout(&plan->remote),
		.source_layout = shape_layout(&plan->source),
		.result_layout = fetches ? shape_layout(&plan->result) : NULL,
	};
}

#endif
