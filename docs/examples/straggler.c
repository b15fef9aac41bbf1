/* Something for FI_RATCHET_TRACE to find: at each step, member 1 keeps the others waiting. */
#include "team.h"

static int iterate(struct member *self)
{
	for (int step = 0; step < 10; step++) {
		usleep(self->rank == 1 ? 250000 : 1000);
		CHECK(fi_barrier(self->ep, self->group, NULL));
		await_completion(self);
	}
	if (self->rank == 1)
		printf("the straggler was pid %ld\n", (long)getpid());
	return 0;
}

int main(void)
{
	return run_team(iterate);
}
