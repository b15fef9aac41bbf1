/*
 * Record locks on an eventfd. All eventfds of a kernel are one inode, which needs no path and no
 * permission. Each file of shared memory has a place of its own among that inode's offsets.
 */
#include "atomics/range_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "prov/base/lock.h"
#include "prov/base/siphash.h"

/* Two of these add up to an offset that leaves room for any length. */
#define PLACE_MASK ((UINT64_C(1) << 61) - 1)

/* Guards `opened`, and keeps a fork from coming between a descriptor and its entry there. */
static struct rt_lock opened_lock;
static struct rt_list opened = {&opened, &opened};

static void hold_opened(void)
{
	rt_lock(&opened_lock);
}

static void release_opened(void)
{
	rt_unlock(&opened_lock);
}

static void close_descriptor(struct rt_range_lock *lock)
{
	close(lock->fd);
	lock->fd = -1;
	rt_list_remove(&lock->node);
}

/* A lock lasts as long as any copy of its descriptor, and does not exclude those who have one. */
static void start_child(void)
{
	rt_list_each(node, &opened)
		close_descriptor(rt_container(node, struct rt_range_lock, node));
	release_opened();
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold_opened, release_opened, start_child);
}

static int open_descriptor(struct rt_range_lock *lock)
{
	int ret = 0;

	hold_opened();
	lock->fd = eventfd(0, EFD_CLOEXEC);
	if (lock->fd < 0)
		ret = -errno;
	else
		rt_list_append(&opened, &lock->node);
	release_opened();
	return ret;
}

void rt_range_lock_open(struct rt_range_lock *lock)
{
	lock->fd = -1;
}

void rt_range_lock_close(struct rt_range_lock *lock)
{
	hold_opened();
	if (lock->fd >= 0)
		close_descriptor(lock);
	release_opened();
}

/* Processes of different releases may share memory, so this must never change. */
static off_t place_of(const struct rt_mapping *mapping, uintptr_t address)
{
	static const uint64_t key[2];
	uint64_t file[] = {mapping->device, mapping->inode}, digest[2];
	uint64_t offset = mapping->offset + (address - mapping->start);

	rt_siphash(key, file, sizeof(file), digest);
	return (off_t)((digest[0] & PLACE_MASK) + (offset & PLACE_MASK));
}

int rt_range_lock_hold(struct rt_range_lock *lock, const struct rt_mapping *mapping,
		       uintptr_t address, size_t length)
{
	struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = RT_RANGE_LOCK_END};
	int ret = lock->fd < 0 ? open_descriptor(lock) : 0;

	if (ret)
		return ret;
	if (mapping->sharing == RT_SHARING_SHARED) {
		range.l_start = place_of(mapping, address);
		range.l_len = (off_t)length;
	}
	while (fcntl(lock->fd, F_OFD_SETLKW, &range))
		if (errno != EINTR)
			return -errno;
	return 0;
}

void rt_range_lock_release(struct rt_range_lock *lock)
{
	struct flock everything = {.l_type = F_UNLCK, .l_whence = SEEK_SET};

	fcntl(lock->fd, F_OFD_SETLK, &everything);
}
