/* Small arithmetic helpers. */
#ifndef RT_BASE_NUMBER_H
#define RT_BASE_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t rt_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t rt_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* Compares counters that wrap around and are less than 2^31 apart. */
static inline bool rt_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* Spreads every bit of the input over the output, one to one. */
static inline uint64_t rt_mix(uint64_t value)
{
	value = (value ^ (value >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
	return value ^ (value >> 29);
}

#endif
