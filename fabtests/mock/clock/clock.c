/* Takes the place of the C library's clock_gettime. */
#include "fabtests/mock/clock/clock.h"

#include <dlfcn.h>
#include <pthread.h>

#include "util/common/clock.h"

static _Thread_local struct clock_fault fault;
static _Thread_local int64_t fault_start;
static int (*real_clock)(clockid_t clock, struct timespec *time);

static void find_real_clock(void)
{
	real_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

static int64_t read_real(clockid_t clock)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct timespec time = {0};

	pthread_once(&once, find_real_clock);
	real_clock(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

int64_t clock_true(void)
{
	return read_real(CLOCK_MONOTONIC);
}

void clock_set_fault(struct clock_fault new_fault)
{
	fault = new_fault;
	if (!fault_start)
		fault_start = clock_true();
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's are reserved.
 */
__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t now;

	if (fault.delay)
		nanosleep(&(struct timespec){.tv_nsec = fault.delay}, NULL);
	now = read_real(clock);
	if (clock == CLOCK_MONOTONIC)
		now += fault.offset + (int64_t)(fault.drift * (double)(now - fault_start));
	*time = (struct timespec){now / SECOND, now % SECOND};
	return 0;
}
