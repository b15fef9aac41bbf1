/* Time, chance, memory and the hosts' lives. */
#include "fabtests/sim/simulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "prov/engine/engine.h"
#include "prov/engine/progress.h"
#include "prov/engine/regions.h"
#include "prov/engine/thread.h"

/* Coarser than the real progress thread's, so that a long outage takes few steps. */
#define RETRY_TICK (20 * RT_MILLISECOND)
#define PROGRESS_THREAD_DELAY (400 * RT_MICROSECOND)

struct simulator simulator;

/* The linker's --wrap gives these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_getentropy(void *buffer, size_t size);
int __wrap_usleep(useconds_t microseconds);
int __wrap_sched_yield(void);

static bool allocation_fails(void)
{
	bool fails = simulator.in_provider && simulator.allocation_odds &&
		     one_in(simulator.allocation_odds);

	simulator.failed_allocations += fails;
	return fails;
}

void *__wrap_malloc(size_t size)
{
	return allocation_fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return allocation_fails() ? NULL : __real_calloc(count, size);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	(void)clock;
	*time = rt_timespec(simulator.now);
	return 0;
}

int __wrap_getentropy(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = (uint8_t)roll(256);
	return 0;
}

/* An engine naps while it closes, and the other hosts go on. */
int __wrap_usleep(useconds_t microseconds)
{
	simulator_run_until(simulator.now + rt_max(microseconds * RT_MICROSECOND, RT_MILLISECOND));
	if (simulator.meanwhile)
		simulator.meanwhile();
	return 0;
}

/* No lock's holder is a real thread. */
int __wrap_sched_yield(void)
{
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void *simulator_allocate(size_t size)
{
	void *memory = __real_calloc(1, size);

	if (!memory)
		fatal(EXIT_FAILURE, "no memory");
	return memory;
}

void simulator_trace(const char *format, ...)
{
	va_list arguments;

	if (!simulator.is_traced)
		return;
	printf("%12.6f  ", (double)simulator.now / RT_SECOND);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

/*
 * The progress thread sleeps, and wakes only for what would wake the real one. So a wake-up that
 * the engine forgets to ask for shows as a stall.
 */
int rt_thread_start(struct rt_engine *engine)
{
	engine->thread.state = RT_THREAD_ARMED;
	engine->thread.sleeps_until = RT_NEVER;
	rt_container(engine, struct host, engine)->is_armed = true;
	return 0;
}

void rt_thread_stop(struct rt_engine *engine)
{
	rt_container(engine, struct host, engine)->is_halted = true;
	node_note_end(rt_container(engine, struct host, engine));
}

void rt_thread_wake(struct rt_progress_thread *thread)
{
	struct host *host = rt_container(thread, struct host, engine.thread);

	thread->state = RT_THREAD_IDLE;
	host->thread_due = rt_min(host->thread_due, simulator.now + PROGRESS_THREAD_DELAY);
}

void rt_thread_alert(struct rt_progress_thread *thread)
{
	rt_thread_wake(thread);
}

void rt_thread_rearm(struct rt_progress_thread *thread)
{
	rt_thread_wake(thread);
}

void rt_thread_take_over(struct rt_progress_thread *thread)
{
	rt_thread_wake(thread);
}

void rt_thread_postpone(struct rt_progress_thread *thread, uint64_t now, uint64_t interval)
{
	(void)thread, (void)now, (void)interval;
}

static void run_thread(struct host *host)
{
	struct rt_engine *engine = &host->engine;
	size_t events;

	rt_lock(&engine->lock);
	rt_on_progress_thread = true;
	IN_PROVIDER(events = rt_progress_in_background(engine));
	rt_on_progress_thread = false;
	engine->thread.state =
		!events && rt_progress_arm(engine) ? RT_THREAD_ARMED : RT_THREAD_ALERT;
	if (!rt_thread_is_armed(&engine->thread))
		host->thread_due = simulator.now + RT_MICROSECOND;
	else if (rt_progress_must_retry(engine))
		host->thread_due = simulator.now + RETRY_TICK;
	else
		host->thread_due = rt_max(rt_progress_deadline(engine), simulator.now + 1);
	engine->thread.sleeps_until = host->thread_due;
	rt_unlock(&engine->lock);
}

bool simulator_thread_is_watchful(struct host *host)
{
	struct rt_engine *engine = &host->engine;
	uint64_t needed;

	rt_lock(&engine->lock);
	needed = !host->is_armed || rt_progress_must_retry(engine) ? 0
								   : rt_progress_deadline(engine);
	rt_unlock(&engine->lock);
	return host->thread_due <= rt_max(needed, simulator.now + PROGRESS_THREAD_DELAY);
}

static uint64_t next_step(const struct host *host)
{
	if (host->is_halted)
		return RT_NEVER;
	return rt_max(
		rt_min(host->thread_due, host->is_armed ? network_next_arrival(host) : RT_NEVER),
		host->stopped_until);
}

void simulator_run_until(uint64_t time)
{
	for (;;) {
		struct host *next = NULL;
		uint64_t soonest = time;

		for (struct host *host = simulator.hosts;
		     host < &simulator.hosts[simulator.host_count]; host++) {
			uint64_t due = next_step(host);

			if (due < soonest) {
				next = host;
				soonest = due;
			}
		}
		simulator.now = rt_max(simulator.now, soonest);
		if (!next)
			return;
		run_thread(next);
	}
}

void simulator_begin(uint64_t seed)
{
	memset(&simulator, 0, sizeof(simulator));
	simulator.seed = random_scramble(seed);
	simulator.now = RT_SECOND;
}

struct host *simulator_add_host(struct rt_engine_options options)
{
	struct host *host = &simulator.hosts[simulator.host_count];

	host->index = simulator.host_count++;
	host->thread_due = RT_NEVER;
	host->plan.count = host->plan.rail_count = simulator.plane_count;
	for (size_t i = 0; i < host->plan.count; i++)
		host->plan.candidates[i].provider = rt_core_provider_find("sim");
	options.plan = &host->plan;
	options.regions = &host->regions;
	if (rt_completions_open(&host->queue, 0, false) || rt_engine_open(&host->engine, &options))
		fatal(EXIT_FAILURE, "cannot open an engine");
	host->engine.av_table = &host->av_table;
	host->engine.reports.transmit = host->engine.reports.receive = &host->queue;
	rt_engine_start(&host->engine);
	return host;
}

void simulator_introduce(void)
{
	fi_addr_t index;

	for (size_t i = 0; i < (size_t)simulator.host_count * simulator.host_count; i++)
		rt_av_table_insert(&simulator.hosts[i / simulator.host_count].av_table,
				   &simulator.hosts[i % simulator.host_count].engine.address,
				   &index);
}

void simulator_close_host(struct host *host)
{
	if (!host->is_closed)
		rt_engine_close(&host->engine);
	host->is_closed = true;
}

void simulator_end(void)
{
	simulator.allocation_odds = 0;
	for (struct host *host = simulator.hosts; host < &simulator.hosts[simulator.host_count];
	     host++) {
		simulator_close_host(host);
		rt_regions_close(&host->regions);
		rt_av_table_close(&host->av_table);
		rt_completions_close(&host->queue);
	}
	for (unsigned int i = 0; i < simulator.host_count; i++)
		node_close(&simulator.hosts[i]);
	network_end();
}
