/* Decides whether an application's hints can be met. */
#ifndef RT_API_HINTS_H
#define RT_API_HINTS_H

#include <rdma/fabric.h>
#include <stdbool.h>

/* `offer` holds the most of everything. The first unmet hint is logged at the info level. */
bool rt_hints_met(const struct fi_info *hints, const struct fi_info *offer);

#endif
