/* Stripe locks that outlive their holders, and sweeps under them. */
#include "atomics/mapped.h"

#include <assert.h>
#include <sched.h>

#include "prov/base/compiler.h"

enum {
	/* A stripe takes about this many pauses to update. */
	SPINS = 128,
	/* For a holder that shares this processor. */
	YIELDS = 4,
};

static void pause_briefly(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static bool spin_for(struct rt_stripe_lock *lock, uint64_t token)
{
	for (int i = 0; i < SPINS; i++) {
		uint64_t holder = atomic_load_explicit(&lock->holder, memory_order_relaxed);

		if (!holder && atomic_compare_exchange_strong(&lock->holder, &holder, token))
			return true;
		pause_briefly();
	}
	return false;
}

/* A dead process's token never comes back, so only one of several waiters can replace it. */
static bool take_from_the_dead(struct rt_stripe_lock *lock, uint64_t token)
{
	uint64_t holder = atomic_load(&lock->holder);

	return !rt_token_is_alive(holder) &&
	       atomic_compare_exchange_strong(&lock->holder, &holder, token);
}

RT_COLD bool rt_stripe_lock_contend(struct rt_stripe_lock *lock, uint64_t token)
{
	for (int i = 0; i < YIELDS; i++) {
		if (spin_for(lock, token) || take_from_the_dead(lock, token))
			return true;
		sched_yield();
	}
	return false;
}

/* A read harms nobody, so it looks afterwards whether the bytes were still the region's. */
static int read_unlocked(const struct rt_mapped_region *region, struct rt_sweep *sweep, size_t end)
{
	if (!rt_mapped_is_open(region))
		return -EKEYREJECTED;
	rt_sweep_apply_within(sweep, sweep->left - end, 0, UINTPTR_MAX);
	rt_fence(memory_order_acquire);
	return rt_mapped_is_open(region) ? 0 : -EKEYREJECTED;
}

static void apply_row(struct rt_sweep *sweep, size_t length, bool is_single)
{
	if (is_single && rt_cpu_is_word((const void *)sweep->target.at, length))
		rt_word_apply_next(sweep);
	else
		rt_sweep_apply(sweep, length);
}

/* RMA writes take the locks too, which keeps them out of a later region in the same place. */
RT_HOT int rt_mapped_run(const struct rt_mapped_region *region, struct rt_sweep *sweep,
			 size_t length)
{
	bool is_single = sweep->is_atomic && length >> sweep->shift == 1;
	struct rt_stripe_lock *held = NULL;
	size_t end = sweep->left - length;

	assert(length <= sweep->left);
	if (!sweep->is_atomic && sweep->fetches)
		return read_unlocked(region, sweep, end);
	while (sweep->left > end) {
		size_t row = rt_min(rt_sweep_peek(sweep), sweep->left - end);
		size_t offset = sweep->target.at - region->start;
		struct rt_stripe_lock *lock = rt_stripe_at(region, sweep->target.at);
		size_t room = RT_MAPPED_STRIPE_SIZE - offset % RT_MAPPED_STRIPE_SIZE;
		uintptr_t stripe_end = sweep->target.at + room;

		assert(offset < region->length);
		if (lock != held) {
			int ret;

			if (held)
				rt_stripe_unlock(held);
			ret = rt_stripe_lock(region, lock);
			if (ret)
				return ret;
			held = lock;
		}
		if (row < sweep->left - end && row <= room)
			rt_sweep_apply_within(sweep, sweep->left - end,
					      stripe_end - RT_MAPPED_STRIPE_SIZE, stripe_end);
		else
			apply_row(sweep, rt_min(row, rt_sweep_whole_elements(sweep, room)),
				  is_single);
	}
	if (held)
		rt_stripe_unlock(held);
	return 0;
}

void rt_mapped_close(const struct rt_mapped_region *region)
{
	atomic_store(&region->header->closed_key, region->key);
	atomic_store(&region->header->key, 0);
}

bool rt_mapped_is_vacant(const struct rt_mapped_region *region)
{
	assert(!rt_mapped_is_open(region));
	for (size_t i = 0; i < rt_mapped_stripe_count(region->length); i++)
		if (rt_token_is_alive(atomic_load(&region->header->locks[i].holder)))
			return false;
	return true;
}
