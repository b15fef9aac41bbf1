/* The progress thread's loop, and starting and stopping it. */
#include "prov/engine/thread.h"

#include <assert.h>
#include <errno.h>
#include <link.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/engine/progress.h"
#include "prov/state/engine.h"

/* It takes up to two ticks to see that the application has gone. */
#define ALERT_TICK (400 * RT_MICROSECOND)
#define IDLE_TICK (2 * RT_MILLISECOND)
/* Staying alert for a while saves a busy application a system call for each alert. */
#define ALERT_TIME (10 * RT_MILLISECOND)
/* The lock is not fair, so a busy progress thread must pause to let a waiting call have it. */
#define YIELD_TIME (20 * RT_MICROSECOND)

/* Ample for the core providers and a GPU's driver. The default is `ulimit -s`, often gigabytes. */
#define STACK_SIZE ((size_t)2 << 20)

static atomic_bool halted;

void rt_thread_halt_all(void)
{
	atomic_store(&halted, true);
}

static void sleep_on_timer(struct rt_progress_thread *thread)
{
	struct pollfd fds[] = {{thread->wake_fd, POLLIN, 0}, {thread->timer_fd, POLLIN, 0}};
	eventfd_t ignored;

	rt_thread_set_timer(thread, IDLE_TICK);
	poll(fds, RT_COUNT(fds), -1);
	if (fds[0].revents)
		eventfd_read(thread->wake_fd, &ignored);
}

static void sleep_on(struct rt_engine *engine, size_t rail_count, uint64_t duration)
{
	struct pollfd fds[1 + RT_RAILS_MAX * RT_RAIL_FDS_MAX] = {
		{engine->thread.wake_fd, POLLIN, 0}};
	struct timespec timeout = rt_timespec(duration);
	nfds_t count = 1;
	eventfd_t ignored;

	for (size_t i = 0; i < rail_count; i++)
		for (size_t j = 0; j < engine->rails.all[i]->fd_count; j++)
			fds[count++] = (struct pollfd){engine->rails.all[i]->fds[j], POLLIN, 0};
	ppoll(fds, count, duration == RT_NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents)
		eventfd_read(engine->thread.wake_fd, &ignored);
}

static void stand_by(struct rt_engine *engine, uint64_t *alert_until)
{
	struct rt_progress_thread *thread = &engine->thread;
	uint64_t now = rt_now();

	/* The state comes first: an alert that this misses then sees it, and wakes the thread. */
	atomic_store(&thread->state, now < *alert_until ? RT_THREAD_ALERT : RT_THREAD_IDLE);
	if (atomic_exchange(&thread->alerted, false)) {
		*alert_until = now + ALERT_TIME;
		atomic_store(&thread->state, RT_THREAD_ALERT);
	}
	atomic_store_explicit(&thread->housekeeping_due, true, memory_order_relaxed);
	if (atomic_exchange(&thread->one_tick_due, false) || now < *alert_until)
		sleep_on(engine, 0, ALERT_TICK);
	else
		sleep_on_timer(thread);
}

static uint64_t time_to_sleep(struct rt_engine *engine)
{
	uint64_t deadline = rt_progress_deadline(engine), now = rt_now();

	if (rt_progress_must_retry(engine))
		return ALERT_TICK;
	if (deadline == RT_NEVER)
		return RT_NEVER;
	return deadline > now ? deadline - now : 0;
}

static bool arm_rails(struct rt_engine *engine)
{
	rt_assert_held(&engine->lock);
	assert(rt_on_progress_thread);
	for (size_t i = 0; i < engine->rails.count; i++)
		if (!engine->rails.all[i]->ops->arm(engine->rails.all[i]))
			return false;
	return true;
}

/* Returns true if a rail would not arm although it had nothing to deliver. */
static bool take_over(struct rt_engine *engine, bool was_refused)
{
	struct rt_progress_thread *thread = &engine->thread;
	bool worked, armed, awaited;
	uint64_t duration;

	rt_lock(&engine->lock);
	atomic_store(&thread->state, RT_THREAD_ALERT);
	worked = rt_progress_in_background(engine);
	armed = !worked && arm_rails(engine);
	duration = time_to_sleep(engine);
	atomic_store(&thread->alerted, false);
	atomic_store(&thread->state, armed ? RT_THREAD_ARMED : RT_THREAD_ALERT);
	awaited = rt_lock_is_awaited(&engine->lock);
	rt_unlock(&engine->lock);

	if (armed)
		sleep_on(engine, engine->rails.count, duration);
	else if (awaited)
		sleep_on(engine, 0, YIELD_TIME);
	else if (!worked && was_refused)
		sleep_on(engine, 0, ALERT_TICK);
	return !worked && !armed;
}

static void *run(void *argument)
{
	struct rt_engine *engine = argument;
	struct rt_progress_thread *thread = &engine->thread;
	uint64_t alert_until = 0;
	bool refused = false;

	rt_on_progress_thread = true;
	pthread_setname_np(pthread_self(), "ratchet");
	while (!atomic_load(&thread->stopping) && !atomic_load(&halted)) {
		if (atomic_exchange(&thread->application_polled, false))
			stand_by(engine, &alert_until);
		else
			refused = take_over(engine, refused);
	}
	return NULL;
}

/* Near the best NIC, if the application is bound anywhere near it. */
static void place(const struct rt_engine *engine)
{
	const struct rt_plan *plan = engine->options.plan;
	cpu_set_t processors;

	if (plan->rail_count && !sched_getaffinity(0, sizeof(processors), &processors) &&
	    rt_locality_narrow(&plan->candidates->locality, &processors))
		pthread_setaffinity_np(engine->thread.id, sizeof(processors), &processors);
}

static void close_files(struct rt_progress_thread *thread)
{
	close(thread->wake_fd);
	close(thread->timer_fd);
	thread->wake_fd = thread->timer_fd = -1;
}

static int add_thread_locals(struct dl_phdr_info *object, size_t size, void *total)
{
	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		if (object->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)total +=
				object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
	return 0;
}

static int start_thread(struct rt_engine *engine)
{
	size_t stack_size = STACK_SIZE;
	pthread_attr_t attributes;
	sigset_t all, previous;
	int ret;

	/*
	 * They are carved from the stack, and a Fortran program's threadprivate arrays are among
	 * them.
	 */
	dl_iterate_phdr(add_thread_locals, &stack_size);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, stack_size);

	/* The thread inherits this mask, and so takes none of the application's signals. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	ret = pthread_create(&engine->thread.id, &attributes, run, engine);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	if (ret)
		rt_tell_user("cannot start an endpoint's thread: %s; see ulimit -u and -v",
			     strerror(ret));
	/* To the application, -FI_EAGAIN would mean that progress will help. */
	return ret == EAGAIN ? -FI_ENOMEM : -ret;
}

int rt_thread_start(struct rt_engine *engine)
{
	struct rt_progress_thread *thread = &engine->thread;
	int ret;

	thread->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (thread->wake_fd < 0)
		return -errno;
	thread->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (thread->timer_fd < 0) {
		ret = -errno;
		close_files(thread);
		return ret;
	}

	ret = start_thread(engine);
	if (ret) {
		close_files(thread);
		return ret;
	}
	place(engine);
	return 0;
}

void rt_thread_stop(struct rt_engine *engine)
{
	struct rt_progress_thread *thread = &engine->thread;

	assert(!rt_on_progress_thread);
	atomic_store(&thread->stopping, true);
	eventfd_write(thread->wake_fd, 1);
	pthread_join(thread->id, NULL);

	/* A thread that is closing a region may still alert it. */
	rt_lock(&engine->lock);
	close_files(thread);
	rt_unlock(&engine->lock);
}
