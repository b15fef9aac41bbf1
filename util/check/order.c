/*
 * Two calls on one word, posted without waiting. Each is small or large, in all four mixes, and a
 * large one reaches the word last.
 */
#include <inttypes.h>

#include "util/check/rank.h"
#include "util/common/clock.h"

enum {
	WORD = CALL_SIZE / sizeof(uint64_t)
};

static const struct litmus {
	const char *name;
	const char *diagnosis;
	bool first_writes;
	bool second_writes;
} litmuses[ORDER_COUNT] = {
	[ORDER_RAR] = {"Read-after-read", "reordered-rar", false, false},
	[ORDER_RAW] = {"Read-after-write", "reordered-raw", true, false},
	[ORDER_WAR] = {"Write-after-read", "reordered-war", false, true},
	[ORDER_WAW] = {"Write-after-write", "reordered-waw", true, true},
};

struct trial {
	struct origin *origin;
	/* The elements in a large call. */
	size_t large;
	/* Every write has a higher value than those before. */
	uint64_t value;
	uint64_t rounds;
	/* Rounds in which the word changed between two reads. */
	uint64_t changes;
};

static struct call *post(struct trial *trial, size_t slot, bool writes, size_t count,
			 uint64_t flags)
{
	struct call *call =
		origin_prepare(trial->origin, slot, writes ? CALL_PLAIN : CALL_FETCH,
			       writes ? FI_ATOMIC_WRITE : FI_ATOMIC_READ, WORD + 1 - count, count);

	trial->value += writes;
	for (size_t i = 0; writes && i < count; i++)
		((uint64_t *)call->operands)[i] = trial->value;
	call->flags = flags;
	origin_post(trial->origin, call);
	return call;
}

/* What the call read from the word, or wrote to it. */
static uint64_t value_of(struct trial *trial, struct call *call)
{
	origin_await(trial->origin, call);
	return call->kind == CALL_PLAIN ? *(uint64_t *)call->operands
					: origin_result(trial->origin, call, call->count - 1);
}

static void show(struct verdict *verdict, const char *when, const struct call *call, uint64_t value)
{
	verdict_add_evidence(verdict, "%s: %s of %zu elements, ending at the word: %" PRIu64, when,
			     call->kind == CALL_PLAIN ? "write" : "read", call->count, value);
}

static void run_round(struct trial *trial, enum order_variant order, uint64_t flags)
{
	const struct litmus *litmus = &litmuses[order];
	struct call *first =
		post(trial, 0, litmus->first_writes, trial->rounds & 1 ? trial->large : 1, 0);
	struct call *second =
		post(trial, 1, litmus->second_writes, trial->rounds & 2 ? trial->large : 1, flags);
	uint64_t earlier = value_of(trial, first), later = value_of(trial, second);
	uint64_t kept = order == ORDER_WAW ? value_of(trial, post(trial, 2, false, 1, 0)) : later;
	struct verdict verdict = {.operations = 2 * ++trial->rounds};

	trial->changes += earlier != later;
	if (order == ORDER_WAR	 ? earlier < later
	    : order == ORDER_WAW ? kept == later
				 : earlier <= later)
		return;

	show(&verdict, "first", first, earlier);
	show(&verdict, flags ? "then, with FI_FENCE" : "then", second, later);
	if (order == ORDER_WAW)
		show(&verdict, "after both completed", &trial->origin->calls[2], kept);
	if (flags)
		verdict_violation(&verdict, "fence-ignored",
				  "A fenced call took effect before the call ahead of it.");
	else
		verdict_violation(
			&verdict, litmus->diagnosis,
			"%s order was granted, yet the second call took effect before the first.",
			litmus->name);
	rank_conclude(trial->origin->owner, &verdict);
}

static struct trial trial_new(struct origin *origin, size_t order_size)
{
	size_t writes = origin_require(origin, CALL_PLAIN, FI_ATOMIC_WRITE);
	size_t reads = origin_require(origin, CALL_FETCH, FI_ATOMIC_READ);
	size_t ordered = (order_size - 1) / sizeof(uint64_t),
	       large = writes < reads ? writes : reads;

	return (struct trial){.origin = origin, .large = ordered < large ? ordered : large};
}

static int64_t end_of_test(const struct rank *self)
{
	return clock_now() + self->options->plan.duration / 2;
}

static void keep_adding(struct origin *origin, int64_t end)
{
	origin_require(origin, CALL_FETCH, FI_SUM);
	for (size_t slot = 0; clock_now() < end; slot = (slot + 1) % WINDOW) {
		origin_await(origin, &origin->calls[slot]);
		*(uint64_t *)origin->calls[slot].operands = 1;
		origin_post(origin, origin_prepare(origin, slot, CALL_FETCH, FI_SUM, WORD, 1));
	}
	for (size_t slot = 0; slot < WINDOW; slot++)
		origin_await(origin, &origin->calls[slot]);
}

void test_order(struct rank *self)
{
	enum order_variant order = self->test->variant;
	int64_t end = end_of_test(self);
	struct trial trial = {0};
	uint64_t changes;

	if (!self->orders[order])
		rank_skip(self, "this order is not granted");
	if (self->team.rank == 1) {
		trial = trial_new(&self->origins[0], self->order_sizes[order]);
		while (clock_now() < end || trial.rounds < 4)
			run_round(&trial, order, 0);
	} else if (self->origin_count) {
		keep_adding(&self->origins[0], end);
	}

	self->verdict.operations = rank_total(self, 2 * trial.rounds);
	changes = rank_total(self, trial.changes);
	if (order == ORDER_RAR)
		verdict_weigh_contention(&self->verdict, changes);
}

void test_fence(struct rank *self)
{
	int64_t end = end_of_test(self);
	struct trial trial = {0};

	if (self->origin_count) {
		trial = trial_new(&self->origins[0], SIZE_MAX);
		while (clock_now() < end || trial.rounds < 12)
			run_round(&trial, ORDER_RAW + trial.rounds / 4 % 3, FI_FENCE);
	}
	self->verdict.operations = rank_total(self, 2 * trial.rounds);
}
