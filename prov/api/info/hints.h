/* Decides whether an application's hints can be met. */
#ifndef RT_API_INFO_HINTS_H
#define RT_API_INFO_HINTS_H

#include <rdma/fabric.h>
#include <stdbool.h>

/* What libfabric 2.x appends to fi_domain_attr. */
struct rt_domain_attr_tail {
	size_t max_ep_auth_key;
	uint32_t max_group_id;
	uint64_t max_cntr_value;
	uint64_t max_err_cntr_value;
};

#define RT_DOMAIN_ATTR_TAIL_OFFSET (offsetof(struct fi_domain_attr, tclass) + sizeof(uint64_t))

/* Whether the caller has named Ratchet. `hints` may be NULL. */
bool rt_hints_select(const struct fi_info *hints);

/* `offer` holds the most of everything. The first unmet hint is logged at the info level. */
bool rt_hints_met(uint32_t version, const struct fi_info *hints, const struct fi_info *offer);

#endif
