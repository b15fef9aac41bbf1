/* Draws a program's values, and applies its steps one after another with the reference. */
#include "util/program/model.h"

#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/common/random.h"

static uint8_t *take(struct model *model, size_t *used, size_t size)
{
	*used += size;
	return *used <= model->pool_size ? model->pool + *used - size : NULL;
}

static size_t share_out_pool(struct model *model)
{
	const struct program *program = model->program;
	size_t used = 0;

	for (uint32_t i = 0; i < program->zone_count; i++) {
		model->initial[i] = take(model, &used, zone_bytes(&program->zones[i]));
		model->memory[i] = take(model, &used, zone_bytes(&program->zones[i]));
	}
	for (uint32_t i = 0; i < program->step_count; i++)
		for (enum list list = 0; list < LIST_COUNT; list++)
			model->lists[i][list] =
				take(model, &used, step_bytes(program, &program->steps[i]));
	return used;
}

/* By the element's offset, so that it keeps its values when a step or a zone is cut down. */
static uint64_t key_of(const struct program *program, const struct zone *zone, uint32_t place,
		       uint32_t seed)
{
	uint64_t position = zone->offset / value_size(zone->datatype) + place;

	return random_scramble((uint64_t)seed << 32 |
			       (program->period ? position % program->period : position));
}

static bool is_arithmetic(int op)
{
	return op == FI_SUM || op == FI_PROD || op == REFERENCE_DIFF;
}

static void draw_initial(const struct program *program, int datatype, uint64_t key, uint8_t *value)
{
	if (program->rule == RULE_SERIAL)
		draw_value(datatype, program->palette, key, value);
	else if (program->rule == RULE_TOTAL && is_arithmetic(program->steps[0].op))
		draw_exact(datatype, FI_SUM, key, value);
	else if (program->rule == RULE_TOTAL)
		draw_value(datatype, PALETTE_ORDINARY, key, value);
	else
		draw_token(datatype, key, value);
}

void model_start(struct model *model, const struct program *program)
{
	size_t needed;

	model->program = program;
	model->taken = 0;
	needed = share_out_pool(model);
	if (needed > model->pool_size) {
		free(model->pool);
		model->pool_size = 2 * needed;
		model->pool = allocate_lazily(model->pool_size, 1);
		share_out_pool(model);
	}
	for (uint32_t i = 0; i < program->zone_count; i++) {
		const struct zone *zone = &program->zones[i];
		size_t size = value_size(zone->datatype);

		for (uint32_t place = 0; place < zone->count; place++)
			draw_initial(program, zone->datatype,
				     key_of(program, zone, place, program->seed),
				     model->initial[i] + place * size);
		memcpy(model->memory[i], model->initial[i], zone_bytes(zone));
	}
}

/* A narrower total could be right by chance while sums are still on their way. */
static bool is_wide_sum(int datatype, int op)
{
	return op == FI_SUM && value_types[datatype].family == FAMILY_INTEGER &&
	       value_size(datatype) >= sizeof(uint32_t);
}

bool model_leaves_trace(const struct program *program, const struct step *step)
{
	int datatype = step_zone(program, step)->datatype;

	if (program->rule == RULE_SERIAL && step->op == FI_ATOMIC_WRITE)
		return true;
	return program->rule <= RULE_TOTAL && program->rule != RULE_BALANCE &&
	       is_wide_sum(datatype, step->op);
}

static void draw_serial(const struct program *program, const struct step *step, uint64_t key,
			const uint8_t *target, uint8_t *operand, uint8_t *compare)
{
	int datatype = step_zone(program, step)->datatype;

	if (step->is_loose && is_wide_sum(datatype, step->op))
		draw_exact(datatype, FI_SUM, key, operand);
	else
		draw_operand(datatype, program->palette, step->op, key, target, operand);
	while (step->is_loose && step->op == FI_ATOMIC_WRITE &&
	       value_same(datatype, target, operand))
		draw_value(datatype, program->palette, random_next(&key), operand);
	if (step->call == CALL_COMPARE)
		draw_compare(datatype, program->palette, ~key, target, compare);
}

/* A mask changes a quarter of the bits, so that the next origin's has some left to change. */
static void thin_out_mask(int datatype, int op, uint64_t key, uint8_t *operand)
{
	for (size_t i = 0; i < value_size(datatype); i++) {
		uint64_t bits = random_next(&key);
		uint8_t sparse = (uint8_t)(bits & bits >> 8);

		operand[i] = op == FI_BOR ? sparse : (uint8_t)~sparse;
	}
}

static void draw_racing(const struct program *program, const struct step *step, uint64_t key,
			uint8_t *operand, uint8_t *compare)
{
	int datatype = step_zone(program, step)->datatype;

	if (program->rule == RULE_BALANCE && step->call == CALL_PLAIN)
		draw_neutral(datatype, step->op, operand);
	else if (is_arithmetic(step->op))
		draw_exact(datatype, step->op, key, operand);
	else if (step->op == FI_BOR || step->op == FI_BAND)
		thin_out_mask(datatype, step->op, key, operand);
	else if (program->rule == RULE_TOTAL || step->op < FI_ATOMIC_READ)
		draw_value(datatype, PALETTE_ORDINARY, key, operand);
	else
		draw_token(datatype, key, operand);
	if (step->call == CALL_COMPARE)
		draw_token(datatype, key >> 8, compare);
}

static void take_step(struct model *model, uint32_t index, bool applies)
{
	const struct program *program = model->program;
	const struct step *step = &program->steps[index];
	int datatype = step_zone(program, step)->datatype;
	size_t size = value_size(datatype), at = 0;
	uint8_t **lists = model->lists[index];

	for (const struct range *range = step->ranges; range < step->ranges + step->range_count;
	     range++) {
		for (uint32_t i = 0; i < range->count; i++, at += size) {
			uint32_t place = range_place(range, i);
			uint64_t key =
				key_of(program, &program->zones[range->zone], place, step->seed);
			uint8_t *target = model->memory[range->zone] + place * size;
			uint8_t *operand = lists[LIST_OPERANDS] + at,
				*compare = lists[LIST_COMPARES] + at;

			if (program->rule == RULE_SERIAL)
				draw_serial(program, step, key, target, operand, compare);
			else
				draw_racing(program, step, key, operand, compare);
			memcpy(lists[LIST_RESULTS] + at, target, size);
			for (uint32_t lap = 0; applies && lap < program->laps; lap++)
				value_apply(datatype, step->op, target, operand, compare);
		}
	}
}

void model_advance(struct model *model, uint32_t steps)
{
	enum rule rule = model->program->rule;

	for (; model->taken < steps; model->taken++)
		if (rule == RULE_SERIAL || rule == RULE_TOTAL)
			take_step(model, model->taken, !model->program->steps[model->taken].wrong);
}

void model_draw_race_step(struct model *model, uint32_t index)
{
	take_step(model, index, false);
}
