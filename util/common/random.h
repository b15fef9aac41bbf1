/* A small seeded generator, so that a run can be repeated. */
#ifndef UTIL_COMMON_RANDOM_H
#define UTIL_COMMON_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t random_scramble(uint64_t value)
{
	value = (value ^ (value >> 31)) * UINT64_C(0xd6e8feb86659fd93);
	value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ (value >> 32);
}

static inline uint64_t random_next(uint64_t *seed)
{
	*seed += UINT64_C(0x9e3779b97f4a7c15);
	return random_scramble(*seed);
}

static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	return random_next(seed) % bound;
}

static inline bool random_one_in(uint64_t *seed, uint64_t odds)
{
	return !random_below(seed, odds);
}

/* So that each test draws its own programs from the run's seed. */
static inline uint64_t random_seed_for(uint64_t seed, const char *name)
{
	for (const char *letter = name; *letter; letter++)
		seed = random_scramble(seed + (uint64_t)*letter);
	return seed;
}

#endif
