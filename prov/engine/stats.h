/* The line that FI_RATCHET_STATS prints. */
#ifndef RT_ENGINE_STATS_H
#define RT_ENGINE_STATS_H

struct rt_engine;

/* If it is wanted, and only once: a destructor may close an endpoint that has printed at exit. */
void rt_stats_print(struct rt_engine *engine);

#endif
