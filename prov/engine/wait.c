/*
 * A waiter spins briefly, then leaves the rails to the progress threads, which wake it when there
 * is work.
 */
#include "prov/engine/wait.h"

#include <assert.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "prov/base/clock.h"
#include "prov/base/compiler.h"
#include "prov/engine/progress.h"
#include "prov/state/trace.h"

enum {
	EMPTY_POLLS_ALONE = 256,
	EMPTY_POLLS_CROWDED = 2,
	/* A longer wait is for a copy, which may be running on this core's other thread. */
	EMPTY_POLLS_BEFORE_PAUSES = 32,
};

#define SPIN_TIME (100 * RT_MICROSECOND)

/* A yield that takes this long let another thread run. */
#define CROWDED_YIELD (2 * RT_MICROSECOND)

/*
 * With more busy processes than processors, the peer that would answer may be waiting for this
 * one. Counted by thread, so that an idle endpoint does not slow a busy one polled in turn.
 */
void rt_waitset_pace(bool found_work)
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
	if (thread.empty_polls >= EMPTY_POLLS_BEFORE_PAUSES)
		rt_pause();
	if (++thread.empty_polls < (thread.crowded ? EMPTY_POLLS_CROWDED : EMPTY_POLLS_ALONE))
		return;
	start = rt_now();
	sched_yield();
	thread.crowded = rt_now() - start > CROWDED_YIELD;
	thread.empty_polls = 0;
}

static RT_NOINLINE size_t drive_each(struct rt_engine_set *engine_set, bool is_serialised)
{
	size_t events = 0;

	/* A thread that holds the engine set's lock is driving these same engines. */
	if (!is_serialised && !rt_lock_try(&engine_set->lock))
		return 0;
	for (size_t i = 0; i < engine_set->count; i++)
		events += rt_progress(engine_set->engines[i]);
	if (!is_serialised)
		rt_unlock(&engine_set->lock);
	return events;
}

static RT_INLINE bool drive(struct rt_waitset *waitset, bool has_news)
{
	struct rt_engine_set *engine_set = atomic_load(&waitset->driven);
	size_t events = waitset->serialised && engine_set->count == 1
				? rt_progress(*engine_set->engines)
				: drive_each(engine_set, waitset->serialised);

	rt_waitset_pace(events || has_news);
	return events;
}

void rt_waitset_progress(struct rt_waitset *waitset, bool has_news)
{
	drive(waitset, has_news);
}

RT_COLD void rt_waitset_show_traces(struct rt_waitset *waitset)
{
	struct rt_engine_set *engine_set = atomic_load(&waitset->driven);

	atomic_store(&waitset->has_unseen, false);
	rt_lock(&engine_set->lock);
	for (size_t i = 0; i < engine_set->count; i++) {
		struct rt_engine *engine = engine_set->engines[i];

		rt_lock(&engine->lock);
		if (engine->started && engine->trace)
			rt_trace_see(engine->trace);
		rt_unlock(&engine->lock);
	}
	rt_unlock(&engine_set->lock);
}

static bool hand_over(struct rt_waitset *waitset)
{
	struct rt_engine_set *engine_set = atomic_load(&waitset->driven);
	bool idle = true;

	rt_lock(&engine_set->lock);
	for (size_t i = 0; i < engine_set->count && idle; i++) {
		idle = rt_progress_hand_over(engine_set->engines[i]);
		if (engine_set->engines[i]->options.trace_folder)
			atomic_store(&waitset->has_unseen, true);
	}
	rt_unlock(&engine_set->lock);
	return idle;
}

static void sleep_once(struct rt_waitset *waitset, rt_ready *ready, void *argument,
		       uint64_t deadline)
{
	struct timespec until = rt_timespec(deadline);
	uint64_t generation;

	/* Announced before the checks, so that whatever they miss is notified. */
	pthread_mutex_lock(&waitset->lock);
	generation = waitset->generation;
	atomic_fetch_add(&waitset->sleepers, 1);
	pthread_mutex_unlock(&waitset->lock);

	if (hand_over(waitset) && !ready(argument)) {
		pthread_mutex_lock(&waitset->lock);
		if (generation == waitset->generation)
			pthread_cond_timedwait(&waitset->changed, &waitset->lock, &until);
		pthread_mutex_unlock(&waitset->lock);
	}
	atomic_fetch_sub(&waitset->sleepers, 1);
}

bool rt_waitset_wait(struct rt_waitset *waitset, rt_ready *ready, void *argument, uint64_t deadline)
{
	uint64_t last_work = rt_now();

	assert(!rt_on_progress_thread);
	for (;;) {
		bool worked = drive(waitset, false);
		uint64_t now;

		if (ready(argument)) {
			rt_waitset_after_read(waitset);
			return true;
		}
		now = rt_now();
		if (now >= deadline) {
			rt_waitset_after_read(waitset);
			return false;
		}
		if (worked)
			last_work = now;
		else if (now - last_work > SPIN_TIME)
			sleep_once(waitset, ready, argument, deadline);
	}
}

bool rt_waitset_arm(struct rt_waitset *waitset, rt_ready *ready, void *argument)
{
	eventfd_t ignored;

	eventfd_read(waitset->fd, &ignored);
	atomic_store(&waitset->fd_armed, true);
	return hand_over(waitset) && !ready(argument);
}
