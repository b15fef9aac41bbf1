/* What a program's calls are given, and what they must return and leave. */
#ifndef UTIL_PROGRAM_MODEL_H
#define UTIL_PROGRAM_MODEL_H

#include "util/consistency/verdict.h"
#include "util/program/program.h"

/* Starts zeroed, and serves one program after another. */
struct model {
	const struct program *program;
	/* How many steps have been taken. */
	uint32_t taken;
	uint8_t *initial[ZONES_MAX];
	/* After those steps. In a race it is known only under RULE_TOTAL. */
	uint8_t *memory[ZONES_MAX];
	/* Packed. In a race the results are not known. */
	uint8_t *lists[STEPS_MAX][LIST_COUNT];
	uint8_t *pool;
	size_t pool_size;
};

/* model.c */
void model_start(struct model *model, const struct program *program);
void model_advance(struct model *model, uint32_t steps);

/* In place of model_advance, for one who only makes a race's calls. */
void model_draw_race_step(struct model *model, uint32_t index);

/* Whether the step's own effect shows in the final values, however it is ordered among its like. */
bool model_leaves_trace(const struct program *program, const struct step *step);

/* judge.c. These return false with a violation. */

/* Under RULE_BALANCE, it adds the call's share to `balance`. */
bool judge_results(const struct model *model, uint32_t index, const uint8_t *results,
		   uint64_t *balance, struct verdict *verdict);

/* `memory` is the zone's first element, with guards on both sides. It has a share of `balance`. */
bool judge_zone(const struct model *model, uint32_t zone, const uint8_t *memory, uint64_t *balance,
		struct verdict *verdict);
bool judge_guards(const struct model *model, uint32_t zone, const uint8_t *memory,
		  struct verdict *verdict);

/* With the sum of all shares. */
bool judge_balance(const struct model *model, uint64_t balance, struct verdict *verdict);

/* "Call 3, a fetching sum on 5 of int32, DEED." */
bool judge_accuse(const struct program *program, uint32_t index, struct verdict *verdict,
		  const char *diagnosis, const char *deed);

#endif
