/* FI_HMEM: whether it can be offered, and where registered memory and local buffers are. */
#ifndef RT_API_HMEM_H
#define RT_API_HMEM_H

#include "prov/api/objects.h"
#include "prov/state/operation.h"

/* Logs why, if FI_HMEM cannot be offered. */
bool rt_hmem_is_possible(void);

/* A descriptor may be NULL. Only a domain with FI_HMEM may read one. */
static inline bool rt_hmem_is_on_gpu(const struct rt_region *descriptor)
{
	return descriptor && descriptor->place;
}

/* Returns the place of memory that is being registered, or a negative error. */
int rt_hmem_place(struct rt_domain *domain, const struct fi_mr_attr *attr);

/* Reads a call's descriptors. Fails if a buffer is outside the device region that one names. */
int rt_hmem_locate(const struct rt_buffers *buffers, union rt_places *places);

/* rt_submit, in a domain with FI_HMEM. */
ssize_t rt_hmem_post(struct rt_engine *engine, const struct rt_post *post);

#endif
