/* Opening, starting and closing an engine. */
#ifndef RT_ENGINE_ENGINE_H
#define RT_ENGINE_ENGINE_H

#include "prov/state/engine.h"

/* An engine that is only initialised holds nothing, and refuses operations. */
void rt_engine_init(struct rt_engine *engine);

/* Opens the rails, so the address is known. Nothing moves until the engine starts. */
int rt_engine_open(struct rt_engine *engine, const struct rt_engine_options *options);

/* The address table and the reports must be set. */
int rt_engine_start(struct rt_engine *engine);

/* Lingers, then discards every operation without a report. */
void rt_engine_close(struct rt_engine *engine);

#endif
