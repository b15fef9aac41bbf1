/* A waiter spins briefly, then leaves the rails to the keepers, which wake it when there is work.
 */
#include "prov/engine/wait.h"

#include <assert.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "prov/base/clock.h"
#include "prov/base/compiler.h"
#include "prov/engine/progress.h"

enum {
	EMPTY_POLLS_ALONE = 256,
	EMPTY_POLLS_CROWDED = 2,
};

#define SPIN_TIME (100 * RT_MICROSECOND)

/* A yield that takes this long let another thread run. */
#define CROWDED_YIELD (2 * RT_MICROSECOND)

/*
 * With more busy processes than processors, the peer that would answer may be waiting for this
 * one. Counted by thread, so that an idle endpoint does not slow a busy one polled in turn.
 */
void rt_watch_pace(bool found_work)
{
	static _Thread_local struct {
		unsigned int empty_polls;
		bool crowded;
	} thread;
	uint64_t start;

	if (found_work) {
		thread.empty_polls = 0;
		return;
	}
	if (++thread.empty_polls < (thread.crowded ? EMPTY_POLLS_CROWDED : EMPTY_POLLS_ALONE))
		return;
	start = rt_now();
	sched_yield();
	thread.crowded = rt_now() - start > CROWDED_YIELD;
	thread.empty_polls = 0;
}

static RT_INLINE bool drive(struct rt_watch *watch)
{
	struct rt_roster *roster = atomic_load(&watch->driven);
	size_t events = 0;

	/* A thread that holds the roster is driving these same engines. */
	if (watch->serialised || rt_lock_try(&roster->lock)) {
		for (size_t i = 0; i < roster->count; i++)
			events += rt_progress(roster->engines[i]);
		if (!watch->serialised)
			rt_unlock(&roster->lock);
	}
	rt_watch_pace(events);
	return events;
}

void rt_watch_progress(struct rt_watch *watch)
{
	drive(watch);
}

static bool hand_over(struct rt_watch *watch)
{
	struct rt_roster *roster = atomic_load(&watch->driven);
	bool idle = true;

	rt_lock(&roster->lock);
	for (size_t i = 0; i < roster->count && idle; i++)
		idle = rt_progress_hand_over(roster->engines[i]);
	rt_unlock(&roster->lock);
	return idle;
}

static void sleep_once(struct rt_watch *watch, rt_ready *ready, void *argument, uint64_t deadline)
{
	struct timespec until = rt_timespec(deadline);
	uint64_t generation;

	/* Announced before the checks, so that whatever they miss is notified. */
	pthread_mutex_lock(&watch->lock);
	generation = watch->generation;
	atomic_fetch_add(&watch->sleepers, 1);
	pthread_mutex_unlock(&watch->lock);

	if (hand_over(watch) && !ready(argument)) {
		pthread_mutex_lock(&watch->lock);
		if (generation == watch->generation)
			pthread_cond_clockwait(&watch->changed, &watch->lock, CLOCK_MONOTONIC,
					       &until);
		pthread_mutex_unlock(&watch->lock);
	}
	atomic_fetch_sub(&watch->sleepers, 1);
}

bool rt_watch_wait(struct rt_watch *watch, rt_ready *ready, void *argument, uint64_t deadline)
{
	uint64_t last_work = rt_now();

	assert(!rt_on_progress_thread);
	for (;;) {
		bool worked = drive(watch);
		uint64_t now;

		if (ready(argument))
			return true;
		now = rt_now();
		if (now >= deadline)
			return false;
		if (worked)
			last_work = now;
		else if (now - last_work > SPIN_TIME)
			sleep_once(watch, ready, argument, deadline);
	}
}

bool rt_watch_arm(struct rt_watch *watch, rt_ready *ready, void *argument)
{
	eventfd_t ignored;

	eventfd_read(watch->fd, &ignored);
	atomic_store(&watch->fd_armed, true);
	return hand_over(watch) && !ready(argument);
}
