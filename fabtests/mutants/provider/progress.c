/* Serves a domain's sockets, and lets threads sleep until there is something to see. */
#include "fabtests/mutants/provider/mutant.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

enum {
	EVENT_BATCH = 64,
	MILLISECOND = 1000000
};

/* Each sleeper has its own bell, so that none can consume another's wakeup. */
struct waiter {
	LIST_ENTRY(waiter) link;
	int bell;
};

void progress_run(struct domain *domain)
{
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(domain->poller, events, EVENT_BATCH, 0);

	for (int i = 0; i < count; i++)
		channel_serve(events[i].data.ptr, events[i].events);
}

void progress_wake(struct domain *domain)
{
	for (struct waiter *waiter = LIST_FIRST(&domain->waiters); waiter;
	     waiter = LIST_NEXT(waiter, link))
		eventfd_write(waiter->bell, 1);
}

static int64_t nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

/* A negative timeout, or deadline, never expires. */
int64_t progress_deadline(int timeout)
{
	return timeout < 0 ? -1 : nanoseconds() + (int64_t)timeout * MILLISECOND;
}

/* Drops the lock while it sleeps. Returns false, without sleeping, once the deadline is past. */
bool progress_sleep(struct domain *domain, int64_t deadline)
{
	struct pollfd watched[2] = {{.fd = domain->poller, .events = POLLIN}, {.events = POLLIN}};
	struct waiter waiter;
	int timeout = -1;

	if (deadline >= 0) {
		int64_t left = deadline - nanoseconds();

		if (left <= 0)
			return false;
		timeout = (int)((left + MILLISECOND - 1) / MILLISECOND);
	}
	waiter.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	watched[1].fd = waiter.bell;
	LIST_INSERT_HEAD(&domain->waiters, &waiter, link);
	pthread_mutex_unlock(&domain->lock);
	poll(watched, 2, waiter.bell < 0 ? 1 : timeout);
	pthread_mutex_lock(&domain->lock);
	LIST_REMOVE(&waiter, link);
	if (waiter.bell >= 0)
		close(waiter.bell);
	return true;
}

void *progress_thread(void *argument)
{
	struct domain *domain = argument;

	pthread_mutex_lock(&domain->lock);
	while (!domain->closing) {
		progress_run(domain);
		progress_sleep(domain, -1);
	}
	pthread_mutex_unlock(&domain->lock);
	return NULL;
}
