/* The progress loop. */
#include "prov/engine/progress.h"

#include <assert.h>

#include "prov/coll/task.h"
#include "prov/conn/lateness.h"
#include "prov/conn/link.h"
#include "prov/device/gpu_queue.h"
#include "prov/engine/dispatch.h"
#include "prov/engine/teardown.h"
#include "prov/engine/timeout.h"
#include "prov/proto/flush.h"
#include "prov/rail/local/local.h"
#include "prov/state/trace.h"
#include "prov/wireup/connect.h"

enum {
	PASSES_BETWEEN_CLOCK_READS = 16,
	/* A rail whose poll is a system call is polled less once it has been empty this often. */
	EMPTY_POLLS_BEFORE_BACKOFF = 1024,
	BACKOFF_PASSES = 32,
	/* Housekeeping takes at most this part of the time, where system calls are slow. */
	HOUSEKEEPING_DUTY = 128,
	/* So many polls, each within DENSE_GAP of the last, show an application that is waiting. */
	DENSE_POLLS = 8,
};

#define DENSE_GAP (50 * RT_MICROSECOND)
#define HOUSEKEEPING_INTERVAL_MIN (500 * RT_MICROSECOND)
#define HOUSEKEEPING_INTERVAL_MAX (8 * RT_MILLISECOND)

void rt_progress_init(struct rt_engine *engine)
{
	rt_list_init(&engine->pending.unflushed);
	rt_list_init(&engine->pending.holding);
	rt_list_init(&engine->pending.failing);
	rt_list_init(&engine->pending.monitored);
	rt_list_init(&engine->pending.awaited);
	rt_list_init(&engine->pending.retries);
	engine->progress.housekeeping_interval = HOUSEKEEPING_INTERVAL_MIN;
}

static RT_INLINE bool is_housekeeping_due(struct rt_engine *engine)
{
	atomic_bool *asked = &engine->thread.housekeeping_due;
	uint64_t now;

	if ((engine->wireup.connecting_count && rt_now() < engine->wireup.eager_until) ||
	    !rt_list_empty(&engine->pending.failing))
		return true;
	if (engine->progress.passes % PASSES_BETWEEN_CLOCK_READS &&
	    !atomic_load_explicit(asked, memory_order_relaxed))
		return false;

	atomic_store_explicit(asked, false, memory_order_relaxed);
	now = rt_now();
	if (!rt_list_empty(&engine->pending.awaited))
		rt_lateness_check(engine, now);
	rt_thread_postpone(&engine->thread, now, engine->progress.housekeeping_interval);
	return now >= engine->progress.next_housekeeping;
}

/* The interval grows slowly, since one slow round may only have been preempted. */
static size_t housekeep_rails(struct rt_engine *engine)
{
	uint64_t start = rt_now(), affordable;
	size_t events = 0;

	for (size_t i = 0; i < engine->rails.count; i++)
		events += engine->rails.all[i]->ops->housekeep(engine->rails.all[i]);
	affordable = rt_min(HOUSEKEEPING_DUTY * (rt_now() - start),
			    engine->progress.housekeeping_interval / 8 * 9);
	if (!events)
		engine->progress.housekeeping_interval = rt_max(
			HOUSEKEEPING_INTERVAL_MIN, rt_min(affordable, HOUSEKEEPING_INTERVAL_MAX));
	engine->progress.next_housekeeping = start + engine->progress.housekeeping_interval;
	return events;
}

static bool is_worth_polling(const struct rt_engine *engine, const struct rt_rail *rail)
{
	if (!rail->link_count)
		return false;
	return rail->empty_polls < EMPTY_POLLS_BEFORE_BACKOFF ||
	       engine->progress.passes % BACKOFF_PASSES == 0 ||
	       (rail == engine->rails.recent &&
		!(engine->rails.local && engine->rails.local->link_count));
}

static RT_NOINLINE size_t poll_networks(struct rt_engine *engine, bool polls_all)
{
	size_t total = 0;

	for (size_t i = !!engine->rails.local; i < engine->rails.count; i++) {
		struct rt_rail *rail = engine->rails.all[i];
		size_t events;

		if (!polls_all && !is_worth_polling(engine, rail))
			continue;
		events = rail->ops->poll(rail);
		rail->polls++;
		rt_flush_all(engine);
		rail->empty_polls = events ? 0 : rail->empty_polls + 1;
		if (events)
			engine->rails.recent = rail;
		total += events;
	}
	return total;
}

static RT_INLINE size_t poll_rails(struct rt_engine *engine, bool housekeep)
{
	size_t total = housekeep ? housekeep_rails(engine) : 0;

	if (engine->rails.local) {
		total += rt_local_poll(engine->rails.local);
		rt_flush_all(engine);
	}
	if (housekeep || engine->rails.recent)
		total += poll_networks(engine, housekeep);
	return total;
}

static RT_NOINLINE size_t drive_devices(struct rt_engine *engine)
{
	size_t events = rt_links_close_ended(engine);

	rt_retry_all(engine);
	events += rt_gpu_queues_progress(engine);
	rt_flush_all(engine);
	return events;
}

static bool has_device_work(const struct rt_engine *engine)
{
	return engine->async_ops.count || !rt_list_empty(&engine->pending.retries) ||
	       !rt_list_empty(&engine->wireup.ended_links);
}

static bool has_task_work(const struct rt_engine *engine)
{
	return !rt_list_empty(&engine->tasks.due) || !rt_list_empty(&engine->tasks.failed_groups);
}

static bool is_quiet(const struct rt_engine *engine)
{
	return engine->started && !engine->trace && !engine->wireup.connecting_count &&
	       rt_list_empty(&engine->pending.holding) && rt_list_empty(&engine->pending.failing) &&
	       !has_device_work(engine) && !has_task_work(engine);
}

static RT_NOINLINE size_t finish_pass(struct rt_engine *engine)
{
	size_t events = has_device_work(engine) ? drive_devices(engine) : 0;

	if (!rt_list_empty(&engine->pending.failing))
		events += rt_peer_reap(engine);
	if (has_task_work(engine))
		events += rt_tasks_advance(engine);
	engine->progress.is_quiet = is_quiet(engine);
	return events;
}

static RT_INLINE size_t run_pass(struct rt_engine *engine, enum rt_apply_mode apply_mode,
				 bool housekeep)
{
	size_t events = 0;

	rt_assert_held(&engine->lock);
	assert(!rt_on_progress_thread || apply_mode == engine->options.background);
	engine->progress.apply_mode = apply_mode;
	engine->progress.passes++;
	if (apply_mode && !rt_list_empty(&engine->pending.holding))
		events = rt_dispatch_held(engine);
	rt_flush_all(engine);
	events += poll_rails(engine, housekeep);
	if (housekeep) {
		rt_connect_retry_due(engine);
		rt_timeouts_check(engine);
		rt_flush_all(engine);
	}
	return events + finish_pass(engine);
}

static RT_NOINLINE size_t run_housekeeping_pass(struct rt_engine *engine,
						enum rt_apply_mode apply_mode)
{
	return run_pass(engine, apply_mode, true);
}

static RT_NOINLINE size_t run_traced_pass(struct rt_engine *engine)
{
	size_t events;

	rt_trace_enter_poll(engine->trace);
	events = run_pass(engine, RT_APPLY_ALL, is_housekeeping_due(engine));
	rt_trace_leave(engine->trace, events);
	return events;
}

static bool is_sporadic(struct rt_progress_thread *thread)
{
	uint64_t now = rt_now();

	thread->dense_polls = now - thread->last_poll < DENSE_GAP ? thread->dense_polls + 1 : 0;
	thread->last_poll = now;
	return thread->dense_polls < DENSE_POLLS;
}

/*
 * An application that polls only now and then leaves the rails as it found them, so the progress
 * thread sleeps on and serves the next request at once.
 */
static RT_NOINLINE size_t run_pass_for_sleeper(struct rt_engine *engine)
{
	struct rt_progress_thread *thread = &engine->thread;
	bool may_sleep_on = engine->options.background == RT_APPLY_ALL && is_sporadic(thread);
	size_t events;

	if (!may_sleep_on)
		rt_thread_note_poll(thread);
	events = engine->trace ? run_traced_pass(engine)
			       : run_pass(engine, RT_APPLY_ALL, is_housekeeping_due(engine));
	if (may_sleep_on &&
	    !(rt_thread_is_armed(thread) && !rt_progress_must_retry(engine) &&
	      rt_progress_deadline(engine) >= thread->sleeps_until && rt_progress_arm(engine)))
		rt_thread_wake(thread);
	return events;
}

static RT_NOINLINE size_t run_full_pass(struct rt_engine *engine)
{
	assert(!rt_on_progress_thread);
	if (!engine->started)
		return 0;
	if (rt_thread_is_armed(&engine->thread))
		return run_pass_for_sleeper(engine);
	rt_thread_note_poll(&engine->thread);
	if (engine->trace)
		return run_traced_pass(engine);
	return is_housekeeping_due(engine) ? run_housekeeping_pass(engine, RT_APPLY_ALL)
					   : run_pass(engine, RT_APPLY_ALL, false);
}

/* Most passes leave out all that they know to be needless. */
static RT_INLINE size_t run_application_pass(struct rt_engine *engine)
{
	size_t events;

	if (!engine->progress.is_quiet ||
	    engine->progress.passes % PASSES_BETWEEN_CLOCK_READS == 0 ||
	    rt_thread_is_armed(&engine->thread) ||
	    atomic_load_explicit(&engine->thread.housekeeping_due, memory_order_relaxed))
		return run_full_pass(engine);
	rt_assert_held(&engine->lock);
	assert(!rt_on_progress_thread && is_quiet(engine));
	atomic_store_explicit(&engine->thread.application_polled, true, memory_order_relaxed);
	engine->progress.apply_mode = RT_APPLY_ALL;
	engine->progress.passes++;
	rt_flush_all(engine);
	events = poll_rails(engine, false);
	return engine->progress.is_quiet ? events : events + finish_pass(engine);
}

RT_NOINLINE size_t rt_progress_locked(struct rt_engine *engine)
{
	return run_application_pass(engine);
}

RT_HOT size_t rt_progress(struct rt_engine *engine)
{
	size_t events;

	if (!rt_lock_try(&engine->lock)) {
		/* If the holder is the progress thread, this tells it to step aside. */
		atomic_store_explicit(&engine->thread.application_polled, true,
				      memory_order_relaxed);
		if (engine->options.trace_folder)
			rt_trace_refuse_poll();
		return 0;
	}
	events = run_application_pass(engine);
	rt_unlock(&engine->lock);
	return events;
}

bool rt_progress_hand_over(struct rt_engine *engine)
{
	bool idle = true;

	rt_lock(&engine->lock);
	if (engine->started) {
		idle = !rt_progress_locked(engine);
		rt_thread_take_over(&engine->thread);
		if (engine->trace)
			rt_trace_sleep(engine->trace);
	}
	rt_unlock(&engine->lock);
	return idle;
}

static void wake_waiters(const struct rt_engine *engine)
{
	struct rt_waitset *waitsets[RT_WAITSETS_MAX];
	size_t count = rt_reports_waitsets(&engine->reports, waitsets);

	for (size_t i = 0; i < count; i++)
		rt_waitset_notify(waitsets[i]);
	if (engine->tasks.events)
		rt_waitset_notify(engine->tasks.events);
	rt_regions_wake_waiters(engine->options.regions);
}

size_t rt_progress_in_background(struct rt_engine *engine)
{
	size_t events = run_housekeeping_pass(engine, engine->options.background);

	if (!rt_list_empty(&engine->pending.holding) || !rt_list_empty(&engine->tasks.due))
		wake_waiters(engine);
	return events;
}

bool rt_progress_must_retry(struct rt_engine *engine)
{
	rt_assert_held(&engine->lock);
	rt_list_each(node, &engine->pending.failing)
		if (!rt_list_linked(
			    &rt_container(node, struct rt_peer, failing_node)->inbound.node))
			return true;
	if (engine->options.background)
		rt_list_each(node, &engine->pending.holding)
			if (!rt_container(node, struct rt_peer, inbound.node)->inbound.awaits_call)
				return true;
	return has_device_work(engine) || !rt_list_empty(&engine->pending.unflushed);
}

uint64_t rt_progress_deadline(const struct rt_engine *engine)
{
	uint64_t deadline =
		rt_list_empty(&engine->pending.monitored) ? RT_NEVER : engine->progress.next_tick;

	rt_assert_held(&engine->lock);
	if (!rt_list_empty(&engine->wireup.retrying))
		deadline = rt_min(deadline, engine->wireup.next_attempt);
	for (size_t i = 0; i < engine->rails.count; i++)
		deadline = rt_min(deadline, engine->rails.all[i]->next_housekeeping);
	return deadline;
}

bool rt_progress_arm(struct rt_engine *engine)
{
	rt_assert_held(&engine->lock);
	for (size_t i = 0; i < engine->rails.count; i++)
		if (!engine->rails.all[i]->ops->arm(engine->rails.all[i]))
			return false;
	return true;
}
