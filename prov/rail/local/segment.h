/* Nameless shared memory. */
#ifndef RT_RAIL_LOCAL_SEGMENT_H
#define RT_RAIL_LOCAL_SEGMENT_H

#include <stddef.h>

/* Returns the descriptor of a zeroed segment whose size cannot change, or a negative error. */
int rt_segment_create(size_t size);

/* Returns NULL unless `fd` is such a segment, of at least this size. */
void *rt_segment_map(int fd, size_t size);
void rt_segment_unmap(void *segment, size_t size);

#endif
