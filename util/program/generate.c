/* Each program draws a style of its own, since faults hide in runs of like calls. */
#include "util/program/generate.h"

#include <string.h>

#include "util/common/random.h"

enum {
	PAGE = 4096,
	/* A program's zones hold this much, or one call of the recipe's longest, twice. */
	ORDINARY_BYTES = 128 * 1024,
	/* About how many elements a program's calls have in all, unless one alone has more. */
	ELEMENTS_MAX = 6000,
	LITMUS_ELEMENTS_MAX = 16 * 1024,
	RACE_STEPS = 12,
	RACE_ELEMENTS_MAX = 768,
	FLOOD_STEPS = 256,
	PAIR_STEPS = 8,
	SINGLES = 96,
};

struct pair {
	uint8_t call;
	uint8_t op;
};

struct draft {
	struct program *program;
	const struct subject *subject;
	const struct recipe *recipe;
	uint64_t seed;
	size_t memory_used;
	size_t buffer_used;
	/* The usual number of elements in a call, for each zone. */
	uint32_t scales[ZONES_MAX];
	/* Where each zone's next call starts, if calls follow each other through it. */
	uint32_t cursors[ZONES_MAX];
	bool is_sequential;
	bool is_flood;
	uint8_t flooder;
	/* In sixteenths, how often a step is like the one before. */
	uint32_t echo;
};

static uint32_t below(struct draft *draft, uint64_t bound)
{
	return (uint32_t)random_below(&draft->seed, bound);
}

static uint32_t least(uint64_t first, uint64_t second)
{
	return (uint32_t)(first < second ? first : second);
}

/* From 1 to `most`, with every order of magnitude as likely. */
static uint32_t draw_magnitude(struct draft *draft, uint32_t most)
{
	uint32_t top = 1U << below(draft, 32 - (uint32_t)__builtin_clz(most));

	return least(top + below(draft, top), most);
}

size_t recipe_memory_size(const struct recipe *recipe)
{
	return 2 * (size_t)recipe->bytes + ORDINARY_BYTES + (size_t)(ZONES_MAX + 1) * ZONE_OVERHEAD;
}

size_t recipe_buffer_size(const struct recipe *recipe)
{
	return 4 * (size_t)recipe->bytes + (size_t)4 * ORDINARY_BYTES +
	       (size_t)(recipe->steps + 1) * 2 * STEP_OVERHEAD;
}

static bool is_basic(struct pair pair)
{
	return pair.op == FI_SUM || pair.op == FI_ATOMIC_READ ||
	       (pair.op == FI_ATOMIC_WRITE && pair.call == CALL_PLAIN);
}

/* `ops` has a bit for each operation that may be listed. */
static size_t list_pairs(const struct kind *kind, uint32_t ops, struct pair pairs[])
{
	size_t count = 0;

	for (int op = 0; op < REFERENCE_OPS; op++)
		for (int call = 0; call < CALL_CLASSES; call++)
			if (kind->limits[call][op] && (ops >> op & 1))
				pairs[count++] = (struct pair){(uint8_t)call, (uint8_t)op};
	return count;
}

static bool offers_any(const struct kind *kind)
{
	struct pair pairs[CALL_CLASSES * REFERENCE_OPS];

	return list_pairs(kind, UINT32_MAX, pairs);
}

/* The first kind from `start` on, round the end, with anything offered; or the count of kinds. */
static uint32_t next_kind(const struct offer *offer, uint32_t start)
{
	for (uint32_t i = 0; i < offer->kind_count; i++)
		if (offers_any(&offer->kinds[(start + i) % offer->kind_count]))
			return (start + i) % offer->kind_count;
	return offer->kind_count;
}

/* Most programs live on 64-bit integers, and so do most special cases of those who serve them. */
static uint32_t draw_kind(struct draft *draft)
{
	const struct offer *offer = draft->subject->offer;
	bool wants_words = below(draft, 8) < (draft->recipe->is_basic ? 6 : 1);

	for (uint32_t i = 0; wants_words && i < offer->kind_count; i++)
		if (offer->kinds[i].datatype == FI_UINT64)
			return next_kind(offer, i);
	return next_kind(offer, below(draft, offer->kind_count));
}

/* The pair that is offered first stands in if the recipe's are not. */
static struct pair draw_pair(struct draft *draft, const struct kind *kind)
{
	struct pair pairs[CALL_CLASSES * REFERENCE_OPS];
	size_t count = list_pairs(kind, UINT32_MAX, pairs);
	bool wants_basic = draft->recipe->is_basic ? below(draft, 16) : !below(draft, 4);
	struct pair pair = pairs[below(draft, count)];

	for (int attempt = 0; wants_basic && !is_basic(pair) && attempt < 64; attempt++)
		pair = pairs[below(draft, count)];
	return pair;
}

static uint32_t highest_limit(const struct kind *kind)
{
	uint32_t highest = 0;

	for (size_t call = 0; call < CALL_CLASSES; call++)
		for (size_t op = 0; op < REFERENCE_OPS; op++)
			highest =
				kind->limits[call][op] > highest ? kind->limits[call][op] : highest;
	return highest;
}

/* Often at the limit, or next to a power of two or a mark, where a protocol may change. */
static uint32_t draw_count(struct draft *draft, size_t size, uint32_t most)
{
	uint64_t choice = below(draft, 8), count = draw_magnitude(draft, most);
	uint64_t mark = draft->subject->offer->marks[below(draft, MARKS_MAX)] / size;

	if (choice == 0)
		return most - (most > 1 && !below(draft, 4));
	if (choice > 4)
		return (uint32_t)count;
	count = choice < 3 && mark && mark <= most ? mark
						   : UINT64_C(1) << (63 - __builtin_clzll(count));
	/* A header may count towards a provider's threshold. */
	if (choice == 4 && count * size > 256)
		count -= below(draft, 128) / size;
	count = count + below(draft, 3) - 1;
	return count ? least(count, most) : 1;
}

/* Some zones straddle a page's end. None is aligned more than by chance. */
static bool add_zone(struct draft *draft, uint32_t kind, uint32_t count)
{
	struct program *program = draft->program;
	struct zone *zone = &program->zones[program->zone_count];
	int datatype = (int)draft->subject->offer->kinds[kind].datatype;
	size_t alignment = draft->subject->aligns_to_size ? value_size(datatype)
							  : value_types[datatype].alignment;
	size_t bytes = count * value_size(datatype);
	size_t offset = draft->memory_used + (size_t)2 * GUARD_SIZE + below(draft, PAGE);

	if (!below(draft, 3))
		offset = (offset / PAGE + 2) * PAGE - below(draft, least(bytes, PAGE));
	offset = (offset + alignment - 1) / alignment * alignment;
	if (program->zone_count == ZONES_MAX ||
	    offset + bytes + PAGE > recipe_memory_size(draft->recipe))
		return false;
	*zone = (struct zone){.offset = (uint32_t)offset,
			      .count = count,
			      .datatype = (uint8_t)datatype,
			      .kind = (uint8_t)kind};
	zone->target = (uint8_t)below(draft, draft->subject->targets);
	zone->memory = (uint8_t)below(draft, draft->subject->memories);
	draft->memory_used = offset + bytes;
	program->zone_count++;
	return true;
}

static void add_serial_zones(struct draft *draft, uint32_t steps, uint32_t bytes, bool is_exact)
{
	uint32_t zones = is_exact || draft->is_flood
				 ? 1
				 : draw_magnitude(draft, least(steps + 1, ZONES_MAX - 1)),
		 kind = 0;

	for (uint32_t i = 0; i < zones; i++) {
		const struct kind *drawn;
		uint32_t most, scale, spread;
		size_t size;

		kind = i && below(draft, 2) ? kind : draw_kind(draft);
		drawn = &draft->subject->offer->kinds[kind];
		size = value_size((int)drawn->datatype);
		/* The reference takes too long over a million narrow elements. */
		for (int attempt = 0; size * ORDINARY_BYTES < bytes && size < 8 && attempt < 16 &&
				      (is_exact || below(draft, 8));
		     attempt++) {
			kind = draw_kind(draft);
			drawn = &draft->subject->offer->kinds[kind];
			size = value_size((int)drawn->datatype);
		}
		most = least(bytes < size ? 1 : bytes / size, highest_limit(drawn));
		scale = is_exact ? most
			: below(draft, 3) || draft->recipe->pattern == PATTERN_SIZES
				? draw_count(draft, size, most)
				: 1;
		spread = draft->is_sequential ? steps : draw_magnitude(draft, 8);
		spread = least(spread, 1 + ELEMENTS_MAX / zones / scale);
		draft->scales[draft->program->zone_count] = scale;
		add_zone(draft, kind, scale * spread + below(draft, 4));
	}
}

/* Blocks with gaps between them, rising or falling, if the zone has room. */
static void draw_stride(struct draft *draft, const struct zone *zone, struct range *range)
{
	uint32_t block = below(draft, 2) ? 1 : draw_magnitude(draft, least(range->count, 64));
	bool falls = !below(draft, 4);
	uint32_t stride = block + !falls + below(draft, 3);
	uint32_t blocks = least(range->count / block, (zone->count + stride - block) / stride);

	if (blocks < 2)
		return;
	range->count = blocks * block;
	range->block = (uint16_t)block;
	range->stride = (int16_t)stride;
	range->first = least(range->first, zone->count - (blocks - 1) * stride - block);
	if (!falls)
		return;
	range->first += (blocks - 1) * stride;
	range->stride = (int16_t)-range->stride;
}

/* The step's elements are dealt out to several ranges, perhaps in other zones. */
static void scatter(struct draft *draft, struct step *step)
{
	const struct program *program = draft->program;
	const struct zone *home = step_zone(program, step);
	uint32_t wanted = 2 + below(draft, draft->subject->ranges - 1);

	for (int attempt = 0;
	     step->range_count < wanted && step->ranges[0].count > 1 && attempt < 8; attempt++) {
		struct step piece = {.range_count = 1,
				     .ranges[0].zone = below(draft, program->zone_count)};
		struct step rest = *step;
		struct range *range = piece.ranges;
		const struct zone *zone = &program->zones[range->zone];

		range->count = least(draw_magnitude(draft, step->ranges[0].count - 1), zone->count);
		range->first = below(draft, zone->count - range->count + 1);
		rest.ranges[0].count -= range->count;
		if (zone->kind != home->kind || zone->target != home->target ||
		    steps_overlap(&piece, &rest))
			continue;
		*step = rest;
		step->ranges[step->range_count++] = *range;
	}
}

static void place_step(struct draft *draft, struct step *step, uint32_t zone_index, uint32_t count)
{
	const struct zone *zone = &draft->program->zones[zone_index];
	uint32_t limit = draft->subject->offer->kinds[zone->kind].limits[step->call][step->op];
	struct range *range = step->ranges;
	uint32_t room;

	*range = (struct range){.zone = zone_index,
				.count = least(least(count, limit), zone->count)};
	step->range_count = 1;
	room = zone->count - range->count;
	if (draft->is_sequential)
		range->first = draft->cursors[zone_index] <= room ? draft->cursors[zone_index] : 0;
	else
		range->first = below(draft, 2) ? below(draft, room + 1) : below(draft, 2) * room;
	draft->cursors[zone_index] = range->first + range->count;
	if (draft->subject->has_strides && !below(draft, 3))
		draw_stride(draft, zone, range);
	else if (draft->subject->ranges > 1 && !below(draft, 4))
		scatter(draft, step);
}

bool program_append(struct program *program, const struct subject *subject, const struct step *step)
{
	if (program->step_count == STEPS_MAX)
		return false;
	program->steps[program->step_count++] = *step;
	if (subject->plan(subject, program, program->step_count - 1))
		return true;
	program->step_count--;
	return false;
}

/* A step whose form is not allowed is dressed again. Returns false when there is no more room. */
static bool add_step(struct draft *draft, struct step step, bool is_dressed)
{
	size_t needed = 3 * step_bytes(draft->program, &step) + STEP_OVERHEAD;

	if (draft->buffer_used + needed >
	    recipe_buffer_size(draft->recipe) / 2 + 2 * (size_t)draft->recipe->bytes)
		return false;
	step.seed = (uint32_t)random_next(&draft->seed);
	for (int attempt = 0; attempt < 4; attempt++) {
		struct step dressed = step;

		if (attempt || !is_dressed)
			draft->subject->dress(draft->subject, draft->program, &dressed,
					      &draft->seed);
		if (program_append(draft->program, draft->subject, &dressed)) {
			draft->buffer_used += needed;
			break;
		}
	}
	return true;
}

static bool add_free_step(struct draft *draft)
{
	const struct program *program = draft->program;
	uint32_t zone = below(draft, program->zone_count), choice = below(draft, 3);
	uint32_t scale = draft->scales[zone];
	struct step step = {.origin = draft->is_flood
					      ? draft->flooder
					      : (uint8_t)below(draft, draft->subject->origins)};
	struct pair pair;

	if (program->step_count && below(draft, 16) < draft->echo) {
		step = program->steps[program->step_count - 1];
		if (draft->is_sequential || !below(draft, 4))
			place_step(draft, &step, step.ranges[0].zone, step_count_elements(&step));
		/* The same call to another target, or another class on the same elements. */
		if (!below(draft, 8) &&
		    program->zones[zone].kind == step_zone(program, &step)->kind)
			place_step(draft, &step, zone, step_count_elements(&step));
		else if (draft->echo < 15 && !below(draft, 3) && step.call != CALL_COMPARE)
			step.call =
				step.op == FI_ATOMIC_READ ? CALL_FETCH : (uint8_t)below(draft, 2);
		return add_step(draft, step, true);
	}
	pair = draw_pair(draft, &draft->subject->offer->kinds[program->zones[zone].kind]);
	step.call = pair.call;
	step.op = pair.op;
	place_step(draft, &step, zone,
		   !program->step_count || choice == 0 ? scale
		   : choice == 1
			   ? 1
			   : draw_count(draft, value_size(program->zones[zone].datatype), scale));
	return add_step(draft, step, false);
}

static void draw_free(struct draft *draft, uint32_t number)
{
	static const uint32_t echoes[] = {0, 0, 8, 15};
	struct program *program = draft->program;
	uint32_t steps = draw_magnitude(draft, draft->recipe->steps), bytes = draft->recipe->bytes;
	/* Doubling from 1 KiB, each time to just past the power of two. */
	bool is_exact = draft->recipe->pattern == PATTERN_SIZES && number < 64 &&
			1024ULL << number / 2 <= bytes;
	uint64_t elements = 0;

	if (is_exact)
		bytes = least((1024U << number / 2) + 2 * VALUE_SIZE_MAX, bytes);
	else if (draft->recipe->pattern == PATTERN_SIZES)
		bytes = least(bytes,
			      below(draft, 32) ? ORDINARY_BYTES + 2 * VALUE_SIZE_MAX : bytes);
	draft->is_sequential = !below(draft, 3);
	draft->echo = echoes[below(draft, 4)];
	/*
	 * A flood: all the steps there may be, from one origin, with nothing to wait for. Half are
	 * of one call.
	 */
	draft->is_flood =
		draft->recipe->steps >= FLOOD_STEPS && draft->recipe->is_basic && number % 4 == 1;
	steps = draft->is_flood ? draft->recipe->steps - below(draft, draft->recipe->steps / 2)
				: steps;
	draft->is_sequential |= draft->is_flood;
	draft->echo = draft->is_flood && number % 8 == 1 ? 16 : draft->echo;
	draft->flooder = (uint8_t)below(draft, draft->subject->origins);
	program->depth =
		draft->is_flood || below(draft, 4) ? 0 : (uint16_t)draw_magnitude(draft, 64);
	add_serial_zones(draft, steps, bytes, is_exact);
	for (uint32_t i = 0;
	     i < steps && program->zone_count &&
	     (i < 3 ||
	      elements < (uint64_t)(draft->recipe->is_basic && steps > 64 ? 10 : 2) * ELEMENTS_MAX);
	     i++) {
		uint32_t before = program->step_count;

		if (!add_free_step(draft))
			break;
		if (program->step_count > before)
			elements += step_count_elements(&program->steps[before]);
	}
}

/* A long call reaches the shared element last or first. Those before it keep it waiting. */
static void draw_litmus(struct draft *draft)
{
	uint32_t kind = draw_kind(draft), groups = draw_magnitude(draft, draft->recipe->steps / 3);
	const struct kind *drawn = &draft->subject->offer->kinds[kind];
	size_t size = value_size((int)drawn->datatype);
	uint32_t most = least(least(1 + draft->recipe->bytes / 4 / size, LITMUS_ELEMENTS_MAX),
			      highest_limit(drawn));
	uint32_t scale = !below(draft, 4) ? most - below(draft, most) / 2
					  : draw_count(draft, size,
						       below(draft, 2) ? most : least(most, 64));
	uint8_t origin = (uint8_t)below(draft, draft->subject->origins);

	groups = least(groups, 4 * LITMUS_ELEMENTS_MAX / scale);
	groups = least(groups, draft->recipe->bytes / size / scale);
	add_zone(draft, kind, groups * scale);
	for (uint32_t group = 0; group < groups; group++) {
		bool is_at_end = below(draft, 4);

		for (uint32_t calls = 2 + !below(draft, 4); calls--;) {
			struct pair pair = draw_pair(draft, drawn);
			uint32_t count = least(below(draft, 2) ? scale : 1,
					       drawn->limits[pair.call][pair.op]);

			add_step(draft,
				 (struct step){
					 .origin = origin,
					 .call = pair.call,
					 .op = pair.op,
					 .range_count = 1,
					 .ranges[0] = {.first = group * scale +
								(is_at_end ? scale - count : 0),
						       .count = count}},
				 false);
		}
	}
}

/* Single elements often have a path of their own, on which each edge must meet each other. */
static void draw_singles(struct draft *draft)
{
	const struct offer *offer = draft->subject->offer;
	uint32_t kind = draw_kind(draft);
	struct pair pairs[CALL_CLASSES * REFERENCE_OPS], pair;
	size_t count;

	for (int attempt = 0;
	     value_types[offer->kinds[kind].datatype].family != FAMILY_REAL && attempt < 3;
	     attempt++)
		kind = draw_kind(draft);
	count = list_pairs(&offer->kinds[kind], UINT32_MAX, pairs);
	pair = pairs[below(draft, count)];
	add_zone(draft, kind, SINGLES);
	for (uint32_t i = 0; i < SINGLES; i++)
		add_step(draft,
			 (struct step){.call = pair.call,
				       .op = pair.op,
				       .range_count = 1,
				       .ranges[0] = {.first = i, .count = 1}},
			 false);
}

/* Several single elements, so that comparisons both hit and miss, and then vectors. */
static bool draw_one_pair(struct draft *draft, uint32_t number)
{
	const struct offer *offer = draft->subject->offer;
	struct pair pairs[CALL_CLASSES * REFERENCE_OPS];
	uint32_t counts[PAIR_STEPS] = {1, 1, 1, 1, 1, 3, 67}, kind = 0;

	for (size_t count; kind < offer->kind_count &&
			   number >= (count = list_pairs(&offer->kinds[kind], UINT32_MAX, pairs));
	     kind++)
		number -= (uint32_t)count;
	if (kind == offer->kind_count)
		return false;
	counts[PAIR_STEPS - 1] =
		least(draft->recipe->bytes / value_size((int)offer->kinds[kind].datatype), 300);
	draft->is_sequential = true;
	add_zone(draft, kind, 2 * PAIR_STEPS + 70 + counts[PAIR_STEPS - 1]);
	for (size_t i = 0; i < PAIR_STEPS; i++) {
		struct step step = {.call = pairs[number].call, .op = pairs[number].op};

		place_step(draft, &step, 0, counts[i]);
		draft->cursors[0]++;
		add_step(draft, step, false);
	}
	return true;
}

static bool fits_rule(enum rule rule, const struct kind *kind, struct pair pair)
{
	enum value_family family = value_types[kind->datatype].family;

	if (rule == RULE_WHOLE)
		return pair.op == FI_ATOMIC_WRITE || pair.op == FI_ATOMIC_READ;
	if (rule == RULE_BALANCE)
		return family != FAMILY_PAIR && pair.op != FI_ATOMIC_READ &&
		       (pair.call != CALL_PLAIN || draw_has_neutral(pair.op));
	return pair.op < FI_ATOMIC_READ && !(family == FAMILY_SMALL_REAL && pair.op == FI_SUM);
}

/* If there is none of that class, all stay. */
static size_t keep_class(struct pair pairs[], size_t count, enum call_class call)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (pairs[i].call == call)
			pairs[kept++] = pairs[i];
	return kept ? kept : count;
}

/* One operation, with swaps to keep it from settling; one class of call; or every operation. */
static size_t choose_race_pairs(struct draft *draft, const struct kind *kind, struct pair pairs[])
{
	enum rule rule = draft->program->rule;
	size_t listed = list_pairs(kind, UINT32_MAX, pairs), count = 0, kept = 0;
	bool mixes = draft->subject->mixes_ops && rule == RULE_BALANCE;
	uint8_t op;

	for (size_t i = 0; i < listed; i++)
		if (fits_rule(rule, kind, pairs[i]))
			pairs[count++] = pairs[i];
	if (!count || rule == RULE_WHOLE || (mixes && !below(draft, 3)))
		return count;
	if (mixes && below(draft, 2))
		return keep_class(pairs, count, below(draft, 3) ? CALL_COMPARE : CALL_FETCH);
	op = pairs[below(draft, count)].op;
	for (int attempt = 0; op != FI_SUM && attempt < 3; attempt++)
		op = pairs[below(draft, count)].op;
	for (size_t i = 0; i < count; i++)
		if (pairs[i].op == op || (mixes && pairs[i].op == FI_ATOMIC_WRITE))
			pairs[kept++] = pairs[i];
	return kept;
}

/* Its updates soon stop changing an element, so each round of calls needs fresh ones. */
static bool settles(const struct draft *draft, int op)
{
	return op < FI_ATOMIC_READ && op != FI_SUM && op != FI_PROD && op != FI_BXOR &&
	       op != FI_LXOR && (draft->program->rule == RULE_TOTAL || !draft->subject->mixes_ops);
}

/* Vectors meet far more often than single elements. A few are long enough to travel in pieces. */
static uint32_t draw_race_scale(struct draft *draft, const struct kind *kind, bool is_long)
{
	size_t size = value_size((int)kind->datatype);
	uint32_t most = least(is_long ? draft->recipe->bytes / size
				      : ORDINARY_BYTES / 2 / RACE_STEPS / size,
			      highest_limit(kind));
	uint32_t shape = is_long ? 2 : below(draft, 4);

	most = least(most, 1 + (is_long ? 2 * LITMUS_ELEMENTS_MAX : RACE_ELEMENTS_MAX) /
					   draft->subject->origins);
	if (!shape || most < 2)
		return 1;
	return shape == 1 ? draw_magnitude(draft, least(most, 64)) : most - below(draft, most) / 2;
}

static void draw_race(struct draft *draft, uint32_t number)
{
	static const enum rule rules[] = {RULE_BALANCE, RULE_BALANCE, RULE_BALANCE, RULE_BALANCE,
					  RULE_BALANCE, RULE_TOTAL,   RULE_TOTAL,   RULE_WHOLE};
	const struct subject *subject = draft->subject;
	struct program *program = draft->program;
	uint32_t kind = next_kind(subject->offer, number % subject->offer->kind_count);
	const struct kind *drawn = &subject->offer->kinds[kind];
	bool is_long = !below(draft, 40);
	uint32_t scale = draw_race_scale(draft, drawn, is_long), steps = is_long ? 3 : RACE_STEPS;
	struct pair pairs[CALL_CLASSES * REFERENCE_OPS];
	size_t pair_count;

	/* What a processor cannot load at once is what tears. */
	program->rule =
		(uint8_t)(value_size((int)drawn->datatype) > sizeof(uint64_t) && !below(draft, 4)
				  ? RULE_WHOLE
				  : rules[below(draft, 8)]);
	pair_count = choose_race_pairs(draft, drawn, pairs);
	if (!pair_count)
		return;
	draft->is_sequential = settles(draft, pairs[0].op) && !is_long;
	program->laps = settles(draft, pairs[0].op)
				? 1
				: (uint16_t)(1 + least(draft->recipe->laps - 1,
						       16 * draft->recipe->laps / scale));
	program->laps =
		program->rule == RULE_WHOLE && !is_long && program->laps < 4 ? 4 : program->laps;
	add_zone(draft, kind,
		 draft->is_sequential ? scale * steps : scale + below(draft, 2) * below(draft, 4));
	for (uint32_t i = 0; i < steps; i++) {
		for (uint32_t origin = 0; origin < subject->origins; origin++) {
			struct pair pair = pairs[below(draft, pair_count)];
			struct step step = {
				.origin = (uint8_t)origin, .call = pair.call, .op = pair.op};

			draft->cursors[0] = i * scale;
			place_step(draft, &step, 0,
				   below(draft, 4)   ? scale
				   : below(draft, 2) ? 1
						     : draw_magnitude(draft, scale));
			add_step(draft, step, false);
		}
	}
}

static void draw_neighbours(struct draft *draft, uint32_t number)
{
	const struct subject *subject = draft->subject;
	uint32_t kind = next_kind(subject->offer, number % subject->offer->kind_count);
	const uint32_t(*limits)[REFERENCE_OPS] = subject->offer->kinds[kind].limits;
	struct pair sum = {limits[CALL_PLAIN][FI_SUM] ? CALL_PLAIN : CALL_FETCH, FI_SUM};

	if (!limits[sum.call][FI_SUM] || !fits_rule(RULE_TOTAL, &subject->offer->kinds[kind], sum))
		return;
	draft->program->rule = RULE_TOTAL;
	draft->program->laps = 2;
	add_zone(draft, kind, subject->origins + 1);
	for (uint32_t i = 0; i < RACE_STEPS * subject->origins; i++) {
		struct step step = {.origin = (uint8_t)(i % subject->origins),
				    .call = sum.call,
				    .op = FI_SUM,
				    .range_count = 1};

		step.ranges[0] = (struct range){
			.first = i / subject->origins % 3 ? 1U + step.origin : 0, .count = 1};
		add_step(draft, step, false);
	}
}

bool program_generate(struct program *program, const struct subject *subject,
		      const struct recipe *recipe, uint64_t test_seed, uint32_t number)
{
	struct draft draft = {program, subject, recipe,
			      .seed = random_scramble(random_scramble(test_seed) + number)};
	uint32_t manner = program->manner;

	if (next_kind(subject->offer, 0) == subject->offer->kind_count)
		return false;
	memset(program, 0, offsetof(struct program, steps));
	program->seed = (uint32_t)random_next(&draft.seed);
	program->manner = manner;
	program->palette = (uint8_t)recipe->palette;
	program->laps = 1;
	if (recipe->pattern == PATTERN_PAIRS)
		return draw_one_pair(&draft, number);
	if (recipe->pattern == PATTERN_RACE)
		draw_race(&draft, number);
	else if (recipe->pattern == PATTERN_NEIGHBOURS)
		draw_neighbours(&draft, number);
	else if (recipe->pattern == PATTERN_LITMUS)
		draw_litmus(&draft);
	else if (recipe->pattern == PATTERN_EDGES && number % 3)
		draw_singles(&draft);
	else
		draw_free(&draft, number);
	return true;
}

bool program_plan(struct program *program, const struct subject *subject)
{
	for (uint32_t i = 0; i < program->step_count; i++)
		if (!subject->plan(subject, program, i))
			return false;
	return program->step_count && (!subject->is_sound || subject->is_sound(subject, program));
}
