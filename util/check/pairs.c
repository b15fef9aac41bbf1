/* Every offered pair of datatype and operation, against the reference. */
#include <stdio.h>
#include <string.h>

#include "util/check/rank.h"
#include "util/common/random.h"

enum {
	GUARD = CALL_GUARD,
	GUARD_BYTE = 0xa5,
	/* Enough to pass the inline and inject limits that providers have. */
	BYTES_MAX = 8192,
	AREA = BYTES_MAX + 4 * GUARD,
	/* Several single elements, so that comparisons both hit and miss, and then vectors. */
	SINGLES = 5,
	TRIALS = SINGLES + 3,
};

/* What the origin asks the target to prepare. A negative datatype ends the test. */
struct round {
	enum call_class kind;
	int datatype;
	int op;
	size_t counts[TRIALS];
};

struct values {
	uint8_t before[BYTES_MAX], operands[BYTES_MAX], compares[BYTES_MAX];
};

/* Aligned to the element, and no more than that. */
static size_t offset_of(const struct round *round, size_t trial)
{
	return trial * AREA + GUARD + trial % 4 * reference_size(round->datatype);
}

/* Both sides draw the same values. */
static const struct values *draw(const struct rank *self, const struct round *round, size_t trial)
{
	static struct values values;
	uint64_t name = (((uint64_t)round->kind * 64 + (uint64_t)round->datatype) * 64 +
			 (uint64_t)round->op) *
				64 +
			trial;
	uint64_t seed = random_scramble(self->options->plan.seed) ^ random_scramble(name);

	reference_fill(round->datatype, round->counts[trial], &seed, values.before, values.operands,
		       values.compares);
	/* C lets a provider fuse the steps of a complex product, and on Arm most do. */
	if (round->op == FI_PROD) {
		reference_coarsen(round->datatype, round->counts[trial], values.before);
		reference_coarsen(round->datatype, round->counts[trial], values.operands);
	}
	return &values;
}

static void show_bytes(struct verdict *verdict, const char *label, const uint8_t *bytes,
		       size_t size)
{
	char digits[2 * REFERENCE_SIZE_MAX + 1];

	for (size_t i = 0; i < size; i++)
		snprintf(digits + 2 * i, 3, "%02x", bytes[size - 1 - i]);
	verdict_add_evidence(verdict, "%-9s 0x%s", label, digits);
}

static _Noreturn void accuse(struct rank *self, const struct round *round, size_t trial,
			     struct verdict *verdict, const char *diagnosis, const char *deed)
{
	verdict_violation(verdict, diagnosis, "A %s %s on %zu of %s %s.",
			  reference_call_name(round->kind), reference_op_name(round->op),
			  round->counts[trial], reference_datatype_name(round->datatype), deed);
	rank_conclude(self, verdict);
}

static bool is_guard(const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != GUARD_BYTE)
			return false;
	return true;
}

static void show_element(struct verdict *verdict, const struct round *round,
			 const struct values *values, size_t offset, const uint8_t *expected,
			 const uint8_t *found)
{
	size_t size = reference_size(round->datatype);

	verdict_add_evidence(verdict, "element   %zu", offset / size);
	show_bytes(verdict, "target", values->before + offset, size);
	show_bytes(verdict, "operand", values->operands + offset, size);
	if (round->kind == CALL_COMPARE)
		show_bytes(verdict, "compare", values->compares + offset, size);
	show_bytes(verdict, "expected", expected, size);
	show_bytes(verdict, "found", found, size);
}

static void apply_reference(const struct round *round, const struct values *values, size_t offset,
			    uint8_t *after)
{
	memcpy(after, values->before + offset, reference_size(round->datatype));
	reference_apply(round->datatype, round->op, after, values->operands + offset,
			values->compares + offset);
}

static void check_results(struct rank *self, const struct round *round, size_t trial,
			  const uint8_t *results)
{
	size_t size = reference_size(round->datatype), bytes = round->counts[trial] * size;
	const struct values *values = draw(self, round, trial);
	struct verdict verdict = {0};
	uint8_t after[REFERENCE_SIZE_MAX];

	if (!is_guard(results + bytes, GUARD))
		accuse(self, round, trial, &verdict, "wide-write",
		       "wrote past the end of its result buffer");
	for (size_t offset = 0; round->kind != CALL_PLAIN && offset < bytes; offset += size) {
		if (reference_same(round->datatype, results + offset, values->before + offset))
			continue;
		show_element(&verdict, round, values, offset, values->before + offset,
			     results + offset);
		apply_reference(round, values, offset, after);
		if (is_guard(results + offset, size))
			accuse(self, round, trial, &verdict, "unwritten-result",
			       "completed before its result was written");
		if (reference_same(round->datatype, results + offset, after))
			accuse(self, round, trial, &verdict, "fetched-new",
			       "returned the value that it left, not the one that it found");
		accuse(self, round, trial, &verdict, "wrong-result",
		       "returned a value that the element never had");
	}
}

static void check_memory(struct rank *self, const struct round *round, size_t trial)
{
	size_t size = reference_size(round->datatype), bytes = round->counts[trial] * size;
	const uint8_t *elements = self->memory + offset_of(round, trial);
	const struct values *values = draw(self, round, trial);
	struct verdict verdict = {0};
	uint8_t after[REFERENCE_SIZE_MAX];

	if (!is_guard(elements - GUARD, GUARD) || !is_guard(elements + bytes, GUARD))
		accuse(self, round, trial, &verdict, "wide-write",
		       "changed bytes beside its elements");
	for (size_t offset = 0; offset < bytes; offset += size) {
		apply_reference(round, values, offset, after);
		if (reference_same(round->datatype, elements + offset, after))
			continue;
		show_element(&verdict, round, values, offset, after, elements + offset);
		accuse(self, round, trial, &verdict, "wrong-value",
		       "completed and left a wrong value at the target");
	}
}

static void announce(struct rank *self, const struct round *round)
{
	rank_announce(self, "running a %s %s on %s", reference_call_name(round->kind),
		      reference_op_name(round->op), reference_datatype_name(round->datatype));
}

static void serve_rounds(struct rank *self)
{
	struct round round;
	size_t pairs = 0;
	char byte = 0;

	for (;; pairs++) {
		team_receive(&self->team, 1, &round, sizeof(round));
		if (round.datatype < 0)
			break;
		announce(self, &round);
		memset(self->memory, GUARD_BYTE, (size_t)TRIALS * AREA);
		for (size_t trial = 0; trial < TRIALS; trial++)
			memcpy(self->memory + offset_of(&round, trial),
			       draw(self, &round, trial)->before,
			       round.counts[trial] * reference_size(round.datatype));
		rank_store(self, 0, (size_t)TRIALS * AREA);
		team_send(&self->team, 1, &byte, 1);
		team_receive(&self->team, 1, &byte, 1);
		rank_load(self, 0, (size_t)TRIALS * AREA);
		for (size_t trial = 0; trial < TRIALS; trial++)
			check_memory(self, &round, trial);
	}
	if (!pairs)
		rank_skip(self, "no pair is offered");
	self->verdict.operations = pairs * TRIALS;
	verdict_say(&self->verdict, OUTCOME_PASS, "%zu pairs", pairs);
}

static void run_trial(struct origin *origin, const struct round *round, size_t trial)
{
	const struct values *values = draw(origin->owner, round, trial);
	size_t bytes = round->counts[trial] * reference_size(round->datatype);
	struct call *call = origin_prepare(origin, 0, round->kind, round->op, 0, 0);

	call->datatype = round->datatype;
	call->offset = offset_of(round, trial);
	call->count = round->counts[trial];
	memcpy(call->operands, values->operands, bytes);
	memcpy(call->compares, values->compares, bytes);
	memset(call->results, GUARD_BYTE, bytes + GUARD);
	origin_run(origin, call);
	check_results(origin->owner, round, trial, call->results);
}

static void run_round(struct origin *origin, struct round *round)
{
	size_t limit = origin_limit(origin, round->kind, round->datatype, round->op);
	const size_t vectors[] = {3, 67, BYTES_MAX / reference_size(round->datatype)};
	struct team *team = &origin->owner->team;
	char byte;

	if (!limit)
		return;
	for (size_t trial = 0; trial < TRIALS; trial++) {
		size_t count = trial < SINGLES ? 1 : vectors[trial - SINGLES];

		round->counts[trial] = count < limit ? count : limit;
	}
	announce(origin->owner, round);
	team_send(team, 0, round, sizeof(*round));
	team_receive(team, 0, &byte, 1);
	for (size_t trial = 0; trial < TRIALS; trial++)
		run_trial(origin, round, trial);
	team_send(team, 0, &byte, 1);
}

void test_pairs(struct rank *self)
{
	/* Older libraries index their tables with these numbers unchecked. */
	bool is_2x = fi_version() >= FI_VERSION(2, 0);
	int datatypes = is_2x ? REFERENCE_DATATYPES : REFERENCE_FLOAT16;
	int ops = is_2x ? REFERENCE_OPS : REFERENCE_DIFF;
	struct round round = {0};

	if (!self->team.rank)
		serve_rounds(self);
	if (!self->origin_count)
		return;
	for (round.datatype = 0; round.datatype < datatypes; round.datatype++)
		for (round.op = 0; round.op < ops; round.op++)
			for (round.kind = 0; round.kind < CALL_CLASSES; round.kind++)
				if (reference_defines(round.kind, round.datatype, round.op))
					run_round(&self->origins[0], &round);
	round.datatype = -1;
	team_send(&self->team, 0, &round, sizeof(round));
}
