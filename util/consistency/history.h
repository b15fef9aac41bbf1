/* A record of what some origins did to some 64-bit elements, and what they saw. */
#ifndef UTIL_CONSISTENCY_HISTORY_H
#define UTIL_CONSISTENCY_HISTORY_H

#include <stddef.h>

#include "util/consistency/verdict.h"

enum {
	HISTORY_ORIGINS_MAX = 255,
	HISTORY_ELEMENTS_MAX = 4096,
	HISTORY_OPERATIONS_MAX = 1 << 24,
	HISTORY_NAME_SIZE = 64,
	/* A tally gives each origin one of this many fields, shared if there are more origins. */
	TALLY_FIELDS = 4,
	TALLY_FIELD_BITS = 16,
};

enum element_model {
	/* Every update fetches, and adds a positive number. */
	MODEL_COUNTER,
	/* Every update fetches, and writes a token or adds a little to one. */
	MODEL_TOKEN,
	/* Every update adds 1 to its origin's field, and fetches nothing. */
	MODEL_TALLY,
	MODEL_END,
};

struct element {
	uint64_t initial;
	uint64_t final;
	uint64_t model;
};

enum operation_kind {
	KIND_READ,
	KIND_FETCH_ADD,
	KIND_SWAP,
	KIND_COMPARE_SWAP,
	KIND_FETCH_MAX,
	KIND_SUM,
	KIND_END,
};

/* One element of one call. */
struct operation {
	uint64_t seen;
	/* The element's value afterwards, if `seen` was right. For a sum, the addend. */
	uint64_t written;
	/* The call's number at its origin. Those below `settled` had completed when it was made. */
	uint32_t sequence;
	uint32_t settled;
	uint16_t element;
	uint16_t origin;
	uint32_t kind;
};

struct history_header {
	uint64_t seed;
	/* 1 if each origin's calls must take effect in the order made, even when they overlap. */
	uint64_t ordered;
	uint64_t element_count;
	uint64_t operation_count;
	char subject[HISTORY_NAME_SIZE];
	char test[HISTORY_NAME_SIZE];
};

/* Operations are sorted by origin and then by sequence. The owner frees both arrays. */
struct history {
	struct history_header header;
	struct element *elements;
	struct operation *operations;
};

void history_free(struct history *history);

/* These return NULL, or what is wrong. */
const char *history_save(const struct history *history, const char *path);
const char *history_load(struct history *history, const char *path);
const char *history_flaw(const struct history *history);

/*
 * Decides whether each element's operations fit one serial order, in time and memory proportional
 * to their number. The history must have no flaw.
 */
void history_check(const struct history *history, struct verdict *verdict);

static inline uint64_t tally_addend(unsigned int origin)
{
	return UINT64_C(1) << (origin % TALLY_FIELDS * TALLY_FIELD_BITS);
}

#endif
