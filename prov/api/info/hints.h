/* Decides whether an application's hints can be met. */
#ifndef RT_API_INFO_HINTS_H
#define RT_API_INFO_HINTS_H

#include <rdma/fabric.h>
#include <stdbool.h>

/* Whether the caller has named Ratchet. `hints` may be NULL. */
bool rt_hints_select(const struct fi_info *hints);

/* `offer` holds the most of everything. The first unmet hint is logged at the info level. */
bool rt_hints_met(uint32_t version, const struct fi_info *hints, const struct fi_info *offer);

#endif
