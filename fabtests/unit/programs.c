/* Generated programs on a plain machine: right runs pass, planted faults do not, and those shrink.
 */
#include <string.h>

#include "fabtests/common/test.h"
#include "util/common/random.h"
#include "util/program/model.h"
#include "util/program/shrink.h"

enum {
	PROGRAMS = 400,
	ORIGINS = 3,
	UPDATES_PER_LOSS = 20 * 1000,
};

enum fault {
	FAULT_NONE,
	/* One update in a race is made from a value that another has replaced since. */
	FAULT_STALE,
	/* A sum on three or more int16 leaves out its last. */
	FAULT_SHORT,
};

static struct offer offer;
static struct program program;
static struct model model;
static uint8_t memory[512 * 1024], results[512 * 1024];

static void dress(const struct subject *subject, struct program *dressed, struct step *step,
		  uint64_t *seed)
{
	step->flags = (uint16_t)random_below(seed, 4);
}

static bool plan(const struct subject *subject, struct program *planned, uint32_t index)
{
	return true;
}

static const struct subject subject = {&offer, ORIGINS, 1,     1,    RANGES_MAX, true,
				       false,  true,	dress, plan, NULL};

static int offer_all(void **state)
{
	offer.kind_count = REFERENCE_DATATYPES;
	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		offer.kinds[datatype].datatype = (uint32_t)datatype;
		for (enum call_class call = 0; call < CALL_CLASSES; call++)
			for (int op = 0; op < REFERENCE_OPS; op++)
				offer.kinds[datatype].limits[call][op] =
					reference_defines(call, datatype, op) ? 1000 : 0;
	}
	return 0;
}

/* Returns whether it used a stale value. */
static bool apply(uint32_t index, enum fault fault)
{
	const struct step *step = &program.steps[index];
	int datatype = step_zone(&program, step)->datatype;
	size_t size = value_size(datatype), at = 0;
	bool has_struck = false;

	for (const struct range *range = step->ranges; range < step->ranges + step->range_count;
	     range++) {
		for (uint32_t i = 0; i < range->count; i++, at += size) {
			size_t place = range_place(range, i) * size;
			uint8_t *element = memory + program.zones[range->zone].offset + place;
			const uint8_t *first = model.initial[range->zone] + place;

			assert_true(range_place(range, i) < program.zones[range->zone].count);
			if (fault == FAULT_STALE && !has_struck &&
			    value_hash(datatype, element, 0) != value_hash(datatype, first, 0)) {
				memcpy(element, first, size);
				has_struck = true;
			}
			memcpy(results + at, element, size);
			if (fault != FAULT_SHORT || datatype != FI_INT16 || step->op != FI_SUM ||
			    at < 2 * size || at + size < step_bytes(&program, step))
				reference_apply(datatype, step->op, element,
						model.lists[index][LIST_OPERANDS] + at,
						model.lists[index][LIST_COMPARES] + at);
		}
	}
	return has_struck;
}

/* A race's steps go in a random order. Returns whether a stale value was used. */
static bool run(enum fault fault, uint64_t seed, struct verdict *verdict)
{
	uint64_t balance = 0;
	bool has_struck = false, is_right = true;

	*verdict = (struct verdict){0};
	model_start(&model, &program);
	model_advance(&model, program.step_count);
	for (uint32_t i = 0; i < program.zone_count; i++) {
		memset(memory + program.zones[i].offset - GUARD_SIZE, GUARD_BYTE,
		       zone_bytes(&program.zones[i]) + (size_t)2 * GUARD_SIZE);
		memcpy(memory + program.zones[i].offset, model.initial[i],
		       zone_bytes(&program.zones[i]));
	}
	for (uint32_t turn = 0; turn < program.step_count * program.laps && is_right; turn++) {
		uint32_t index = program.rule == RULE_SERIAL
					 ? turn
					 : (uint32_t)((turn * UINT64_C(7919) + seed % 1000) %
						      program.step_count);

		if (program.rule != RULE_SERIAL)
			model_draw_race_step(&model, index);
		has_struck |= apply(index, has_struck ? FAULT_NONE : fault);
		is_right = program.steps[index].call == CALL_PLAIN ||
			   judge_results(&model, index, results, &balance, verdict);
	}
	for (uint32_t i = 0; i < program.zone_count && is_right; i++)
		is_right =
			judge_zone(&model, i, memory + program.zones[i].offset, &balance, verdict);
	if (is_right)
		judge_balance(&model, balance, verdict);
	return has_struck;
}

static void right_runs_pass_in_any_order(void **state)
{
	static const struct recipe recipes[] = {
		{PATTERN_FREE, PALETTE_EDGES, 32, 512, 1, false},
		{PATTERN_EDGES, PALETTE_NUMBERS, 32, 32, 1, false},
		{PATTERN_LITMUS, PALETTE_ORDINARY, 12, 32, 1, true},
		{PATTERN_RACE, PALETTE_ORDINARY, 64, 1024, 3, false},
	};
	struct verdict verdict;

	for (uint32_t number = 0; number < 2 * PROGRAMS; number++) {
		assert_true(
			program_generate(&program, &subject, &recipes[number % 4], 1, number / 4));
		run(FAULT_NONE, number, &verdict);
		if (verdict.outcome != OUTCOME_PASS)
			fail_msg("program %u: %s", number, verdict.sentence);
	}
}

static void a_stale_value_upsets_the_balance(void **state)
{
	static const struct recipe recipe = {PATTERN_RACE, PALETTE_ORDINARY, 64, 1024, 1, false};
	unsigned int strikes = 0;
	struct verdict verdict;

	for (uint32_t number = 0; number < PROGRAMS; number++) {
		program_generate(&program, &subject, &recipe, 2, number);
		if (program.rule != RULE_BALANCE || !run(FAULT_STALE, number, &verdict))
			continue;
		strikes++;
		assert_string_equal(verdict.diagnosis, "lost-update");
	}
	assert_true(strikes > PROGRAMS / 4);
}

static void a_failure_shrinks_to_its_cause(void **state)
{
	static const struct recipe recipe = {PATTERN_FREE, PALETTE_ORDINARY, 256, 512, 1, false};
	static struct shrinker shrinker;
	struct verdict verdict = {0};

	for (uint32_t number = 0; verdict.outcome == OUTCOME_PASS || program.step_count < 20;
	     number++) {
		program_generate(&program, &subject, &recipe, 3, number);
		run(FAULT_SHORT, 0, &verdict);
	}
	shrink_start(&shrinker, &program, &verdict);
	shrink_note_recurrence(&shrinker, 1, true);
	while (shrink_propose(&shrinker, &subject, &program)) {
		run(FAULT_SHORT, 0, &verdict);
		if (verdict.outcome != OUTCOME_PASS)
			shrink_note_failure(&shrinker, &program, &verdict, 1);
	}
	assert_int_equal(shrinker.best.step_count, 1);
	assert_int_equal(step_count_elements(shrinker.best.steps), 3);
	assert_int_equal(shrinker.best.steps->flags, 0);
	assert_string_equal(shrinker.verdict.diagnosis, "dropped");
}

static uint64_t count_updates(const struct program *race)
{
	uint64_t count = 0;

	for (uint32_t i = 0; i < race->step_count; i++)
		count += step_count_elements(&race->steps[i]);
	return count * race->laps;
}

/* Returns the runs that the program took to lose an update, or 0. */
static uint64_t race_until_loss(uint64_t tries, uint64_t *seed)
{
	uint64_t updates = count_updates(&program);

	for (uint64_t runs = 1; runs <= tries; runs++)
		if (random_below(seed, UPDATES_PER_LOSS) < updates)
			return runs;
	return 0;
}

static void a_race_shrinks_only_while_it_fails_often(void **state)
{
	static const struct recipe recipe = {PATTERN_RACE, PALETTE_ORDINARY, 64, 1024, 4, false};
	static const struct verdict loss = {.outcome = OUTCOME_VIOLATION};
	static struct shrinker shrinker;
	unsigned int races = 0;

	for (uint64_t number = 0, seed = 4, runs; number < PROGRAMS; number++) {
		program_generate(&program, &subject, &recipe, 4, (uint32_t)number);
		if (count_updates(&program) < UPDATES_PER_LOSS / 4)
			continue;
		races++;
		shrink_start(&shrinker, &program, &loss);
		shrink_note_recurrence(&shrinker, race_until_loss(UINT64_MAX, &seed), true);
		while (shrink_propose(&shrinker, &subject, &program))
			if ((runs = race_until_loss(shrinker.tries, &seed)))
				shrink_note_failure(&shrinker, &program, &loss, runs);
		/* It fails in a thousand runs on average, or fewer, and it has shrunk. */
		assert_in_range(count_updates(&shrinker.best), UPDATES_PER_LOSS / 1000,
				UPDATES_PER_LOSS / 8);
	}
	assert_true(races > PROGRAMS / 10);
}

static void a_race_keeps_its_diagnosis(void **state)
{
	static const struct recipe recipe = {PATTERN_RACE, PALETTE_ORDINARY, 64, 1024, 1, false};
	static const struct verdict torn = {.outcome = OUTCOME_VIOLATION, .diagnosis = "torn"},
				    lost = {.outcome = OUTCOME_VIOLATION,
					    .diagnosis = "lost-update"};
	static struct shrinker shrinker;

	program_generate(&program, &subject, &recipe, 5, 0);
	assert_true(program.step_count > 4);
	shrink_start(&shrinker, &program, &torn);
	shrink_note_recurrence(&shrinker, 1, false);
	while (shrink_propose(&shrinker, &subject, &program))
		shrink_note_failure(&shrinker, &program, program.step_count >= 4 ? &torn : &lost,
				    1);
	assert_string_equal(shrinker.verdict.diagnosis, "torn");
	assert_int_equal(shrinker.best.step_count, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(right_runs_pass_in_any_order),
		cmocka_unit_test(a_stale_value_upsets_the_balance),
		cmocka_unit_test(a_failure_shrinks_to_its_cause),
		cmocka_unit_test(a_race_shrinks_only_while_it_fails_often),
		cmocka_unit_test(a_race_keeps_its_diagnosis),
	};

	return cmocka_run_group_tests(tests, offer_all, NULL);
}
