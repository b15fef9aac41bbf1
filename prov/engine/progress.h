/*
 * One pass of progress: send what waits, poll the rails, apply what came, send the answers. Called
 * under the engine's lock, unless noted.
 */
#ifndef RT_ENGINE_PROGRESS_H
#define RT_ENGINE_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_engine;

void rt_progress_init(struct rt_engine *engine);

/*
 * From an application's call, without the lock. Returns how many things happened, or 0 if another
 * thread has the lock.
 */
size_t rt_progress(struct rt_engine *engine);

/*
 * Takes the lock, for a caller that is about to sleep. Returns false if there is work that only it
 * may do.
 */
bool rt_progress_hand_over(struct rt_engine *engine);

size_t rt_progress_locked(struct rt_engine *engine);

/* From outside the application's calls. Under manual progress this leaves its memory alone. */
size_t rt_progress_in_background(struct rt_engine *engine);

/* True if there is work that no event on a rail will announce. */
bool rt_progress_must_retry(struct rt_engine *engine);

/* When a pass is due even if nothing happens, or RT_NEVER. */
uint64_t rt_progress_deadline(const struct rt_engine *engine);

/* If true, the next event on any rail makes one of its descriptors readable. */
bool rt_progress_arm(struct rt_engine *engine);

#endif
