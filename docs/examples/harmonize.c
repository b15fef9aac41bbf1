/* Times an allreduce from a common start, and keeps only the trials that everyone began in time. */
#include <time.h>

/* Each member spins until the deadline, so it needs a core of its own. */
#define MEMBERS 2
#include "team.h"

enum {
	TRIALS = 200
};

static double microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int measure(struct member *self)
{
	struct fi_ratchet_group_ops *ops;
	double total = 0;
	int kept = 0;

	CHECK(fi_open_ops(&self->domain->fid, FI_RATCHET_GROUP_OPS, 0, (void **)&ops, NULL));
	for (int trial = 0; trial < TRIALS; trial++) {
		int in_time, all_in_time;
		double start;

		CHECK(ops->harmonize(self->ep, self->group, &in_time));
		start = microseconds();
		CHECK(fi_allreduce(self->ep, &in_time, 1, NULL, &all_in_time, NULL, self->group,
				   FI_INT32, FI_LAND, 0, NULL));
		await_completion(self);
		if (all_in_time) {
			total += microseconds() - start;
			kept++;
		}
	}
	if (!self->rank)
		printf("%d of %d trials began in time, and took %.1f us in all\n", kept, TRIALS,
		       total);
	return 0;
}

int main(void)
{
	return run_team(measure);
}
