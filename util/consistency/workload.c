/* The mix of calls, and their operands. */
#include "util/consistency/workload.h"

#include "util/common/fatal.h"
#include "util/consistency/token.h"

#define UPDATES (USE_FETCH_ADD | USE_SWAP | USE_COMPARE_SWAP | USE_SUM | USE_MIXED)

static enum element_model model_of(unsigned int element)
{
	if (element >= SWAPPED_ELEMENT)
		return MODEL_TOKEN;
	return element >= FIRST_TALLY ? MODEL_TALLY : MODEL_COUNTER;
}

void workload_initial_values(uint64_t values[ELEMENT_COUNT])
{
	/* Counters start just below 2^32, so that a carry crosses the middle of the word. */
	for (unsigned int i = 0; i < ELEMENT_COUNT; i++)
		values[i] = model_of(i) == MODEL_TOKEN	   ? token_make(TOKEN_NOBODY, i)
			    : model_of(i) == MODEL_COUNTER ? UINT32_MAX - 1000 - i
							   : 0;
}

static bool sometimes(struct workload *workload, enum ingredient ingredient, unsigned int one_in)
{
	return (workload->ingredients & ingredient) && !random_below(&workload->seed, one_in);
}

/* Single calls aim at the ends of the vector, where a vector kernel has its special cases. */
static void choose_shape(struct workload *workload, unsigned int first, struct request *request)
{
	unsigned int limit = workload->vector_limit;

	request->element = first;
	if (limit > 1 && sometimes(workload, USE_VECTORS, 4)) {
		request->stride = sometimes(workload, USE_STRIDES, 2) ? 3 : 1;
		request->count =
			random_below(&workload->seed, 2)
				? limit
				: 2 + (unsigned int)random_below(&workload->seed, limit - 1);
		request->count = (request->count + request->stride - 1) / request->stride;
	} else if (sometimes(workload, USE_VECTORS, 2)) {
		request->element += limit - 1;
	}
}

static void choose(struct workload *workload, struct request *request)
{
	static const enum operation_kind mixed[] = {KIND_FETCH_ADD, KIND_SWAP, KIND_COMPARE_SWAP,
						    KIND_FETCH_MAX};
	unsigned int ingredient;

	do
		ingredient = 1U << random_below(&workload->seed, 5);
	while (!(ingredient & workload->ingredients & UPDATES));

	request->count = 1;
	request->stride = 1;
	if (ingredient & (USE_FETCH_ADD | USE_SUM)) {
		request->kind = ingredient == USE_SUM ? KIND_SUM : KIND_FETCH_ADD;
		choose_shape(workload, ingredient == USE_SUM ? FIRST_TALLY : FIRST_COUNTER,
			     request);
	} else if (ingredient == USE_MIXED) {
		request->kind = mixed[random_below(&workload->seed, 4)];
		request->element = MIXED_ELEMENT;
	} else {
		request->kind = ingredient == USE_SWAP ? KIND_SWAP : KIND_COMPARE_SWAP;
		request->element = ingredient == USE_SWAP ? SWAPPED_ELEMENT : COMPARED_ELEMENT;
	}
	if (request->kind != KIND_SUM && sometimes(workload, USE_READS, 5))
		request->kind = KIND_READ;
}

static uint64_t operand_for(struct workload *workload, const struct request *request)
{
	if (request->kind == KIND_SUM)
		return tally_addend(workload->origin);
	if (request->kind != KIND_FETCH_ADD)
		return token_make(workload->origin, request->sequence);
	/* A token has little room for additions, and a wide range tells increments apart. */
	return 1 + random_below(&workload->seed, request->element == MIXED_ELEMENT ? 7 : 1000);
}

bool workload_start(struct workload *workload, uint32_t settled, struct request *request)
{
	if (!workload->operations)
		workload->operations =
			allocate_lazily(workload->capacity, sizeof(struct operation));
	if (workload->count + request->count > workload->capacity)
		return false;

	request->sequence = workload->next_sequence++;
	request->first = workload->count;
	request->compare = workload->guesses[request->element];
	for (unsigned int i = 0; i < request->count; i++) {
		request->operands[i] = operand_for(workload, request);
		request->results[i] = UNWRITTEN;
		workload->operations[workload->count++] = (struct operation){
			.sequence = request->sequence,
			.settled = settled,
			.element = (uint16_t)(request->element + i * request->stride),
			.origin = (uint16_t)workload->origin,
			.kind = request->kind,
		};
	}
	return true;
}

bool workload_next(struct workload *workload, uint32_t settled, struct request *request)
{
	choose(workload, request);
	return workload_start(workload, settled, request);
}

static uint64_t value_after(const struct request *request, uint64_t seen, uint64_t operand)
{
	switch (request->kind) {
	case KIND_READ:
		return seen;
	case KIND_FETCH_ADD:
		return seen + operand;
	case KIND_COMPARE_SWAP:
		return seen == request->compare ? operand : seen;
	case KIND_FETCH_MAX:
		return operand > seen ? operand : seen;
	default:
		return operand;
	}
}

bool workload_finish(struct workload *workload, const struct request *request,
		     struct verdict *verdict)
{
	for (unsigned int i = 0; i < request->count; i++) {
		struct operation *operation = &workload->operations[request->first + i];

		operation->seen = request->kind == KIND_SUM ? 0 : request->results[i];
		operation->written = value_after(request, operation->seen, request->operands[i]);
		workload->guesses[operation->element] = operation->written;
		if (operation->seen != UNWRITTEN)
			continue;
		verdict_add_evidence(verdict,
				     "origin %u call %u: the result for element %u is untouched",
				     operation->origin, operation->sequence, operation->element);
		return verdict_violation(
			verdict, "unwritten-result",
			"A fetching call completed before its result was written.");
	}
	return true;
}

void workload_open_history(struct history *history, const uint64_t finals[ELEMENT_COUNT],
			   size_t operation_count)
{
	uint64_t initials[ELEMENT_COUNT];

	workload_initial_values(initials);
	history->header.element_count = ELEMENT_COUNT;
	history->header.operation_count = operation_count;
	history->elements = allocate(ELEMENT_COUNT, sizeof(struct element));
	history->operations = allocate_lazily(operation_count, sizeof(struct operation));
	for (unsigned int i = 0; i < ELEMENT_COUNT; i++)
		history->elements[i] = (struct element){initials[i], finals[i], model_of(i)};
}
