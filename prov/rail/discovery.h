/* Finds the core providers' interfaces that a network rail could run on. */
#ifndef RT_RAIL_DISCOVERY_H
#define RT_RAIL_DISCOVERY_H

#include "prov/rail/plan.h"

/* Adds an unused candidate for each of the provider's domains that fits the name and the source. */
int rt_discover(const struct rt_rail_name *name, const struct rt_plan_request *request,
		struct rt_plan *plan);

/* Whether libfabric has that provider. One that failed to start may count as missing. */
bool rt_discover_provider(const char *name);

/*
 * Before Linux 5.12 a fork could move registered pages from under the NIC. libibverbs guards
 * against that, but only if it is asked before it first pins memory. Returns false if it was not.
 */
bool rt_discover_guard_forks(void);

#endif
