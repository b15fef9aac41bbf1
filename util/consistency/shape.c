/* Layouts are drawn in elements, and then scaled to bytes. */
#include "util/consistency/shape.h"

#include <stdbool.h>
#include <stdlib.h>

#include "util/common/fatal.h"
#include "util/common/random.h"

size_t shape_draw_count(uint64_t *seed, size_t limit)
{
	size_t count = 1;

	for (;;) {
		size_t factor = 2 + random_below(seed, 4);

		if (count * factor > limit)
			return count;
		count *= factor;
	}
}

static size_t draw_divisor(uint64_t *seed, size_t number, size_t limit)
{
	size_t divisor = 1 + random_below(seed, limit);

	while (number % divisor)
		divisor--;
	return divisor;
}

static void draw_pattern(struct shape *shape, uint64_t *seed, size_t count, size_t size)
{
	struct fi_ratchet_layout *layout = &shape->layout;
	size_t dimensions = random_below(seed, FI_RATCHET_DIMENSIONS_MAX + 1);
	size_t span = dimensions ? draw_divisor(seed, count, 40) : count, copies = count / span;

	layout->dimension_count = dimensions;
	layout->block_length = span * size;
	for (size_t i = 0; i < dimensions; i++) {
		size_t repeats = i + 1 == dimensions ? copies : draw_divisor(seed, copies, 12);
		size_t stride = span + random_below(seed, SHAPE_SPREAD * count / copies - span + 1);
		bool descends = !random_below(seed, 4);

		layout->dimensions[i].count = repeats;
		layout->dimensions[i].stride = (descends ? -1 : 1) * (int64_t)(stride * size);
		shape->start += descends ? (repeats - 1) * stride * size : 0;
		span += (repeats - 1) * stride;
		copies /= repeats;
	}
}

/* Some blocks are empty, and neighbours may change places. */
static void draw_list(struct shape *shape, uint64_t *seed, size_t count, size_t size)
{
	struct fi_ratchet_block *blocks = allocate(2 * count, sizeof(*blocks));
	size_t longest = random_below(seed, 2) ? 2 : 100, used = 0, end = 0;

	shape->start = random_below(seed, count) * size;
	while (count) {
		size_t length = 1 + random_below(seed, longest < count ? longest : count);
		size_t place = used - (used && !random_below(seed, 4));

		blocks[used++] = blocks[place];
		blocks[place].offset = (int64_t)(end * size) - (int64_t)shape->start;
		blocks[place].length = length * size;
		used += !random_below(seed, 16);
		end += length + random_below(seed, (SHAPE_SPREAD - 1) * length + 1);
		count -= length;
	}
	shape->layout.blocks = blocks;
	shape->layout.block_count = used;
}

void shape_draw(struct shape *shape, uint64_t *seed, size_t count, size_t size)
{
	*shape = (struct shape){.places = allocate(count, sizeof(*shape->places))};
	if (random_below(seed, 3))
		draw_pattern(shape, seed, count, size);
	else
		draw_list(shape, seed, count, size);
	shape_expand(&shape->layout, size, shape->places);
	for (size_t i = 0; i < count; i++)
		shape->places[i] += (int64_t)shape->start;
}

void shape_free(struct shape *shape)
{
	free((void *)shape->layout.blocks);
	free(shape->places);
}

static size_t expand_block(uint64_t offset, uint64_t length, size_t size, int64_t *offsets)
{
	for (size_t i = 0; i < length / size; i++)
		offsets[i] = (int64_t)(offset + i * size);
	return length / size;
}

/* Each dimension repeats all that the earlier ones have made. */
size_t shape_expand(const struct fi_ratchet_layout *layout, size_t size, int64_t *offsets)
{
	size_t count = 0;

	if (layout->blocks) {
		for (size_t i = 0; i < layout->block_count; i++)
			count += expand_block((uint64_t)layout->blocks[i].offset,
					      layout->blocks[i].length, size, offsets + count);
		return count;
	}
	for (size_t i = 0; i < layout->dimension_count; i++)
		if (!layout->dimensions[i].count)
			return 0;
	count = expand_block(0, layout->block_length, size, offsets);
	for (size_t i = 0; i < layout->dimension_count; i++) {
		struct fi_ratchet_dimension dimension = layout->dimensions[i];

		for (size_t j = count; j < count * dimension.count; j++)
			offsets[j] = (int64_t)((uint64_t)offsets[j - count] +
					       (uint64_t)dimension.stride);
		count *= dimension.count;
	}
	return count;
}
