/* Gives each engine of a domain a queue for each GPU context, whichever comes first. */
#include "prov/device/gpus.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/device/gpu_queue.h"

static int complain(const struct rt_gpu *gpu, const char *action, int error)
{
	if (error < 0)
		return error;
	rt_tell_user("cannot %s on GPU %d: %s", action, gpu->context.device,
		     gpu->driver->explain(error));
	return -FI_EIO;
}

static int equip(const struct rt_gpus *gpus, struct rt_engine *engine)
{
	while (engine->gpu_queues.count < gpus->count) {
		const struct rt_gpu *gpu = gpus->contexts[engine->gpu_queues.count];
		int ret = rt_gpu_queues_add(engine, gpu);

		if (ret)
			return complain(gpu, "set up a stream", ret);
	}
	return 0;
}

int rt_gpus_equip(struct rt_regions *regions, struct rt_engine *engine)
{
	int ret;

	rt_lock(&regions->engine_set.lock);
	ret = equip(&regions->gpus, engine);
	rt_unlock(&regions->engine_set.lock);
	return ret;
}

static int add(struct rt_gpus *gpus, const struct rt_gpu_driver *driver,
	       const struct rt_gpu_context *context)
{
	struct rt_gpu *gpu;
	int ret;

	if (gpus->count == RT_GPUS_MAX) {
		rt_tell_user("a domain can have memory in at most %d CUDA contexts", RT_GPUS_MAX);
		return -FI_ENOSPC;
	}
	gpu = malloc(sizeof(*gpu));
	if (!gpu)
		return -FI_ENOMEM;
	ret = driver->open(gpu, context);
	if (ret) {
		ret = complain(gpu, "load the kernel", ret);
		free(gpu);
		return ret;
	}
	gpus->contexts[gpus->count++] = gpu;
	return 0;
}

int rt_gpus_enlist(struct rt_regions *regions, const struct rt_gpu_driver *driver,
		   const struct rt_gpu_context *context)
{
	struct rt_gpus *gpus = &regions->gpus;
	size_t index = 0;
	int ret = 0;

	rt_lock(&regions->engine_set.lock);
	while (index < gpus->count && gpus->contexts[index]->context.id != context->id)
		index++;
	if (index == gpus->count)
		ret = add(gpus, driver, context);

	/* Every time, since an earlier registration may have failed part of the way. */
	for (size_t i = 0; i < regions->engine_set.count && !ret; i++)
		ret = equip(gpus, regions->engine_set.engines[i]);
	rt_unlock(&regions->engine_set.lock);
	return ret ? ret : (int)index + 1;
}

void rt_gpus_close(struct rt_gpus *gpus)
{
	for (size_t i = 0; i < gpus->count; i++) {
		gpus->contexts[i]->driver->close(gpus->contexts[i]);
		free(gpus->contexts[i]);
	}
}
