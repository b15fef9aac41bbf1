/* Pools for the copies of frames that are held or kept. Called under the engine's lock. */
#ifndef RT_CONN_COPIES_H
#define RT_CONN_COPIES_H

#include "prov/state/engine.h"

void rt_frame_copies_init(struct rt_frame_copies *copies);
void rt_frame_copies_close(struct rt_frame_copies *copies);

/* `size` is at most a frame's and a little more. Returns NULL if there is no memory. */
void *rt_frame_copy_get(struct rt_engine *engine, size_t size);
void rt_frame_copy_put(struct rt_engine *engine, void *copy);

#endif
