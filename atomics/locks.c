/* Striped mutexes for the process, and record locks for the node. */
#include "atomics/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
	STRIPE_BITS = 10,
	/* Every mapping of a byte agrees on its address modulo this. */
	SMALLEST_PAGE = 4096,
};

/* Record locks on a device that every node has leave no file behind and need no set-up. */
static const char node_lock_path[] = "/dev/zero";

/* Shared by every domain in the process, which is what makes them one actor. */
static struct {
	_Alignas(64) pthread_mutex_t mutex;
} stripes[1 << STRIPE_BITS] = {[0 ...(1 << STRIPE_BITS) - 1] = {PTHREAD_MUTEX_INITIALIZER}};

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

void rt_locks_hold_stripe(struct rt_locks *locks, const void *address)
{
	/* Hashed, so that buffers a power of two apart do not share their locks. */
	uint64_t hash = (uintptr_t)address / RT_STRIPE_SIZE * UINT64_C(0x9e3779b97f4a7c15);
	pthread_mutex_t *stripe = &stripes[hash >> (64 - STRIPE_BITS)].mutex;

	if (stripe == locks->stripe)
		return;
	rt_locks_release_stripe(locks);
	pthread_mutex_lock(stripe);
	locks->stripe = stripe;
}

void rt_locks_release_stripe(struct rt_locks *locks)
{
	if (!locks->stripe)
		return;
	pthread_mutex_unlock(locks->stripe);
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
