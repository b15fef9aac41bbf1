/* The history checker against brute force, and history files. */
#include <stdio.h>
#include <unistd.h>

#include "fabtests/common/test.h"
#include "util/consistency/token.h"
#include "util/consistency/workload.h"

enum {
	ORIGINS = 3,
	CALLS_MAX = 7,
	ELEMENTS = 3,
};

/* A call as the brute force knows it: its arguments, and the result that it reported. */
struct call {
	enum operation_kind kind;
	unsigned int origin, element, sequence, settled;
	uint64_t operand, compare, result;
};

struct trial {
	struct call calls[CALLS_MAX];
	size_t count;
	bool ordered;
	struct element elements[ELEMENTS];
};

static uint64_t apply(const struct call *call, uint64_t value)
{
	switch (call->kind) {
	case KIND_FETCH_ADD:
	case KIND_SUM:
		return value + call->operand;
	case KIND_SWAP:
		return call->operand;
	case KIND_COMPARE_SWAP:
		return value == call->compare ? call->operand : value;
	case KIND_FETCH_MAX:
		return call->operand > value ? call->operand : value;
	default:
		return value;
	}
}

static bool must_precede(const struct trial *trial, const struct call *first,
			 const struct call *second)
{
	return first->origin == second->origin && first->element == second->element &&
	       first->sequence < (trial->ordered ? second->sequence : second->settled);
}

/* Tries every order of the element's calls that are `left`. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool can_finish(const struct trial *trial, unsigned int element, unsigned int left,
		       uint64_t value)
{
	for (size_t i = 0; i < trial->count; i++) {
		const struct call *call = &trial->calls[i];
		bool may_go = (left >> i & 1) && (call->kind == KIND_SUM || call->result == value);

		for (size_t j = 0; j < trial->count; j++)
			may_go &= !(left >> j & 1) || !must_precede(trial, &trial->calls[j], call);
		if (may_go && can_finish(trial, element, left & ~(1U << i), apply(call, value)))
			return true;
	}
	return !left && value == trial->elements[element].final;
}

static bool brute_force(const struct trial *trial)
{
	for (unsigned int element = 0; element < ELEMENTS; element++) {
		unsigned int calls = 0;

		for (size_t i = 0; i < trial->count; i++)
			calls |= (unsigned int)(trial->calls[i].element == element) << i;
		if (!can_finish(trial, element, calls, trial->elements[element].initial))
			return false;
	}
	return true;
}

static void invent_call(struct call *call, uint64_t *seed)
{
	call->element = (unsigned int)random_below(seed, 5) / 2;
	if (call->element == MODEL_TALLY)
		call->kind = KIND_SUM;
	else
		call->kind = (enum operation_kind)random_below(
			seed, call->element == MODEL_COUNTER ? KIND_SWAP : KIND_SUM);

	if (call->kind == KIND_SUM)
		call->operand = tally_addend(call->origin);
	else if (call->kind == KIND_FETCH_ADD)
		call->operand = 1 + random_below(seed, 3);
	else
		call->operand = token_make(call->origin, call->sequence);
}

static void invent_calls(struct trial *trial, uint64_t *seed)
{
	struct call next = {0};

	trial->count = 1 + random_below(seed, CALLS_MAX);
	trial->ordered = random_below(seed, 2);
	for (size_t i = 0; i < trial->count; i++, next.sequence++) {
		if (next.origin + 1 < ORIGINS && !random_below(seed, 3))
			next = (struct call){.origin = next.origin + 1};
		if (!random_below(seed, 3))
			next.settled = next.sequence;
		trial->calls[i] = next;
		invent_call(&trial->calls[i], seed);
	}
}

/* Runs the calls in a random order, which may break a promise, and sometimes badly. */
static void execute(struct trial *trial, uint64_t *seed)
{
	uint64_t values[ELEMENTS] = {100, token_make(TOKEN_NOBODY, 0), 0}, stale[ELEMENTS];
	unsigned int left = (1U << trial->count) - 1;

	memcpy(stale, values, sizeof(stale));
	for (unsigned int i = 0; i < ELEMENTS; i++)
		trial->elements[i] = (struct element){.initial = values[i], .model = i};

	/* Sometimes two calls do nothing but report each other's operands. */
	if (trial->count > 1 && !random_below(seed, 20)) {
		trial->calls[0].result = trial->calls[1].operand;
		trial->calls[1].result = trial->calls[0].operand;
		left &= ~3U;
	}
	while (left) {
		size_t i = random_below(seed, 3) ? (size_t)__builtin_ctz(left)
						 : random_below(seed, CALLS_MAX);
		struct call *call = &trial->calls[i];
		uint64_t *value = &values[call->element], fault = random_below(seed, 40),
			 before = *value;

		if (!(left >> i & 1))
			continue;
		left &= ~(1U << i);
		call->compare = random_below(seed, 2) ? before : stale[call->element];
		call->result = fault == 0 ? stale[call->element] : before;
		*value = fault == 1 ? before : apply(call, call->result);
		if (fault == 2)
			*value = apply(call, *value);
		if (fault == 3)
			call->result = *value;
		if (fault == 4)
			call->result = trial->calls[random_below(seed, CALLS_MAX)].operand;
		stale[call->element] = before;
	}
	for (unsigned int i = 0; i < ELEMENTS; i++)
		trial->elements[i].final = values[i];
}

static struct history history_of(struct trial *trial, struct operation operations[CALLS_MAX])
{
	for (size_t i = 0; i < trial->count; i++) {
		const struct call *call = &trial->calls[i];
		uint64_t seen = call->kind == KIND_SUM ? 0 : call->result;

		operations[i] = (struct operation){
			seen,	       apply(call, seen),	call->sequence,
			call->settled, (uint16_t)call->element, (uint16_t)call->origin,
			call->kind};
	}
	return (struct history){{.ordered = trial->ordered,
				 .element_count = ELEMENTS,
				 .operation_count = trial->count},
				trial->elements,
				operations};
}

static void the_checker_agrees_with_brute_force(void **state)
{
	static const char *const diagnoses[] = {
		"",	   "lost-update", "dropped", "replayed",  "stray-value",
		"torn",	   "fetched-new", "cycle",   "reordered", "early-completion",
		"lost-sum"};
	size_t seen[COUNT(diagnoses)] = {0};

	for (uint64_t number = 0; number < 100000; number++) {
		struct operation operations[CALLS_MAX];
		struct trial trial = {0};
		struct history history;
		struct verdict verdict;
		uint64_t seed = number;

		invent_calls(&trial, &seed);
		execute(&trial, &seed);
		history = history_of(&trial, operations);
		assert_null(history_flaw(&history));
		history_check(&history, &verdict);
		if (brute_force(&trial) != (verdict.outcome != OUTCOME_VIOLATION))
			give_up("seed %llu: brute force disagrees with \"%s\"",
				(unsigned long long)number, verdict.sentence);
		for (size_t i = 0; i < COUNT(diagnoses); i++)
			seen[i] += strcmp(verdict.diagnosis, diagnoses[i]) == 0;
	}
	for (size_t i = 0; i < COUNT(diagnoses); i++)
		if (!seen[i])
			give_up("no history had the diagnosis \"%s\"", diagnoses[i]);
}

static enum outcome outcome_of_turns(const char *origins)
{
	struct element element = {.final = strlen(origins)};
	struct operation operations[CALLS_MAX];
	struct history history = {{.element_count = 1}, &element, operations};
	struct verdict verdict;

	for (uint16_t origin = 0; origin < 2; origin++)
		for (uint32_t i = 0; origins[i]; i++)
			if (origins[i] == 'a' + origin)
				operations[history.header.operation_count++] = (struct operation){
					i, i + 1, i, 0, 0, origin, KIND_FETCH_ADD};
	history_check(&history, &verdict);
	return verdict.outcome;
}

static void origins_that_only_take_turns_are_inconclusive(void **state)
{
	assert_int_equal(outcome_of_turns("aaabbb"), OUTCOME_INCONCLUSIVE);
	assert_int_equal(outcome_of_turns("aabbab"), OUTCOME_PASS);
}

static void an_update_is_dropped_only_if_nobody_could_have_undone_it(void **state)
{
	struct element element = {.final = 2};
	struct operation operations[] = {{0, 1, 0, 0, 0, 0, KIND_FETCH_ADD},
					 {0, 2, 1, 1, 0, 0, KIND_FETCH_ADD},
					 {0, 0, 0, 0, 0, 1, KIND_COMPARE_SWAP}};
	struct history history = {{.element_count = 1, .operation_count = 2}, &element, operations};
	struct verdict verdict;

	history_check(&history, &verdict);
	assert_string_equal(verdict.diagnosis, "dropped");
	history.header.operation_count = 3;
	history_check(&history, &verdict);
	assert_string_equal(verdict.diagnosis, "lost-update");
}

static void a_lost_update_is_named_before_a_stray_value(void **state)
{
	struct element element = {.final = 2};
	struct operation operations[] = {{77, 78, 0, 0, 0, 0, KIND_FETCH_ADD},
					 {0, 1, 1, 0, 0, 0, KIND_FETCH_ADD},
					 {0, 2, 0, 0, 0, 1, KIND_FETCH_ADD}};
	struct history history = {{.element_count = 1, .operation_count = 2}, &element, operations};
	struct verdict verdict;

	history_check(&history, &verdict);
	assert_string_equal(verdict.diagnosis, "stray-value");
	history.header.operation_count = 3;
	history_check(&history, &verdict);
	assert_string_equal(verdict.diagnosis, "lost-update");
}

static const char *load_bytes(const char *path, const uint8_t *bytes, size_t size)
{
	FILE *file = fopen(path, "wb");
	struct history history;
	const char *problem;

	assert_non_null(file);
	assert_int_equal(fwrite(bytes, 1, size, file), size);
	assert_ok(fclose(file));
	problem = history_load(&history, path);
	history_free(&history);
	return problem;
}

static void a_file_opens_whole_or_not_at_all(void **state)
{
	char path[] = "/tmp/ratchet-history-XXXXXX";
	struct operation operations[CALLS_MAX];
	struct history history, loaded;
	struct trial trial = {0};
	uint8_t bytes[1024];
	uint64_t seed = 1;
	int file = mkstemp(path);
	size_t size;

	invent_calls(&trial, &seed);
	execute(&trial, &seed);
	history = history_of(&trial, operations);
	assert_null(history_save(&history, path));
	assert_null(history_load(&loaded, path));
	assert_memory_equal(&loaded.header, &history.header, sizeof(history.header));
	assert_memory_equal(loaded.elements, trial.elements, sizeof(trial.elements));
	assert_memory_equal(loaded.operations, operations, trial.count * sizeof(*operations));
	history_free(&loaded);

	size = (size_t)read(file, bytes, sizeof(bytes));
	for (size_t i = 0; i < size; i++) {
		assert_non_null(load_bytes(path, bytes, i));
		bytes[i] ^= 1U << i % 8;
		assert_non_null(load_bytes(path, bytes, size));
		bytes[i] ^= 1U << i % 8;
	}
	assert_null(load_bytes(path, bytes, size));

	operations[0].element = ELEMENTS;
	assert_null(history_save(&history, path));
	assert_non_null(history_load(&loaded, path));
	close(file);
	unlink(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_checker_agrees_with_brute_force),
		cmocka_unit_test(origins_that_only_take_turns_are_inconclusive),
		cmocka_unit_test(an_update_is_dropped_only_if_nobody_could_have_undone_it),
		cmocka_unit_test(a_lost_update_is_named_before_a_stray_value),
		cmocka_unit_test(a_file_opens_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
