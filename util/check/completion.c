/* What a completion and a count mean, and when they must come. */
#include <inttypes.h>
#include <sched.h>

#include "util/check/rank.h"
#include "util/common/child.h"
#include "util/common/clock.h"

enum {
	CALLS_PER_CLASS = 200
};

/* The target stays out of the provider this long, so that an early completion has time to show. */
#define HOLD_OFF (500 * MICROSECOND)
#define MANUAL_WAIT (200 * MILLISECOND)

static uint64_t first_word(struct rank *self)
{
	rank_load(self, 0, sizeof(uint64_t));
	return atomic_load((_Atomic uint64_t *)self->memory);
}

static struct call *prepare_sum(struct origin *origin, enum call_class kind)
{
	struct call *call = origin_prepare(origin, 0, kind, FI_SUM, 0, 1);

	*(uint64_t *)call->operands = 1;
	return call;
}

static void watch_memory(struct rank *self)
{
	uint64_t completed;

	do {
		socket_is_readable(self->team.sockets[1], clock_now() + HOLD_OFF);
		team_receive(&self->team, 1, &completed, sizeof(completed));
		if (first_word(self) < completed)
			rank_violation(self, "early-completion",
				       "An origin had delivery completions for %" PRIu64
				       " sums of 1, and "
				       "the target's memory then showed %" PRIu64 ".",
				       completed, first_word(self));
		self->verdict.operations += completed != 0;
		team_send(&self->team, 1, "", 1);
	} while (completed);
}

void test_visibility(struct rank *self)
{
	int64_t end = clock_now() + self->options->plan.duration / 2;
	struct origin *origin = &self->origins[0];
	uint64_t completed = 0;
	char byte;

	if (!self->team.rank)
		watch_memory(self);
	if (!self->origin_count)
		return;

	/* The origin does not poll after its completion, which could finish the job late. */
	origin_require(origin, CALL_PLAIN, FI_SUM);
	self->team.idle = NULL;
	do {
		if (completed < 8 || clock_now() < end) {
			origin_run(origin, prepare_sum(origin, CALL_PLAIN));
			completed++;
		} else {
			completed = 0;
		}
		team_send(&self->team, 0, &completed, sizeof(completed));
		team_receive(&self->team, 0, &byte, 1);
	} while (completed);
}

struct counts {
	uint64_t writes;
	uint64_t reads;
};

static void expect_counts(struct origin *origin, struct counts expected, const char *calls)
{
	struct endpoint *endpoint = origin->endpoint;
	int64_t deadline = clock_now() + origin->owner->options->plan.timeout;
	struct counts found;

	while (fi_cntr_read(endpoint->writes) + fi_cntr_read(endpoint->reads) <
		       expected.writes + expected.reads &&
	       clock_now() < deadline) {
		origin_poll(origin);
		sched_yield();
	}
	origin_linger(origin);
	found = (struct counts){fi_cntr_read(endpoint->writes), fi_cntr_read(endpoint->reads)};
	if (found.writes != expected.writes || found.reads != expected.reads)
		rank_violation(origin->owner, "wrong-count",
			       "After %d %s calls, the write counter is %" PRIu64
			       " and the read counter "
			       "%" PRIu64 ". They should be %" PRIu64 " and %" PRIu64 ".",
			       CALLS_PER_CLASS, calls, found.writes, found.reads, expected.writes,
			       expected.reads);
}

/* An inject may be counted before it is visible, so this waits for the total. */
static void expect_injected(struct origin *origin)
{
	int64_t deadline = clock_now() + origin->owner->options->plan.timeout;
	uint64_t total;

	do {
		struct call *call = prepare_sum(origin, CALL_FETCH);

		*(uint64_t *)call->operands = 0;
		origin_run(origin, call);
		total = origin_result(origin, call, 0);
	} while (total < CALLS_PER_CLASS && clock_now() < deadline);
	if (total != CALLS_PER_CLASS)
		rank_violation(origin->owner, total < CALLS_PER_CLASS ? "lost-sum" : "replayed",
			       "After %d injected sums of 1, the element holds %" PRIu64 ".",
			       CALLS_PER_CLASS, total);
}

static uint64_t count_calls(struct origin *origin)
{
	struct counts expected = {0};

	for (enum call_class kind = 0; kind < CALL_CLASSES; kind++) {
		int op = kind == CALL_COMPARE ? FI_CSWAP : FI_SUM;

		if (!origin_limit(origin, kind, FI_UINT64, op))
			continue;
		for (int i = 0; i < CALLS_PER_CLASS; i++)
			origin_run(origin, origin_prepare(origin, 0, kind, op, 0, 1));
		*(kind == CALL_PLAIN ? &expected.writes : &expected.reads) += CALLS_PER_CLASS;
		expect_counts(origin, expected, reference_call_name(kind));
	}

	if (expected.writes && origin->endpoint->info->tx_attr->inject_size >= sizeof(uint64_t)) {
		for (int i = 0; i < CALLS_PER_CLASS; i++)
			origin_inject(origin, prepare_sum(origin, CALL_PLAIN));
		expected.writes += CALLS_PER_CLASS;
		expect_counts(origin, expected, "injected");
		if (origin_limit(origin, CALL_FETCH, FI_UINT64, FI_SUM))
			expect_injected(origin);
	}
	if (!expected.writes && !expected.reads)
		rank_skip(origin->owner, "its operations on uint64 are not offered");
	return expected.writes + expected.reads;
}

void test_counters(struct rank *self)
{
	self->verdict.operations =
		rank_total(self, self->origin_count ? count_calls(&self->origins[0]) : 0);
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
