/* Any numbers as a layout: measured, walked and swept, each against a plain reference. */
#include "fabtests/fuzz/fuzz.h"

#include "atomics/sweep.h"
#include "util/consistency/shape.h"

enum {
	/* Of a layout that is also walked, and of one that is also applied to memory. */
	LENGTH_MAX = 2048,
	SPAN_MAX = 16 * 1024,
};

typedef __int128 wide;

/* `length` stops growing once it is past 64 bits, and then the others mean nothing. */
struct bounds {
	wide low;
	wide high;
	wide length;
	/* Some offset or sum has no room in 63 bits, so the layout may be refused. */
	bool is_huge;
};

static int64_t offsets[LENGTH_MAX];

static bool is_huge(wide number)
{
	return number > INT64_MAX || number < -INT64_MAX;
}

static struct bounds bound_list(const struct fi_ratchet_layout *layout)
{
	struct bounds bounds = {0};

	for (size_t i = 0; i < layout->block_count; i++) {
		wide start = layout->blocks[i].offset, end = start + layout->blocks[i].length;

		if (start == end)
			continue;
		bounds.low = !bounds.length || start < bounds.low ? start : bounds.low;
		bounds.high = !bounds.length || end > bounds.high ? end : bounds.high;
		bounds.length += end - start;
	}
	bounds.is_huge = is_huge(bounds.high) || is_huge(bounds.length);
	return bounds;
}

static struct bounds bound_pattern(const struct fi_ratchet_layout *layout)
{
	struct bounds bounds = {.high = layout->block_length, .length = layout->block_length};

	for (size_t i = 0; i < layout->dimension_count; i++)
		if (!layout->dimensions[i].count || !layout->block_length)
			return (struct bounds){0};
	for (size_t i = 0; i < layout->dimension_count && bounds.length <= UINT64_MAX; i++) {
		struct fi_ratchet_dimension dimension = layout->dimensions[i];
		wide reach = (wide)(dimension.count - 1) * dimension.stride;

		if (dimension.count > UINT64_MAX / bounds.length)
			return (struct bounds){.length = (wide)UINT64_MAX + 1, .is_huge = true};
		bounds.length *= dimension.count;
		*(reach < 0 ? &bounds.low : &bounds.high) += reach;
	}
	bounds.is_huge = is_huge(bounds.low) || is_huge(bounds.high) || is_huge(bounds.length);
	return bounds;
}

static bool measure(const struct fi_ratchet_layout *layout, struct rt_extent *extent)
{
	struct bounds bounds = layout->blocks ? bound_list(layout) : bound_pattern(layout);

	if (!rt_layout_measure(layout, extent)) {
		must_hold(bounds.is_huge);
		return false;
	}
	must_hold(extent->length == bounds.length);
	must_hold(extent->low == bounds.low && extent->span == bounds.high - bounds.low);
	return true;
}

/* It takes or skips bytes in parts of any size. */
static void check_walk(struct input *input, const struct fi_ratchet_layout *layout, size_t length)
{
	struct rt_walk walk;

	rt_walk_start(&walk, layout, 0);
	for (size_t done = 0, part; done < length; done += part) {
		uint8_t choice = take_byte(input);

		part = rt_min(1 + (size_t)choice / 2, length - done);
		if (choice % 2) {
			rt_walk_skip(&walk, part);
			continue;
		}
		part = rt_min(part, rt_walk_peek(&walk));
		must_hold(part);
		for (size_t i = 0; i < part; i++)
			must_hold(walk.at + i == (uintptr_t)offsets[done + i]);
		rt_walk_advance(&walk, part);
	}
}

/* What the bits promise: if they allow a size, every element of it is whole, or aligned alike. */
static void check_bits(const struct rt_extent *extent)
{
	for (size_t size = 2; size <= 32 && !(extent->length_bits % size); size *= 2) {
		for (size_t i = 0; i < extent->length; i++)
			must_hold((uint64_t)offsets[i] ==
				  (uint64_t)offsets[i - i % size] + i % size);
		for (size_t i = 0; i < extent->length && !(extent->offset_bits % size); i += size)
			must_hold(!(((uint64_t)offsets[i] - (uint64_t)extent->low) % size));
	}
}

/* Sums of bytes, in parts and within windows, as an actor applies them. Blocks may overlap. */
static void check_sweep(struct input *input, const struct fi_ratchet_layout *layout,
			const struct rt_extent *extent)
{
	static struct rt_cpu cpu;
	uint8_t *memory = simulator_allocate(extent->span),
		*expected = simulator_allocate(extent->span);
	uint8_t *operands = simulator_allocate(SHAPE_SPREAD * extent->length);
	uint64_t seed = take_byte(input);
	size_t window = 1 + (size_t)take_byte(input) * 16;
	struct rt_sweep sweep = {0};
	struct shape local;

	if (!cpu.set)
		rt_cpu_open(&cpu);
	shape_draw(&local, &seed, extent->length, 1);
	for (size_t i = 0; i < extent->length; i++) {
		operands[local.places[i]] = (uint8_t)random_next(&seed);
		expected[offsets[i] - extent->low] += operands[local.places[i]];
	}
	rt_sweep_start(&sweep, cpu.set, true, false, FI_UINT8, FI_SUM, extent->length);
	rt_walk_start(&sweep.target, layout, (uintptr_t)memory - (uintptr_t)extent->low);
	rt_walk_start(&sweep.operand, &local.layout, (uintptr_t)operands + local.start);
	rt_walk_start_packed(&sweep.compare, NULL);
	rt_walk_start_packed(&sweep.result, NULL);
	while (sweep.left) {
		size_t part = rt_min(sweep.left, (size_t)LENGTH_MAX >> take_byte(input) % 12);
		size_t row = rt_sweep_peek(&sweep), done = extent->length - sweep.left;
		uintptr_t low = sweep.target.at - (sweep.target.at - (uintptr_t)memory) % window;
		size_t applied = rt_sweep_apply_within(&sweep, part, low, low + window);

		must_hold(applied <= part);
		for (size_t i = done; i < done + applied; i++)
			must_hold((uintptr_t)&memory[offsets[i] - extent->low] - low < window);
		if (!applied)
			rt_sweep_apply(&sweep, rt_min(row, part));
	}
	must_hold(!memcmp(memory, expected, extent->span));
	shape_free(&local);
	free(operands);
	free(expected);
	free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	uint8_t choice = take_byte(&input);
	size_t count = choice / 2 % (choice % 2 ? 32 : FI_RATCHET_DIMENSIONS_MAX + 1);
	struct fi_ratchet_block *blocks = simulator_allocate(count ? count * sizeof(*blocks) : 1);
	struct fi_ratchet_layout layout = {.blocks = blocks, .block_count = count};
	struct rt_extent extent;

	if (choice % 2 == 0)
		layout = (struct fi_ratchet_layout){.block_length = take_number(&input),
						    .dimension_count = count};
	for (size_t i = 0; i < count; i++) {
		uint64_t amount = take_number(&input);
		int64_t distance = (int64_t)take_number(&input);

		if (layout.blocks)
			blocks[i] = (struct fi_ratchet_block){distance, amount};
		else
			layout.dimensions[i] = (struct fi_ratchet_dimension){amount, distance};
	}
	if (measure(&layout, &extent) && extent.length && extent.length <= LENGTH_MAX) {
		must_hold(shape_expand(&layout, 1, offsets) == extent.length);
		check_bits(&extent);
		check_walk(&input, &layout, extent.length);
		if (extent.span <= SPAN_MAX)
			check_sweep(&input, &layout, &extent);
	}
	free(blocks);
	return 0;
}
