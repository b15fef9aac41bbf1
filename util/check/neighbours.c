/*
 * Sums on datatypes too narrow or too coarse for a history. Each origin adds to an element that
 * all share and to one of its own, right beside the other origins', and the totals must be exact.
 */
#include <string.h>

#include "util/check/rank.h"
#include "util/common/clock.h"

enum {
	/* Floats count exactly up to 2^24. */
	ROUNDS_MAX = (1 << 24) / TEAM_MAX,
	ROW_SIZE = TEAM_MAX * REFERENCE_SIZE_MAX,
};

static const struct row {
	int datatype;
	union {
		unsigned __int128 integer;
		float single;
		double twice;
	} one;
} rows[] = {
	{FI_UINT8, {.integer = 1}},   {FI_UINT16, {.integer = 1}}, {FI_UINT32, {.integer = 1}},
	{FI_UINT128, {.integer = 1}}, {FI_FLOAT, {.single = 1}},   {FI_DOUBLE, {.twice = 1}},
};

enum {
	ROW_COUNT = sizeof(rows) / sizeof(rows[0])
};

struct tally {
	uint64_t rounds[ROW_COUNT];
	/* Rounds during which another origin also finished one. */
	uint64_t shared_rounds;
};

/* The first row of memory holds a counter of rounds. Element 0 of the others is shared. */
static size_t offset_of(size_t row, unsigned int element)
{
	return (row + 1) * ROW_SIZE + element * reference_size(rows[row].datatype);
}

static void add_one(struct origin *origin, size_t slot, size_t row, unsigned int element)
{
	struct call *call = origin_prepare(origin, slot, CALL_PLAIN, FI_SUM, 0, 1);

	call->datatype = rows[row].datatype;
	call->offset = offset_of(row, element);
	memcpy(call->operands, &rows[row].one, sizeof(rows[row].one));
	origin_post(origin, call);
}

static uint64_t run_round(struct origin *origin, struct tally *tally)
{
	struct call *count = origin_prepare(origin, WINDOW - 1, CALL_FETCH, FI_SUM, 0, 1);

	for (size_t row = 0; row < ROW_COUNT; row++) {
		if (!origin_limit(origin, CALL_PLAIN, rows[row].datatype, FI_SUM))
			continue;
		add_one(origin, 2 * row, row, 0);
		add_one(origin, 2 * row + 1, row, origin->owner->team.rank);
		tally->rounds[row]++;
	}
	*(uint64_t *)count->operands = 1;
	origin_post(origin, count);
	for (size_t slot = 0; slot < WINDOW; slot++)
		origin_await(origin, &origin->calls[slot]);
	return origin_result(origin, count, 0);
}

static void originate(struct origin *origin)
{
	int64_t end = clock_now() + origin->owner->options->plan.duration;
	struct tally tally = {0};
	uint64_t last;

	origin_require(origin, CALL_FETCH, FI_SUM);
	last = run_round(origin, &tally);
	for (size_t round = 1; round < ROUNDS_MAX && clock_now() < end; round++) {
		uint64_t count = run_round(origin, &tally);

		tally.shared_rounds += count != last + 1;
		last = count;
	}
	team_send(&origin->owner->team, 0, &tally, sizeof(tally));
}

static void expect_total(struct rank *self, size_t row, unsigned int element, uint64_t sums)
{
	int datatype = rows[row].datatype;
	uint8_t expected[REFERENCE_SIZE_MAX] = {0};

	for (uint64_t i = 0; i < sums; i++)
		reference_apply(datatype, FI_SUM, expected, &rows[row].one, NULL);
	self->verdict.operations += sums;
	if (reference_same(datatype, self->memory + offset_of(row, element), expected))
		return;
	if (element)
		rank_violation(
			self, "wide-write",
			"Only origin %u added to its %s, while others added to the elements beside it, "
			"and it does not hold its %llu sums of 1.",
			element - 1, reference_datatype_name(datatype), (unsigned long long)sums);
	rank_violation(self, "wrong-sum",
		       "All origins added to one %s, and it does not hold their %llu sums of 1.",
		       reference_datatype_name(datatype), (unsigned long long)sums);
}

void test_neighbours(struct rank *self)
{
	struct tally tallies[TEAM_MAX] = {0};
	uint64_t contention = 0;

	if (self->team.rank) {
		originate(&self->origins[0]);
		return;
	}
	for (unsigned int rank = 1; rank < self->team.size; rank++) {
		team_receive(&self->team, rank, &tallies[rank], sizeof(*tallies));
		contention += tallies[rank].shared_rounds;
	}
	rank_load(self, 0, offset_of(ROW_COUNT - 1, TEAM_MAX));
	for (size_t row = 0; row < ROW_COUNT; row++) {
		uint64_t total = 0;

		for (unsigned int rank = 1; rank < self->team.size; rank++) {
			expect_total(self, row, rank, tallies[rank].rounds[row]);
			total += tallies[rank].rounds[row];
		}
		expect_total(self, row, 0, total);
	}
	if (!self->verdict.operations)
		rank_skip(self, "no sum on these datatypes is offered");
	verdict_weigh_contention(&self->verdict, contention);
}
