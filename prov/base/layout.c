/* The arithmetic of layouts. Offsets are added as unsigned numbers, so negative ones wrap. */
#include "prov/base/layout.h"

#include <string.h>

#include "prov/base/compiler.h"

enum {
	CACHE_LINE = 64,
	/* Up to this length, a call of memcpy costs more than the copy. */
	SHORT_ROW_MAX = 256,
	PREFETCH_DISTANCE = 1024,
};

static bool measure_list(const struct fi_ratchet_layout *layout, struct rt_extent *extent)
{
	int64_t low = INT64_MAX, high = INT64_MIN, first = 0, end;

	for (size_t i = 0; i < layout->block_count; i++) {
		struct fi_ratchet_block block = layout->blocks[i];

		if (!block.length)
			continue;
		if (!extent->length)
			first = block.offset;
		if (__builtin_add_overflow(block.offset, block.length, &end) ||
		    __builtin_add_overflow(extent->length, block.length, &extent->length))
			return false;
		low = block.offset < low ? block.offset : low;
		high = end > high ? end : high;
		extent->length_bits |= block.length;
		extent->offset_bits |= (uint64_t)block.offset - (uint64_t)first;
	}
	if (extent->length) {
		extent->low = low;
		extent->span = (uint64_t)high - (uint64_t)low;
	}
	return true;
}

static bool add_dimension(struct rt_extent *extent, struct fi_ratchet_dimension dimension)
{
	int64_t reach;

	if (__builtin_mul_overflow(dimension.count - 1, dimension.stride, &reach) ||
	    __builtin_mul_overflow(extent->length, dimension.count, &extent->length))
		return false;
	extent->offset_bits |= reach ? (uint64_t)dimension.stride : 0;
	if (reach >= 0)
		return !__builtin_add_overflow(extent->span, reach, &extent->span);
	return !__builtin_add_overflow(extent->low, reach, &extent->low) &&
	       !__builtin_sub_overflow(extent->span, reach, &extent->span);
}

static bool measure_pattern(const struct fi_ratchet_layout *layout, struct rt_extent *extent)
{
	bool is_empty = !layout->block_length;

	if (layout->dimension_count > FI_RATCHET_DIMENSIONS_MAX)
		return false;
	for (size_t i = 0; i < layout->dimension_count; i++)
		is_empty |= !layout->dimensions[i].count;
	if (is_empty)
		return true;
	extent->span = extent->length = extent->length_bits = layout->block_length;
	for (size_t i = 0; i < layout->dimension_count; i++)
		if (!add_dimension(extent, layout->dimensions[i]))
			return false;
	return true;
}

bool rt_layout_measure(const struct fi_ratchet_layout *layout, struct rt_extent *extent)
{
	*extent = (struct rt_extent){0};
	return layout->blocks ? measure_list(layout, extent) : measure_pattern(layout, extent);
}

static void start_block(struct rt_walk *walk)
{
	const struct fi_ratchet_block *blocks = walk->layout->blocks;

	while (!blocks[walk->next].length)
		walk->next++;
	walk->at = walk->base + (uintptr_t)blocks[walk->next].offset;
	walk->left = blocks[walk->next++].length;
}

void rt_walk_start_run(struct rt_walk *walk)
{
	const struct fi_ratchet_layout *layout = walk->layout;
	size_t run = walk->next;

	if (layout->blocks) {
		start_block(walk);
		return;
	}
	walk->next++;
	walk->at = walk->base;
	walk->left = layout->block_length;
	if (!layout->dimension_count)
		return;
	walk->rows = layout->dimensions[0].count - 1;
	walk->gap = (uintptr_t)layout->dimensions[0].stride - layout->block_length;
	for (size_t i = 1; run && i < layout->dimension_count; i++) {
		walk->at +=
			run % layout->dimensions[i].count * (uintptr_t)layout->dimensions[i].stride;
		run /= layout->dimensions[i].count;
	}
}

void rt_walk_skip(struct rt_walk *walk, size_t length)
{
	while (length) {
		size_t part = rt_min(rt_walk_peek(walk), length);

		rt_walk_advance(walk, part);
		length -= part;
	}
}

/* Evenly spaced rows of one length. */
struct rows {
	uintptr_t at;
	uintptr_t step;
};

/* A row is copied in chunks of a constant size, of which the last may overlap the one before. */
static RT_INLINE void copy_in_chunks(struct rows to, struct rows from, size_t length, size_t count,
				     size_t chunk)
{
	size_t rows_ahead = PREFETCH_DISTANCE / length;

	for (; count--; to.at += to.step, from.at += from.step) {
		/* A peer has just read a frame's lines, and each takes long to come back. */
		for (size_t i = 0; count >= rows_ahead && i < length; i += CACHE_LINE)
			__builtin_prefetch((void *)(to.at + rows_ahead * to.step + i), 1);
		for (size_t i = 0; i + chunk < length; i += chunk)
			memcpy((void *)(to.at + i), (const void *)(from.at + i), chunk);
		memcpy((void *)(to.at + length - chunk), (const void *)(from.at + length - chunk),
		       chunk);
	}
}

static void copy_rows(struct rows to, struct rows from, size_t length, size_t count)
{
	if (count == 1 || length < 8 || length > SHORT_ROW_MAX)
		for (; count--; to.at += to.step, from.at += from.step)
			memcpy((void *)to.at, (const void *)from.at, length);
	else if (length < 32)
		copy_in_chunks(to, from, length, count, 8);
	else
		copy_in_chunks(to, from, length, count, 32);
}

/*
 * Passes over the next whole rows of a run, or else the next contiguous bytes. Returns how many
 * rows.
 */
static size_t take_rows(struct rt_walk *walk, size_t limit, struct rows *rows, size_t *length)
{
	size_t count = 1;

	*length = rt_min(rt_walk_peek(walk), limit);
	*rows = (struct rows){.at = walk->at};
	if (walk->rows && *length == walk->layout->block_length) {
		count = rt_min(1 + walk->rows, limit / *length);
		rows->step = *length + walk->gap;
		walk->rows -= count - 1;
		walk->at += (count - 1) * rows->step;
	}
	rt_walk_advance(walk, *length);
	return count;
}

void rt_walk_gather(struct rt_walk *walk, void *to, size_t length)
{
	for (size_t done = 0, row, count; done < length; done += count * row) {
		struct rows from;

		count = take_rows(walk, length - done, &from, &row);
		copy_rows((struct rows){(uintptr_t)to + done, row}, from, row, count);
	}
}

void rt_walk_scatter(struct rt_walk *walk, const void *from, size_t length)
{
	for (size_t done = 0, row, count; done < length; done += count * row) {
		struct rows to;

		count = take_rows(walk, length - done, &to, &row);
		copy_rows(to, (struct rows){(uintptr_t)from + done, row}, row, count);
	}
}
