/* With only fetch-add and compare-swap, a write is a compare-swap that is not tried again. */
#include "util/check/canary.h"

enum {
	CANARY_WORD = MEMORY_SIZE / sizeof(uint64_t) - 1
};

void canary_step(struct origin *origin)
{
	struct call *call = &origin->calls[CANARY_SLOT];
	bool swaps;
	uint64_t seen;

	if (call->state == CALL_IN_FLIGHT)
		return;
	swaps = origin_limit(origin, CALL_FETCH, FI_UINT64, FI_ATOMIC_WRITE);
	if (!origin_limit(origin, CALL_FETCH, FI_UINT64, FI_SUM) ||
	    (!swaps && !origin_limit(origin, CALL_COMPARE, FI_UINT64, FI_CSWAP)))
		return;
	seen = *(uint64_t *)call->results;
	if (call->op == FI_SUM) {
		origin_prepare(origin, CANARY_SLOT, swaps ? CALL_FETCH : CALL_COMPARE,
			       swaps ? FI_ATOMIC_WRITE : FI_CSWAP, CANARY_WORD, 1);
		origin->canary_updates++;
	} else {
		origin_prepare(origin, CANARY_SLOT, CALL_FETCH, FI_SUM, CANARY_WORD, 1);
	}
	*(uint64_t *)call->operands = call->op == FI_SUM ? 0 : seen + 1;
	*(uint64_t *)call->compares = seen;
	origin_post(origin, call);
}

void canary_finish(struct origin *origin)
{
	origin_await(origin, &origin->calls[CANARY_SLOT]);
}

void canary_warm_up(struct rank *self)
{
	for (struct origin *origin = self->origins; origin < self->origins + self->origin_count;
	     origin++) {
		canary_step(origin);
		canary_finish(origin);
		/* Its value may not be used, or origins that never overlap would lose updates. */
		origin->calls[CANARY_SLOT].op = FI_ATOMIC_READ;
	}
	team_barrier(&self->team);
}

void canary_weigh(struct rank *self)
{
	uint64_t updates = 0, total;

	for (size_t i = 0; i < self->origin_count; i++)
		updates += self->origins[i].canary_updates;
	updates = rank_total(self, updates);
	if (self->team.rank)
		return;
	rank_load(self, CANARY_WORD * sizeof(uint64_t), sizeof(uint64_t));
	total = atomic_load((_Atomic uint64_t *)self->memory + CANARY_WORD);
	verdict_weigh_canary(&self->verdict, updates > total ? updates - total : 0);
}
