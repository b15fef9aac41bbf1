/* What automatic progress gives and costs, on the rail that FI_RATCHET_RAILS names. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fabtests/bench/latency_pair.h"
#include "util/common/clock.h"
#include "util/common/fatal.h"

/* Long enough for the target's thread to be asleep again. */
#define GAP MILLISECOND

enum {
	IDLE_SECONDS = 5
};

static int64_t processor_time(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
		fatal(EXIT_FAILURE, "cannot read the target's clock");
	return time.tv_sec * SECOND + time.tv_nsec;
}

int main(void)
{
	struct latency_pair automatic = latency_pair_start(FI_PROGRESS_AUTO),
			    manual = latency_pair_start(FI_PROGRESS_MANUAL);
	int64_t used;

	latency_pair_compare("polling, automatic against manual", &automatic, &manual);
	printf("target asleep: %.1f us\n", latency_pair_measure(&automatic, ACTIVITY_SLEEP, GAP));
	printf("target computing: %.1f us\n",
	       latency_pair_measure(&automatic, ACTIVITY_COMPUTE, GAP));
	used = processor_time(automatic.children[1].pid);
	sleep(IDLE_SECONDS);
	used = processor_time(automatic.children[1].pid) - used;
	printf("idle, from the last operation on: %.4f%% of a core\n",
	       100.0 * (double)used / IDLE_SECONDS / SECOND);
	latency_pair_end(&automatic);
	latency_pair_end(&manual);
	return 0;
}
