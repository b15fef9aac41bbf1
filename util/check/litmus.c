/* Two orders that only another origin's updates can reveal: of two reads, and in real time. */
#include <inttypes.h>
#include <string.h>

#include "util/check/canary.h"
#include "util/common/clock.h"
#include "util/common/random.h"

enum {
	/* A long read reaches this word last. */
	READ_WORD = CALL_SIZE / sizeof(uint64_t),
	/* Each origin has a flag, and a vector in which it writes the flag's next value first. */
	VECTOR_WORDS = 24,
	ORIGIN_WORDS = VECTOR_WORDS + 8,
};

static int64_t end_of_test(const struct rank *self)
{
	return clock_now() + self->options->plan.duration;
}

static uint64_t last_result(struct origin *origin, struct call *call)
{
	origin_await(origin, call);
	return origin_result(origin, call, call->count - 1);
}

/* Each is short or long, in all four mixes. Returns whether the word changed between them. */
static bool read_twice(struct origin *origin, uint64_t round, size_t large)
{
	struct verdict verdict = {.operations = 2 * round};
	struct call *calls[2];
	uint64_t values[2];

	for (size_t i = 0; i < 2; i++) {
		size_t count = round >> i & 1 ? large : 1;

		calls[i] = origin_prepare(origin, i, CALL_FETCH, FI_ATOMIC_READ,
					  READ_WORD + 1 - count, count);
		origin_post(origin, calls[i]);
	}
	for (size_t i = 0; i < 2; i++) {
		values[i] = last_result(origin, calls[i]);
		verdict_add_evidence(&verdict,
				     "%s: read of %zu elements, ending at the word: %" PRIu64,
				     i ? "then" : "first", calls[i]->count, values[i]);
	}
	if (values[0] <= values[1])
		return values[0] < values[1];
	verdict_violation(
		&verdict, "reordered-rar",
		"Read-after-read order was granted, yet the second call took effect before the first.");
	rank_conclude(origin->owner, &verdict);
}

static void keep_adding(struct origin *origin, int64_t end)
{
	origin_require(origin, CALL_FETCH, FI_SUM);
	for (size_t slot = 0; clock_now() < end; slot = (slot + 1) % WINDOW) {
		origin_await(origin, &origin->calls[slot]);
		*(uint64_t *)origin->calls[slot].operands = 1;
		origin_post(origin, origin_prepare(origin, slot, CALL_FETCH, FI_SUM, READ_WORD, 1));
		canary_step(origin);
	}
	for (size_t slot = 0; slot < WINDOW; slot++)
		origin_await(origin, &origin->calls[slot]);
}

void test_reads(struct rank *self)
{
	struct origin *origin = &self->origins[0];
	int64_t end = end_of_test(self);
	uint64_t rounds = 0, changes = 0;

	if (!self->orders[ORDER_RAR])
		rank_skip(self, "this order is not granted");
	if (self->team.rank == 1) {
		size_t offered = origin_require(origin, CALL_FETCH, FI_ATOMIC_READ);
		size_t ordered = (self->order_sizes[ORDER_RAR] - 1) / sizeof(uint64_t);

		for (; clock_now() < end || rounds < 4; rounds++) {
			changes +=
				read_twice(origin, rounds, ordered < offered ? ordered : offered);
			canary_step(origin);
		}
	} else if (self->origin_count) {
		keep_adding(origin, end);
	}
	if (self->origin_count)
		canary_finish(origin);
	self->verdict.operations = rank_total(self, 2 * rounds);
	verdict_weigh_contention(&self->verdict, rank_total(self, changes));
	canary_weigh(self);
}

/* Any offered way to take elements from one value to the next. */
static struct call *prepare_update(struct origin *origin, uint64_t *seed, size_t word, size_t most,
				   uint64_t value)
{
	static const struct {
		enum call_class kind;
		int op;
	} ways[] = {{CALL_FETCH, FI_SUM},	   {CALL_PLAIN, FI_SUM},
		    {CALL_PLAIN, FI_ATOMIC_WRITE}, {CALL_PLAIN, FI_MAX},
		    {CALL_FETCH, FI_ATOMIC_WRITE}, {CALL_COMPARE, FI_CSWAP}};
	size_t way = random_below(seed, sizeof(ways) / sizeof(ways[0]));
	struct call *call;

	if (origin_limit(origin, ways[way].kind, FI_UINT64, ways[way].op) < most)
		way = 0;
	call = origin_prepare(origin, 0, ways[way].kind, ways[way].op, word, most);
	for (size_t i = 0; i < most; i++) {
		((uint64_t *)call->operands)[i] = call->op == FI_SUM ? 1 : value;
		((uint64_t *)call->compares)[i] = value - 1;
	}
	return call;
}

static struct call *look(struct origin *origin, uint64_t *seed, size_t word, size_t count)
{
	bool reads = random_below(seed, 4) &&
		     origin_limit(origin, CALL_FETCH, FI_UINT64, FI_ATOMIC_READ) >= count;
	struct call *call =
		origin_prepare(origin, 1, CALL_FETCH, reads ? FI_ATOMIC_READ : FI_SUM, word, count);

	memset(call->operands, 0, count * sizeof(uint64_t));
	origin_run(origin, call);
	return call;
}

/* Returns the other origin's flag, which it raised after its vector's update had completed. */
static uint64_t follow_other(struct origin *origin, uint64_t *seed, unsigned int other,
			     size_t length)
{
	size_t word = (size_t)other * ORIGIN_WORDS, count = random_below(seed, 2) ? 1 : length;
	uint64_t flag = origin_result(origin, look(origin, seed, word + VECTOR_WORDS, 1), 0);
	const struct call *call = look(origin, seed, word + length - count, count);

	for (size_t i = 0; i < count; i++)
		if (origin_result(origin, call, i) < flag)
			rank_violation(
				origin->owner, "stale-value",
				"Origin %u had completed %" PRIu64
				" updates of an element when it raised a flag. Origin %u saw the "
				"flag, and only then made a call that found %" PRIu64 " of them.",
				other, flag, origin->number, origin_result(origin, call, i));
	return flag;
}

void test_real_time(struct rank *self)
{
	struct origin *origin = &self->origins[0];
	uint64_t seed = random_scramble(self->options->plan.seed + self->team.rank), rounds = 0,
		 changes = 0, last = 0;
	int64_t end = end_of_test(self);

	if (self->origin_count) {
		size_t length = origin_require(origin, CALL_FETCH, FI_SUM),
		       word = (size_t)origin->number * ORIGIN_WORDS;

		length = length < VECTOR_WORDS ? length : VECTOR_WORDS;
		while (clock_now() < end) {
			uint64_t flag;
			bool is_long = random_below(&seed, 2);

			rounds++;
			if (!is_long && length > 1)
				origin_run(origin,
					   prepare_update(origin, &seed, word, length - 1, rounds));
			origin_run(origin,
				   prepare_update(origin, &seed, is_long ? word : word + length - 1,
						  is_long ? length : 1, rounds));
			origin_run(origin,
				   prepare_update(origin, &seed, word + VECTOR_WORDS, 1, rounds));
			flag = follow_other(origin, &seed,
					    (origin->number + 1) % self->total_origins, length);
			changes += self->total_origins > 1 && flag != last;
			last = flag;
			canary_step(origin);
		}
		canary_finish(origin);
	}
	self->verdict.operations = rank_total(self, 4 * rounds);
	verdict_weigh_contention(&self->verdict, rank_total(self, changes));
	canary_weigh(self);
}
