/*
 * Strided writes, reads and atomics with random layouts at both ends, against the reference. The
 * target only fills its memory and shows it, and the origin judges.
 */
#include <stdio.h>
#include <string.h>

#include "util/check/ratchet/paths.h"
#include "util/common/clock.h"
#include "util/common/random.h"
#include "util/consistency/shape.h"

enum {
	GUARD = 64,
	BYTES_MAX = (MEMORY_SIZE - 2 * GUARD) / SHAPE_SPREAD,
	TRIALS_MIN = 24,
};

enum action {
	ACTION_WRITE,
	ACTION_READ,
	ACTION_UPDATE,
	ACTION_FETCH,
	ACTION_COUNT,
};

enum side {
	SIDE_TARGET,
	SIDE_OPERANDS,
	SIDE_RESULTS,
	SIDE_COUNT,
};

struct trial {
	enum action action;
	int datatype;
	int op;
	size_t count;
	size_t size;
	/* Of each side's buffer, with its guards. */
	size_t area;
	struct shape shapes[SIDE_COUNT];
	uint8_t *buffers[SIDE_COUNT];
};

/* Packed. */
static uint8_t before[BYTES_MAX], operands[BYTES_MAX], unused[BYTES_MAX];

static bool fetches(const struct trial *trial)
{
	return trial->action == ACTION_READ || trial->action == ACTION_FETCH;
}

/* RMA is judged as the atomic that does the same. */
static void choose_call(struct origin *origin, struct trial *trial, uint64_t *seed)
{
	size_t limit;

	trial->action = (enum action)random_below(seed, ACTION_COUNT);
	do {
		trial->datatype = (int)random_below(seed, REFERENCE_DATATYPES);
		trial->op = (int)random_below(seed, REFERENCE_OPS);
		if (trial->action < ACTION_UPDATE) {
			trial->datatype = random_below(seed, 2) ? FI_UINT8 : FI_UINT64;
			trial->op = fetches(trial) ? FI_ATOMIC_READ : FI_ATOMIC_WRITE;
		}
		limit = origin_limit(origin, fetches(trial) ? CALL_FETCH : CALL_PLAIN,
				     trial->datatype, trial->op);
	} while (!limit);
	trial->size = reference_size(trial->datatype);
	if (limit > BYTES_MAX / trial->size)
		limit = BYTES_MAX / trial->size;
	trial->count = shape_draw_count(seed, 1 + (limit - 1) / (random_below(seed, 4) ? 40 : 1));
	trial->area = SHAPE_SPREAD * trial->count * trial->size + 2 * (size_t)GUARD;
}

static uint8_t *element_at(const struct trial *trial, enum side side, size_t index)
{
	return trial->buffers[side] + GUARD + trial->shapes[side].places[index];
}

static void fill(struct trial *trial, uint64_t *seed)
{
	size_t size = trial->size;

	reference_fill(trial->datatype, trial->count, seed, before, operands, unused);
	if (trial->op == FI_PROD) {
		reference_coarsen(trial->datatype, trial->count, before);
		reference_coarsen(trial->datatype, trial->count, operands);
	}
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		shape_draw(&trial->shapes[side], seed, trial->count, size);
		memset(trial->buffers[side], GUARD_BYTE, trial->area);
	}
	for (size_t i = 0; i < trial->count; i++) {
		memcpy(element_at(trial, SIDE_TARGET, i), before + i * size, size);
		memcpy(element_at(trial, SIDE_OPERANDS, i), operands + i * size, size);
	}
}

static ssize_t try_call(struct origin *origin, enum action action,
			const struct fi_ratchet_strided *call)
{
	const struct fi_ratchet_strided_ops *posted = origin->owner->strided;
	const struct fi_ratchet_mapped_ops *at_once = origin->owner->mapped;

	if (origin->uses_handle)
		return (action == ACTION_WRITE	? at_once->write_strided
			: action == ACTION_READ ? at_once->read_strided
						: at_once->atomic_strided)(origin->handle, call);
	return (action == ACTION_WRITE ? posted->write
		: action == ACTION_READ
			? posted->read
			: posted->atomic)(origin->endpoint->ep, call, FI_COMPLETION);
}

static void make_call(struct origin *origin, const struct trial *trial)
{
	const struct shape *shapes = trial->shapes;
	struct call *call = &origin->calls[0];
	struct fi_ratchet_strided strided = {
		.size = sizeof(strided),
		.datatype = trial->datatype,
		.op = trial->op,
		.dest_addr = origin->target,
		.addr = origin->address.memory.address + GUARD + shapes[SIDE_TARGET].start,
		.key = origin->address.memory.key,
		.remote_layout = &shapes[SIDE_TARGET].layout,
		.buf = trial->buffers[SIDE_OPERANDS] + GUARD + shapes[SIDE_OPERANDS].start,
		.desc = origin->registration.descriptor,
		.buf_layout = &shapes[SIDE_OPERANDS].layout,
		.context = &call->context,
	};
	ssize_t ret;

	if (fetches(trial)) {
		strided.result = trial->buffers[SIDE_RESULTS] + GUARD + shapes[SIDE_RESULTS].start;
		strided.result_desc = origin->registration.descriptor;
		strided.result_layout = &shapes[SIDE_RESULTS].layout;
	}
	call->kind = fetches(trial) ? CALL_FETCH : CALL_PLAIN;
	call->datatype = trial->datatype;
	call->op = trial->op;
	call->count = trial->count;
	origin->heard = clock_now();
	while ((ret = try_call(origin, trial->action, &strided)) == -FI_EAGAIN)
		origin_back_off(origin, call);
	origin_note_post(origin, call, ret);
	origin_await(origin, call);
}

static void show_layout(struct verdict *verdict, const char *side,
			const struct fi_ratchet_layout *layout)
{
	char text[FI_RATCHET_DIMENSIONS_MAX * 48] = "";
	int length = 0;

	for (size_t i = 0; i < layout->dimension_count; i++)
		length += sprintf(text + length, ", %zu at stride %td",
				  (size_t)layout->dimensions[i].count,
				  (ptrdiff_t)layout->dimensions[i].stride);
	if (layout->blocks)
		verdict_add_evidence(verdict, "%s: %zu blocks", side, layout->block_count);
	else
		verdict_add_evidence(verdict, "%s: %zu bytes%s", side, (size_t)layout->block_length,
				     text);
}

static _Noreturn void accuse(struct origin *origin, const struct trial *trial,
			     const char *diagnosis, const char *deed, size_t where)
{
	static const char *const actions[] = {"RMA", "RMA", "plain", "fetching"};
	static const char *const sides[] = {"target", "operands", "results"};
	struct verdict verdict = {0};

	for (enum side side = 0; side < SIDE_COUNT; side++)
		show_layout(&verdict, sides[side], &trial->shapes[side].layout);
	verdict_violation(&verdict, diagnosis, "A strided %s %s on %zu of %s%s %s %zu.",
			  actions[trial->action], reference_op_name(trial->op), trial->count,
			  reference_datatype_name(trial->datatype),
			  origin->uses_handle ? ", through a handle," : "", deed, where);
	rank_conclude(origin->owner, &verdict);
}

/* Each element that is right becomes guard bytes, and then nothing else may be left. */
static void judge(struct origin *origin, const struct trial *trial)
{
	for (size_t i = 0, size = trial->size; i < trial->count; i++) {
		uint8_t *target = element_at(trial, SIDE_TARGET, i);
		uint8_t *result = element_at(trial, SIDE_RESULTS, i);
		uint8_t *value = before + i * size;

		if (fetches(trial) && !reference_same(trial->datatype, result, value))
			accuse(origin, trial, "wrong-result", "returned a wrong value in element",
			       i);
		reference_apply(trial->datatype, trial->op, value, operands + i * size, unused);
		if (!reference_same(trial->datatype, target, value))
			accuse(origin, trial, "wrong-value", "left a wrong value in element", i);
		memset(target, GUARD_BYTE, size);
		memset(result, GUARD_BYTE, fetches(trial) ? size : 0);
	}
	for (size_t i = 0; i < trial->area; i++) {
		if (trial->buffers[SIDE_TARGET][i] != GUARD_BYTE)
			accuse(origin, trial, "stray-write", "wrote outside its layout, at byte",
			       i);
		if (trial->buffers[SIDE_RESULTS][i] != GUARD_BYTE)
			accuse(origin, trial, "stray-write", "wrote between its results, at byte",
			       i);
	}
}

static void run_trial(struct origin *origin, uint64_t *seed)
{
	struct team *team = &origin->owner->team;
	/* A call's three buffers follow each other, which makes room for the gaps. */
	struct trial trial = {.buffers = {origin->calls[0].operands, origin->calls[1].operands,
					  origin->calls[2].operands}};
	char byte = 0;

	choose_call(origin, &trial, seed);
	fill(&trial, seed);
	team_send(team, 0, &trial.area, sizeof(trial.area));
	team_send(team, 0, trial.buffers[SIDE_TARGET], trial.area);
	team_receive(team, 0, &byte, 1);
	make_call(origin, &trial);
	team_send(team, 0, &byte, 1);
	team_receive(team, 0, trial.buffers[SIDE_TARGET], trial.area);
	judge(origin, &trial);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		shape_free(&trial.shapes[side]);
}

static void lend_memory(struct rank *self)
{
	for (;; self->verdict.operations++) {
		char byte = 0;
		size_t area;

		team_receive(&self->team, 1, &area, sizeof(area));
		if (!area || area > MEMORY_SIZE)
			return;
		team_receive(&self->team, 1, self->memory, area);
		team_send(&self->team, 1, &byte, 1);
		team_receive(&self->team, 1, &byte, 1);
		team_send(&self->team, 1, self->memory, area);
	}
}

void test_layouts(struct rank *self)
{
	static const enum path paths[] = {PATH_FRAMES, PATH_DIRECT, PATH_HANDLE};
	int64_t end = clock_now() + self->options->plan.duration;
	struct origin *origin = &self->origins[0];
	uint64_t seed = self->options->plan.seed;

	if (!self->team.rank)
		lend_memory(self);
	if (!self->origin_count)
		return;
	paths_verify(origin);
	for (size_t i = 0; i < TRIALS_MIN || clock_now() < end; i++) {
		paths_take(origin, paths[i % 3]);
		run_trial(origin, &seed);
	}
	team_send(&self->team, 0, &(size_t){0}, sizeof(size_t));
}
