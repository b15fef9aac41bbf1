/* Adding and removing a domain's regions. These take the locks that they need. */
#ifndef RT_ENGINE_REGIONS_H
#define RT_ENGINE_REGIONS_H

#include "prov/state/engine.h"

/* Fails with -FI_ENOKEY if the key is in use, or as a NIC does that cannot register it. */
int rt_regions_add(struct rt_regions *regions, struct rt_region *region);

/* After this returns, the provider does not touch the region's memory. */
void rt_regions_remove(struct rt_regions *regions, struct rt_region *region);

/*
 * Gives the NIC of an engine that has just joined the engine set the regions that came before it.
 */
int rt_regions_register(struct rt_regions *regions, struct rt_engine *engine);

void rt_regions_close(struct rt_regions *regions);

#endif
