/* Opening a wait set, and waking those who sleep on it. */
#include "prov/state/waitset.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "prov/base/compiler.h"

/* Reading the parent's descriptor would take the parent's wake-ups. */
static void part_from_parent(struct rt_process_hook *hook)
{
	struct rt_watch *watch = rt_container(hook, struct rt_watch, hook);
	int fd;

	rt_roster_forget(&watch->roster);
	watch->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	watch->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	atomic_store(&watch->sleepers, 0);
	if (watch->fd < 0)
		return;
	close(watch->fd);
	fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (fd == watch->fd)
		return;
	watch->fd = dup3(fd, watch->fd, O_CLOEXEC);
	close(fd);
}

int rt_watch_open(struct rt_watch *watch, bool with_fd)
{
	static const struct rt_process_ops ops = {.in_child = part_from_parent};

	*watch = (struct rt_watch){
		.driven = &watch->roster,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.fd = with_fd ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1,
	};
	if (with_fd && watch->fd < 0)
		return -errno;
	rt_process_add(&watch->hook, &ops);
	return 0;
}

void rt_watch_close(struct rt_watch *watch)
{
	rt_process_remove(&watch->hook);
	if (watch->fd >= 0)
		close(watch->fd);
	rt_roster_clear(&watch->roster);
}

RT_APART void rt_watch_wake(struct rt_watch *watch)
{
	if (atomic_exchange(&watch->fd_armed, false))
		eventfd_write(watch->fd, 1);
	pthread_mutex_lock(&watch->lock);
	watch->generation++;
	pthread_cond_broadcast(&watch->changed);
	pthread_mutex_unlock(&watch->lock);
}
