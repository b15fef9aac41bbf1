/* Every pair of datatype and operation, in every class of call, against the reference. */
#include <float.h>
#include <math.h>

#include "fabtests/common/pairs.h"

static int query(struct pair pair, size_t *count)
{
	if (pair.call == CALL_PLAIN)
		return fi_atomicvalid(origin->ep, pair.datatype, pair.op, count);
	if (pair.call == CALL_FETCH)
		return fi_fetch_atomicvalid(origin->ep, pair.datatype, pair.op, count);
	return fi_compare_atomicvalid(origin->ep, pair.datatype, pair.op, count);
}

static void queries_offer_exactly_the_defined_pairs(void **state)
{
	static const uint64_t flags[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
	struct bench bench = bench_on(fixture_memory(AREA));
	size_t offered = 0;

	for (int i = 0; i < CANDIDATES; i++) {
		struct pair pair = pair_candidate(i);
		int expected = pair_exists(pair) ? 0 : -FI_EOPNOTSUPP;
		struct fi_atomic_attr attr;
		size_t count;

		assert_int_equal(query(pair, &count), expected);
		assert_int_equal(fi_query_atomic(origin->domain, pair.datatype, pair.op, &attr,
						 flags[pair.call]),
				 expected);
		if (expected) {
			assert_int_equal(pair_post(&bench, pair, 1, 0), -FI_EOPNOTSUPP);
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
		pair_check(bench, pair, 1, GUARD);
	for (size_t bytes = 16; bytes <= 512; bytes *= 2)
		for (size_t count = bytes / size; count <= bytes / size + 2; count++)
			if (count > 1)
				pair_check(bench, pair, count - 1, GUARD + count % 3 * size);
}

static void pairs_match_around_vector_sizes(void **state)
{
	for_each_pair(fixture_memory(AREA), run_around_vector_sizes);
}

static void pairs_match_in_shared_memory(void **state)
{
	for_each_pair(fixture_shared_memory(AREA), run_around_vector_sizes);
}

static void run_around_piece_size(struct bench *bench, struct pair pair)
{
	size_t count =
		(pair.call == CALL_COMPARE ? PIECE / 2 : PIECE) / reference_size(pair.datatype);

	reference_fill(pair.datatype, count + 1, &bench->seed, bench->before, bench->operands,
		       bench->compares);
	pair_check_values(bench, pair, count - 1, GUARD);
	pair_check_values(bench, pair, count, GUARD);
	pair_check_values(bench, pair, count + 1, GUARD);
}

static void pairs_match_around_piece_size(void **state)
{
	for_each_pair(fixture_memory(AREA), run_around_piece_size);
}

/* The elements cross a cache line and a page, and may cross a lock's stripe. */
static void run_misaligned(struct bench *bench, struct pair pair)
{
	size_t stripe_end = PIECE + (-(uintptr_t)(bench->area + 4096) % PIECE) + 4096;

	for (size_t shift = 1; shift < 8; shift++) {
		size_t offset =
			(stripe_end < AREA - 1024 ? stripe_end : stripe_end - PIECE) - shift;

		pair_check(bench, pair, 1, offset);
		pair_check(bench, pair, 9, offset - 32);
	}
}

static void pairs_match_misaligned(void **state)
{
	for_each_pair(fixture_memory(AREA), run_misaligned);
	for_each_pair(fixture_shared_memory(AREA), run_misaligned);
}

static void special_doubles_follow_c(void **state)
{
	static const double values[] = {NAN,	   -0.0,	 0.0, INFINITY,
					-INFINITY, DBL_TRUE_MIN, 1,   DBL_MAX};
	struct bench bench = bench_on(fixture_memory(AREA));
	size_t n = COUNT(values), count = n * n * n;

	for (size_t i = 0; i < count; i++) {
		((double *)bench.before)[i] = values[i % n];
		((double *)bench.operands)[i] = values[i / n % n];
		((double *)bench.compares)[i] = values[i / n / n];
	}
	for (int i = 0; i < CANDIDATES; i++)
		if (pair_candidate(i).datatype == FI_DOUBLE && pair_exists(pair_candidate(i)))
			pair_check_values(&bench, pair_candidate(i), count, GUARD);
}

static double compare_swap_double(double before, double compare)
{
	double *word = fixture_memory(sizeof(*word)), operand = 7, fetched;
	uint64_t key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);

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
	long double *element = fixture_memory(sizeof(*element)), operand = 2.5L, compare = 1.25L,
		    fetched;
	uint64_t key = node_register(target, element, sizeof(*element), REMOTE_ACCESS);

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
		fixture_test(queries_offer_exactly_the_defined_pairs),
		fixture_test(pairs_match_around_vector_sizes),
		fixture_test(pairs_match_in_shared_memory),
		fixture_test(pairs_match_around_piece_size),
		fixture_test(pairs_match_misaligned),
		fixture_test(special_doubles_follow_c),
		fixture_test(compare_swap_compares_values_not_bits),
		fixture_test(long_double_padding_is_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
