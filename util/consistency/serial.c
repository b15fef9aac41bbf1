/*
 * The checker. No two updates of an element write the same value, so the value that an operation
 * saw names the one before it. A serial order exists exactly when these links form one chain, from
 * the initial value to the final one, that keeps each origin's promised order. Nothing is searched.
 */
#include <stdlib.h>
#include <string.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/random.h"
#include "util/consistency/explain.h"
#include "util/consistency/token.h"

/*
 * A writer is an operation's index, or for an initial value the operation count plus its element.
 */
#define NOBODY UINT32_MAX

/* Far enough to hide a cache miss. */
enum {
	LOOKAHEAD = 16
};

struct slot {
	/* The writer plus one, so that zero is empty. */
	uint32_t writer;
	uint32_t fingerprint;
};

struct check {
	struct inquiry inquiry;
	const struct operation *operations;
	const struct element *elements;
	uint32_t count;
	uint32_t element_count;

	/* The writer of each value. */
	struct slot *slots;
	/* Unknown to whoever made the file, so that its values cannot be chosen to collide. */
	uint64_t key;
	size_t slot_count;
	/* For each operation, the writer of what it saw. */
	uint32_t *source;
	/* For each writer, the update that replaced its value, and its place in the chain. */
	uint32_t *successor;
	uint32_t *place;
};

static bool is_update(const struct operation *operation)
{
	return operation->kind != KIND_SUM && operation->seen != operation->written;
}

static uint64_t hash_of(const struct check *check, unsigned int element, uint64_t value)
{
	return random_scramble(random_scramble(value ^ check->key) +
			       element * UINT64_C(0x9e3779b97f4a7c15));
}

static size_t home_of(const struct check *check, uint64_t hash)
{
	return (size_t)((hash >> 32) * check->slot_count >> 32);
}

/* Returns the slot of the update that wrote the value, or the empty one where it would be. */
static struct slot *find(const struct check *check, unsigned int element, uint64_t value)
{
	uint64_t hash = hash_of(check, element, value);

	for (size_t i = home_of(check, hash);; i = i + 1 < check->slot_count ? i + 1 : 0) {
		struct slot *slot = &check->slots[i];

		if (!slot->writer)
			return slot;
		if (slot->fingerprint == (uint32_t)hash &&
		    check->operations[slot->writer - 1].written == value &&
		    check->operations[slot->writer - 1].element == element)
			return slot;
	}
}

static void prefetch(const struct check *check, unsigned int element, uint64_t value)
{
	__builtin_prefetch(&check->slots[home_of(check, hash_of(check, element, value))]);
}

static void index_writers(struct check *check)
{
	for (uint32_t i = 0; i < check->count; i++) {
		const struct operation *operation = &check->operations[i];

		if (i + LOOKAHEAD < check->count)
			prefetch(check, operation[LOOKAHEAD].element, operation[LOOKAHEAD].written);
		if (is_update(operation))
			*find(check, operation->element, operation->written) =
				(struct slot){i + 1, (uint32_t)hash_of(check, operation->element,
								       operation->written)};
	}
}

static void find_sources(struct check *check)
{
	for (uint32_t i = 0; i < check->count; i++) {
		const struct operation *operation = &check->operations[i];

		if (i + LOOKAHEAD < check->count)
			prefetch(check, operation[LOOKAHEAD].element, operation[LOOKAHEAD].seen);
		if (operation->kind == KIND_SUM ||
		    operation->seen == check->elements[operation->element].initial)
			check->source[i] = check->count + operation->element;
		else
			check->source[i] =
				find(check, operation->element, operation->seen)->writer - 1;
	}
}

/* Tearing comes first, since some torn values resemble other faults by chance. */
static bool no_value_is_torn(const struct check *check)
{
	for (uint32_t i = 0; i < check->count; i++) {
		const struct operation *operation = &check->operations[i];

		if (check->source[i] == NOBODY &&
		    check->elements[operation->element].model == MODEL_TOKEN &&
		    !token_is_whole(operation->seen))
			return explain_stray_value(check->inquiry, operation->element,
						   operation->seen, operation);
	}
	return true;
}

/* A provider that returns the new value breaks every link, so that is looked for next. */
static bool fetches_old_values(const struct check *check)
{
	bool *started = allocate(check->element_count, sizeof(*started)), good = true;

	for (uint32_t i = 0; i < check->count; i++)
		if (check->source[i] != NOBODY && check->source[i] >= check->count &&
		    is_update(&check->operations[i]))
			started[check->operations[i].element] = true;
	for (uint32_t i = 0; i < check->count && good; i++) {
		const struct operation *operation = &check->operations[i];
		uint64_t initial = check->elements[operation->element].initial;

		if ((operation->kind == KIND_SWAP && operation->seen == operation->written) ||
		    (operation->kind == KIND_FETCH_ADD && is_update(operation) &&
		     !started[operation->element] &&
		     operation->seen - initial == operation->written - operation->seen))
			good = explain_fetched_new(check->inquiry, operation);
	}
	free(started);
	return good;
}

static bool every_value_has_a_writer(const struct check *check)
{
	for (uint32_t i = 0; i < check->count; i++) {
		const struct operation *operation = &check->operations[i];

		if (check->source[i] == NOBODY)
			return explain_stray_value(check->inquiry, operation->element,
						   operation->seen, operation);
	}
	return true;
}

/* A race that loses many updates may also tear a counter, so a fork comes before a stray value. */
static bool link_updates(struct check *check)
{
	for (uint32_t i = 0; i < check->count; i++) {
		uint32_t *successor;

		if (!is_update(&check->operations[i]) || check->source[i] == NOBODY)
			continue;
		successor = &check->successor[check->source[i]];
		if (*successor != NOBODY)
			return explain_fork(check->inquiry, &check->operations[*successor],
					    &check->operations[i]);
		*successor = i;
	}
	return true;
}

/* Places are even, so that a read can have the odd one after the update whose value it saw. */
static const struct operation *walk_chain(struct check *check, uint32_t element,
					  uint64_t *contention)
{
	bool has_had_turn[HISTORY_ORIGINS_MAX] = {false};
	const struct operation *last = NULL;
	uint32_t place = 0;

	for (uint32_t at = check->count + element; at != NOBODY; at = check->successor[at]) {
		check->place[at] = place;
		place += 2;
		if (at >= check->count)
			continue;

		/* Origins that merely take turns, once each, have not raced. */
		if (last && last->origin != check->operations[at].origin)
			*contention += has_had_turn[check->operations[at].origin];
		last = &check->operations[at];
		has_had_turn[last->origin] = true;
	}
	return last;
}

static bool chains_are_whole(struct check *check, uint64_t *contention)
{
	for (uint32_t i = 0; i < check->element_count; i++) {
		const struct operation *last = walk_chain(check, i, contention);
		const struct element *element = &check->elements[i];

		if (element->model != MODEL_TALLY &&
		    element->final != (last ? last->written : element->initial))
			return explain_final(check->inquiry, i, last);
	}
	for (uint32_t i = 0; i < check->count; i++)
		if (is_update(&check->operations[i]) && check->place[i] == NOBODY)
			return explain_cycle(check->inquiry, &check->operations[i],
					     &check->operations[check->source[i]]);
	return true;
}

/* A read or a miss has raced if it came between two updates of another origin. */
static uint64_t count_racing_reads(const struct check *check)
{
	uint64_t count = 0;

	for (uint32_t i = 0; i < check->count; i++) {
		uint32_t source = check->source[i];

		count += !is_update(&check->operations[i]) && source < check->count &&
			 check->operations[source].origin != check->operations[i].origin &&
			 check->successor[source] != NOBODY &&
			 check->operations[check->successor[source]].origin !=
				 check->operations[i].origin;
	}
	return count;
}

static uint32_t place_of(const struct check *check, uint32_t index)
{
	return is_update(&check->operations[index]) ? check->place[index]
						    : check->place[check->source[index]] + 1;
}

/* `latest` holds, for each element, the furthest operation that the current one must follow. */
static bool keeps_order(const struct check *check, uint32_t *latest)
{
	bool ordered = check->inquiry.history->header.ordered;

	for (uint32_t i = 0, behind = 0; i < check->count; i++) {
		const struct operation *operation = &check->operations[i];
		uint32_t bound = ordered ? operation->sequence : operation->settled, rival;

		if (!i || operation->origin != operation[-1].origin) {
			memset(latest, 0xff, check->element_count * sizeof(*latest));
			behind = i;
		}
		for (; behind < i && check->operations[behind].sequence < bound; behind++) {
			uint32_t *furthest = &latest[check->operations[behind].element];

			if (*furthest == NOBODY ||
			    place_of(check, behind) > place_of(check, *furthest))
				*furthest = behind;
		}
		rival = latest[operation->element];
		if (rival != NOBODY && place_of(check, rival) > place_of(check, i))
			return explain_order(check->inquiry, &check->operations[rival], operation);
	}
	return true;
}

static bool tallies_add_up(const struct check *check)
{
	uint64_t *sums = allocate(check->element_count, sizeof(*sums));
	bool good = true;

	for (uint32_t i = 0; i < check->count; i++)
		sums[check->operations[i].element] += check->operations[i].written;
	for (uint32_t i = 0; i < check->element_count && good; i++) {
		const struct element *element = &check->elements[i];

		if (element->model == MODEL_TALLY && element->final != element->initial + sums[i])
			good = explain_tally(check->inquiry, i, element->initial + sums[i]);
	}
	free(sums);
	return good;
}

static uint32_t *allocate_writers(size_t count)
{
	return memset(allocate(count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

void history_check(const struct history *history, struct verdict *verdict)
{
	struct check check = {
		.inquiry = {history, verdict},
		.operations = history->operations,
		.elements = history->elements,
		.count = (uint32_t)history->header.operation_count,
		.element_count = (uint32_t)history->header.element_count,
		.key = random_scramble((uint64_t)clock_now()),
		.slot_count = history->header.operation_count * 3 / 2 + 1,
	};
	uint32_t *latest = allocate_writers(check.element_count);
	uint64_t contention = 0;

	*verdict = (struct verdict){.operations = check.count};
	check.slots = allocate(check.slot_count, sizeof(*check.slots));
	check.source = allocate_writers(check.count);
	index_writers(&check);
	find_sources(&check);
	free(check.slots);

	check.successor = allocate_writers((size_t)check.count + check.element_count);
	check.place = allocate_writers((size_t)check.count + check.element_count);
	if (no_value_is_torn(&check) && fetches_old_values(&check) && link_updates(&check) &&
	    every_value_has_a_writer(&check) && chains_are_whole(&check, &contention) &&
	    keeps_order(&check, latest))
		tallies_add_up(&check);
	verdict_weigh_contention(verdict, contention + count_racing_reads(&check));

	free(check.source);
	free(check.successor);
	free(check.place);
	free(latest);
}
