/*
 * An engine's async ops on GPUs. Each GPU keeps its async ops in order. Called under the engine's
 * lock, unless noted.
 */
#ifndef RT_DEVICE_GPU_QUEUE_H
#define RT_DEVICE_GPU_QUEUE_H

#include "prov/state/engine.h"

/* Takes the engine's lock. Returns as rt_gpu_actor_open. */
int rt_gpu_queues_add(struct rt_engine *engine, const struct rt_gpu *gpu);

/* No async op is left, and no lock is needed. */
void rt_gpu_queues_close(struct rt_gpu_queues *queues);

/* Copies the async op and its operands. Returns false if there is no memory. */
bool rt_gpu_queues_submit(struct rt_engine *engine, unsigned int place,
			  const struct rt_async_op *async);

/* Starts what has been submitted, on each GPU that is idle. */
void rt_gpu_queues_launch(struct rt_engine *engine);

/* Also ends async ops. Returns 0 unless some did end, or some will soon enough to poll for. */
size_t rt_gpu_queues_progress(struct rt_engine *engine);

/* Takes the engine's lock, and waits for the async ops that the GPUs have now. */
void rt_gpu_queues_settle(struct rt_engine *engine);

const struct rt_gpu *rt_gpu_queues_gpu(const struct rt_gpu_queues *queues, unsigned int place);
uint64_t rt_gpu_queues_launches(const struct rt_gpu_queues *queues);

#endif
