/*
 * The target's side of the NIC route: its regions on the NIC, and atomics that came in frames.
 * Called under the engine's lock, once the engine is open.
 */
#ifndef RT_DEVICE_LOOPBACK_H
#define RT_DEVICE_LOOPBACK_H

#include "prov/state/engine.h"

/* The rails are open. */
int rt_loopback_open(struct rt_engine *engine);

/* Fails what is left. */
void rt_loopback_close(struct rt_engine *engine);

/* Registers a host region with the NIC, unless it is already. */
int rt_loopback_register(struct rt_engine *engine, const struct rt_region *region,
			 const struct rt_registration **registration);
void rt_loopback_deregister(struct rt_engine *engine, const struct rt_region *region);

/* The async op's region is registered with the NIC. Returns false if there is no memory. */
bool rt_loopback_submit(struct rt_engine *engine, const struct rt_async_op *async);

void rt_loopback_advance(struct rt_engine *engine);
void rt_loopback_lose_link(struct rt_engine *engine, int error);

#endif
