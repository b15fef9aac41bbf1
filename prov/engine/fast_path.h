/*
 * An atomic on one word, between two endpoints of a node that have nothing else under way. Its
 * request and its reply are each a frame of one cache line, which the general code could make and
 * take too. Each function here does all that the general code would, or returns false having done
 * nothing. Called under the engine's lock.
 */
#ifndef RT_ENGINE_FAST_PATH_H
#define RT_ENGINE_FAST_PATH_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

/* The atomic compares nothing. */
bool rt_fast_path_post(struct rt_engine *engine, const struct rt_short_atomic *atomic,
		       enum rt_call call);

/* For a frame that has come on the peer's `links.fast`. */
bool rt_fast_path_take(struct rt_peer *peer, const void *frame, size_t size);

#endif
