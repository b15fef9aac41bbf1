/* A target that makes no calls, judged by the progress model that it advertises. */
#include <sched.h>

#include "util/check/rank.h"
#include "util/common/clock.h"

#define MANUAL_WAIT (200 * MILLISECOND)

static struct call *prepare_sum(struct origin *origin, enum call_class kind)
{
	struct call *call = origin_prepare(origin, 0, kind, FI_SUM, 0, 1);

	*(uint64_t *)call->operands = 1;
	return call;
}

/* Returns whether a fetch-add completed while the target was away. */
static bool call_absent_target(struct origin *origin)
{
	struct rank *self = origin->owner;
	int64_t wait =
		self->progress == FI_PROGRESS_AUTO ? self->options->plan.timeout / 2 : MANUAL_WAIT;
	int64_t deadline = clock_now() + wait;
	struct call *call = prepare_sum(origin, CALL_FETCH);

	origin_post(origin, call);
	while (call->state == CALL_IN_FLIGHT && clock_now() < deadline) {
		origin_poll(origin);
		sched_yield();
	}
	return call->state != CALL_IN_FLIGHT;
}

void test_progress(struct rank *self)
{
	bool automatic = self->progress == FI_PROGRESS_AUTO, completed;
	struct origin *origin = &self->origins[0];
	void (*idle)(void *) = self->team.idle;

	/* Connecting is control progress, which is another promise. */
	if (self->origin_count) {
		origin_require(origin, CALL_FETCH, FI_SUM);
		origin_run(origin, prepare_sum(origin, CALL_FETCH));
	}
	team_barrier(&self->team);
	self->team.idle = NULL;
	team_barrier(&self->team);

	completed = rank_total(self, self->origin_count && call_absent_target(origin));
	self->team.idle = idle;
	if (!self->team.rank && automatic && !completed)
		rank_violation(
			self, "no-progress",
			"The provider advertises FI_PROGRESS_AUTO, yet a fetch-add did not complete "
			"in %.3g s while its target made no calls.",
			(double)self->options->plan.timeout / 2 / SECOND);
	if (self->origin_count)
		origin_await(origin, &origin->calls[0]);
	self->verdict.operations = 2;
	verdict_say(&self->verdict, OUTCOME_PASS, "%s progress; a call %s the target",
		    automatic ? "automatic" : "manual",
		    completed ? "completed without" : "waited for");
}
