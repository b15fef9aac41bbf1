/* Opens a rail on a core provider. */
#ifndef RT_RAIL_OFI_OPEN_H
#define RT_RAIL_OFI_OPEN_H

#include "prov/rail/plan.h"

/* Listens through a core provider: at `source`, if that is not NULL. */
int rt_ofi_open(const struct rt_candidate *candidate, const union rt_sockaddr *source,
		struct rt_rail **rail);

#endif
