/* Striped locks for the process, and record locks for the node. */
#include "atomics/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

enum {
	STRIPE_BITS = 10,
	/* Every mapping of a byte agrees on its address modulo this. */
	SMALLEST_PAGE = 4096,
	/* A stripe is held for microseconds, unless its holder is not running. */
	YIELDS_BEFORE_NAPS = 200,
	NAP_MICROSECONDS = 50,
};

/* Record locks on a device that every node has leave no file behind and need no set-up. */
static const char node_lock_path[] = "/dev/zero";

/*
 * Shared by every domain in the process, which is what makes them one actor. Scattered words take
 * one each, so taking it is one atomic instruction, and releasing it a plain store.
 */
static struct {
	_Alignas(64) atomic_bool is_held;
} stripes[1 << STRIPE_BITS];

int rt_locks_open(struct rt_locks *locks)
{
	locks->stripe = NULL;
	locks->node_fd = open(node_lock_path, O_WRONLY | O_CLOEXEC);
	return locks->node_fd < 0 ? -errno : 0;
}

void rt_locks_close(struct rt_locks *locks)
{
	close(locks->node_fd);
}

static __attribute__((noinline, cold)) void await_release(atomic_bool *stripe)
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

int rt_locks_hold_node(struct rt_locks *locks, const void *address, size_t length)
{
	size_t start = (uintptr_t)address % SMALLEST_PAGE;
	struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = SMALLEST_PAGE};

	if (start + length <= SMALLEST_PAGE) {
		range.l_start = (off_t)start;
		range.l_len = (off_t)length;
	}
	while (fcntl(locks->node_fd, F_OFD_SETLKW, &range))
		if (errno != EINTR)
			return -errno;
	return 0;
}

void rt_locks_release_node(struct rt_locks *locks)
{
	struct flock everything = {.l_type = F_UNLCK, .l_whence = SEEK_SET};

	fcntl(locks->node_fd, F_OFD_SETLK, &everything);
}
