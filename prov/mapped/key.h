/*
 * A mapped region's key says where its header is in the owner's file, so an origin needs no table
 * and no answer. An application's own key may look the same; it then matches no open header.
 */
#ifndef RT_MAPPED_KEY_H
#define RT_MAPPED_KEY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The file's first page. */
struct rt_mapped_file {
	/* Stored after the file has grown to it. */
	_Atomic uint64_t size;
	/* The application has chosen such a key, so a closed region's may have a new meaning. */
	atomic_bool has_lookalike_keys;
};

/* From the top: a tag of 8 bits, a generation of 24, and the header's page in the file. */
#define RT_MAPPED_TAG UINT64_C(0xa7)
#define RT_MAPPED_PAGES_MAX (UINT64_C(1) << 32)

static inline uint64_t rt_mapped_key(uint32_t generation, uint64_t page)
{
	return RT_MAPPED_TAG << 56 | (uint64_t)(generation & 0xffffff) << 32 | page;
}

static inline bool rt_key_may_be_mapped(uint64_t key)
{
	return key >> 56 == RT_MAPPED_TAG;
}

static inline uint64_t rt_mapped_key_page(uint64_t key)
{
	return key % RT_MAPPED_PAGES_MAX;
}

#endif
