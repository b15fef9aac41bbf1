/* Finds the core providers' interfaces that a network rail could run on. */
#ifndef RT_RAIL_DISCOVERY_H
#define RT_RAIL_DISCOVERY_H

#include "prov/rail/plan.h"

/* fi_getinfo flags internal to libfabric, with the same values from 1.17 to 2.6. */
#define RT_GETINFO_FOR_LAYERING (UINT64_C(1) << 59)
#define RT_GETINFO_SHOW_HIDDEN (UINT64_C(1) << 60)

/* Adds an unused candidate for each of the provider's domains that fits the name and the source. */
int rt_discover(const struct rt_rail_name *name, const struct rt_plan_request *request,
		struct rt_plan *plan);

#endif
