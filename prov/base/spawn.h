/* Starts a thread of the provider's own. */
#ifndef RT_BASE_SPAWN_H
#define RT_BASE_SPAWN_H

#include <pthread.h>

/* If it fails, it tells the user why. */
int rt_spawn(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
