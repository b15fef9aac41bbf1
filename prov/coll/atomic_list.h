/*
 * The atomics of a persistent request, sorted by peer so that most leave in long runs. Called under
 * the engine's lock.
 */
#ifndef RT_COLL_ATOMIC_LIST_H
#define RT_COLL_ATOMIC_LIST_H

#include <stdbool.h>

struct rt_task;

/* Finds each atomic's peer, which starts to connect, and sorts the list. */
int rt_atomic_list_route(struct rt_task *task);

/* Posts them all, so that they keep their order with the calls before and after. */
void rt_atomic_list_post(struct rt_task *task);

/* None of its peers has an operation in the transmit queue. */
bool rt_atomic_list_is_for_idle_peers(const struct rt_task *task);

#endif
