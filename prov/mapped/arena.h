/* The file from which a domain's mapped regions are cut. Thread-safe. */
#ifndef RT_MAPPED_ARENA_H
#define RT_MAPPED_ARENA_H

#include "atomics/mapped.h"

struct rt_arena;

int rt_arena_open(struct rt_arena **arena);

/* No region is left. */
void rt_arena_close(struct rt_arena *arena);

/* What origins on the node are given. */
int rt_arena_file(const struct rt_arena *arena);

/* The memory is zeroed and committed. With `is_virtual`, origins name it by its address here. */
int rt_arena_allocate(struct rt_arena *arena, size_t length, unsigned int rights, bool is_virtual,
		      const struct rt_mapped_region **region);

/* Opens it to origins, once its key is known to be no other region's. */
void rt_arena_publish(const struct rt_mapped_region *region);

/* Before peers can reach an ordinary region with this key. */
void rt_arena_note_key(struct rt_arena *arena, uint64_t key);

/* It waits for nobody. In a forked child, it only lets go of the child's mapping. */
void rt_arena_free(struct rt_arena *arena, const struct rt_mapped_region *region);

#endif
