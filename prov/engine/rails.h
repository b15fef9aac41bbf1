/* An engine's rails, and the address that leads to them. */
#ifndef RT_ENGINE_RAILS_H
#define RT_ENGINE_RAILS_H

struct rt_engine;

/* Opens the rails of the engine's plan, the local one first, and completes its address. */
int rt_rails_open(struct rt_engine *engine);
void rt_rails_close(struct rt_engine *engine);

#endif
