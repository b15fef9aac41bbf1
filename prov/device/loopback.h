/*
 * The target's side of the NIC route: atomics that came in frames.
 * Called under the engine's lock, once the engine is open.
 */
#ifndef RT_DEVICE_LOOPBACK_H
#define RT_DEVICE_LOOPBACK_H

#include "prov/state/engine.h"

/* The rails are open. */
int rt_loopback_open(struct rt_engine *engine);

/* Fails what is left. */
void rt_loopback_close(struct rt_engine *engine);

/* The async op's region is in the NIC's custody. Returns false if there is no memory. */
bool rt_loopback_submit(struct rt_engine *engine, const struct rt_async_op *async);

void rt_loopback_advance(struct rt_engine *engine);
void rt_loopback_lose_link(struct rt_engine *engine, int error);

#endif
