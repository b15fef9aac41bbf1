/* Opens the local rail. */
#ifndef RT_RAIL_LOCAL_OPEN_H
#define RT_RAIL_LOCAL_OPEN_H

#include "prov/rail/rail.h"

/*
 * Listens for this node's endpoints under the identity of `self`. Peers are given `regions_fd`,
 * which outlasts the rail. A link waits `patience` for the kernel to pass it.
 */
int rt_local_open(const struct rt_address *self, bool single_copy, int regions_fd,
		  uint64_t patience, struct rt_rail **rail);

#endif
