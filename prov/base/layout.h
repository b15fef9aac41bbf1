/* Strided patterns and lists of blocks: measuring one, and walking its bytes in order. */
#ifndef RT_BASE_LAYOUT_H
#define RT_BASE_LAYOUT_H

#include <rdma/fi_ext_ratchet.h>
#include <stdbool.h>

#include "prov/base/number.h"

struct rt_extent {
	/* Its bytes lie at offsets from `low` up to `low + span`. */
	int64_t low;
	uint64_t span;
	/* Its bytes, packed. */
	uint64_t length;
	/* The bits of its blocks' lengths, and of their distances from `low`, ORed together. */
	uint64_t length_bits;
	uint64_t offset_bits;
};

/* Takes any numbers. Returns false if there are too many dimensions, or a sum overflows. */
bool rt_layout_measure(const struct fi_ratchet_layout *layout, struct rt_extent *extent);

/* A position in a layout that has been measured. Callers never go past its length. */
struct rt_walk {
	/* What is left of the current block. */
	uintptr_t at;
	size_t left;
	/* The blocks that follow in the first dimension, and the gap before each. */
	size_t rows;
	uintptr_t gap;
	const struct fi_ratchet_layout *layout;
	uintptr_t base;
	/* The next block of a list, or the next run of rows of a pattern. */
	size_t next;
};

static inline void rt_walk_start(struct rt_walk *walk, const struct fi_ratchet_layout *layout,
				 uintptr_t base)
{
	*walk = (struct rt_walk){.layout = layout, .base = base};
}

/* Over contiguous bytes with no end. */
static inline void rt_walk_start_packed(struct rt_walk *walk, const void *base)
{
	walk->at = (uintptr_t)base;
	walk->left = SIZE_MAX;
	walk->rows = 0;
}

/* Moves the whole layout to another address. */
static inline void rt_walk_shift(struct rt_walk *walk, uintptr_t distance)
{
	walk->at += distance;
	walk->base += distance;
}

void rt_walk_start_run(struct rt_walk *walk);

/* Returns how many bytes are contiguous at `walk->at`, which is at least one. */
static inline size_t rt_walk_peek(struct rt_walk *walk)
{
	if (walk->left)
		return walk->left;
	if (walk->rows) {
		walk->rows--;
		walk->at += walk->gap;
		walk->left = walk->layout->block_length;
	} else {
		rt_walk_start_run(walk);
	}
	return walk->left;
}

/* By at most what rt_walk_peek has returned. */
static inline void rt_walk_advance(struct rt_walk *walk, size_t length)
{
	walk->at += length;
	walk->left -= length;
}

void rt_walk_skip(struct rt_walk *walk, size_t length);
void rt_walk_gather(struct rt_walk *walk, void *to, size_t length);
void rt_walk_scatter(struct rt_walk *walk, const void *from, size_t length);

#endif
