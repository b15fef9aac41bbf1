/* How both kinds of trace tell waiting from work. Times are in nanoseconds. */
#ifndef RT_COMMON_TRACE_TIME_H
#define RT_COMMON_TRACE_TIME_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

/* A shorter time between two polls is the polling loop's own. */
#define RT_TRACE_LONG_GAP UINT64_C(50000)
/* A shorter sleep between a poll that found nothing and the next is part of the wait. */
#define RT_TRACE_LONG_NAP UINT64_C(20000000)
/* A shorter time off the processor is not worth asking the scheduler about. */
#define RT_TRACE_LONG_ABSENCE UINT64_C(1000000)

enum {
	/*
	 * A thread that ran for less than this part of a gap slept, or was kept from its processor.
	 */
	RT_TRACE_WORKING_SHARE = 8,
};

/* One thread's totals at the last look: off its processor, and of that, ready to run. */
struct rt_trace_absence {
	uint64_t all;
	uint64_t run_delay;
};

static inline uint64_t rt_trace_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * UINT64_C(1000000000) + (uint64_t)time.tv_nsec;
}

static inline uint64_t rt_trace_since(uint64_t start, uint64_t end)
{
	return end > start ? end - start : 0;
}

/* How long this thread has waited for a processor since the last call, if the kernel says. */
static inline uint64_t rt_trace_run_delay(struct rt_trace_absence *absence, uint64_t now,
					  uint64_t processor_time)
{
	uint64_t before = absence->run_delay;
	FILE *statistics;

	if (rt_trace_since(absence->all, now - processor_time) < RT_TRACE_LONG_ABSENCE)
		return 0;
	absence->all = now - processor_time;
	statistics = fopen("/proc/thread-self/schedstat", "re");
	if (!statistics)
		return 0;
	if (fscanf(statistics, "%*s %" SCNu64, &absence->run_delay) != 1)
		absence->run_delay = before;
	fclose(statistics);
	return rt_trace_since(before, absence->run_delay);
}

/*
 * Interrupts and small chores look like work between two polls. They are part of a wait while
 * their sum, to which this adds `gap`, is a small share of it.
 */
static inline bool rt_trace_is_interruption(uint64_t gap, uint64_t *sum, uint64_t waited)
{
	*sum += gap;
	return gap < RT_TRACE_LONG_NAP && *sum < waited / RT_TRACE_WORKING_SHARE;
}

#endif
