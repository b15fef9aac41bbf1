/*
 * All that depends on a version of libfabric. One build runs on 1.17 to 2.6, so these test the
 * library that is loaded, or the API version that the application asked for, and never the headers.
 */
#ifndef RT_BASE_COMPAT_H
#define RT_BASE_COMPAT_H

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#include <stdbool.h>
#include <string.h>

/* Flags that are internal to libfabric, with the same values in all those versions. */
#define RT_GETINFO_FOR_LAYERING (UINT64_C(1) << 59)
#define RT_GETINFO_SHOW_HIDDEN (UINT64_C(1) << 60)
#define RT_MR_NO_CACHE (UINT64_C(1) << 60)

/* 2.x warns of the FI_ names of these, but applications still pass them. */
#define RT_MR_BASIC 1
#define RT_MR_SCALABLE 2
#define RT_REG_MR (UINT64_C(1) << 59)

/* A flag of registration that older headers lack. */
#define RT_MR_SINGLE_USE (UINT64_C(1) << 41)

/* Endpoint options from 1.18 on, whose names older headers lack. */
enum {
	RT_OPT_CUDA_API_PERMITTED = 10,
	RT_OPT_MAX_MSG_SIZE = 12,
	RT_OPT_MAX_ATOMIC_SIZE = 15,
	RT_OPT_INJECT_MSG_SIZE = 16,
	RT_OPT_INJECT_ATOMIC_SIZE = 19,
};

/* The structures that Ratchet passes to core providers are those of its headers. */
#define RT_HEADERS_VERSION FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)

/*
 * The API version to ask core providers for. Below 1.18, which changed none of those structures,
 * efa leaves RDMA off on some adapters, and aborts on newer ones that have none.
 */
static inline uint32_t rt_library_core_version(void)
{
	const uint32_t wanted = FI_VERSION(1, 18);

	return RT_HEADERS_VERSION < wanted && fi_version() >= wanted ? wanted : RT_HEADERS_VERSION;
}

/* FI_DIFF and the four small floats. */
static inline bool rt_library_has_2x_atomics(void)
{
	return fi_version() >= FI_VERSION(2, 0);
}

/*
 * Before 2.6 the registration cache allocates under the memory monitor's lock, which another
 * thread's free takes with the heap locked, so the two can deadlock.
 */
static inline bool rt_library_has_safe_mr_cache(void)
{
	return fi_version() >= FI_VERSION(2, 6);
}

static inline bool rt_api_has_mr_mode_bits(uint32_t api_version)
{
	return api_version >= FI_VERSION(1, 5);
}

static inline bool rt_api_has_mr_auth_key(uint32_t api_version)
{
	return api_version >= FI_VERSION(1, 5);
}

static inline bool rt_api_has_mr_iface(uint32_t api_version)
{
	return api_version >= FI_VERSION(1, 9);
}

/* Of an error entry, whose structure ends before `size` in the first API versions. */
static inline void rt_api_clear_error_data(uint32_t api_version, void **data, size_t *size)
{
	if (api_version < FI_VERSION(1, 5) || !*size)
		*data = NULL;
	if (api_version >= FI_VERSION(1, 5))
		*size = 0;
}

static inline void rt_api_set_error_source(uint32_t api_version, struct fi_cq_err_entry *error,
					   fi_addr_t source)
{
	size_t offset = offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t);

	if (api_version >= FI_VERSION(1, 20))
		memcpy((char *)error + offset, &source, sizeof(source));
}

/* What 2.x appends to fi_domain_attr. */
struct rt_domain_attr_tail {
	size_t max_ep_auth_key;
	uint32_t max_group_id;
	uint64_t max_cntr_value;
	uint64_t max_err_cntr_value;
};

#define RT_DOMAIN_ATTR_TAIL_OFFSET (offsetof(struct fi_domain_attr, tclass) + sizeof(uint64_t))

/* Of the application's hints, without the counters' limits. `attr` may be NULL. */
static inline struct rt_domain_attr_tail rt_api_get_domain_tail(uint32_t api_version,
								const struct fi_domain_attr *attr)
{
	struct rt_domain_attr_tail tail = {0};

	if (api_version >= FI_VERSION(2, 0) && attr)
		memcpy(&tail, (const char *)attr + RT_DOMAIN_ATTR_TAIL_OFFSET,
		       offsetof(struct rt_domain_attr_tail, max_cntr_value));
	return tail;
}

/* libfabric has allocated `attr`, so its version says whether the whole tail is there. */
static inline void rt_library_set_domain_tail(struct fi_domain_attr *attr,
					      struct rt_domain_attr_tail tail)
{
	if (fi_version() >= FI_VERSION(2, 5))
		memcpy((char *)attr + RT_DOMAIN_ATTR_TAIL_OFFSET, &tail, sizeof(tail));
}

#endif
