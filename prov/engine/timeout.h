/*
 * Tells a busy peer from a lost one, and a slow link from a dead one. A peer's progress thread
 * answers pings whatever its application is doing. Only a peer that is in use is monitored, and
 * only over a network: the local rail reports every end by itself. Called under the engine's lock.
 */
#ifndef RT_ENGINE_TIMEOUT_H
#define RT_ENGINE_TIMEOUT_H

#include "prov/state/engine.h"

void rt_timeouts_check(struct rt_engine *engine);

#endif
