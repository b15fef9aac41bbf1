/*
 * Compares what a run returned and left with the model. A wrong value is diagnosed by trying on its
 * element what a call dropped, repeated or out of order would have made.
 */
#include <stdio.h>
#include <string.h>

#include "util/program/model.h"

enum {
	/* The calls on an element that are looked at, before and after the wrong one. */
	TOUCHES_MAX = 8
};

struct touch {
	uint32_t step;
	/* Where the element is in the step's lists. */
	size_t at;
};

/* One wrong value, seen by a step or, if that is past the last one taken, left in memory. */
struct suspect {
	const struct model *model;
	uint32_t zone;
	uint32_t place;
	uint32_t witness;
	const uint8_t *expected;
	const uint8_t *found;
	int datatype;
	/* The updates before it, the latest first. */
	struct touch touches[TOUCHES_MAX];
	size_t touch_count;
	struct verdict *verdict;
};

bool judge_accuse(const struct program *program, uint32_t index, struct verdict *verdict,
		  const char *diagnosis, const char *deed)
{
	const struct step *step = &program->steps[index];

	verdict->culprit = index;
	return verdict_violation(verdict, diagnosis, "Call %u, a %s %s on %u of %s, %s.", index,
				 reference_call_name(step->call), reference_op_name(step->op),
				 step_count_elements(step),
				 value_types[step_zone(program, step)->datatype].name, deed);
}

static bool find_update(const struct suspect *suspect, uint32_t index, struct touch *touch)
{
	const struct step *step = &suspect->model->program->steps[index];
	uint32_t element;

	if (step->op == FI_ATOMIC_READ || step->wrong ||
	    !step_touches(step, suspect->zone, suspect->place, &element))
		return false;
	*touch = (struct touch){index, element * value_size(suspect->datatype)};
	return true;
}

static const uint8_t *value_in(const struct suspect *suspect, struct touch touch, enum list list)
{
	return suspect->model->lists[touch.step][list] + touch.at;
}

static void show(const struct suspect *suspect, const char *label, const uint8_t *value)
{
	verdict_add_evidence(suspect->verdict, "%-9s %s", label,
			     value_describe(suspect->datatype, value).words);
}

static void open_inquiry(struct suspect *suspect)
{
	const struct program *program = suspect->model->program;

	suspect->datatype = program->zones[suspect->zone].datatype;
	for (uint32_t i = suspect->witness; i-- && suspect->touch_count < TOUCHES_MAX;)
		suspect->touch_count +=
			find_update(suspect, i, &suspect->touches[suspect->touch_count]);
	verdict_add_evidence(suspect->verdict, "element %u of vector %u", suspect->place,
			     suspect->zone);
	if (suspect->touch_count && program->rule == RULE_SERIAL) {
		show(suspect, "target", value_in(suspect, suspect->touches[0], LIST_RESULTS));
		show(suspect, "operand", value_in(suspect, suspect->touches[0], LIST_OPERANDS));
		if (program->steps[suspect->touches[0].step].call == CALL_COMPARE)
			show(suspect, "compare",
			     value_in(suspect, suspect->touches[0], LIST_COMPARES));
	}
	show(suspect, "expected", suspect->expected);
	show(suspect, "found", suspect->found);
}

static bool would_give(const struct suspect *suspect, const uint8_t *start,
		       const struct touch touches[], size_t count)
{
	uint8_t value[VALUE_SIZE_MAX];

	memcpy(value, start, value_size(suspect->datatype));
	for (size_t i = 0; i < count; i++)
		value_apply(suspect->datatype, suspect->model->program->steps[touches[i].step].op,
			    value, value_in(suspect, touches[i], LIST_OPERANDS),
			    value_in(suspect, touches[i], LIST_COMPARES));
	return value_same(suspect->datatype, value, suspect->found);
}

static bool accuse(const struct suspect *suspect, uint32_t index, const char *diagnosis,
		   const char *deed)
{
	return judge_accuse(suspect->model->program, index, suspect->verdict, diagnosis, deed);
}

/* Another operation that leaves the target alone more likely compared wrongly than was lost. */
static bool always_writes(const struct suspect *suspect, struct touch touch)
{
	int op = suspect->model->program->steps[touch.step].op;

	return op == FI_SUM || op == FI_ATOMIC_WRITE || op == FI_BXOR;
}

static bool is_awaited(const struct program *program, uint32_t first, uint32_t second)
{
	return first < program->steps[second].awaits && !program->steps[first].is_loose;
}

static bool accuse_of_passing(const struct suspect *suspect, uint32_t first, uint32_t second)
{
	static const char *const names[2][2] = {{"reordered-waw", "reordered-raw"},
						{"reordered-war", "reordered-rar"}};
	const struct program *program = suspect->model->program;
	const char *diagnosis = names[program->steps[first].op == FI_ATOMIC_READ]
				     [program->steps[second].op == FI_ATOMIC_READ];
	const char *reason = "although their order was granted";
	char deed[128];

	for (uint32_t i = first + 1; i <= second; i++) {
		if (program->steps[i].flags & STEP_FENCED) {
			diagnosis = "fence-ignored";
			reason = "in spite of a fence";
		}
	}
	if (is_awaited(program, first, second)) {
		diagnosis = "early-completion";
		reason = "which had completed before it was made";
	}
	snprintf(deed, sizeof(deed), "took effect before call %u, %s", first, reason);
	return accuse(suspect, second, diagnosis, deed);
}

/* Returns false if swapping two of the latest updates, or repeating one, explains it. */
static bool updates_were_in_order(const struct suspect *suspect)
{
	const struct touch *touches = suspect->touches;

	for (size_t i = 1; i < suspect->touch_count; i++) {
		struct touch moved[TOUCHES_MAX];

		for (size_t j = 0; j < i; j++)
			moved[j] = touches[i - 1 - j];
		moved[i] = touches[i];
		if (always_writes(suspect, touches[0]) &&
		    would_give(suspect, value_in(suspect, touches[i], LIST_RESULTS), moved, i + 1))
			return accuse_of_passing(suspect, touches[i].step, touches[0].step);
	}
	if (suspect->touch_count && always_writes(suspect, touches[0]) &&
	    would_give(suspect, suspect->expected, touches, 1))
		return accuse(suspect, touches[0].step, "replayed", "was applied twice");
	return true;
}

static bool explain_result(struct suspect *suspect)
{
	uint32_t index = suspect->witness;
	struct touch touch;

	open_inquiry(suspect);
	if (is_guard(suspect->found, value_size(suspect->datatype)))
		return accuse(suspect, index, "unwritten-result",
			      "completed before its result was written");
	if (find_update(suspect, index, &touch) &&
	    would_give(suspect, suspect->expected, &touch, 1))
		return accuse(suspect, index, "fetched-new",
			      "returned the value that it left, not the one that it found");
	/* A write that an earlier one has overwritten looks like one that has yet to arrive. */
	if (suspect->touch_count &&
	    is_awaited(suspect->model->program, suspect->touches[0].step, index) &&
	    !updates_were_in_order(suspect))
		return false;
	for (size_t i = 0; i < suspect->touch_count && always_writes(suspect, suspect->touches[0]);
	     i++)
		if (would_give(suspect, value_in(suspect, suspect->touches[i], LIST_RESULTS), NULL,
			       0))
			return accuse_of_passing(suspect, suspect->touches[0].step, index);
	for (uint32_t i = index + 1; i < suspect->model->taken && i <= index + TOUCHES_MAX; i++)
		if (find_update(suspect, i, &touch) && always_writes(suspect, touch) &&
		    would_give(suspect, suspect->expected, &touch, 1))
			return accuse_of_passing(suspect, index, i);
	if (!updates_were_in_order(suspect))
		return false;
	return accuse(suspect, index, "wrong-result",
		      "returned a value that the element did not have");
}

static bool has_updated_neighbour(const struct suspect *suspect)
{
	struct suspect before = *suspect, after = *suspect;
	struct touch touch;

	before.place--;
	after.place++;
	for (uint32_t i = 0; i < suspect->witness; i++)
		if (find_update(&before, i, &touch) || find_update(&after, i, &touch))
			return true;
	return false;
}

static bool explain_memory(struct suspect *suspect)
{
	struct touch last;

	open_inquiry(suspect);
	if (!suspect->touch_count && has_updated_neighbour(suspect))
		return verdict_violation(
			suspect->verdict, "wide-write",
			"An element of the target changed that no call updates, beside one that a call does.");
	if (!suspect->touch_count)
		return verdict_violation(suspect->verdict, "stray-write",
					 "An element of the target changed that no call updates.");
	last = suspect->touches[0];
	if (!updates_were_in_order(suspect))
		return false;
	if (always_writes(suspect, last) &&
	    would_give(suspect, value_in(suspect, last, LIST_RESULTS), NULL, 0))
		return accuse(suspect, last.step, "dropped", "left no trace at the target");
	return accuse(suspect, last.step, "wrong-value", "left a wrong value at the target");
}

static bool is_token(int datatype, const uint8_t *value)
{
	static _Thread_local struct {
		int datatype;
		uint8_t values[DRAW_TOKENS][VALUE_SIZE_MAX];
	} tokens = {.datatype = -1};

	for (uint64_t i = 0; tokens.datatype != datatype && i < DRAW_TOKENS; i++)
		draw_token(datatype, i, tokens.values[i]);
	tokens.datatype = datatype;
	/* Most are the same bytes, which is much quicker to see. */
	for (size_t i = 0; i < DRAW_TOKENS; i++)
		if (!memcmp(value, tokens.values[i], value_size(datatype)))
			return true;
	for (size_t i = 0; i < DRAW_TOKENS; i++)
		if (value_same(datatype, value, tokens.values[i]))
			return true;
	return false;
}

static bool is_whole(int datatype, const uint8_t *value, struct verdict *verdict)
{
	if (is_token(datatype, value))
		return true;
	verdict_add_evidence(verdict, "found %s", value_describe(datatype, value).words);
	return verdict_violation(verdict, "torn",
				 "In a race of stores, a %s held a value that no call stored.",
				 value_types[datatype].name);
}

static uint64_t hash_at(const struct model *model, uint32_t zone, uint32_t place,
			const uint8_t *value)
{
	return value_hash(model->program->zones[zone].datatype, value,
			  (uint64_t)zone << 32 | place);
}

static bool judge_racing_result(const struct suspect *seen, size_t at, uint64_t *balance)
{
	const struct model *model = seen->model;
	const struct step *step = &model->program->steps[seen->witness];
	size_t size = value_size(seen->datatype);
	uint8_t after[VALUE_SIZE_MAX];

	/* A narrower element may hold these bytes by chance. */
	if (size >= sizeof(uint64_t) && is_guard(seen->found, size))
		return accuse(seen, seen->witness, "unwritten-result",
			      "completed before its result was written");
	if (model->program->rule == RULE_WHOLE)
		return is_whole(seen->datatype, seen->found, seen->verdict);
	if (model->program->rule != RULE_BALANCE || step->op == FI_ATOMIC_READ)
		return true;
	memcpy(after, seen->found, size);
	value_apply(seen->datatype, step->op, after,
		    model->lists[seen->witness][LIST_OPERANDS] + at,
		    model->lists[seen->witness][LIST_COMPARES] + at);
	*balance += hash_at(model, seen->zone, seen->place, after) -
		    hash_at(model, seen->zone, seen->place, seen->found);
	return true;
}

bool judge_results(const struct model *model, uint32_t index, const uint8_t *results,
		   uint64_t *balance, struct verdict *verdict)
{
	const struct step *step = &model->program->steps[index];
	struct suspect seen = {.model = model,
			       .witness = index,
			       .verdict = verdict,
			       .datatype = step_zone(model->program, step)->datatype};
	size_t at = 0;

	for (const struct range *range = step->ranges; range < step->ranges + step->range_count;
	     range++) {
		for (uint32_t i = 0; i < range->count; i++, at += value_size(seen.datatype)) {
			seen.zone = range->zone;
			seen.place = range_place(range, i);
			seen.expected = model->lists[index][LIST_RESULTS] + at;
			seen.found = results + at;
			if (model->program->rule != RULE_SERIAL) {
				if (!judge_racing_result(&seen, at, balance))
					return false;
			} else if (!value_same(seen.datatype, seen.expected, seen.found)) {
				return explain_result(&seen);
			}
		}
	}
	return true;
}

static bool has_one_origin(const struct suspect *suspect)
{
	const struct program *program = suspect->model->program;
	struct touch touch;
	int origin = -1;

	for (uint32_t i = 0; i < program->step_count; i++) {
		if (!find_update(suspect, i, &touch))
			continue;
		if (origin >= 0 && origin != program->steps[i].origin)
			return false;
		origin = program->steps[i].origin;
	}
	return true;
}

/* An element that no two origins share is named first, since its fault is the more telling. */
static bool explain_total(struct suspect *suspect, const uint8_t *memory)
{
	const struct model *model = suspect->model;
	const struct zone *zone = &model->program->zones[suspect->zone];
	size_t size = value_size(zone->datatype);
	int op = model->program->steps[0].op;
	struct suspect other = *suspect;

	other.datatype = zone->datatype;
	for (; other.place < zone->count && other.place < suspect->place + GUARD_SIZE;
	     other.place++) {
		other.expected = model->memory[other.zone] + other.place * size;
		other.found = memory + other.place * size;
		if (value_same(zone->datatype, other.expected, other.found) ||
		    !has_one_origin(&other))
			continue;
		open_inquiry(&other);
		return verdict_violation(
			suspect->verdict, "wide-write",
			"While calls of %s raced on the elements beside it, a %s that no two origins update was left wrong.",
			reference_op_name(op), value_types[zone->datatype].name);
	}
	open_inquiry(suspect);
	return verdict_violation(
		suspect->verdict, op == FI_SUM ? "wrong-sum" : "lost-update",
		"Racing calls of %s leave one value in any order, and a %s holds another.",
		reference_op_name(op), value_types[zone->datatype].name);
}

bool judge_guards(const struct model *model, uint32_t zone, const uint8_t *memory,
		  struct verdict *verdict)
{
	const struct zone *guarded = &model->program->zones[zone];

	if (is_guard(memory - GUARD_SIZE, GUARD_SIZE) &&
	    is_guard(memory + zone_bytes(guarded), GUARD_SIZE))
		return true;
	return verdict_violation(verdict, "wide-write",
				 "Bytes of the target changed, just %s a vector of %u of %s.",
				 is_guard(memory - GUARD_SIZE, GUARD_SIZE) ? "after" : "before",
				 guarded->count, value_types[guarded->datatype].name);
}

bool judge_zone(const struct model *model, uint32_t zone, const uint8_t *memory, uint64_t *balance,
		struct verdict *verdict)
{
	const struct zone *judged = &model->program->zones[zone];
	struct suspect left = {
		.model = model, .zone = zone, .witness = model->taken, .verdict = verdict};
	enum rule rule = model->program->rule;
	size_t size = value_size(judged->datatype);

	if (!judge_guards(model, zone, memory, verdict))
		return false;
	for (; left.place < judged->count; left.place++) {
		left.expected = model->memory[zone] + left.place * size;
		left.found = memory + left.place * size;
		if (rule == RULE_BALANCE)
			*balance += hash_at(model, zone, left.place, left.expected) -
				    hash_at(model, zone, left.place, left.found);
		else if (rule == RULE_WHOLE && !is_whole(judged->datatype, left.found, verdict))
			return false;
		else if (rule != RULE_WHOLE &&
			 !value_same(judged->datatype, left.expected, left.found))
			return rule == RULE_SERIAL ? explain_memory(&left)
						   : explain_total(&left, memory);
	}
	return true;
}

bool judge_balance(const struct model *model, uint64_t balance, struct verdict *verdict)
{
	return !balance ||
	       verdict_violation(
		       verdict, "lost-update",
		       "The values that racing calls on %s saw are not those that they left: in any "
		       "serial order, each value is replaced once or stays.",
		       value_types[model->program->zones[0].datatype].name);
}
