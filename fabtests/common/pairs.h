/* Runs an atomic from the fixture's origin to its target, and compares it with the reference. */
#ifndef FABTESTS_COMMON_PAIRS_H
#define FABTESTS_COMMON_PAIRS_H

#include "fabtests/common/fixture.h"
#include "util/common/reference.h"

enum {
	/* The provider sends this much in one record, and half as much for a compare. */
	PIECE = 64 * 1024,
	GUARD = 64,
	GUARD_BYTE = 0xa5,
	AREA = 2 * PIECE + 8192,
	CANDIDATES = CALL_CLASSES * REFERENCE_DATATYPES * REFERENCE_OPS,
};

struct pair {
	enum call_class call;
	int datatype;
	int op;
};

struct bench {
	uint8_t *area, *before, *expected, *operands, *compares, *results;
	uint64_t key;
	uint64_t seed;
	/* If it is set, the pairs go through it and are not posted. */
	struct fi_ratchet_handle *handle;
};

ssize_t pair_post(const struct bench *bench, struct pair pair, size_t count, size_t offset);
struct bench bench_on(uint8_t *area);

/* Runs the pair on the values in `before`, `operands` and `compares`. */
void pair_check_values(struct bench *bench, struct pair pair, size_t count, size_t offset);
void pair_check(struct bench *bench, struct pair pair, size_t count, size_t offset);

bool pair_exists(struct pair pair);
struct pair pair_candidate(int index);
void for_each_pair(uint8_t *area, void (*run)(struct bench *bench, struct pair pair));

#endif
