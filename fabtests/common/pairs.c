/* Every element, every fetched value and the bytes around them are checked. */
#include "fabtests/common/pairs.h"

#include "fabtests/common/mapped.h"

ssize_t pair_post(const struct bench *bench, struct pair pair, size_t count, size_t offset)
{
	if (pair.call == CALL_PLAIN)
		return fi_atomic(origin->ep, bench->operands, count, NULL, to_target, offset,
				 bench->key, pair.datatype, pair.op, NULL);
	if (pair.call == CALL_FETCH)
		return fi_fetch_atomic(origin->ep, bench->operands, count, NULL, bench->results,
				       NULL, to_target, offset, bench->key, pair.datatype, pair.op,
				       NULL);
	return fi_compare_atomic(origin->ep, bench->operands, count, NULL, bench->compares, NULL,
				 bench->results, NULL, to_target, offset, bench->key, pair.datatype,
				 pair.op, NULL);
}

struct bench bench_on(uint8_t *area)
{
	return (struct bench){
		.area = area,
		.before = fixture_memory(AREA),
		.expected = fixture_memory(AREA),
		.operands = fixture_memory(AREA),
		.compares = fixture_memory(AREA),
		.results = fixture_memory(AREA),
		.key = node_register(target, area, AREA, REMOTE_ACCESS),
		.seed = 1,
	};
}

static void assert_elements(struct pair pair, const char *what, const uint8_t *found,
			    const uint8_t *expected, size_t count)
{
	size_t size = reference_size(pair.datatype);

	for (size_t i = 0; i < count; i++)
		if (!reference_same(pair.datatype, found + i * size, expected + i * size))
			give_up("%s %s on %zu of %s: %s %zu differs from the reference",
				reference_call_name(pair.call), reference_op_name(pair.op), count,
				reference_datatype_name(pair.datatype), what, i);
}

static void run_pair(const struct bench *bench, struct pair pair, size_t count, size_t offset)
{
	if (bench->handle) {
		POST(mapped_ops_of(origin)->atomic(
			bench->handle, offset, pair.datatype, pair.op, count, bench->operands,
			bench->compares, pair.call == CALL_PLAIN ? NULL : bench->results));
		return;
	}
	POST(pair_post(bench, pair, count, offset));
	assert_int_equal(await_completion(origin).flags,
			 FI_ATOMIC | (pair.call == CALL_PLAIN ? FI_WRITE : FI_READ));
}

void pair_check_values(struct bench *bench, struct pair pair, size_t count, size_t offset)
{
	size_t size = reference_size(pair.datatype), bytes = count * size;
	uint8_t *elements = bench->area + offset;

	memcpy(bench->expected, bench->before, bytes);
	for (size_t at = 0; at < bytes; at += size)
		reference_apply(pair.datatype, pair.op, bench->expected + at, bench->operands + at,
				bench->compares + at);
	memset(elements - GUARD, GUARD_BYTE, bytes + 2 * (size_t)GUARD);
	memcpy(elements, bench->before, bytes);
	memset(bench->results, GUARD_BYTE, bytes + GUARD);

	run_pair(bench, pair, count, offset);

	assert_elements(pair, "element", elements, bench->expected, count);
	if (pair.call != CALL_PLAIN)
		assert_elements(pair, "fetched value", bench->results, bench->before, count);
	assert_all_bytes(elements - GUARD, GUARD, GUARD_BYTE);
	assert_all_bytes(elements + bytes, GUARD, GUARD_BYTE);
	assert_all_bytes(bench->results + bytes, GUARD, GUARD_BYTE);
}

void pair_check(struct bench *bench, struct pair pair, size_t count, size_t offset)
{
	reference_fill(pair.datatype, count, &bench->seed, bench->before, bench->operands,
		       bench->compares);
	pair_check_values(bench, pair, count, offset);
}

bool pair_exists(struct pair pair)
{
	bool is_new = pair.datatype >= REFERENCE_FLOAT16 || pair.op == REFERENCE_DIFF;

	return reference_defines(pair.call, pair.datatype, pair.op) &&
	       (!is_new || fi_version() >= FI_VERSION(2, 0));
}

struct pair pair_candidate(int index)
{
	return (struct pair){index % CALL_CLASSES, index / CALL_CLASSES / REFERENCE_OPS,
			     index / CALL_CLASSES % REFERENCE_OPS};
}

void for_each_pair(uint8_t *area, void (*run)(struct bench *bench, struct pair pair))
{
	struct bench bench = bench_on(area);

	for (int i = 0; i < CANDIDATES; i++)
		if (pair_exists(pair_candidate(i)))
			run(&bench, pair_candidate(i));
}
