/* Finds the core provider's interface that a network rail runs on. */
#ifndef RT_RAIL_DISCOVERY_H
#define RT_RAIL_DISCOVERY_H

#include <rdma/fabric.h>

#include "prov/base/settings.h"
#include "prov/rail/address.h"

/* fi_getinfo flags internal to libfabric, with the same values from 1.17 to 2.6. */
#define RT_GETINFO_FOR_LAYERING (UINT64_C(1) << 59)
#define RT_GETINFO_SHOW_HIDDEN (UINT64_C(1) << 60)

/*
 * Returns the entry for connected endpoints on the named rail: the one that has the IP address of
 * `source` if it gives one, and otherwise the likeliest to reach other nodes. The caller frees it.
 */
int rt_discover(const struct rt_rail_name *name, const struct rt_address *source,
		struct fi_info **info);

#endif
