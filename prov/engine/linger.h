/*
 * Before an engine closes, or its process exits, its peers get what they are owed: the sends that
 * have completed, and whatever was injected. These take the engine's lock, and wait up to the
 * timeout for a peer that takes nothing.
 */
#ifndef RT_ENGINE_LINGER_H
#define RT_ENGINE_LINGER_H

#include "prov/state/engine.h"

/* The progress thread has stopped. What is not owed gets a short time to leave as well. */
void rt_linger_to_close(struct rt_engine *engine);

/*
 * Other threads may still run, and the engine works afterwards. Every engine announces the exit
 * before any waits, or two processes could wait for each other's.
 */
void rt_linger_announce_exit(struct rt_engine *engine);
void rt_linger_to_exit(struct rt_engine *engine);

#endif
