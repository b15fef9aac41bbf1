/* Adds to a program one call that the provider must refuse, with good calls around it. */
#include "util/check/programs/terms.h"
#include "util/common/random.h"

enum {
	INJECT_SIZE_MAX = 64 * 1024
};

const char *const wrong_words[WRONG_END] = {
	[WRONG_KEY] = "with a key that no region has",
	[WRONG_HIGH_KEY] = "with a key that is wrong in a high bit",
	[WRONG_PAST_END] = "just past the end of its region",
	[WRONG_OVER_END] = "with its last element past the end of its region",
	[WRONG_OVER_START] = "with its first element before the start of its region",
	[WRONG_FAR] = "4 GiB past its region",
	[WRONG_WRAP] = "at the very end of the address space",
	[WRONG_NO_WRITE] = "on a region without FI_REMOTE_WRITE",
	[WRONG_NO_READ] = "on a region without FI_REMOTE_READ",
	[WRONG_CLOSED] = "on a region that has been closed",
};

static enum wrong choose_wrong(uint32_t wrongs, uint32_t number)
{
	for (number %= (uint32_t)__builtin_popcount(wrongs); number; number--)
		wrongs &= wrongs - 1;
	return (enum wrong)__builtin_ctz(wrongs);
}

static struct zone *add_zone(struct program *program, const struct offer *offer, uint32_t kind,
			     uint32_t count)
{
	const struct zone *last = &program->zones[program->zone_count - 1];
	struct zone *zone = &program->zones[program->zone_count++];

	*zone = (struct zone){.offset = (uint32_t)((last->offset + zone_bytes(last)) / 1024 + 2) *
					1024,
			      .count = count,
			      .datatype = (uint8_t)offer->kinds[kind].datatype,
			      .kind = (uint8_t)kind,
			      .rights = RIGHTS_ALL};
	return zone;
}

static bool append(const struct provider *provider, struct program *program, struct step step,
		   uint64_t *seed)
{
	for (int attempt = 0; attempt < 16; attempt++) {
		step.seed = (uint32_t)random_next(seed);
		provider->subject.dress(&provider->subject, program, &step, seed);
		if (program_append(program, &provider->subject, &step))
			return true;
	}
	return false;
}

/* Returns how many elements the step may have: for one that oversteps, how many it needs. */
static uint32_t fit_pair(const struct terms *terms, enum wrong wrong, uint32_t kind,
			 const struct step *step)
{
	int datatype = (int)terms->offer.kinds[kind].datatype;
	uint32_t limit = terms->offer.kinds[kind].limits[step->call][step->op];

	if (wrong == WRONG_NOT_OFFERED)
		return !limit && step->op < REFERENCE_DIFF && datatype < REFERENCE_FLOAT16 &&
		       reference_defines(step->call, datatype, step->op);
	if (wrong == WRONG_TOO_LONG)
		return limit && limit < terms->recipe.bytes / value_size(datatype) ? limit + 1 : 0;
	if (wrong == WRONG_LONG_INJECT) {
		uint64_t room = terms->ports[step->origin].inject_size;
		uint64_t count =
			room && room <= INJECT_SIZE_MAX ? (room - 1) / value_size(datatype) : 0;

		return step->call == CALL_COMPARE && count <= limit ? (uint32_t)count : 0;
	}
	if ((wrong == WRONG_NO_WRITE && step->op == FI_ATOMIC_READ) ||
	    (wrong == WRONG_NO_READ && step->call == CALL_PLAIN))
		return 0;
	return limit < 8 ? limit : 8;
}

static uint32_t draw_pair(const struct terms *terms, enum wrong wrong, uint64_t *seed,
			  uint32_t *kind, struct step *step)
{
	uint32_t count = 0;

	for (int attempt = 0; !count && attempt < 2000; attempt++) {
		*kind = (uint32_t)random_below(seed, terms->offer.kind_count);
		step->call = (uint8_t)random_below(seed, CALL_CLASSES);
		step->op = (uint8_t)random_below(seed, REFERENCE_OPS);
		if (!random_below(seed, 8))
			step->op = step->call == CALL_PLAIN ? FI_ATOMIC_WRITE : FI_ATOMIC_READ;
		count = fit_pair(terms, wrong, *kind, step);
	}
	return count;
}

/* A good call comes first, in case the provider remembers that the region was in order. */
static void prime(const struct provider *provider, struct program *program, struct step step,
		  uint64_t *seed)
{
	enum rights rights = step_zone(program, &step)->rights;

	step.wrong = WRONG_NOTHING;
	if (rights != RIGHTS_ALL) {
		step.call = rights == RIGHTS_READ ? CALL_FETCH : CALL_PLAIN;
		step.op = rights == RIGHTS_READ ? FI_ATOMIC_READ : FI_ATOMIC_WRITE;
	}
	append(provider, program, step, seed);
}

/* Gives the program's last step what `wrong` needs of its form. */
static bool redress(const struct provider *provider, struct program *program, enum wrong wrong,
		    uint64_t *seed)
{
	struct step step = program->steps[--program->step_count];
	uint64_t pieces = provider->terms->ports[step.origin].iov_limit;

	if (wrong == WRONG_LONG_INJECT || step.form != FORM_VECTOR)
		step.form = FORM_MESSAGE;
	step.flags |= wrong == WRONG_LONG_INJECT ? STEP_INJECTED : STEP_GAPPED;
	for (enum list list = 0; wrong == WRONG_EMPTY_PIECES && pieces && list < LIST_COUNT; list++)
		step.layouts[list] = (uint8_t)random_below(seed, pieces < 4 ? pieces : 4);
	return program_append(program, &provider->subject, &step);
}

void wrongs_add(const struct provider *provider, const struct preset *preset,
		struct program *program, uint32_t number)
{
	const struct terms *terms = provider->terms;
	enum wrong wrong = choose_wrong(preset->wrongs, number);
	uint64_t seed = program->seed;
	struct step step = {.origin = (uint8_t)random_below(&seed, terms->port_count),
			    .range_count = 1};
	uint32_t kind, count = draw_pair(terms, wrong, &seed, &kind, &step), goods;
	struct zone *zone;

	/* Calls beside it may be discarded, and a test is over when they are. */
	if (wrong >= WRONG_END || number < 32 || !random_below(&seed, 2))
		program->step_count = 0;
	goods = program->step_count;
	if (!count || !program->zone_count || (wrong == WRONG_HIGH_KEY && !terms->has_wide_keys)) {
		program->step_count = 0;
		return;
	}
	if (wrong < WRONG_END)
		count = 1 + (uint32_t)random_below(&seed, count);
	step.wrong = wrong < WRONG_END ? (uint8_t)wrong : WRONG_NOTHING;
	step.ranges[0] = (struct range){.zone = program->zone_count, .count = count};
	zone = add_zone(program, &terms->offer, kind, count + 1);
	zone->rights = wrong == WRONG_NO_WRITE	? RIGHTS_READ
		       : wrong == WRONG_NO_READ ? RIGHTS_WRITE
						: RIGHTS_ALL;
	if (count > 1 && provider->subject.ranges > 1 && !random_below(&seed, 3)) {
		step.ranges[0].count = count / 2;
		step.ranges[step.range_count++] =
			(struct range){step.ranges[0].zone, count / 2 + 1, count - count / 2, 0, 0};
	}
	if (step.wrong && random_below(&seed, 4))
		prime(provider, program, step, &seed);
	if (!append(provider, program, step, &seed) ||
	    (wrong >= WRONG_EMPTY_PIECES && !redress(provider, program, wrong, &seed)))
		program->step_count = 0;
	else if (goods && random_below(&seed, 2))
		append(provider, program, program->steps[0], &seed);
}
