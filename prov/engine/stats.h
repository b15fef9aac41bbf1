/* The line that FI_RATCHET_STATS prints. */
#ifndef RT_ENGINE_STATS_H
#define RT_ENGINE_STATS_H

struct rt_engine;

void rt_stats_print(const struct rt_engine *engine);

#endif
