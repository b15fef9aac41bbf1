/* A barrier that a group's members leave at nearly the same time. */
#ifndef RT_ENGINE_HARMONIZE_H
#define RT_ENGINE_HARMONIZE_H

#include "prov/state/engine.h"

/* Blocks, and takes the engine's lock while it makes progress. */
int rt_harmonize(struct rt_engine *engine, fi_addr_t group, bool *in_time);

#endif
