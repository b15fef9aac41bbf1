/* A type map, reduced to where its bytes lie: a strided pattern if it is one, and else a list. */
#ifndef UTIL_MPI_DATA_SHAPE_H
#define UTIL_MPI_DATA_SHAPE_H

#include <rdma/fi_ext_ratchet.h>
#include <stdlib.h>

#include "util/mpi/data/element.h"

struct shape {
	/* Of its first bytes, or NULL if it has none. */
	const struct element *element;
	/* It has elements of other predefined datatypes too. */
	bool is_mixed;
	/* Bytes of data, which lie at offsets from `low` up to `high`. */
	int64_t size;
	int64_t low;
	int64_t high;
	/* The layout starts at this offset. */
	int64_t offset;
	struct fi_ratchet_layout layout;
	/* Of the layout's list if the shape owns it, and otherwise 0. */
	size_t capacity;
};

/* Field by field, since most of the layout need not be cleared. */
static inline void shape_init(struct shape *shape)
{
	shape->element = NULL;
	shape->is_mixed = false;
	shape->size = shape->low = shape->high = shape->offset = 0;
	shape->layout.blocks = NULL;
	shape->layout.block_count = shape->layout.block_length = shape->layout.dimension_count = 0;
	shape->capacity = 0;
}

static inline void shape_release(struct shape *shape)
{
	if (shape->capacity)
		free((void *)shape->layout.blocks);
	shape->capacity = 0;
}

/* NULL if its bytes are contiguous. */
static inline const struct fi_ratchet_layout *shape_layout(const struct shape *shape)
{
	return shape->layout.blocks || shape->layout.dimension_count ? &shape->layout : NULL;
}

/* After a failure, a shape can only be released. */

/* The shape is empty. */
int shape_set_element(struct shape *shape, const struct element *element);

/* Makes it `count` copies of itself, `stride` bytes apart. */
int shape_repeat(struct shape *shape, int64_t count, int64_t stride);

int shape_shift(struct shape *shape, int64_t distance);

/* Adds `count` copies of a part, `stride` bytes apart from `offset` on. */
int shape_append(struct shape *shape, const struct shape *part, int64_t count, int64_t stride,
		 int64_t offset);

/* Keeps only its first `size` bytes. */
int shape_truncate(struct shape *shape, int64_t size);

/* Copies between two buffers that have as many bytes. */
void shape_copy(void *to, const struct shape *to_shape, const void *from,
		const struct shape *from_shape);

/* Packs bytes that have a layout, or are contiguous if that is NULL. */
void layout_gather(void *to, const void *from, const struct fi_ratchet_layout *layout,
		   size_t length);

#endif
