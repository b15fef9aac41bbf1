/* Every kernel set that this processor can run, against the reference. */
#include "atomics/kernels.h"
#include "fabtests/common/test.h"
#include "util/common/reference.h"

#include <math.h>

enum {
	ROOM = 2 * 65536
};

static uint8_t targets[ROOM + 1], operands[ROOM + 1], compares[ROOM + 1], found[ROOM + 1];

static void assert_kernels(int datatype, int op, size_t count, size_t offset)
{
	const struct rt_kernel_set *sets[RT_KERNEL_SETS_MAX];
	size_t set_count = rt_kernel_sets(sets), size = reference_size(datatype);
	static uint8_t expected[ROOM + 1];

	memcpy(expected, targets, offset + count * size);
	for (size_t at = offset; at < offset + count * size; at += size)
		reference_apply(datatype, op, expected + at, operands + at, compares + at);

	for (size_t set = 0; set < set_count; set++) {
		memcpy(found, targets, offset + count * size);
		sets[set]->kernels[datatype][op](found + offset, operands + offset,
						 compares + offset, count);
		for (size_t at = offset; at < offset + count * size; at += size)
			if (!reference_same(datatype, found + at, expected + at))
				give_up("%s: %s on %s differs at element %zu of %zu",
					sets[set]->name, reference_op_name(op),
					reference_datatype_name(datatype), at / size, count);
	}
}

static bool has_kernel(int datatype, int op)
{
	return reference_defines(CALL_PLAIN, datatype, op) ||
	       reference_defines(CALL_COMPARE, datatype, op);
}

static void all_sets_match_at_every_length(void **state)
{
	uint64_t seed = 1;

	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		for (size_t count = 1; count <= 140; count++) {
			size_t offset = count % 2;

			reference_fill(datatype, count, &seed, targets + offset, operands + offset,
				       compares + offset);
			for (int op = 0; op < REFERENCE_OPS; op++)
				if (has_kernel(datatype, op))
					assert_kernels(datatype, op, count, offset);
		}
	}
}

/* Every pair of 8-bit codes, and every 16-bit code with random partners, NaNs and infinities too.
 */
static void small_floats_match_on_every_code(void **state)
{
	for (int datatype = REFERENCE_FLOAT16; datatype <= REFERENCE_FLOAT8_E5M2; datatype++) {
		size_t size = reference_size(datatype);

		fill_randomly(operands, ROOM, 2);
		fill_randomly(compares, ROOM, 3);
		for (uint32_t code = 0; code < 65536; code++) {
			memcpy(targets + code * size, &code, size);
			if (size == 1)
				operands[code] = compares[code] = (uint8_t)(code >> 8);
		}
		for (int op = 0; op < REFERENCE_OPS; op++)
			if (has_kernel(datatype, op))
				assert_kernels(datatype, op, 65536, 0);
	}
}

/* The reference and the kernels could share a wrong idea of a format, so these come from outside.
 */
static void small_floats_have_their_published_codes(void **state)
{
	static const struct {
		int datatype;
		uint16_t first, second, sum;
	} sums[] = {
		{REFERENCE_FLOAT16, 0x3c00, 0x4000, 0x4200},  /* 1 + 2 = 3 */
		{REFERENCE_FLOAT16, 0x7bff, 0x4c00, 0x7c00},  /* 65504 + 16 overflows */
		{REFERENCE_FLOAT16, 0x6800, 0x3c00, 0x6800},  /* 2048 + 1 ties to even */
		{REFERENCE_FLOAT16, 0x03ff, 0x0001, 0x0400},  /* subnormal to normal */
		{REFERENCE_BFLOAT16, 0x3f80, 0x4000, 0x4040}, /* 1 + 2 = 3 */
		{REFERENCE_FLOAT8_E4M3, 0x38, 0x40, 0x44},    /* 1 + 2 = 3 */
		{REFERENCE_FLOAT8_E4M3, 0x76, 0x76, 0x7e},    /* 224 + 224 = 448, the largest */
		{REFERENCE_FLOAT8_E4M3, 0x7e, 0x7e, 0x7f},    /* overflow gives NaN */
		{REFERENCE_FLOAT8_E5M2, 0x3c, 0x40, 0x42},    /* 1 + 2 = 3 */
		{REFERENCE_FLOAT8_E5M2, 0x7b, 0x7b, 0x7c},    /* overflow gives infinity */
	};

	for (size_t i = 0; i < COUNT(sums); i++) {
		uint16_t value = sums[i].first;

		rt_kernels_portable.kernels[sums[i].datatype][FI_SUM](&value, &sums[i].second, NULL,
								      1);
		assert_int_equal(value, sums[i].sum);
	}
}

static size_t count_products_that_fusing_changes(const float (*a)[2], const float (*b)[2],
						 size_t count)
{
	size_t changed = 0;

	for (size_t i = 0; i < count; i++) {
		float product[2] = {a[i][0], a[i][1]};

		reference_apply(FI_FLOAT_COMPLEX, FI_PROD, product, b[i], b[i]);
		changed += product[0] != fmaf(a[i][0], b[i][0], -(a[i][1] * b[i][1]));
	}
	return changed;
}

static void coarse_products_are_the_same_when_fused(void **state)
{
	static float a[1000][2], b[1000][2];
	uint64_t seed = 1;

	reference_fill(FI_FLOAT_COMPLEX, COUNT(a), &seed, a, b, compares);
	assert_true(count_products_that_fusing_changes(a, b, COUNT(a)) > 0);
	reference_coarsen(FI_FLOAT_COMPLEX, COUNT(a), a);
	reference_coarsen(FI_FLOAT_COMPLEX, COUNT(b), b);
	assert_int_equal(count_products_that_fusing_changes(a, b, COUNT(a)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_sets_match_at_every_length),
		cmocka_unit_test(small_floats_match_on_every_code),
		cmocka_unit_test(small_floats_have_their_published_codes),
		cmocka_unit_test(coarse_products_are_the_same_when_fused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
