/*
 * A generated program: some vectors in the targets' memory, and calls on them. It is plain data,
 * and its values follow from its seeds, so it can be sent, shrunk, run again and written out as C.
 * libfabric and MPI each give their own meaning to the fields that are marked as the subject's.
 */
#ifndef UTIL_PROGRAM_PROGRAM_H
#define UTIL_PROGRAM_PROGRAM_H

#include "util/program/draw.h"

enum {
	STEPS_MAX = 4096,
	ZONES_MAX = 6,
	RANGES_MAX = 4,
	/* Each zone and each buffer lies between so many of these bytes. */
	GUARD_SIZE = 64,
	GUARD_BYTE = 0xa5,
};

/* How a program is judged. All but the first are races, in which each origin runs by itself. */
enum rule {
	/* Calls overlap only where their order is promised, so every result is known. */
	RULE_SERIAL,
	/* Every update fetches, and each value that is written must be replaced once, or stay. */
	RULE_BALANCE,
	/* The updates commute, so the final values are known. */
	RULE_TOTAL,
	/* Only tokens are stored, so only tokens may be seen. */
	RULE_WHOLE,
};

/* As bits. A fetching update is both a read and a write. */
enum order {
	ORDER_RAR,
	ORDER_RAW,
	ORDER_WAR,
	ORDER_WAW,
	ORDER_COUNT,
	ALL_ORDERS = (1 << ORDER_COUNT) - 1,
};

/* No two zones share an offset, even in different memories. */
struct zone {
	uint32_t offset;
	uint32_t count;
	uint8_t datatype;
	/* Its place in the offer, which may have several names for one datatype. */
	uint8_t kind;
	uint8_t target;
	/* The subject's. */
	uint8_t memory;
	uint8_t rights;
};

/* Elements of a zone. With a stride, they come in blocks whose starts are that far apart. */
struct range {
	uint32_t zone;
	uint32_t first;
	uint32_t count;
	uint16_t block;
	int16_t stride;
};

enum list {
	LIST_OPERANDS,
	LIST_COMPARES,
	LIST_RESULTS,
	LIST_COUNT,
};

enum {
	/* It follows the earlier calls from its origin to its target, as do the calls after it. */
	STEP_FENCED = 1 << 0,
	STEP_FIRST_OF_SUBJECT = 1 << 1,
};

/* One call. Its ranges are disjoint, and have one datatype and one target. */
struct step {
	uint32_t seed;
	uint16_t flags;
	uint8_t origin;
	uint8_t call;
	uint8_t op;
	uint8_t range_count;
	/* The subject's, with 0 as the simplest: the function, and how it lays out its buffers. */
	uint8_t form;
	uint8_t layouts[LIST_COUNT];
	/* The subject's reason why the call must fail, or 0. */
	uint8_t wrong;

	/* The subject's plan sets the rest. A loose call may complete before it takes effect. */
	bool is_loose;
	/* For a loose call, one more than a later step whose completion does, or 0. */
	uint16_t covered_by;
	/* The steps below this one have completed when it is made. */
	uint16_t awaits;
	struct range ranges[RANGES_MAX];
};

struct program {
	uint32_t seed;
	/* The subject's flags for the whole run. */
	uint32_t manner;
	uint8_t rule;
	uint8_t palette;
	/* If not 0, values repeat after so many elements. */
	uint16_t period;
	/* How often each origin of a race makes its calls. */
	uint16_t laps;
	/* The most calls in flight, or 0 for as many as are accepted. */
	uint16_t depth;
	uint32_t zone_count;
	uint32_t step_count;
	struct zone zones[ZONES_MAX];
	struct step steps[STEPS_MAX];
};

/* The bytes in use, which are all that need be copied. */
static inline size_t program_size(const struct program *program)
{
	return offsetof(struct program, steps) + program->step_count * sizeof(struct step);
}

static inline size_t zone_bytes(const struct zone *zone)
{
	return zone->count * value_size(zone->datatype);
}

static inline const struct zone *step_zone(const struct program *program, const struct step *step)
{
	return &program->zones[step->ranges[0].zone];
}

/* The place in its zone of a range's element. */
static inline uint32_t range_place(const struct range *range, uint32_t index)
{
	if (!range->stride)
		return range->first + index;
	return range->first + index / range->block * (uint32_t)range->stride + index % range->block;
}

/* The lowest place, and one past the highest. */
void range_bounds(const struct range *range, uint32_t *low, uint32_t *high);

/* Finds which of a step's elements is at that place. */
bool step_touches(const struct step *step, uint32_t zone, uint32_t place, uint32_t *index);

uint32_t step_count_elements(const struct step *step);
size_t step_bytes(const struct program *program, const struct step *step);

/* Whether their bounds do. */
bool steps_overlap(const struct step *first, const struct step *second);

/* Whether they fetch nothing, and leave the same values in either order. */
bool steps_commute(const struct program *program, const struct step *first,
		   const struct step *second);

/* The orders that must all be granted for the second to follow the first. */
unsigned int steps_need_orders(const struct step *first, const struct step *second);

bool is_guard(const uint8_t *bytes, size_t size);

#endif
