/* A position in a caller's scattered buffers. */
#ifndef RT_BASE_CURSOR_H
#define RT_BASE_CURSOR_H

#include <string.h>
#include <sys/uio.h>

#include "prov/base/number.h"

enum {
	RT_IOV_LIMIT = 4
};

/* The segments shrink from the front as bytes pass. Callers never go past the total. */
struct rt_cursor {
	size_t index;
	struct iovec segments[RT_IOV_LIMIT];
};

static inline void rt_cursor_set(struct rt_cursor *cursor, const struct iovec *iov, size_t count)
{
	cursor->index = 0;
	for (size_t i = 0; i < count; i++) {
		cursor->segments[i].iov_base = iov[i].iov_base;
		cursor->segments[i].iov_len = iov[i].iov_len;
	}
}

static inline void rt_cursor_set_one(struct rt_cursor *cursor, void *base, size_t length)
{
	cursor->index = 0;
	cursor->segments[0] = (struct iovec){base, length};
}

/* Passes over the next contiguous run of 1 to `limit` bytes, and returns it. */
static inline struct iovec rt_cursor_next(struct rt_cursor *cursor, size_t limit)
{
	struct iovec *segment = &cursor->segments[cursor->index];
	struct iovec run;

	while (!segment->iov_len)
		segment = &cursor->segments[++cursor->index];
	run = (struct iovec){segment->iov_base, rt_min(segment->iov_len, limit)};
	segment->iov_base = (char *)segment->iov_base + run.iov_len;
	segment->iov_len -= run.iov_len;
	return run;
}

/* Most operands are one word, and a call to memcpy costs more than moving it. */
static inline void rt_copy(void *to, const void *from, size_t length)
{
	if (length == sizeof(uint64_t))
		memcpy(to, from, sizeof(uint64_t));
	else
		memcpy(to, from, length);
}

/* Up to 8 bytes, as the low ones of a word. No call is made, so the caller saves no registers. */
static inline uint64_t rt_load_word(const void *from, size_t length)
{
	uint64_t word = 0;

	if (length == sizeof(uint64_t))
		memcpy(&word, from, sizeof(uint64_t));
	else
		for (size_t i = 0; i < length; i++)
			word |= (uint64_t)((const uint8_t *)from)[i] << 8 * i;
	return word;
}

static inline void rt_store_word(void *to, uint64_t word, size_t length)
{
	if (length == sizeof(uint64_t))
		memcpy(to, &word, sizeof(uint64_t));
	else if (length == sizeof(uint32_t))
		memcpy(to, &(uint32_t){(uint32_t)word}, sizeof(uint32_t));
	else
		for (size_t i = 0; i < length; i++)
			((uint8_t *)to)[i] = (uint8_t)(word >> 8 * i);
}

static inline void rt_cursor_gather(struct rt_cursor *cursor, void *to, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct iovec run = rt_cursor_next(cursor, length - done);

		rt_copy((char *)to + done, run.iov_base, run.iov_len);
		done += run.iov_len;
	}
}

static inline void rt_cursor_scatter(struct rt_cursor *cursor, const void *from, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct iovec run = rt_cursor_next(cursor, length - done);

		rt_copy(run.iov_base, (const char *)from + done, run.iov_len);
		done += run.iov_len;
	}
}

/* Saturates at SIZE_MAX, which every limit refuses. */
static inline size_t rt_iov_length(const struct iovec *iov, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(total, iov[i].iov_len, &total))
			return SIZE_MAX;
	return total;
}

#endif
