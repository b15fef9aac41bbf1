/* Integrates 4 / (1 + x * x) from 0 to 1, which gives pi, with a broadcast and an allreduce. */
#include "team.h"

static int integrate(struct member *self)
{
	int64_t steps = self->rank ? 0 : 1000000;
	double part = 0, pi;

	CHECK(fi_broadcast(self->ep, &steps, 1, NULL, self->group, 0, FI_INT64, 0, NULL));
	await_completion(self);

	for (int64_t i = self->rank; i < steps; i += MEMBERS) {
		double x = ((double)i + 0.5) / (double)steps;

		part += 4 / (1 + x * x) / (double)steps;
	}
	CHECK(fi_allreduce(self->ep, &part, 1, NULL, &pi, NULL, self->group, FI_DOUBLE, FI_SUM, 0,
			   NULL));
	await_completion(self);

	printf("member %d has %.9f\n", self->rank, pi);
	return 0;
}

int main(void)
{
	return run_team(integrate);
}
