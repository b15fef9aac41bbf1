/* Whether descriptors are running short, and may be freed. Called under the engine's lock. */
#ifndef RT_CONN_SHORTAGE_H
#define RT_CONN_SHORTAGE_H

#include "prov/state/engine.h"

/*
 * For a link that is about to be opened, or has come in: true if it should wait for idle ones to
 * close.
 */
bool rt_shortage_defers(struct rt_engine *engine, bool is_incoming);

/* Descriptors have run out. Returns true if idle links may yet close. */
bool rt_shortage_may_pass(struct rt_engine *engine);

#endif
