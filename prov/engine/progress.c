/* The progress loop. */
#include "prov/engine/progress.h"

#include <assert.h>

#include "prov/coll/task.h"
#include "prov/conn/connect.h"
#include "prov/conn/link.h"
#include "prov/device/gpu_queue.h"
#include "prov/engine/dispatch.h"
#include "prov/engine/teardown.h"
#include "prov/engine/timeout.h"
#include "prov/proto/flush.h"
#include "prov/state/trace.h"

enum {
	PASSES_BETWEEN_CLOCK_READS = 16,
	/* A rail whose poll is a system call is polled less once it has been empty this often. */
	EMPTY_POLLS_BEFORE_BACKOFF = 1024,
	BACKOFF_PASSES = 32,
	/* Tending takes at most this part of the time, where system calls are slow. */
	TEND_DUTY = 128,
};

#define TEND_INTERVAL_MIN (500 * RT_MICROSECOND)
#define TEND_INTERVAL_MAX (8 * RT_MILLISECOND)

static RT_INLINE bool is_tend_due(struct rt_engine *engine)
{
	atomic_bool *asked = &engine->keeper.tend_due;
	uint64_t now;

	if ((engine->wireup.connecting_count && rt_now() < engine->wireup.eager_until) ||
	    !rt_list_empty(&engine->pending.failing))
		return true;
	if (engine->progress.passes % PASSES_BETWEEN_CLOCK_READS &&
	    !atomic_load_explicit(asked, memory_order_relaxed))
		return false;

	atomic_store_explicit(asked, false, memory_order_relaxed);
	now = rt_now();
	rt_keeper_delay(&engine->keeper, now, engine->progress.tend_interval);
	return now >= engine->progress.next_tend;
}

/* The interval grows slowly, since one slow round may only have been preempted. */
static size_t tend_rails(struct rt_engine *engine)
{
	uint64_t start = rt_now(), affordable;
	size_t events = 0;

	for (size_t i = 0; i < engine->rails.count; i++)
		events += engine->rails.all[i]->ops->tend(engine->rails.all[i]);
	affordable = rt_min(TEND_DUTY * (rt_now() - start), engine->progress.tend_interval / 8 * 9);
	if (!events)
		engine->progress.tend_interval =
			rt_max(TEND_INTERVAL_MIN, rt_min(affordable, TEND_INTERVAL_MAX));
	engine->progress.next_tend = start + engine->progress.tend_interval;
	return events;
}

static bool is_worth_polling(const struct rt_engine *engine, const struct rt_rail *rail)
{
	const struct rt_rail *first = engine->rails.all[0];

	if (!rail->slow_poll)
		return true;
	if (!rail->link_count)
		return false;
	return rail->empty_polls < EMPTY_POLLS_BEFORE_BACKOFF ||
	       engine->progress.passes % BACKOFF_PASSES == 0 ||
	       (rail == engine->rails.recent && (first->slow_poll || !first->link_count));
}

static RT_INLINE size_t poll_rails(struct rt_engine *engine, bool tend)
{
	size_t total = tend ? tend_rails(engine) : 0;

	for (size_t i = 0; i < engine->rails.count; i++) {
		struct rt_rail *rail = engine->rails.all[i];
		size_t events;

		if (!tend && !is_worth_polling(engine, rail))
			continue;
		events = rail->ops->poll(rail);
		rt_flush_all(engine);
		rail->empty_polls = events ? 0 : rail->empty_polls + 1;
		if (events && rail->slow_poll)
			engine->rails.recent = rail;
		total += events;
	}
	return total;
}

static RT_APART size_t drive_devices(struct rt_engine *engine)
{
	size_t events = rt_links_close_ended(engine);

	rt_retry_all(engine);
	events += rt_gpu_queues_progress(engine);
	rt_flush_all(engine);
	return events;
}

static RT_INLINE size_t run_pass(struct rt_engine *engine, enum rt_licence licence, bool tend)
{
	size_t events = 0;

	rt_assert_held(&engine->lock);
	assert(!rt_on_progress_thread || licence == engine->options.background);
	engine->progress.licence = licence;
	engine->progress.passes++;
	if (licence && !rt_list_empty(&engine->pending.holding))
		events = rt_dispatch_held(engine);
	rt_flush_all(engine);
	events += poll_rails(engine, tend);
	if (tend) {
		rt_dial_tend(engine);
		rt_timeouts_tend(engine);
		rt_flush_all(engine);
	}
	if (engine->jobs.count || !rt_list_empty(&engine->pending.retries) ||
	    !rt_list_empty(&engine->wireup.ended_links))
		events += drive_devices(engine);
	if (!rt_list_empty(&engine->pending.failing))
		events += rt_peer_reap(engine);
	if (!rt_list_empty(&engine->tasks.due) || !rt_list_empty(&engine->tasks.failed_groups))
		events += rt_tasks_advance(engine);
	return events;
}

static RT_APART size_t run_tending_pass(struct rt_engine *engine, enum rt_licence licence)
{
	return run_pass(engine, licence, true);
}

static RT_APART size_t run_traced_pass(struct rt_engine *engine)
{
	size_t events;

	rt_trace_enter_poll(engine->trace);
	events = run_pass(engine, RT_APPLY_ALL, is_tend_due(engine));
	rt_trace_leave(engine->trace, events);
	return events;
}

static RT_INLINE size_t run_application_pass(struct rt_engine *engine)
{
	assert(!rt_on_progress_thread);
	if (!engine->started)
		return 0;
	rt_keeper_relieve(&engine->keeper);
	if (engine->trace)
		return run_traced_pass(engine);
	return is_tend_due(engine) ? run_tending_pass(engine, RT_APPLY_ALL)
				   : run_pass(engine, RT_APPLY_ALL, false);
}

RT_APART size_t rt_progress_locked(struct rt_engine *engine)
{
	return run_application_pass(engine);
}

RT_HOT size_t rt_progress(struct rt_engine *engine)
{
	size_t events;

	if (!rt_lock_try(&engine->lock)) {
		/* If the holder is the keeper, this tells it to step aside. */
		atomic_store_explicit(&engine->keeper.application_polled, true,
				      memory_order_relaxed);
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
		rt_keeper_invite(&engine->keeper);
		if (engine->trace)
			rt_trace_sleep(engine->trace);
	}
	rt_unlock(&engine->lock);
	return idle;
}

static void wake_waiters(const struct rt_engine *engine)
{
	struct rt_watch *watches[RT_WATCHES_MAX];
	size_t count = rt_reports_watches(&engine->reports, watches);

	for (size_t i = 0; i < count; i++)
		rt_watch_notify(watches[i]);
	if (engine->tasks.events)
		rt_watch_notify(engine->tasks.events);
	rt_regions_wake_waiters(engine->options.regions);
}

size_t rt_progress_in_background(struct rt_engine *engine)
{
	size_t events = run_tending_pass(engine, engine->options.background);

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
	return engine->jobs.count || !rt_list_empty(&engine->pending.unflushed) ||
	       !rt_list_empty(&engine->pending.retries) ||
	       !rt_list_empty(&engine->wireup.ended_links);
}

uint64_t rt_progress_deadline(const struct rt_engine *engine)
{
	uint64_t deadline =
		rt_list_empty(&engine->pending.monitored) ? RT_NEVER : engine->progress.next_tick;

	rt_assert_held(&engine->lock);
	if (!rt_list_empty(&engine->wireup.calling))
		deadline = rt_min(deadline, engine->wireup.next_call);
	for (size_t i = 0; i < engine->rails.count; i++)
		deadline = rt_min(deadline, engine->rails.all[i]->next_tend);
	return deadline;
}

void rt_progress_init(struct rt_engine *engine)
{
	rt_list_init(&engine->pending.unflushed);
	rt_list_init(&engine->pending.holding);
	rt_list_init(&engine->pending.failing);
	rt_list_init(&engine->pending.monitored);
	rt_list_init(&engine->pending.retries);
	engine->progress.tend_interval = TEND_INTERVAL_MIN;
}
