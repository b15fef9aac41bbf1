/* Steps go first, in ever smaller runs. Then each that is left loses its flags and elements. */
#include "util/program/shrink.h"

#include <string.h>

enum {
	/* Only so many steps are each made simpler, and described. */
	FEW_STEPS = 8,
	CUTS = 23,
	/* A candidate gets this many times the runs that the failure has been seen to need. */
	TRIES_PER_RUN = 5,
	/*
	 * Each cut makes a race rarer, and some candidate is always lucky once. So one is kept only
	 * if it fails repeatedly and soon, or its standalone program might never fail.
	 */
	FAILURES_FOR_A_RACE = 5,
	TRIES_MAX = 64,
};

/* Returns false if the variant is past its last. It need not change anything. */
typedef bool move_function(struct program *program, uint32_t culprit, uint32_t variant);

static void remove_steps(struct program *program, uint32_t first, uint32_t count)
{
	count = count < program->step_count - first ? count : program->step_count - first;
	program->step_count -= count;
	memmove(&program->steps[first], &program->steps[first + count],
		(program->step_count - first) * sizeof(struct step));
}

/* The blamed step alone, with those on its elements, or with all before it. */
static bool keep_culprit(struct program *program, uint32_t culprit, uint32_t variant)
{
	struct step blamed;

	if (variant > 2 || culprit >= program->step_count || program->rule != RULE_SERIAL)
		return false;
	blamed = program->steps[culprit];
	for (uint32_t i = program->step_count; i--;)
		if (i != culprit &&
		    (variant == 2 ? i > culprit
				  : !variant || !steps_overlap(&blamed, &program->steps[i])))
			remove_steps(program, i, 1);
	return true;
}

/* Past a few hundred steps, what is needed is their number, and not one of them. */
static bool remove_run(struct program *program, uint32_t culprit, uint32_t variant)
{
	uint32_t length = program->step_count;

	(void)culprit;
	while (length > 1 && program->step_count / length < 32) {
		uint32_t runs;

		length = (length + 1) / 2;
		runs = (program->step_count + length - 1) / length;
		if (variant < runs) {
			remove_steps(program, (runs - 1 - variant) * length, length);
			return true;
		}
		variant -= runs;
	}
	return false;
}

static bool simplify_program(struct program *program, uint32_t culprit, uint32_t variant)
{
	struct zone *zone;

	(void)culprit;
	if (variant < 32) {
		program->manner &= ~(1U << variant);
		return true;
	}
	variant -= 32;
	if (variant == 0)
		program->depth = 0;
	if (variant == 1)
		program->laps = 1;
	if (variant < 2)
		return true;
	variant -= 2;
	if (variant >= 3 * program->zone_count)
		return false;
	zone = &program->zones[variant / 3];
	*(variant % 3 == 0 ? &zone->target : variant % 3 == 1 ? &zone->memory : &zone->rights) = 0;
	return true;
}

static void drop_range(struct step *step, uint32_t index)
{
	if (index >= step->range_count || step->range_count == 1)
		return;
	step->range_count--;
	memmove(&step->ranges[index], &step->ranges[index + 1],
		(step->range_count - index) * sizeof(struct range));
}

/* Takes a power of two of elements or blocks off one end. */
static void cut_range(struct range *range, uint32_t variant)
{
	uint64_t amount =
		(UINT64_C(1) << (CUTS - 1 - variant / 2)) * (range->stride ? range->block : 1);

	if (amount >= range->count)
		return;
	if (variant % 2)
		range->first = range_place(range, (uint32_t)amount);
	range->count -= (uint32_t)amount;
}

static void make_contiguous(struct range *range)
{
	uint32_t high;

	range_bounds(range, &range->first, &high);
	range->stride = 0;
}

static bool simplify_step(struct step *step, bool races, uint32_t variant)
{
	enum {
		RANGES = 16,
		LISTS = RANGES + RANGES_MAX,
		FORM = LISTS + LIST_COUNT,
		ORIGIN,
		STRIDE,
		CUT
	};

	if (variant < RANGES)
		step->flags &= (uint16_t) ~(1U << variant);
	else if (variant < LISTS)
		drop_range(step, variant - RANGES);
	else if (variant < FORM)
		step->layouts[variant - LISTS] = 0;
	else if (variant == FORM)
		step->form = 0;
	else if (variant == ORIGIN)
		step->origin = races ? step->origin : 0;
	else if (variant == STRIDE)
		make_contiguous(step->ranges);
	else if (variant - CUT < 2 * CUTS * (uint32_t)step->range_count)
		cut_range(&step->ranges[(variant - CUT) / (2 * CUTS)],
			  (variant - CUT) % (2 * CUTS));
	else
		return false;
	return true;
}

/* The same change to every step, since calls that must meet can only shrink together. */
static bool simplify_all(struct program *program, uint32_t culprit, uint32_t variant)
{
	bool exists = false;

	(void)culprit;
	for (uint32_t i = 0; i < program->step_count; i++)
		exists |= simplify_step(&program->steps[i], program->rule != RULE_SERIAL, variant);
	return exists;
}

static bool simplify_one(struct program *program, uint32_t culprit, uint32_t variant)
{
	enum {
		VARIANTS = 256
	};

	(void)culprit;
	if (program->step_count > FEW_STEPS || variant >= program->step_count * VARIANTS)
		return false;
	simplify_step(&program->steps[variant / VARIANTS], program->rule != RULE_SERIAL,
		      variant % VARIANTS);
	return true;
}

static void trim_zone(struct program *program, uint32_t index)
{
	struct zone *zone = &program->zones[index];
	uint32_t lowest = zone->count, highest = 0, low, high;

	for (int pass = 0; pass < 2; pass++) {
		for (struct step *step = program->steps;
		     step < program->steps + program->step_count; step++) {
			for (struct range *range = step->ranges;
			     range < step->ranges + step->range_count; range++) {
				if (range->zone != index)
					continue;
				range_bounds(range, &low, &high);
				if (pass)
					range->first -= lowest;
				lowest = !pass && low < lowest ? low : lowest;
				highest = high > highest ? high : highest;
			}
		}
	}
	zone->offset += highest ? lowest * (uint32_t)value_size(zone->datatype) : 0;
	zone->count = highest ? highest - lowest : 0;
}

/* Short data makes a short source file. */
static bool shorten_data(struct program *program, uint32_t culprit, uint32_t variant)
{
	static const uint16_t periods[] = {1, 3, 7, 31, 251};
	bool is_long = false;

	(void)culprit;
	for (uint32_t i = 0; i < program->zone_count; i++) {
		if (variant == 0)
			trim_zone(program, i);
		is_long |= variant && variant <= 5 &&
			   program->zones[i].count > 2U * periods[variant - 1];
	}
	if (is_long && (!program->period || periods[variant - 1] < program->period))
		program->period = periods[variant - 1];
	return variant <= 5;
}

static move_function *const moves[] = {keep_culprit, remove_run,   simplify_program,
				       simplify_all, simplify_one, shorten_data};

enum {
	MOVE_KINDS = sizeof(moves) / sizeof(moves[0]),
	VARIANTS_PER_KIND = 1 << 16,
};

void shrink_start(struct shrinker *shrinker, const struct program *failed,
		  const struct verdict *verdict)
{
	memcpy(&shrinker->best, failed, program_size(failed));
	shrinker->verdict = *verdict;
	shrinker->original_steps = failed->step_count;
	shrinker->move = 0;
	shrinker->has_gained = false;
	shrinker->tries = 0;
	shrinker->is_retrial = false;
}

static void allow_for_runs(struct shrinker *shrinker, uint64_t runs)
{
	uint64_t tries = TRIES_PER_RUN * runs;

	tries = tries < shrinker->tries_max ? tries : shrinker->tries_max;
	shrinker->tries = tries > shrinker->tries ? tries : shrinker->tries;
}

/* A failure that is rare to begin with may stay as rare. */
void shrink_note_recurrence(struct shrinker *shrinker, uint64_t runs, bool is_for_program)
{
	shrinker->is_for_program = is_for_program;
	shrinker->tries_max = !is_for_program ? UINT64_MAX : runs > TRIES_MAX ? runs : TRIES_MAX;
	allow_for_runs(shrinker, runs);
}

bool shrink_propose(struct shrinker *shrinker, const struct subject *subject,
		    struct program *candidate)
{
	const struct program *best = &shrinker->best;

	if (shrinker->is_retrial)
		shrinker->move--;
	else
		shrinker->failures = 0;
	shrinker->is_retrial = false;
	for (;;) {
		uint32_t kind = shrinker->move / VARIANTS_PER_KIND;

		if (kind == MOVE_KINDS && !shrinker->has_gained)
			return false;
		if (kind == MOVE_KINDS) {
			shrinker->move = 0;
			shrinker->has_gained = false;
			continue;
		}
		memcpy(candidate, best, program_size(best));
		if (!moves[kind](candidate, shrinker->verdict.culprit,
				 shrinker->move++ % VARIANTS_PER_KIND))
			shrinker->move = (kind + 1) * VARIANTS_PER_KIND;
		else if (memcmp(candidate, best, program_size(best)) != 0 &&
			 program_plan(candidate, subject) &&
			 memcmp(candidate, best, program_size(best)) != 0)
			return true;
	}
}

/* Fewer serial calls are explained better. A race would slip to whichever fault is commonest. */
static bool is_same_failure(const struct shrinker *shrinker, const struct verdict *verdict)
{
	return verdict->outcome == shrinker->verdict.outcome &&
	       (shrinker->best.rule == RULE_SERIAL ||
		!strcmp(verdict->diagnosis, shrinker->verdict.diagnosis));
}

void shrink_note_failure(struct shrinker *shrinker, const struct program *candidate,
			 const struct verdict *verdict, uint64_t runs)
{
	bool takes_luck =
		candidate->rule != RULE_SERIAL || runs > 1 || shrinker->tries > TRIES_PER_RUN;

	if (!is_same_failure(shrinker, verdict))
		return;
	allow_for_runs(shrinker, runs);
	shrinker->is_retrial = shrinker->is_for_program && takes_luck &&
			       ++shrinker->failures < FAILURES_FOR_A_RACE;
	if (shrinker->is_retrial)
		return;
	/* Runs are counted anew in what is left. Any other move may work again. */
	if (candidate->step_count < shrinker->best.step_count)
		shrinker->move -= shrinker->move % VARIANTS_PER_KIND;
	else if (shrinker->move % VARIANTS_PER_KIND)
		shrinker->move--;
	memcpy(&shrinker->best, candidate, program_size(candidate));
	shrinker->verdict = *verdict;
	shrinker->has_gained = true;
}

void shrink_describe(const struct shrinker *shrinker, const char *(*form)(const struct step *step),
		     struct verdict *verdict)
{
	const struct program *program = &shrinker->best;

	*verdict = shrinker->verdict;
	verdict_add_evidence(verdict,
			     "the program has %u calls, of %u at first:", program->step_count,
			     shrinker->original_steps);
	for (uint32_t i = 0; i < program->step_count && i < FEW_STEPS; i++) {
		const struct step *step = &program->steps[i];
		const struct zone *zone = step_zone(program, step);

		verdict_add_evidence(
			verdict,
			"call %u, origin %u to target %u: %s, %s on %u of %s, from element %u of vector %u%s",
			i, step->origin, zone->target, form(step), reference_op_name(step->op),
			step_count_elements(step), value_types[zone->datatype].name,
			step->ranges[0].first, step->ranges[0].zone,
			step->range_count > 1 || step->ranges[0].stride ? ", with gaps" : "");
	}
}
