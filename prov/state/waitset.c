/* Opening a wait set, and waking those who sleep on it. */
#include "prov/state/waitset.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "prov/base/compiler.h"

static void init_condition(struct rt_waitset *waitset)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&waitset->changed, &attributes);
	pthread_condattr_destroy(&attributes);
}

/* Reading the parent's descriptor would take the parent's wake-ups. */
static void detach_from_parent(struct rt_process_hook *hook)
{
	struct rt_waitset *waitset = rt_container(hook, struct rt_waitset, hook);
	int fd;

	rt_engine_set_forget(&waitset->engine_set);
	waitset->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	init_condition(waitset);
	atomic_store(&waitset->sleepers, 0);
	if (waitset->fd < 0)
		return;
	close(waitset->fd);
	fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (fd == waitset->fd)
		return;
	waitset->fd = dup3(fd, waitset->fd, O_CLOEXEC);
	close(fd);
}

int rt_waitset_open(struct rt_waitset *waitset, bool with_fd)
{
	static const struct rt_process_ops ops = {.in_child = detach_from_parent};

	*waitset = (struct rt_waitset){
		.driven = &waitset->engine_set,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fd = with_fd ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1,
	};
	if (with_fd && waitset->fd < 0)
		return -errno;
	init_condition(waitset);
	rt_process_add(&waitset->hook, &ops);
	return 0;
}

void rt_waitset_close(struct rt_waitset *waitset)
{
	rt_process_remove(&waitset->hook);
	if (waitset->fd >= 0)
		close(waitset->fd);
	rt_engine_set_clear(&waitset->engine_set);
}

RT_NOINLINE void rt_waitset_wake(struct rt_waitset *waitset)
{
	if (atomic_exchange(&waitset->fd_armed, false))
		eventfd_write(waitset->fd, 1);
	pthread_mutex_lock(&waitset->lock);
	waitset->generation++;
	pthread_cond_broadcast(&waitset->changed);
	pthread_mutex_unlock(&waitset->lock);
}
