/*
 * Says what backs an address of this process. The application may map a range anew between any two
 * operations, so an answer holds only for those that were posted before the question.
 */
#ifndef RT_ATOMICS_MAPPING_H
#define RT_ATOMICS_MAPPING_H

#include <stddef.h>
#include <stdint.h>

enum rt_sharing {
	RT_SHARING_UNKNOWN,
	/* No other mapping, here or in another process, shows a store to it. */
	RT_SHARING_PRIVATE,
	RT_SHARING_SHARED,
};

/* Addresses that are all backed alike. */
struct rt_mapping {
	uintptr_t start;
	uintptr_t end;
	enum rt_sharing sharing;
	/* Shared memory is always a file, if only a nameless one. `offset` is that of `start`. */
	uint64_t device;
	uint64_t inode;
	uint64_t offset;
};

/* Called in pairs. All users in a process share one descriptor, and can do without it. */
void rt_mappings_open(void);
void rt_mappings_close(void);

/*
 * Both describe `address`, and as many of the `length` bytes from there as are backed alike. A
 * probe is one short system call. Before Linux 6.11 it recognises only private pages that have been
 * written. A search then goes on to read the list of mappings, which takes far longer.
 */
struct rt_mapping rt_mapping_probe(uintptr_t address, size_t length);
struct rt_mapping rt_mapping_search(uintptr_t address, size_t length);

#endif
