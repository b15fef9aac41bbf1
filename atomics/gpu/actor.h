/*
 * The GPU actor: gathers work into one batch while the kernel runs the other. Used by one thread at
 * a time. Only opening and closing wait for the device.
 */
#ifndef RT_ATOMICS_GPU_ACTOR_H
#define RT_ATOMICS_GPU_ACTOR_H

#include "atomics/gpu/driver.h"
#include "atomics/types.h"

enum {
	RT_GPU_WORK_MAX = 64 * 1024,
	/* In place of a datatype, for RMA: bytes at any alignment, written or read. */
	RT_GPU_BYTES = RT_DATATYPE_COUNT,
};

/* One operation on 1 to RT_GPU_WORK_MAX bytes of aligned elements that the device can update. */
struct rt_device_work {
	uint64_t address;
	size_t length;
	unsigned int datatype;
	unsigned int op;
	bool fetches;
	/* In host memory. NULL if the operation has none. */
	const void *operand;
	const void *compare;
};

struct rt_gpu_actor {
	struct rt_gpu_stream stream;
	struct rt_gpu_batch *batches;
	/* The batch that takes work, and how much of it is used. */
	unsigned int open;
	size_t command_count;
	size_t granule_count;
	unsigned int last_class;
	/* Of the other batch. */
	int launch_error;
	uint64_t launches;
};

/* Returns 0, -ENOMEM, or the driver's positive error. In a dead context, it has no `batches`. */
int rt_gpu_actor_open(struct rt_gpu_actor *actor, const struct rt_gpu *gpu);
void rt_gpu_actor_close(struct rt_gpu_actor *actor);

bool rt_gpu_actor_has_room(const struct rt_gpu_actor *actor, const struct rt_device_work *work);

/*
 * Copies work into the open batch, or returns NULL if it is full. Otherwise returns where the old
 * values will be, from when this batch has finished until the next is launched.
 */
const void *rt_gpu_actor_add(struct rt_gpu_actor *actor, const struct rt_device_work *work);

/* The batch before must have finished. */
void rt_gpu_actor_launch(struct rt_gpu_actor *actor);

/* After an error, which is the driver's, any part of the batch may have run. */
bool rt_gpu_actor_has_finished(struct rt_gpu_actor *actor, int *error);

/* True if it is one of the device's own atomics, as in element.cuh, and not a loop. */
bool rt_gpu_is_native(unsigned int datatype, unsigned int op);

#endif
