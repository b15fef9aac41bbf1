/* The GPU contexts in which a domain has memory, and its engines' queues to them. */
#ifndef RT_DEVICE_GPUS_H
#define RT_DEVICE_GPUS_H

#include "atomics/gpu/driver.h"

struct rt_engine;
struct rt_regions;

enum {
	RT_GPUS_MAX = 64,
	/* Memory's place is this, or 1 + the index of its context among the domain's. */
	RT_PLACE_HOST = 0,
	/* Where else work on host memory can be. */
	RT_PLACE_NIC = RT_GPUS_MAX + 1,
	RT_PLACE_RDMA,
};

/* The lock of the domain's roster guards it. Entries stay until the domain closes. */
struct rt_gpus {
	struct rt_gpu *contexts[RT_GPUS_MAX];
	size_t count;
};

/*
 * Returns the context's place, or a negative error. At first sight it loads the kernel and gives
 * every engine a queue. That can wait for the application's kernels, so progress never does it.
 */
int rt_gpus_enlist(struct rt_regions *regions, const struct rt_gpu_driver *driver,
		   const struct rt_gpu_context *context);

/* Gives an engine that has just joined the roster its queues. */
int rt_gpus_equip(struct rt_regions *regions, struct rt_engine *engine);

void rt_gpus_close(struct rt_gpus *gpus);

#endif
