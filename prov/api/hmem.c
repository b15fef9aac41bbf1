/*
 * Locates memory by asking the GPU driver, and not by trusting the caller, so that an element has
 * one actor however it is registered.
 */
#include "prov/api/hmem.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/device/gpus.h"
#include "prov/engine/submit.h"

bool rt_hmem_is_possible(void)
{
	const char *absence = rt_gpu_absence();

	if (absence)
		rt_info("FI_HMEM is not offered: %s\n", absence);
	return !absence;
}

static int refuse(const struct iovec *iov, const char *problem)
{
	rt_tell_user("cannot register %zu bytes at %p: %s", iov->iov_len, iov->iov_base, problem);
	return -FI_EINVAL;
}

/* fi_mr(3) has `iface` ignored here, but the processor must not become this memory's actor. */
static int place_without_hmem(const struct iovec *iov, enum fi_hmem_iface iface)
{
	const struct rt_gpu_driver *driver =
		iface == FI_HMEM_CUDA ? rt_gpu_driver_if_running() : NULL;
	struct rt_allocation allocation;

	if (!driver)
		return RT_PLACE_HOST;
	driver->adopt((uintptr_t)iov->iov_base, &allocation);
	return allocation.kind >= RT_MEMORY_DEVICE
		       ? refuse(iov, "it is a GPU's, and the domain was opened without FI_HMEM")
		       : RT_PLACE_HOST;
}

/* Such a range, as for a dynamic window, would let the processor at later device memory in it. */
static bool has_holes(const struct iovec *iov)
{
	size_t offset = (uintptr_t)iov->iov_base % (size_t)getpagesize();

	return iov->iov_len > PTRDIFF_MAX || (msync((void *)((uintptr_t)iov->iov_base - offset),
						    offset + iov->iov_len, MS_ASYNC) &&
					      errno == ENOMEM);
}

/* For memory that no driver knows. */
static int place_unknown(const struct iovec *iov, enum fi_hmem_iface iface)
{
	if (iface == FI_HMEM_CUDA) {
		const char *absence = rt_gpu_absence();

		return refuse(iov,
			      absence ? absence
				      : "its iface is FI_HMEM_CUDA, but CUDA did not allocate it");
	}
	return has_holes(iov) ? refuse(iov, "with FI_HMEM, all of a region must be mapped")
			      : RT_PLACE_HOST;
}

int rt_hmem_place(struct rt_domain *domain, const struct fi_mr_attr *attr)
{
	enum fi_hmem_iface iface =
		rt_api_has_mr_iface(domain->fabric->fid.api_version) ? attr->iface : FI_HMEM_SYSTEM;
	const struct iovec *iov = attr->mr_iov;
	uintptr_t start = (uintptr_t)iov->iov_base;
	const struct rt_gpu_driver *driver;
	struct rt_allocation allocation;
	int ret;

	if (!domain->has_hmem)
		return place_without_hmem(iov, iface);
	if (iface != FI_HMEM_SYSTEM && iface != FI_HMEM_CUDA) {
		refuse(iov, "its iface is neither FI_HMEM_SYSTEM nor FI_HMEM_CUDA");
		return -FI_ENOSYS;
	}
	if (!iov->iov_len)
		return RT_PLACE_HOST;

	driver = rt_gpu_driver_if_running();
	if (!driver)
		return place_unknown(iov, iface);
	ret = driver->adopt(start, &allocation);
	if (ret)
		return refuse(iov, driver->explain(ret));
	if (allocation.kind == RT_MEMORY_UNKNOWN)
		return place_unknown(iov, iface);
	if (allocation.kind == RT_MEMORY_PINNED)
		return RT_PLACE_HOST;

	/* A kernel that strays takes the application's whole context down with it. */
	if (iov->iov_len > allocation.start + allocation.length - start)
		return refuse(iov, "it runs past the end of its CUDA allocation");
	return rt_gpus_enlist(&domain->regions, driver, &allocation.context);
}

int rt_hmem_locate(const struct rt_buffers *buffers, union rt_places *places)
{
	places->any_gpu = 0;
	for (size_t i = 0; i < buffers->count && buffers->descriptors; i++) {
		const struct rt_region *region = buffers->descriptors[i];
		const struct iovec *iov = &buffers->iov[i];
		uintptr_t offset;

		if (!rt_hmem_is_on_gpu(region) || !iov->iov_len)
			continue;
		offset = (uintptr_t)iov->iov_base - region->start;
		if (offset > region->length || iov->iov_len > region->length - offset) {
			rt_warn("a buffer is outside the device region of its descriptor\n");
			return -FI_EINVAL;
		}
		places->of[i] = region->place;
	}
	return 0;
}

ssize_t rt_hmem_post(struct rt_engine *engine, const struct rt_post *given)
{
	struct rt_post_places places;
	struct rt_post post;
	bool has_input;

	if (rt_hmem_locate(&given->source, &places.source) ||
	    rt_hmem_locate(&given->compare, &places.compare) ||
	    rt_hmem_locate(&given->result, &places.result))
		return rt_submit_refuse(engine, -FI_EINVAL);
	has_input = places.source.any_gpu || places.compare.any_gpu;
	if (!has_input && !places.result.any_gpu)
		return rt_submit(engine, given);
	if (has_input && (given->flags & FI_INJECT)) {
		rt_warn("FI_INJECT cannot take a buffer on a GPU\n");
		return rt_submit_refuse(engine, -FI_EINVAL);
	}
	post = *given;
	post.places = &places;
	return rt_submit(engine, &post);
}
