/* What the rails call in an engine. */
#ifndef RT_ENGINE_EVENTS_H
#define RT_ENGINE_EVENTS_H

#include "prov/rail/rail.h"

extern const struct rt_rail_events rt_engine_events;

#endif
