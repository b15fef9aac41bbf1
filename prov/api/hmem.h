/* FI_HMEM: whether it can be offered, and where registered memory and local buffers are. */
#ifndef RT_API_HMEM_H
#define RT_API_HMEM_H

#include "prov/api/objects.h"
#include "prov/state/operation.h"

/* Returns NULL, and logs why, if FI_HMEM cannot be offered. */
const struct rt_gpu_driver *rt_hmem_driver(void);

/* One bit for each datatype that every GPU in sight can update. */
uint32_t rt_hmem_datatypes(const struct rt_gpu_driver *driver);

/* Returns the place of memory that is being registered, or a negative error. */
int rt_hmem_place(struct rt_domain *domain, const struct fi_mr_attr *attr);

/* Reads a call's descriptors. Fails if a buffer is outside the device region that one names. */
int rt_hmem_locate(const struct rt_buffers *buffers, union rt_places *places);

/* rt_submit, in a domain with FI_HMEM. */
ssize_t rt_hmem_post(struct rt_engine *engine, const struct rt_post *post);

#endif
