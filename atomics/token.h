/*
 * A token names a process in a lock in shared memory. It is never used again, and any process on
 * the node can tell whether its owner is alive, whatever their namespaces. Thread-safe.
 */
#ifndef RT_ATOMICS_TOKEN_H
#define RT_ATOMICS_TOKEN_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* 0 until it is made, and again in a forked child. */
extern _Atomic uint64_t rt_own_token;

/* Returns 0, with errno set, if the process has no descriptor to spare. */
uint64_t rt_token_make(void);

static inline uint64_t rt_token(void)
{
	uint64_t token = atomic_load_explicit(&rt_own_token, memory_order_acquire);

	return token ? token : rt_token_make();
}

/* The caller has a token. A stopped process is alive. */
bool rt_token_is_alive(uint64_t token);

#endif
