/* Where a step's elements lie, and how two steps bear on each other. */
#include "util/program/program.h"

#include <string.h>

void range_bounds(const struct range *range, uint32_t *low, uint32_t *high)
{
	uint32_t last = range_place(range, range->count - 1);

	*low = range->stride < 0 ? last - (range->count - 1) % range->block : range->first;
	*high = range->stride < 0 ? range->first + range->block : last + 1;
}

bool step_touches(const struct step *step, uint32_t zone, uint32_t place, uint32_t *index)
{
	*index = 0;
	for (const struct range *range = step->ranges; range < step->ranges + step->range_count;
	     range++) {
		for (uint32_t i = 0; range->zone == zone && i < range->count; i++) {
			if (range_place(range, i) == place) {
				*index += i;
				return true;
			}
		}
		*index += range->count;
	}
	return false;
}

uint32_t step_count_elements(const struct step *step)
{
	uint32_t count = 0;

	for (size_t i = 0; i < step->range_count; i++)
		count += step->ranges[i].count;
	return count;
}

size_t step_bytes(const struct program *program, const struct step *step)
{
	return step_count_elements(step) * value_size(step_zone(program, step)->datatype);
}

static bool ranges_overlap(const struct range *first, const struct range *second)
{
	uint32_t lows[2], highs[2];

	if (first->zone != second->zone)
		return false;
	range_bounds(first, &lows[0], &highs[0]);
	range_bounds(second, &lows[1], &highs[1]);
	return lows[0] < highs[1] && lows[1] < highs[0];
}

bool steps_overlap(const struct step *first, const struct step *second)
{
	for (size_t i = 0; i < first->range_count; i++)
		for (size_t j = 0; j < second->range_count; j++)
			if (ranges_overlap(&first->ranges[i], &second->ranges[j]))
				return true;
	return false;
}

bool steps_commute(const struct program *program, const struct step *first,
		   const struct step *second)
{
	if (first->op != second->op)
		return false;
	if (first->op == FI_ATOMIC_READ)
		return true;
	return first->call == CALL_PLAIN && second->call == CALL_PLAIN &&
	       first->op != FI_ATOMIC_WRITE &&
	       value_types[step_zone(program, first)->datatype].family == FAMILY_INTEGER;
}

unsigned int steps_need_orders(const struct step *first, const struct step *second)
{
	bool first_reads = first->call != CALL_PLAIN, first_writes = first->op != FI_ATOMIC_READ;
	bool reads = second->call != CALL_PLAIN, writes = second->op != FI_ATOMIC_READ;

	return (unsigned int)((reads && first_reads) << ORDER_RAR |
			      (reads && first_writes) << ORDER_RAW |
			      (writes && first_reads) << ORDER_WAR |
			      (writes && first_writes) << ORDER_WAW);
}

bool is_guard(const uint8_t *bytes, size_t size)
{
	return !size || (bytes[0] == GUARD_BYTE && memcmp(bytes, bytes + 1, size - 1) == 0);
}
