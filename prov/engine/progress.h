/* One pass of progress: send what waits, poll the rails, apply what came, send the answers. */
#ifndef RT_ENGINE_PROGRESS_H
#define RT_ENGINE_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_engine;

void rt_progress_init(struct rt_engine *engine);

/* From an application's call. Returns how many things happened; none if the engine is busy. */
size_t rt_progress(struct rt_engine *engine);

/* The caller is about to sleep. Returns false if there is work that only it may do. */
bool rt_progress_hand_over(struct rt_engine *engine);

/* The rest are called under the engine's lock. */

size_t rt_progress_locked(struct rt_engine *engine);

/* From outside the application's calls. Under manual progress this leaves its memory alone. */
size_t rt_progress_in_background(struct rt_engine *engine);

/* True if there is work that no event on a rail will announce. */
bool rt_progress_must_retry(struct rt_engine *engine);

/* When a pass is due even if nothing happens, or RT_NEVER. */
uint64_t rt_progress_deadline(const struct rt_engine *engine);

#endif
