/* Every pair of datatype and operation, in every class of call, against the reference. */
#include <float.h>
#include <math.h>

#include "fabtests/common/rig.h"
#include "util/common/reference.h"

enum {
	/* The provider sends this much in one record, and half as much for a compare. */
	PIECE = 64 * 1024,
	GUARD = 64,
	GUARD_BYTE = 0xa5,
	AREA = 2 * PIECE + 8192,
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
};

static int query(struct pair pair, size_t *count)
{
	if (pair.call == CALL_PLAIN)
		return fi_atomicvalid(origin->ep, pair.datatype, pair.op, count);
	if (pair.call == CALL_FETCH)
		return fi_fetch_atomicvalid(origin->ep, pair.datatype, pair.op, count);
	return fi_compare_atomicvalid(origin->ep, pair.datatype, pair.op, count);
}

static ssize_t post(const struct bench *bench, struct pair pair, size_t count, size_t offset)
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

static struct bench bench_on(uint8_t *area)
{
	return (struct bench){
		.area = area,
		.before = rig_memory(AREA),
		.expected = rig_memory(AREA),
		.operands = rig_memory(AREA),
		.compares = rig_memory(AREA),
		.results = rig_memory(AREA),
		.key = node_expose(target, area, AREA, REMOTE_ACCESS),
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

/* Runs the pair on the values in `before`, `operands` and `compares`. */
static void check_values(struct bench *bench, struct pair pair, size_t count, size_t offset)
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

	POST(post(bench, pair, count, offset));
	assert_int_equal(await_completion(origin).flags,
			 FI_ATOMIC | (pair.call == CALL_PLAIN ? FI_WRITE : FI_READ));

	assert_elements(pair, "element", elements, bench->expected, count);
	if (pair.call != CALL_PLAIN)
		assert_elements(pair, "fetched value", bench->results, bench->before, count);
	assert_all_bytes(elements - GUARD, GUARD, GUARD_BYTE);
	assert_all_bytes(elements + bytes, GUARD, GUARD_BYTE);
	assert_all_bytes(bench->results + bytes, GUARD, GUARD_BYTE);
}

static void check(struct bench *bench, struct pair pair, size_t count, size_t offset)
{
	reference_fill(pair.datatype, count, &bench->seed, bench->before, bench->operands,
		       bench->compares);
	check_values(bench, pair, count, offset);
}

static bool should_exist(struct pair pair)
{
	bool is_new = pair.datatype >= REFERENCE_FLOAT16 || pair.op == REFERENCE_DIFF;

	return reference_defines(pair.call, pair.datatype, pair.op) &&
	       (!is_new || fi_version() >= FI_VERSION(2, 0));
}

enum {
	CANDIDATES = CALL_CLASSES * REFERENCE_DATATYPES * REFERENCE_OPS
};

static struct pair candidate(int index)
{
	return (struct pair){index % CALL_CLASSES, index / CALL_CLASSES / REFERENCE_OPS,
			     index / CALL_CLASSES % REFERENCE_OPS};
}

static void for_each_pair(uint8_t *area, void (*run)(struct bench *bench, struct pair pair))
{
	struct bench bench = bench_on(area);

	for (int i = 0; i < CANDIDATES; i++)
		if (should_exist(candidate(i)))
			run(&bench, candidate(i));
}

static void queries_offer_exactly_the_defined_pairs(void **state)
{
	static const uint64_t flags[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
	struct bench bench = bench_on(rig_memory(AREA));
	size_t offered = 0;

	for (int i = 0; i < CANDIDATES; i++) {
		struct pair pair = candidate(i);
		int expected = should_exist(pair) ? 0 : -FI_EOPNOTSUPP;
		struct fi_atomic_attr attr;
		size_t count;

		assert_int_equal(query(pair, &count), expected);
		assert_int_equal(fi_query_atomic(origin->domain, pair.datatype, pair.op, &attr,
						 flags[pair.call]),
				 expected);
		if (expected) {
			assert_int_equal(post(&bench, pair, 1, 0), -FI_EOPNOTSUPP);
			continue;
		}
		assert_int_equal(attr.size, reference_size(pair.datatype));
		assert_int_equal(attr.count, count);
		assert_int_equal(count * attr.size, origin->info->ep_attr->max_msg_size);
		offered++;
	}
	/* 2.x adds a plain and a fetching diff to 16 datatypes, and 4 datatypes of 25 pairs. */
	assert_int_equal(offered, fi_version() >= FI_VERSION(2, 0) ? 414 + 32 + 100 : 414);
}

static void run_around_vector_sizes(struct bench *bench, struct pair pair)
{
	size_t size = reference_size(pair.datatype);

	/* Single elements have a path of their own, and several are needed to hit and to miss. */
	for (int i = 0; i < 12; i++)
		check(bench, pair, 1, GUARD);
	for (size_t bytes = 16; bytes <= 512; bytes *= 2)
		for (size_t count = bytes / size; count <= bytes / size + 2; count++)
			if (count > 1)
				check(bench, pair, count - 1, GUARD + count % 3 * size);
}

static void pairs_match_around_vector_sizes(void **state)
{
	for_each_pair(rig_memory(AREA), run_around_vector_sizes);
}

static void pairs_match_in_shared_memory(void **state)
{
	for_each_pair(rig_shared_memory(AREA), run_around_vector_sizes);
}

static void run_around_piece_size(struct bench *bench, struct pair pair)
{
	size_t count =
		(pair.call == CALL_COMPARE ? PIECE / 2 : PIECE) / reference_size(pair.datatype);

	reference_fill(pair.datatype, count + 1, &bench->seed, bench->before, bench->operands,
		       bench->compares);
	check_values(bench, pair, count - 1, GUARD);
	check_values(bench, pair, count, GUARD);
	check_values(bench, pair, count + 1, GUARD);
}

static void pairs_match_around_piece_size(void **state)
{
	for_each_pair(rig_memory(AREA), run_around_piece_size);
}

/* The elements cross a cache line and a page, and may cross a lock's stripe. */
static void run_misaligned(struct bench *bench, struct pair pair)
{
	size_t stripe_end = PIECE + (-(uintptr_t)(bench->area + 4096) % PIECE) + 4096;

	for (size_t shift = 1; shift < 8; shift++) {
		size_t offset =
			(stripe_end < AREA - 1024 ? stripe_end : stripe_end - PIECE) - shift;

		check(bench, pair, 1, offset);
		check(bench, pair, 9, offset - 32);
	}
}

static void pairs_match_misaligned(void **state)
{
	for_each_pair(rig_memory(AREA), run_misaligned);
	for_each_pair(rig_shared_memory(AREA), run_misaligned);
}

static void special_doubles_follow_c(void **state)
{
	static const double values[] = {NAN,	   -0.0,	 0.0, INFINITY,
					-INFINITY, DBL_TRUE_MIN, 1,   DBL_MAX};
	struct bench bench = bench_on(rig_memory(AREA));
	size_t n = COUNT(values), count = n * n * n;

	for (size_t i = 0; i < count; i++) {
		((double *)bench.before)[i] = values[i % n];
		((double *)bench.operands)[i] = values[i / n % n];
		((double *)bench.compares)[i] = values[i / n / n];
	}
	for (int i = 0; i < CANDIDATES; i++)
		if (candidate(i).datatype == FI_DOUBLE && should_exist(candidate(i)))
			check_values(&bench, candidate(i), count, GUARD);
}

static double compare_swap_double(double before, double compare)
{
	double *word = rig_memory(sizeof(*word)), operand = 7, fetched;
	uint64_t key = node_expose(target, word, sizeof(*word), REMOTE_ACCESS);

	*word = before;
	POST(fi_compare_atomic(origin->ep, &operand, 1, NULL, &compare, NULL, &fetched, NULL,
			       to_target, 0, key, FI_DOUBLE, FI_CSWAP, NULL));
	await_completion(origin);
	return *word;
}

static void compare_swap_compares_values_not_bits(void **state)
{
	assert_true(compare_swap_double(-0.0, 0.0) == 7);
	assert_true(isnan(compare_swap_double(NAN, NAN)));
}

static void long_double_padding_is_ignored(void **state)
{
	enum {
		X87_BYTES = 10
	};
	long double *element = rig_memory(sizeof(*element)), operand = 2.5L, compare = 1.25L,
		    fetched;
	uint64_t key = node_expose(target, element, sizeof(*element), REMOTE_ACCESS);

	if (LDBL_MANT_DIG != 64)
		skip();
	*element = 1.25L;
	memset((char *)element + X87_BYTES, 0x11, sizeof(*element) - X87_BYTES);
	memset((char *)&compare + X87_BYTES, 0xee, sizeof(compare) - X87_BYTES);
	POST(fi_compare_atomic(origin->ep, &operand, 1, NULL, &compare, NULL, &fetched, NULL,
			       to_target, 0, key, FI_LONG_DOUBLE, FI_CSWAP, NULL));
	await_completion(origin);
	assert_true(*element == 2.5L);
	assert_true(fetched == 1.25L);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(queries_offer_exactly_the_defined_pairs),
		rig_test(pairs_match_around_vector_sizes),
		rig_test(pairs_match_in_shared_memory),
		rig_test(pairs_match_around_piece_size),
		rig_test(pairs_match_misaligned),
		rig_test(special_doubles_follow_c),
		rig_test(compare_swap_compares_values_not_bits),
		rig_test(long_double_padding_is_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
