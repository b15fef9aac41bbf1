/*
 * A token is a value that only one operation ever writes, and that says which. From the top it has
 * 8 bits of origin, 28 of sequence, 12 of checksum, and 16 of zeros that additions may fill.
 */
#ifndef UTIL_CONSISTENCY_TOKEN_H
#define UTIL_CONSISTENCY_TOKEN_H

#include <stdbool.h>

#include "util/common/random.h"

/* The origin in the token that an element starts with. */
enum {
	TOKEN_NOBODY = 255
};

static inline uint64_t token_make(unsigned int origin, uint32_t sequence)
{
	uint64_t name = (uint64_t)origin << 28 | (sequence & 0xfffffff);

	return (name << 12 | (random_scramble(name + 1) & 0xfff)) << 16;
}

static inline unsigned int token_origin(uint64_t token)
{
	return (unsigned int)(token >> 56);
}

static inline uint32_t token_sequence(uint64_t token)
{
	return (uint32_t)(token >> 28) & 0xfffffff;
}

static inline unsigned int token_addition(uint64_t token)
{
	return (uint16_t)token;
}

static inline bool token_is_whole(uint64_t token)
{
	return token - token_addition(token) ==
	       token_make(token_origin(token), token_sequence(token));
}

#endif
