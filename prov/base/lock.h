/*
 * A mutex that takes one atomic instruction when it is free, and none to release. An operation
 * takes several locks, and a pthread mutex costs some fifty instructions each time. All zeros is
 * unlocked.
 */
#ifndef RT_BASE_LOCK_H
#define RT_BASE_LOCK_H

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "prov/base/compiler.h"

enum rt_lock_state {
	RT_LOCK_FREE,
	RT_LOCK_HELD,
	RT_LOCK_AWAITED,
};

struct rt_lock {
	atomic_uint state;
	/* Kept only for assertions. */
	_Atomic pthread_t holder;
};

#define rt_assert_held(lock) \
	assert(atomic_load_explicit(&(lock)->holder, memory_order_relaxed) == pthread_self())

#ifdef NDEBUG
#define rt_lock_note_holder(lock, thread) ((void)0)
#else
#define rt_lock_note_holder(lock, thread) \
	atomic_store_explicit(&(lock)->holder, thread, memory_order_relaxed)
#endif

void rt_lock_wait(struct rt_lock *lock);
void rt_lock_wake(struct rt_lock *lock);

static inline bool rt_lock_try(struct rt_lock *lock)
{
	unsigned int expected = RT_LOCK_FREE;

	if (!atomic_compare_exchange_strong(&lock->state, &expected, RT_LOCK_HELD))
		return false;
	rt_lock_note_holder(lock, pthread_self());
	return true;
}

static inline void rt_lock(struct rt_lock *lock)
{
	if (!rt_lock_try(lock))
		rt_lock_wait(lock);
}

/* For the holder: true if another thread may be waiting. */
static inline bool rt_lock_is_awaited(struct rt_lock *lock)
{
	return atomic_load_explicit(&lock->state, memory_order_relaxed) == RT_LOCK_AWAITED;
}

/* In a forked child, which lacks the thread that may have held it. Returns true if one did. */
static inline bool rt_lock_reset(struct rt_lock *lock)
{
	rt_lock_note_holder(lock, 0);
	return atomic_exchange(&lock->state, RT_LOCK_FREE) != RT_LOCK_FREE;
}

/*
 * It is no full fence. A thread that goes to sleep between the look and the store wakes by itself.
 */
static RT_INLINE void rt_unlock(struct rt_lock *lock)
{
	bool is_awaited = rt_lock_is_awaited(lock);

	rt_assert_held(lock);
	rt_lock_note_holder(lock, 0);
	atomic_store_explicit(&lock->state, RT_LOCK_FREE, memory_order_release);
	if (is_awaited)
		rt_lock_wake(lock);
}

#endif
