/* How both kinds of trace tell waiting from work. Times are in nanoseconds. */
#ifndef RT_COMMON_TRACE_TIME_H
#define RT_COMMON_TRACE_TIME_H

#include <stdint.h>
#include <time.h>

/* A shorter time between two polls is the polling loop's own. */
#define RT_TRACE_LONG_GAP UINT64_C(50000)
/* A shorter sleep between a poll that found nothing and the next is part of the wait. */
#define RT_TRACE_LONG_NAP UINT64_C(20000000)

enum {
	/*
	 * A thread that ran for less than this part of a gap slept, or was kept from its processor.
	 */
	RT_TRACE_WORKING_SHARE = 8,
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

#endif
