/* Spin locks, each for the stripes of addresses that hash to it. */
#include "atomics/locks.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "prov/base/compiler.h"

enum {
	STRIPE_BITS = 10,
	/* A stripe is held for microseconds, unless its holder is not running. */
	YIELDS_BEFORE_NAPS = 200,
	NAP_MICROSECONDS = 50,
};

/*
 * Shared by every domain in the process, which is what makes them one actor. Scattered words take
 * one each, so taking it is one atomic instruction, and releasing it a plain store.
 */
static struct {
	_Alignas(64) atomic_bool is_held;
} stripes[1 << STRIPE_BITS];

/* A child has none of the threads that held them. It looks first, so that no page is copied. */
static void release_all(void)
{
	for (size_t i = 0; i < 1 << STRIPE_BITS; i++)
		if (atomic_load_explicit(&stripes[i].is_held, memory_order_relaxed))
			atomic_store_explicit(&stripes[i].is_held, false, memory_order_relaxed);
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(NULL, NULL, release_all);
}

static RT_COLD void await_release(atomic_bool *stripe)
{
	for (size_t looks = 0; atomic_load_explicit(stripe, memory_order_relaxed); looks++) {
		if (looks < YIELDS_BEFORE_NAPS)
			sched_yield();
		else
			usleep(NAP_MICROSECONDS);
	}
}

void rt_locks_hold_stripe(struct rt_locks *locks, const void *address)
{
	/* Hashed, so that buffers a power of two apart do not share their locks. */
	uint64_t hash = (uintptr_t)address / RT_STRIPE_SIZE * UINT64_C(0x9e3779b97f4a7c15);
	atomic_bool *stripe = &stripes[hash >> (64 - STRIPE_BITS)].is_held;

	if (stripe == locks->stripe)
		return;
	rt_locks_release_stripe(locks);
	while (atomic_exchange_explicit(stripe, true, memory_order_acquire))
		await_release(stripe);
	locks->stripe = stripe;
}

void rt_locks_release_stripe(struct rt_locks *locks)
{
	if (!locks->stripe)
		return;
	atomic_store_explicit(locks->stripe, false, memory_order_release);
	locks->stripe = NULL;
}
