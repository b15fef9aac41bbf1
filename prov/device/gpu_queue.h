/* An engine's jobs on GPUs. Each GPU keeps its jobs in order. */
#ifndef RT_DEVICE_GPU_QUEUE_H
#define RT_DEVICE_GPU_QUEUE_H

#include "prov/state/engine.h"

/* Takes the engine's lock. Returns as rt_gpu_actor_open. */
int rt_gpu_queues_add(struct rt_engine *engine, const struct rt_gpu *gpu);

/* Takes the lock too, and waits for the jobs that the GPUs have now. */
void rt_gpu_queues_settle(struct rt_engine *engine);

/* No job is left. */
void rt_gpu_queues_close(struct rt_gpu_queues *queues);

/* The rest are called under the engine's lock. */

const struct rt_gpu *rt_gpu_queues_gpu(const struct rt_gpu_queues *queues, unsigned int place);
uint64_t rt_gpu_queues_launches(const struct rt_gpu_queues *queues);

/* Copies the job and its operands. Returns false if there is no memory. */
bool rt_gpu_queues_submit(struct rt_engine *engine, unsigned int place,
			  const struct rt_async_op *async);

/* Starts what has been submitted, on each GPU that is idle. */
void rt_gpu_queues_launch(struct rt_engine *engine);

/* Also ends jobs. Returns 0 unless some did end, or some will soon enough to poll for. */
size_t rt_gpu_queues_progress(struct rt_engine *engine);

#endif
