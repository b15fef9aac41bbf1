/* The GPU contexts in which a domain has memory, and its engines' queues to them. */
#ifndef RT_DEVICE_GPUS_H
#define RT_DEVICE_GPUS_H

#include "atomics/gpu/driver.h"
#include "prov/state/devices.h"

struct rt_engine;
struct rt_regions;

/*
 * Returns the context's place, or a negative error. At first sight it loads the kernel and gives
 * every engine a queue. That can wait for the application's kernels, so progress never does it.
 */
int rt_gpus_enlist(struct rt_regions *regions, const struct rt_gpu_driver *driver,
		   const struct rt_gpu_context *context);

/* Gives an engine that has just joined the domain's engine set its queues. */
int rt_gpus_equip(struct rt_regions *regions, struct rt_engine *engine);

void rt_gpus_close(struct rt_gpus *gpus);

#endif
