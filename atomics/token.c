/*
 * A token is a random offset at which its owner holds a record lock on an eventfd, as range_lock.c
 * does at lower offsets. The kernel ends that lock only when every thread of the owner has stopped
 * running.
 */
#include "atomics/token.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

#include "atomics/range_lock.h"
#include "prov/base/lock.h"

_Atomic uint64_t rt_own_token;

/* Guards the making of the token. */
static struct rt_lock lock;
static int token_fd = -1;

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

/* A child's copy of the descriptor would keep its parent's token alive. */
static void start_child(void)
{
	if (token_fd >= 0)
		close(token_fd);
	token_fd = -1;
	atomic_store(&rt_own_token, 0);
	release();
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(hold, release, start_child);
}

static struct flock byte_at(uint64_t token)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t)token, .l_len = 1};
}

static uint64_t lock_a_byte(void)
{
	struct flock byte;
	uint64_t token;

	if (token_fd < 0)
		token_fd = eventfd(0, EFD_CLOEXEC);
	if (token_fd < 0 || getentropy(&token, sizeof(token)))
		return 0;
	token = RT_RANGE_LOCK_END + token % (INT64_MAX - RT_RANGE_LOCK_END);
	byte = byte_at(token);
	return fcntl(token_fd, F_OFD_SETLK, &byte) ? 0 : token;
}

uint64_t rt_token_make(void)
{
	uint64_t token;
	int error;

	hold();
	token = rt_own_token ? rt_own_token : lock_a_byte();
	error = errno;
	atomic_store(&rt_own_token, token);
	release();
	errno = error;
	return token;
}

/* An application's stray store may leave any number in a lock, which is then nobody's. */
bool rt_token_is_alive(uint64_t token)
{
	struct flock byte = byte_at(token);

	if (token < RT_RANGE_LOCK_END || token >= INT64_MAX)
		return false;
	return token == rt_own_token || fcntl(token_fd, F_OFD_GETLK, &byte) ||
	       byte.l_type != F_UNLCK;
}
