/* Diagnoses. They run once, after a violation is certain, so they may search the whole history. */
#include "util/consistency/explain.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/consistency/token.h"

struct text {
	char words[80];
};

static struct text decode(struct inquiry inquiry, unsigned int element, uint64_t value)
{
	struct text text;
	int length;

	if (inquiry.history->elements[element].model != MODEL_TOKEN)
		length = snprintf(text.words, sizeof(text.words), "%" PRIu64, value);
	else if (!token_is_whole(value))
		length = snprintf(text.words, sizeof(text.words), "%#018" PRIx64 " (no token)",
				  value);
	else if (token_origin(value) == TOKEN_NOBODY)
		length = snprintf(text.words, sizeof(text.words), "the initial token");
	else
		length = snprintf(text.words, sizeof(text.words), "the token of origin %u call %u",
				  token_origin(value), token_sequence(value));

	if (inquiry.history->elements[element].model == MODEL_TOKEN && token_is_whole(value) &&
	    token_addition(value))
		snprintf(text.words + length, sizeof(text.words) - (size_t)length, " plus %u",
			 token_addition(value));
	return text;
}

static void show(struct inquiry inquiry, const struct operation *operation)
{
	static const char *const kinds[KIND_END] = {"read",	    "fetch-add", "swap",
						    "compare-swap", "fetch-max", "sum"};
	bool writes = operation->seen != operation->written;

	verdict_add_evidence(
		inquiry.verdict, "origin %u call %u: %s on element %u saw %s%s%s",
		operation->origin, operation->sequence, kinds[operation->kind], operation->element,
		decode(inquiry, operation->element, operation->seen).words,
		writes ? " and wrote " : "",
		writes ? decode(inquiry, operation->element, operation->written).words : "");
}

static void show_final(struct inquiry inquiry, unsigned int element)
{
	verdict_add_evidence(
		inquiry.verdict, "at the end, element %u held %s", element,
		decode(inquiry, element, inquiry.history->elements[element].final).words);
}

static uint64_t increment_of(const struct operation *operation)
{
	return operation->kind == KIND_FETCH_ADD ? operation->written - operation->seen : 0;
}

static bool followed(const struct operation *earlier, const struct operation *later)
{
	return earlier->origin == later->origin && earlier->sequence < later->settled;
}

/* Otherwise a vanished update may have been overwritten by another origin's stale value. */
static bool has_element_to_itself(struct inquiry inquiry, const struct operation *operation)
{
	const struct history *history = inquiry.history;

	for (size_t i = 0; i < history->header.operation_count; i++)
		if (history->operations[i].element == operation->element &&
		    history->operations[i].origin != operation->origin)
			return false;
	return true;
}

bool explain_fetched_new(struct inquiry inquiry, const struct operation *operation)
{
	show(inquiry, operation);
	return verdict_violation(
		inquiry.verdict, "fetched-new",
		"An update returned the value that it left, not the one that it found.");
}

bool explain_fork(struct inquiry inquiry, const struct operation *first,
		  const struct operation *second)
{
	show(inquiry, first);
	show(inquiry, second);
	if (followed(first, second) && has_element_to_itself(inquiry, first))
		return verdict_violation(
			inquiry.verdict, "dropped",
			"An update completed, yet its origin's next one found the same "
			"value, so the first left no trace.");
	return verdict_violation(inquiry.verdict, "lost-update",
				 "Two updates replaced the same value. In any serial order, the "
				 "later one would have seen what the earlier one wrote.");
}

/* Finds the fetch-add whose second application would have given this value. */
static const struct operation *find_repeated(struct inquiry inquiry, unsigned int element,
					     uint64_t value, const struct operation *witness)
{
	const struct history *history = inquiry.history;
	const struct operation *nearest = NULL;

	for (size_t i = 0; i < history->header.operation_count; i++) {
		const struct operation *operation = &history->operations[i];

		if (operation->element == element && operation->written != operation->seen &&
		    operation->written < value &&
		    (!nearest || operation->written > nearest->written))
			nearest = operation;
	}
	if (nearest && value - nearest->written == increment_of(nearest))
		return nearest;
	return nearest && witness && value - nearest->written == increment_of(witness) ? witness
										       : NULL;
}

bool explain_stray_value(struct inquiry inquiry, unsigned int element, uint64_t value,
			 const struct operation *witness)
{
	const struct operation *repeated = find_repeated(inquiry, element, value, witness);

	if (repeated && repeated != witness)
		show(inquiry, repeated);
	if (witness)
		show(inquiry, witness);
	else
		show_final(inquiry, element);

	if (inquiry.history->elements[element].model == MODEL_TOKEN && !token_is_whole(value))
		return verdict_violation(
			inquiry.verdict, "torn",
			"The element held a value with a wrong checksum: no operation "
			"wrote it whole, so it is made of parts of others.");
	if (repeated)
		return verdict_violation(
			inquiry.verdict, "replayed",
			"The element held a value that no operation wrote, and that "
			"applying a fetch-add twice would give.");
	return verdict_violation(inquiry.verdict, "stray-value",
				 "The element held a value that no operation wrote.");
}

bool explain_final(struct inquiry inquiry, unsigned int element, const struct operation *last)
{
	uint64_t final = inquiry.history->elements[element].final;

	if (!last || final != last->seen)
		return explain_stray_value(inquiry, element, final, NULL);
	show(inquiry, last);
	show_final(inquiry, element);
	return verdict_violation(
		inquiry.verdict, has_element_to_itself(inquiry, last) ? "dropped" : "lost-update",
		"The last update completed, yet the element kept the value before it.");
}

bool explain_cycle(struct inquiry inquiry, const struct operation *operation,
		   const struct operation *predecessor)
{
	show(inquiry, predecessor);
	show(inquiry, operation);
	return verdict_violation(
		inquiry.verdict, "cycle",
		"Each of these updates saw another's value, and none leads back to "
		"the initial one, so none of them can have come first.");
}

bool explain_order(struct inquiry inquiry, const struct operation *earlier,
		   const struct operation *later)
{
	show(inquiry, earlier);
	show(inquiry, later);
	if (followed(earlier, later))
		return verdict_violation(
			inquiry.verdict, "early-completion",
			"The first call had completed before the second was made, yet "
			"their values put the second one first.");
	return verdict_violation(
		inquiry.verdict, "reordered",
		"Order was granted, yet the values of these two calls put the later "
		"one first.");
}

bool explain_tally(struct inquiry inquiry, unsigned int element, uint64_t expected)
{
	uint64_t final = inquiry.history->elements[element].final, difference = final - expected;
	bool fewer = false, more = false;

	verdict_add_evidence(inquiry.verdict,
			     "element %u holds %#018" PRIx64 ", and its sums make %#018" PRIx64,
			     element, final, expected);
	for (unsigned int field = 0; field < TALLY_FIELDS; field++) {
		int16_t excess = (int16_t)difference;

		if (excess)
			verdict_add_evidence(inquiry.verdict,
					     "the field of origin %u (modulo %d) is off by %+d",
					     field, TALLY_FIELDS, excess);
		fewer |= excess < 0;
		more |= excess > 0;
		difference = (difference - (uint64_t)excess) >> TALLY_FIELD_BITS;
	}
	if (fewer && more)
		return verdict_violation(
			inquiry.verdict, "wrong-sum",
			"Sums give one total in any order, and the element holds another.");
	return verdict_violation(inquiry.verdict, fewer ? "lost-sum" : "replayed",
				 "Sums give one total in any order, and the element holds %s.",
				 fewer ? "less: some were lost" : "more: some were applied twice");
}
