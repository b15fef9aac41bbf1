/* The kernel and its batches, below the provider, against the reference. */
#include <math.h>

#include "atomics/gpu/actor.h"
#include "fabtests/gpu/fixture.h"
#include "util/common/reference.h"

enum {
	AREA = 4 * RT_GPU_WORK_MAX
};

static struct rt_gpu gpu;
static struct rt_gpu_actor actor;
static uint8_t *memory;
static _Alignas(16) uint8_t targets[AREA], operands[AREA], compares[AREA], found[AREA];

static int open_actor(void **state)
{
	const struct rt_gpu_driver *driver;
	struct rt_allocation allocation;

	gpu_fixture_start(state);
	driver = rt_gpu_driver_if_running();
	if (!driver)
		give_up("%s", rt_gpu_absence());
	memory = device_memory(AREA);
	assert_ok(driver->adopt((uintptr_t)memory, &allocation));
	assert_ok(driver->open(&gpu, &allocation.context));
	assert_ok(rt_gpu_actor_open(&actor, &gpu));
	return 0;
}

static int close_actor(void **state)
{
	rt_gpu_actor_close(&actor);
	gpu.driver->close(&gpu);
	return gpu_fixture_close(state);
}

static void run_batch(void)
{
	int64_t start = clock_now();
	int error;

	rt_gpu_actor_launch(&actor);
	while (!rt_gpu_actor_has_finished(&actor, &error))
		assert_in_time(start);
	assert_ok(error);
}

static bool is_offered(int datatype, int op)
{
	return (gpu.device.datatypes & (1U << datatype)) &&
	       (reference_defines(CALL_FETCH, datatype, op) ||
		reference_defines(CALL_COMPARE, datatype, op));
}

static struct rt_device_work work_at(int datatype, int op, size_t offset, size_t length,
				     bool fetches)
{
	return (struct rt_device_work){
		.address = (uintptr_t)memory + offset,
		.length = length,
		.datatype = (unsigned int)datatype,
		.op = (unsigned int)op,
		.fetches = fetches || op == FI_ATOMIC_READ,
		.operand = op == FI_ATOMIC_READ ? NULL : operands + offset,
		.compare = rt_op_compares((unsigned int)op) ? compares + offset : NULL,
	};
}

/* On the elements at `offset` in the three arrays, with a guard on each side. */
static void assert_pair(int datatype, int op, size_t offset, size_t count, bool fetches)
{
	size_t size = reference_size(datatype), end = offset + count * size, span = end + 32;
	struct rt_device_work work = work_at(datatype, op, offset, count * size, fetches);
	const void *old;

	upload(memory, targets, span);
	old = rt_gpu_actor_add(&actor, &work);
	run_batch();
	download(found, memory, span);

	assert_memory_equal(found, targets, offset);
	assert_memory_equal(found + end, targets + end, span - end);
	if (work.fetches)
		assert_memory_equal(old, targets + offset, count * size);
	for (size_t at = offset; at < end; at += size) {
		uint8_t expected[REFERENCE_SIZE_MAX];

		memcpy(expected, targets + at, size);
		reference_apply(datatype, op, expected, operands + at, compares + at);
		if (!reference_same(datatype, found + at, expected))
			give_up("%s on %s differs at element %zu of %zu", reference_op_name(op),
				reference_datatype_name(datatype), (at - offset) / size, count);
	}
}

static void assert_datatype(int datatype, size_t offset, size_t count, bool fetches)
{
	for (int op = 0; op < REFERENCE_OPS; op++)
		if (is_offered(datatype, op))
			assert_pair(datatype, op, offset, count, fetches);
}

static void every_datatype_but_long_double_is_offered(void **state)
{
	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++)
		assert_int_equal(
			is_offered(datatype, FI_SUM),
			datatype != FI_LONG_DOUBLE && datatype != FI_LONG_DOUBLE_COMPLEX &&
				(reference_size(datatype) <= 8 || gpu.device.capability >= 90));
}

static void every_pair_matches_at_every_offset_in_a_granule(void **state)
{
	static const size_t counts[] = {1, 2, 131};
	uint64_t seed = 1;

	fill_randomly(targets, AREA, 1);
	for (int datatype = 0; datatype < REFERENCE_DATATYPES; datatype++) {
		for (size_t offset = 32; offset < 48; offset += reference_size(datatype)) {
			for (size_t i = 0; i < COUNT(counts); i++) {
				reference_fill(datatype, counts[i], &seed, targets + offset,
					       operands + offset, compares + offset);
				assert_datatype(datatype, offset, counts[i],
						random_below(&seed, 2));
			}
		}
	}
}

/* Every pair of 8-bit codes, and every 16-bit code with random partners. */
static void small_floats_match_on_every_code(void **state)
{
	fill_randomly(operands, AREA, 2);
	fill_randomly(compares, AREA, 3);
	for (int datatype = REFERENCE_FLOAT16; datatype <= REFERENCE_FLOAT8_E5M2; datatype++) {
		size_t size = reference_size(datatype);

		for (uint32_t code = 0; code < 65536; code++) {
			memcpy(targets + code * size, &code, size);
			if (size == 1)
				operands[code] = compares[code] = (uint8_t)(code >> 8);
		}
		for (size_t offset = 0; offset < 65536 * size; offset += RT_GPU_WORK_MAX)
			assert_datatype(datatype, offset, RT_GPU_WORK_MAX / size, false);
	}
}

/* Every mix of these in the parts of the target and the operand. */
static void assert_special_values(int datatype, size_t parts)
{
	bool is_float = reference_size(datatype) == parts * sizeof(float);
	const double values[] = {
		0,	  -0.0,	     1.5, is_float ? 1e-40 : 1e-310, is_float ? -3e38 : -1e308,
		INFINITY, -INFINITY, NAN};
	size_t count = parts == 1 ? 8 * 8 : 8 * 8 * 8 * 8;

	for (size_t i = 0; i < 2 * parts * count; i++) {
		size_t element = i / (2 * parts), digit = i % (2 * parts);
		size_t index = element * parts + digit % parts;
		void *array = digit < parts ? targets : operands;
		double value = values[element >> 3 * digit & 7];

		if (is_float)
			((float *)array)[index] = (float)value;
		else
			((double *)array)[index] = value;
	}
	memcpy(compares, operands, AREA);
	assert_datatype(datatype, 0, count, true);
}

static void subnormals_zeros_infinities_and_nans_behave_as_in_c(void **state)
{
	assert_special_values(FI_FLOAT, 1);
	assert_special_values(FI_DOUBLE, 1);
	assert_special_values(FI_FLOAT_COMPLEX, 2);
	assert_special_values(FI_DOUBLE_COMPLEX, 2);
}

static struct rt_device_work draw_work(uint64_t *seed, size_t span)
{
	static const int datatypes[] = {RT_GPU_BYTES, FI_UINT8,	 FI_INT16,
					FI_INT32,     FI_UINT64, FI_UINT128};
	int datatype, op;
	size_t size, first, count;

	do {
		datatype = datatypes[random_below(seed, COUNT(datatypes))];
		op = (int)random_below(seed, REFERENCE_OPS);
	} while (datatype == RT_GPU_BYTES ? op != FI_ATOMIC_READ && op != FI_ATOMIC_WRITE
					  : !is_offered(datatype, op));
	size = datatype == RT_GPU_BYTES ? 1 : reference_size(datatype);
	first = random_below(seed, span / size);
	count = random_below(seed, 2) ? 1 : 1 + random_below(seed, span / size - first);
	return work_at(datatype, op, first * size, count * size,
		       datatype != RT_GPU_BYTES && random_below(seed, 2));
}

static void assert_work(const struct rt_device_work *work, const void *old)
{
	int datatype = work->datatype == RT_GPU_BYTES ? FI_UINT8 : (int)work->datatype;
	size_t offset = work->address - (uintptr_t)memory;

	if (work->fetches)
		assert_memory_equal(old, targets + offset, work->length);
	for (size_t at = offset; at < offset + work->length; at += reference_size(datatype))
		reference_apply(datatype, (int)work->op, targets + at, operands + at,
				compares + at);
}

static void full_batches_of_overlapping_work_take_effect_in_order(void **state)
{
	static struct rt_device_work works[2 * RT_GPU_COMMANDS_MAX];
	static const void *olds[2 * RT_GPU_COMMANDS_MAX];

	for (uint64_t round = 0; round < 12; round++) {
		size_t span = (size_t)RT_GPU_WORK_MAX >> round, count = 0;
		uint64_t seed = round;

		fill_randomly(targets, span, 3 * round);
		fill_randomly(operands, span, 3 * round + 1);
		fill_randomly(compares, span, 3 * round + 2);
		upload(memory, targets, span);
		for (; count < COUNT(works); count++) {
			works[count] = draw_work(&seed, span);
			olds[count] = rt_gpu_actor_add(&actor, &works[count]);
			if (!olds[count])
				break;
		}
		run_batch();
		for (size_t i = 0; i < count; i++)
			assert_work(&works[i], olds[i]);
		assert_device_equal(memory, targets, span);
	}
}

/* The operands repeat, and a fetch or another length ends a run. Floats must round at every step.
 */
static void runs_of_sums_on_one_place_match_the_reference(void **state)
{
	static const int datatypes[] = {FI_INT8, FI_UINT16, FI_INT32, FI_UINT64, FI_DOUBLE};
	static struct rt_device_work works[100];
	static const void *olds[COUNT(works)];
	uint64_t seed = 1;

	for (size_t i = 0; i < COUNT(datatypes); i++) {
		size_t size = reference_size(datatypes[i]);

		reference_fill(datatypes[i], 64, &seed, targets, operands, compares);
		upload(memory, targets, 64 * size);
		for (size_t j = 0; j < COUNT(works); j++) {
			works[j] = work_at(datatypes[i], FI_SUM, size, j < 50 ? size : 35 * size,
					   j % 20 == 19);
			olds[j] = rt_gpu_actor_add(&actor, &works[j]);
		}
		assert_int_equal(actor.command_count,
				 datatypes[i] == FI_DOUBLE ? COUNT(works) : 11);
		run_batch();
		for (size_t j = 0; j < COUNT(works); j++)
			assert_work(&works[j], olds[j]);
		assert_device_equal(memory, targets, 64 * size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_datatype_but_long_double_is_offered),
		cmocka_unit_test(every_pair_matches_at_every_offset_in_a_granule),
		cmocka_unit_test(small_floats_match_on_every_code),
		cmocka_unit_test(subnormals_zeros_infinities_and_nans_behave_as_in_c),
		cmocka_unit_test(full_batches_of_overlapping_work_take_effect_in_order),
		cmocka_unit_test(runs_of_sums_on_one_place_match_the_reference),
	};

	return cmocka_run_group_tests(tests, open_actor, close_actor);
}
