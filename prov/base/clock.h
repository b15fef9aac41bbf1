/* Monotonic time, in nanoseconds. */
#ifndef RT_BASE_CLOCK_H
#define RT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define RT_MICROSECOND UINT64_C(1000)
#define RT_MILLISECOND UINT64_C(1000000)
#define RT_SECOND UINT64_C(1000000000)
#define RT_NEVER UINT64_MAX

static inline uint64_t rt_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * RT_SECOND + (uint64_t)now.tv_nsec;
}

/* libfabric's timeouts are in milliseconds, and negative for none. */
static inline uint64_t rt_deadline(int timeout)
{
	return timeout < 0 ? RT_NEVER : rt_now() + (uint64_t)timeout * RT_MILLISECOND;
}

static inline struct timespec rt_timespec(uint64_t time)
{
	return (struct timespec){(time_t)(time / RT_SECOND), (long)(time % RT_SECOND)};
}

#endif
