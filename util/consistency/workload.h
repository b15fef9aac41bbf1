/* Chooses an origin's calls so that their values reveal their order, and records them. */
#ifndef UTIL_CONSISTENCY_WORKLOAD_H
#define UTIL_CONSISTENCY_WORKLOAD_H

#include "util/consistency/history.h"

/* The target's elements. All but the mixed one see a single kind of update, as MPI asks. */
enum {
	VECTOR_MAX = 32,
	FIRST_COUNTER = 0,
	FIRST_TALLY = FIRST_COUNTER + VECTOR_MAX,
	SWAPPED_ELEMENT = FIRST_TALLY + VECTOR_MAX,
	COMPARED_ELEMENT,
	MIXED_ELEMENT,
	ELEMENT_COUNT,
};

/* In one race, over all origins, so that a fast provider or a long run cannot exhaust memory. */
enum {
	OPERATIONS_MAX = 10 * 1000 * 1000
};

enum ingredient {
	USE_FETCH_ADD = 1 << 0,
	USE_SWAP = 1 << 1,
	USE_COMPARE_SWAP = 1 << 2,
	USE_SUM = 1 << 3,
	/* Fetch-adds, swaps, compare-swaps and maxima on one element. */
	USE_MIXED = 1 << 4,
	/* These three vary the others: some become reads, vectors, or vectors with gaps. */
	USE_READS = 1 << 5,
	USE_VECTORS = 1 << 6,
	USE_STRIDES = 1 << 7,
};

/* What a result buffer holds until the provider writes it. No element ever does. */
#define UNWRITTEN UINT64_C(0xa5a5a5a5a5a5a5a5)

struct request {
	enum operation_kind kind;
	unsigned int element;
	unsigned int count;
	unsigned int stride;
	uint32_t sequence;
	/* Where its operations are in the record. */
	size_t first;
	uint64_t compare;
	uint64_t operands[VECTOR_MAX];
	uint64_t results[VECTOR_MAX];
};

/* One origin's. Set the first five fields, and zero the rest. */
struct workload {
	unsigned int origin;
	unsigned int ingredients;
	uint64_t seed;
	/* The most operations to record. */
	size_t capacity;
	/* The most elements in one call. */
	unsigned int vector_limit;

	uint32_t next_sequence;
	struct operation *operations;
	size_t count;
	/* For each element, the value that a compare-swap should expect. */
	uint64_t guesses[ELEMENT_COUNT];
};

void workload_initial_values(uint64_t values[ELEMENT_COUNT]);

/* Returns false when the record is full. Every call below `settled` has completed. */
bool workload_next(struct workload *workload, uint32_t settled, struct request *request);

/* The same for a call of the caller's choice: `kind`, `element`, `count` and `stride` are set. */
bool workload_start(struct workload *workload, uint32_t settled, struct request *request);

/* Records the results. Returns false, with a violation, if one was never written. */
bool workload_finish(struct workload *workload, const struct request *request,
		     struct verdict *verdict);

/* Starts a history of these elements that has room for so many operations. */
void workload_open_history(struct history *history, const uint64_t finals[ELEMENT_COUNT],
			   size_t operation_count);

#endif
