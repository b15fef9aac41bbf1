/* Random layouts for strided calls, and their meaning, written plainly and apart from Ratchet's. */
#ifndef UTIL_CONSISTENCY_SHAPE_H
#define UTIL_CONSISTENCY_SHAPE_H

#include <rdma/fi_ext_ratchet.h>

enum {
	/* A shape spans at most this many times its own bytes. */
	SHAPE_SPREAD = 3
};

/* A layout in which no two elements overlap. */
struct shape {
	struct fi_ratchet_layout layout;
	/* In a buffer that starts at its lowest byte, where its offset 0 is. */
	size_t start;
	/* Where each element is in that buffer. */
	int64_t *places;
};

/* A number from 1 to `limit` with many small factors, so that it can fill many dimensions. */
size_t shape_draw_count(uint64_t *seed, size_t limit);

/* A pattern or a list of `count` elements of `size` bytes. */
void shape_draw(struct shape *shape, uint64_t *seed, size_t count, size_t size);
void shape_free(struct shape *shape);

/* Writes the offset of each element of any layout, in order, and returns how many there are. */
size_t shape_expand(const struct fi_ratchet_layout *layout, size_t size, int64_t *offsets);

#endif
