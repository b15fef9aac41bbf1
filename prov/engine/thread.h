/*
 * Each engine has one progress thread. While the application polls, it only checks now and then
 * that this is still so, and a busy application keeps putting that off. When the application is
 * away, it sleeps on the rails and makes progress.
 */
#ifndef RT_ENGINE_THREAD_H
#define RT_ENGINE_THREAD_H

struct rt_engine;

int rt_thread_start(struct rt_engine *engine);
void rt_thread_stop(struct rt_engine *engine);

/* At exit, libfabric unloads the core providers under any endpoints that are still open. */
void rt_thread_halt_all(void);

#endif
