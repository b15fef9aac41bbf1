/* The progress thread's loop, and starting and stopping it. */
#include "prov/engine/thread.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "prov/base/spawn.h"
#include "prov/engine/progress.h"
#include "prov/state/engine.h"

#define IDLE_TICK (2 * RT_MILLISECOND)
/* Staying alert for a while saves a busy application a system call for each alert. */
#define ALERT_TIME (10 * RT_MILLISECOND)
/* The lock is not fair, so a busy progress thread must pause to let a waiting call have it. */
#define YIELD_TIME (20 * RT_MICROSECOND)

/* After a few nudges that brought no work it ignores them, or they would slow a polling target. */
#define IDLE_NUDGES_MAX 3
#define NUDGE_MUTE_TIME (5 * RT_MILLISECOND)
/* The shortest that Linux grants. A thread with a shorter slice preempts when it wakes. */
#define TIME_SLICE (100 * RT_MICROSECOND)

/* The most that an exit waits for the threads to leave the rails. */
#define HALT_TIME (100 * RT_MILLISECOND)

/* The thread's own. */
struct loop_state {
	uint64_t muted_until;
	unsigned int idle_nudges;
	bool was_nudged;
	/* At the last try, a rail would not arm although it had nothing to deliver. */
	bool was_refused;
};

static atomic_bool halted;
/* The threads that are inside the rails. */
static atomic_uint passes;

static void forget_passes(void)
{
	atomic_store(&passes, 0);
}

/* A forked child has none of the threads. */
static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(NULL, NULL, forget_passes);
}

void rt_thread_halt_all(void)
{
	uint64_t deadline = rt_now() + HALT_TIME;

	atomic_store(&halted, true);
	/* A thread that the exit has caught behind a lock never leaves its pass. */
	while (atomic_load(&passes) && rt_now() < deadline)
		sched_yield();
}

/*
 * Sleeps beside an application that may be polling, until it is time to look or a peer nudges. The
 * application may put off a tick that is not firm.
 */
static void sleep_for_tick(struct rt_engine *engine, struct loop_state *loop, uint64_t now,
			   uint64_t tick, bool is_firm)
{
	struct rt_progress_thread *thread = &engine->thread;
	struct pollfd fds[2 + RT_NUDGE_KINDS] = {{thread->wake_fd, POLLIN, 0},
						 {is_firm ? -1 : thread->timer_fd, POLLIN, 0}};
	bool is_muted = now < loop->muted_until;
	struct timespec timeout = rt_timespec(is_firm ? tick : NUDGE_MUTE_TIME);
	eventfd_t ignored;

	for (enum rt_nudge_kind kind = 0; kind < RT_NUDGE_KINDS; kind++)
		fds[2 + kind] = (struct pollfd){
			is_muted ? -1 : engine->nudge_sockets.listeners[kind], POLLIN, 0};
	if (!is_firm)
		rt_thread_set_timer(thread, tick);
	ppoll(fds, RT_COUNT(fds), is_firm || is_muted ? &timeout : NULL, NULL);
	if (fds[0].revents)
		eventfd_read(thread->wake_fd, &ignored);
	for (enum rt_nudge_kind kind = 0; kind < RT_NUDGE_KINDS; kind++) {
		if (!fds[2 + kind].revents)
			continue;
		loop->idle_nudges++;
		loop->was_nudged |=
			rt_nudge_take(&engine->nudge_sockets, kind, &engine->address.secret);
	}
	if (loop->idle_nudges > IDLE_NUDGES_MAX) {
		loop->idle_nudges = 0;
		loop->muted_until = rt_now() + NUDGE_MUTE_TIME;
	}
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

static void stand_by(struct rt_engine *engine, struct loop_state *loop)
{
	struct rt_progress_thread *thread = &engine->thread;
	uint64_t now = rt_now();
	bool is_alert = now < atomic_load(&thread->alert_until), is_firm;

	/* The state comes first: an alert that this misses then sees it, and wakes the thread. */
	atomic_store(&thread->state, is_alert ? RT_THREAD_ALERT : RT_THREAD_IDLE);
	if (atomic_exchange(&thread->alerted, false)) {
		is_alert = true;
		atomic_store(&thread->alert_until, now + ALERT_TIME);
		atomic_store(&thread->state, RT_THREAD_ALERT);
	}
	atomic_store_explicit(&thread->housekeeping_due, true, memory_order_relaxed);
	is_firm = atomic_exchange(&thread->one_tick_due, false);
	sleep_for_tick(engine, loop, now, is_alert || is_firm ? RT_ALERT_TICK : IDLE_TICK, is_firm);
}

static uint64_t time_to_sleep(struct rt_engine *engine)
{
	uint64_t now = rt_now();
	uint64_t deadline =
		rt_progress_must_retry(engine) ? now + RT_ALERT_TICK : rt_progress_deadline(engine);

	engine->thread.sleeps_until = deadline;
	if (deadline == RT_NEVER)
		return RT_NEVER;
	return deadline > now ? deadline - now : 0;
}

static void take_over(struct rt_engine *engine, struct loop_state *loop)
{
	struct rt_progress_thread *thread = &engine->thread;
	bool worked, armed, awaited;
	uint64_t duration;

	/* The count comes first: a halt that this misses then sees it. */
	atomic_fetch_add(&passes, 1);
	if (atomic_load(&halted)) {
		atomic_fetch_sub(&passes, 1);
		return;
	}
	rt_lock(&engine->lock);
	atomic_store(&thread->state, RT_THREAD_ALERT);
	worked = rt_progress_in_background(engine);
	armed = !worked && rt_progress_arm(engine);
	duration = time_to_sleep(engine);
	atomic_store(&thread->alerted, false);
	atomic_store(&thread->state, armed ? RT_THREAD_ARMED : RT_THREAD_ALERT);
	awaited = rt_lock_is_awaited(&engine->lock);
	rt_unlock(&engine->lock);
	atomic_fetch_sub(&passes, 1);

	if (armed)
		sleep_on(engine, engine->rails.count, duration);
	else if (awaited)
		sleep_on(engine, 0, YIELD_TIME);
	else if (!worked && loop->was_refused)
		sleep_on(engine, 0, RT_ALERT_TICK);
	loop->was_refused = !worked && !armed;
	loop->was_nudged = false;
	if (worked)
		loop->idle_nudges = 0;
}

/* Launchers bind a rank to one core, which its thread must then take from it at once. */
static void ask_for_short_slices(void)
{
	/* The first version of the kernel's struct sched_attr, which old C libraries lack. */
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = {0};

	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER)
		return;
	attributes.runtime = TIME_SLICE;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* The list must outlast the thread's stack frames, and the presence outlasts the thread. */
static void show_presence(struct rt_presence *presence)
{
	static _Thread_local struct robust_list_head head;
	static _Thread_local struct robust_list entry;

	head.list.next = &entry;
	entry.next = &head.list;
	head.futex_offset = (long)((uintptr_t)&presence->thread - (uintptr_t)&entry);
	atomic_store(&presence->thread, (uint32_t)syscall(SYS_gettid));
	syscall(SYS_set_robust_list, &head, sizeof(head));
}

struct startup {
	struct rt_engine *engine;
	sem_t is_present;
};

static void *run(void *argument)
{
	struct startup *startup = argument;
	struct rt_engine *engine = startup->engine;
	struct rt_progress_thread *thread = &engine->thread;
	struct loop_state loop = {0};

	rt_on_progress_thread = true;
	pthread_setname_np(pthread_self(), "ratchet");
	if (engine->options.background == RT_APPLY_ALL)
		ask_for_short_slices();
	if (engine->rails.count && engine->rails.all[0]->presence)
		show_presence(engine->rails.all[0]->presence);
	sem_post(&startup->is_present);
	while (!atomic_load(&thread->stopping)) {
		/* It does not end, since nobody may be left to join it. */
		if (atomic_load(&halted))
			sleep_on(engine, 0, RT_NEVER);
		else if (atomic_exchange(&thread->application_polled, false) && !loop.was_nudged)
			stand_by(engine, &loop);
		else
			take_over(engine, &loop);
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

/* Until the thread has shown its presence, peers would not see this process's death. */
static int spawn(struct rt_engine *engine)
{
	struct startup startup = {.engine = engine};
	int ret;

	sem_init(&startup.is_present, 0, 0);
	ret = rt_spawn(&engine->thread.id, run, &startup);
	while (!ret && sem_wait(&startup.is_present))
		continue;
	sem_destroy(&startup.is_present);
	return ret;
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

	ret = spawn(engine);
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
