/*
 * A queue of frames in shared memory, from one writer to one reader. An entry starts on a cache
 * line with its own ready mark, so a small frame costs one line's journey between the cores.
 */
#ifndef RT_RAIL_LOCAL_RING_H
#define RT_RAIL_LOCAL_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "prov/base/compiler.h"
#include "prov/rail/local/cma.h"

enum {
	RT_RING_LINE = 64,
	RT_RING_LINES = 256,
	RT_RING_ENTRY_LINES = 32,
	RT_RING_ENTRY_HEADER = 8,
	RT_RING_ENTRY_MAX = RT_RING_ENTRY_LINES * RT_RING_LINE - RT_RING_ENTRY_HEADER,
	/* Processors fetch lines in pairs, so words with different writers stay this far apart. */
	RT_RING_SEPARATION = 2 * RT_RING_LINE,
};

struct rt_ring_line {
	/* The entry's position plus one. */
	_Atomic uint32_t mark;
	/* Whatever the two ends agree on. */
	uint32_t note;
	uint8_t bytes[RT_RING_LINE - RT_RING_ENTRY_HEADER];
};

/* All zeros is empty. Positions count lines, and wrap at 2^32. */
struct rt_ring {
	_Alignas(RT_RING_SEPARATION) _Atomic uint32_t consumed;
	/*
	 * Unless it is 0, the reader has stopped looking, and must be told this at the next entry.
	 */
	_Alignas(RT_RING_SEPARATION) _Atomic uint32_t parked;
	/* Of the writer's memory. */
	struct rt_cma cma;
	/* An entry that would wrap runs on into the extra lines, so it is always contiguous. */
	_Alignas(RT_RING_SEPARATION) struct rt_ring_line lines[RT_RING_LINES + RT_RING_ENTRY_LINES];
};

struct rt_ring_writer {
	struct rt_ring *ring;
	uint32_t position;
	/* A recent value of ring->consumed. */
	uint32_t consumed;
	/* The end of the last entry of several lines. */
	uint32_t wide_end;
};

struct rt_ring_reader {
	struct rt_ring *ring;
	uint32_t position;
};

static inline uint32_t rt_ring_lines_for(size_t size)
{
	return (uint32_t)((size + RT_RING_ENTRY_HEADER + RT_RING_LINE - 1) / RT_RING_LINE);
}

static inline struct rt_ring_line *rt_ring_line_at(struct rt_ring *ring, uint32_t position)
{
	return &ring->lines[position % RT_RING_LINES];
}

static inline void *rt_ring_bytes_at(struct rt_ring *ring, uint32_t position)
{
	return (uint8_t *)ring->lines + (size_t)(position % RT_RING_LINES) * RT_RING_LINE +
	       RT_RING_ENTRY_HEADER;
}

static inline void rt_ring_refresh(struct rt_ring_writer *writer)
{
	/* Acquire: the reader must be done with the lines before they are written again. */
	writer->consumed = atomic_load_explicit(&writer->ring->consumed, memory_order_acquire);
}

/* Returns the size of the largest entry that fits now, which is 0 if the ring is full. */
static inline size_t rt_ring_room(struct rt_ring_writer *writer)
{
	uint32_t lines = RT_RING_ENTRY_LINES;
	uint32_t used = writer->position - writer->consumed;

	if (used > RT_RING_LINES - RT_RING_ENTRY_LINES) {
		rt_ring_refresh(writer);
		used = writer->position - writer->consumed;
		if (used >= RT_RING_LINES)
			return 0;
		if (RT_RING_LINES - used < lines)
			lines = RT_RING_LINES - used;
	}
	return (size_t)lines * RT_RING_LINE - RT_RING_ENTRY_HEADER;
}

/* Starts to fetch the next entry's line, so that its journey overlaps the making of the entry. */
static inline void rt_ring_prepare(struct rt_ring_writer *writer)
{
	__builtin_prefetch(rt_ring_line_at(writer->ring, writer->position), 1);
}

static inline bool rt_ring_has_line(struct rt_ring_writer *writer)
{
	if (writer->position - writer->consumed < RT_RING_LINES)
		return true;
	rt_ring_refresh(writer);
	return writer->position - writer->consumed < RT_RING_LINES;
}

/*
 * Writes an entry that fits, from a buffer of at least a line, and returns its end. It is copied,
 * not built in place: the reader polls its first line, and would take that line back between any
 * two stores that are not close together.
 */
static inline uint32_t rt_ring_fill(struct rt_ring_writer *writer, const uint8_t *bytes,
				    size_t size)
{
	struct rt_ring_line *line = rt_ring_line_at(writer->ring, writer->position);
	uint32_t end = writer->position + rt_ring_lines_for(size);

	if (size > sizeof(line->bytes)) {
		writer->wide_end = end;
		memcpy(line + 1, bytes + sizeof(line->bytes), size - sizeof(line->bytes));
	}
	memcpy(line->bytes, bytes, sizeof(line->bytes));
	return end;
}

/* Publishes the entry that has been written. Returns what a parked reader must be told, or 0. */
static RT_INLINE uint32_t rt_ring_mark(struct rt_ring_writer *writer, uint32_t end, uint32_t note)
{
	struct rt_ring *ring = writer->ring;
	struct rt_ring_line *line = rt_ring_line_at(ring, writer->position);
	struct rt_ring_line *next = rt_ring_line_at(ring, end);

	/*
	 * An older frame's payload may lie where the reader looks next, and resemble the mark. The
	 * look may be a cache miss, and is not needed after a lap of entries that had one line.
	 */
	if (end - writer->wide_end <= RT_RING_LINES &&
	    atomic_load_explicit(&next->mark, memory_order_relaxed) == end + 1)
		atomic_store_explicit(&next->mark, end, memory_order_relaxed);
	line->note = note;

	/* Sequentially consistent, with rt_ring_park: one side sees the other's store. */
	atomic_store(&line->mark, writer->position + 1);
	writer->position = end;
	return atomic_load(&ring->parked) ? atomic_exchange(&ring->parked, 0) : 0;
}

/* Returns the next entry's bytes and note, or NULL if it is not ready. */
static inline const void *rt_ring_peek(const struct rt_ring_reader *reader, uint32_t *note)
{
	struct rt_ring_line *line = rt_ring_line_at(reader->ring, reader->position);

	if (atomic_load(&line->mark) != reader->position + 1)
		return NULL;
	*note = line->note;
	return rt_ring_bytes_at(reader->ring, reader->position);
}

static inline void rt_ring_consume(struct rt_ring_reader *reader, size_t size)
{
	reader->position += rt_ring_lines_for(size);
	/* Release: this side's reads come before the writer's next use of the lines. */
	atomic_store_explicit(&reader->ring->consumed, reader->position, memory_order_release);
}

static inline bool rt_ring_is_parked(const struct rt_ring_reader *reader)
{
	return atomic_load(&reader->ring->parked);
}

static inline void rt_ring_unpark(struct rt_ring_reader *reader)
{
	atomic_store_explicit(&reader->ring->parked, 0, memory_order_relaxed);
}

/* Asks to be told of the next entry. Fails if one is already there. */
static inline bool rt_ring_park(struct rt_ring_reader *reader, uint32_t news)
{
	uint32_t note;

	atomic_store(&reader->ring->parked, news);
	if (!rt_ring_peek(reader, &note))
		return true;
	rt_ring_unpark(reader);
	return false;
}

#endif
