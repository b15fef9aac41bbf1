/* Random values, the edges of each type, and values that nearly match another. */
#include "util/program/draw.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "util/common/random.h"

enum {
	/* A coarse complex number's parts are multiples of 1 / this, so products are exact. */
	COARSE_GRAIN = 64,
	COARSE_LIMIT = 32,
};

static void set_number(int part, void *bytes, int number)
{
	__int128 wide = number;

	if (value_part_is_integer(part))
		memcpy(bytes, &wide, value_size(part));
	else
		reference_pack(part, bytes, number);
}

static void draw_random_part(int part, uint64_t *seed, uint8_t *bytes)
{
	uint64_t words[2];

	words[0] = random_next(seed);
	words[1] = random_next(seed);
	if (value_part_is_integer(part))
		memcpy(bytes, words, value_size(part));
	else
		reference_pack(part, bytes, (long double)(int64_t)words[0] / 0x1p59L);
	if (part == FI_LONG_DOUBLE && LDBL_MANT_DIG == 64)
		memcpy(bytes + EXTENDED_BYTES, &words[1], sizeof(long double) - EXTENDED_BYTES);
}

/* Powers of two, their neighbours and complements: where carries, signs and casts go wrong. */
static void draw_integer_edge(size_t size, uint64_t *seed, uint8_t *bytes)
{
	uint64_t choice = random_next(seed), bits = size * 8;
	const uint64_t shifts[] = {0, bits - 1, bits / 2, bits / 2 - 1, (choice >> 32) % bits};
	unsigned __int128 value = (unsigned __int128)1 << shifts[choice % 5];

	value = value + (choice >> 8) % 3 - 1;
	if (choice >> 16 & 1)
		value = ~value;
	memcpy(bytes, &value, size);
}

static void draw_real_edge(int part, bool has_infinity, bool has_nan, uint64_t *seed,
			   uint8_t *bytes)
{
	static const struct {
		long double epsilon, least, tiny, most;
	} limits[] = {{FLT_EPSILON, FLT_MIN, FLT_TRUE_MIN, FLT_MAX},
		      {DBL_EPSILON, DBL_MIN, DBL_TRUE_MIN, DBL_MAX},
		      {LDBL_EPSILON, LDBL_MIN, LDBL_TRUE_MIN, LDBL_MAX}},
	  *type;

	type = &limits[part == FI_FLOAT ? 0 : part == FI_DOUBLE ? 1 : 2];
	const long double edges[] = {
		0,
		0,
		0.5L,
		1,
		1 + type->epsilon,
		type->epsilon / 2,
		2 / type->epsilon - 1,
		0x1p32L,
		0x1p64L,
		type->least,
		type->tiny,
		type->least / 4,
		has_infinity ? type->most : 2,
		has_infinity ? INFINITY : 3,
		has_nan ? NAN : 4,
	};
	long double edge = edges[random_below(seed, sizeof(edges) / sizeof(edges[0]))];

	reference_pack(part, bytes, random_below(seed, 2) ? edge : -edge);
}

/* C lets complex arithmetic treat infinities in more than one way, so it gets none. */
static void draw_part(const struct value_type *type, int part, enum palette palette, uint64_t *seed,
		      uint8_t *bytes)
{
	uint64_t choice = random_below(seed, 8);

	if (!choice)
		set_number(part, bytes, 0);
	else if (choice < (palette ? 6 : 2) && value_part_is_integer(part))
		draw_integer_edge(value_size(part), seed, bytes);
	else if (choice < 6 && palette &&
		 (type->family == FAMILY_REAL || type->family == FAMILY_COMPLEX))
		draw_real_edge(part, type->family == FAMILY_REAL, palette == PALETTE_EDGES, seed,
			       bytes);
	else
		draw_random_part(part, seed, bytes);
}

static void set_complex(const struct value_type *type, uint8_t *bytes, long double real,
			long double imaginary)
{
	reference_pack(type->parts[0], bytes, real);
	reference_pack(type->parts[1], bytes + type->second_offset, imaginary);
}

static long double draw_coarse_part(uint64_t *seed)
{
	return ((long double)random_below(seed, (uint64_t)COARSE_LIMIT * COARSE_GRAIN) + 1) /
	       COARSE_GRAIN * (random_below(seed, 2) ? 1 : -1);
}

static void draw_coarse(const struct value_type *type, uint64_t *seed, uint8_t *bytes)
{
	long double real = draw_coarse_part(seed);

	set_complex(type, bytes, real, draw_coarse_part(seed));
}

void draw_value(int datatype, enum palette palette, uint64_t key, void *value)
{
	const struct value_type *type = &value_types[datatype];
	uint8_t *bytes = value;

	memset(value, 0, type->size);
	if (type->family == FAMILY_BOOL) {
		*bytes = (uint8_t)random_below(&key, 2);
	} else if (type->family == FAMILY_COMPLEX && !random_below(&key, 3)) {
		draw_coarse(type, &key, bytes);
	} else {
		draw_part(type, type->parts[0], palette, &key, bytes);
		if (type->second_offset)
			draw_part(type, type->parts[1], palette, &key, bytes + type->second_offset);
	}
}

static void nudge_real(int part, enum palette palette, uint64_t *seed, uint8_t *bytes)
{
	long double value = reference_unpack(part, bytes);

	if (!isfinite(value) || (value == 0 && !palette))
		return;
	if (random_below(seed, 2) || value_size(part) < sizeof(float))
		reference_pack(part, bytes, -value);
	else
		*bytes ^= 1;
}

/* One part differs, by a bit or a sign. */
static void draw_near(const struct value_type *type, enum palette palette, uint64_t *seed,
		      const void *target, uint8_t *bytes)
{
	size_t which = type->second_offset && random_below(seed, 2);
	int part = type->parts[which];
	uint64_t bit = random_below(seed, type->family == FAMILY_BOOL ? 1 : value_size(part) * 8);

	memcpy(bytes, target, type->size);
	bytes += which * type->second_offset;
	if (value_part_is_integer(part))
		bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
	else
		nudge_real(part, type->family == FAMILY_PAIR ? PALETTE_ORDINARY : palette, seed,
			   bytes);
}

/* An equal value need not have equal padding. */
static void draw_equal(const struct value_type *type, const void *target, uint8_t *bytes)
{
	memcpy(bytes, target, type->size);
	if (type->parts[0] == FI_LONG_DOUBLE && LDBL_MANT_DIG == 64)
		bytes[EXTENDED_BYTES] ^= 0x5a;
}

/* `matches` and `misses` are in twelfths. */
static void draw_against(int datatype, enum palette palette, uint64_t key, unsigned int matches,
			 unsigned int misses, const void *target, void *value)
{
	uint64_t choice = random_below(&key, 12);

	if (choice < matches)
		draw_equal(&value_types[datatype], target, value);
	else if (choice < matches + misses)
		draw_near(&value_types[datatype], palette, &key, target, value);
	else
		draw_value(datatype, palette, key, value);
}

void draw_compare(int datatype, enum palette palette, uint64_t key, const void *target,
		  void *compare)
{
	draw_against(datatype, palette, key, 4, 4, target, compare);
}

static bool is_coarse(const struct value_type *type, const uint8_t *bytes)
{
	for (size_t i = 0; i < 2; i++) {
		long double part =
			reference_unpack(type->parts[i], bytes + i * type->second_offset);

		if (!(fabsl(part) <= COARSE_LIMIT) ||
		    part * COARSE_GRAIN != (int)(part * COARSE_GRAIN))
			return false;
	}
	return true;
}

static bool is_in_palette(const struct value_type *type, enum palette palette, const uint8_t *bytes)
{
	for (size_t i = 0; i <= !!type->second_offset; i++) {
		long double part =
			reference_unpack(type->parts[i], bytes + i * type->second_offset);

		if (!isfinite(part) &&
		    (type->family == FAMILY_COMPLEX
			     ? isinf(part) || palette != PALETTE_EDGES
			     : palette == PALETTE_ORDINARY ||
				       (isnan(part) && palette == PALETTE_NUMBERS)))
			return false;
		if (!palette && (part == 0 ? signbit(part) : fabsl(part) < FLT_MIN))
			return false;
	}
	return true;
}

void draw_operand(int datatype, enum palette palette, int op, uint64_t key, const void *target,
		  void *operand)
{
	const struct value_type *type = &value_types[datatype];
	bool selects = op == FI_MIN || op == FI_MAX;
	uint8_t after[VALUE_SIZE_MAX];

	/* C lets the steps of a complex product be fused, so it must be exact either way. */
	if (op == FI_PROD && type->family == FAMILY_COMPLEX && is_coarse(type, target))
		draw_coarse(type, &key, operand);
	else if (op == FI_PROD && type->family == FAMILY_COMPLEX)
		draw_exact(datatype, op, key, operand);
	else
		draw_against(datatype, palette, key, 1, selects ? 3 : 1, target, operand);
	if (type->family != FAMILY_REAL && type->family != FAMILY_COMPLEX)
		return;

	if (selects && palette == PALETTE_NUMBERS && reference_unpack(datatype, target) == 0 &&
	    reference_unpack(datatype, operand) == 0)
		memcpy(operand, target, type->size);
	if (op != FI_SUM && op != FI_PROD && op != REFERENCE_DIFF)
		return;
	memcpy(after, target, type->size);
	reference_apply(datatype, op, after, operand, NULL);
	if (!is_in_palette(type, palette, after))
		draw_neutral(datatype, op, operand);
}

void draw_token(int datatype, uint64_t key, void *value)
{
	const struct value_type *type = &value_types[datatype];
	uint64_t seed = random_scramble(key % DRAW_TOKENS + 1);
	uint8_t *bytes = value;

	memset(value, 0, type->size);
	draw_random_part(type->parts[0], &seed, bytes);
	if (type->second_offset)
		draw_random_part(type->parts[1], &seed, bytes + type->second_offset);
	if (type->family == FAMILY_BOOL)
		*bytes = key % 2;
}

void draw_exact(int datatype, int op, uint64_t key, void *value)
{
	const struct value_type *type = &value_types[datatype];
	int number = (int)random_below(&key, 3) + 1, sign = random_below(&key, 2) ? 1 : -1;

	if (type->family == FAMILY_INTEGER) {
		draw_random_part(datatype, &key, value);
		*(uint8_t *)value |= 1;
	} else if (type->family != FAMILY_COMPLEX) {
		set_number(datatype, value, op == FI_PROD ? -1 : sign * number);
	} else if (op == FI_PROD) {
		set_complex(type, value, number == 1 ? -1 : 0, number == 1 ? 0 : sign);
	} else {
		set_complex(type, value, sign * number, 4 - number);
	}
}

bool draw_has_neutral(int op)
{
	return op == FI_SUM || op == FI_PROD || op == FI_BOR || op == FI_BAND || op == FI_BXOR;
}

void draw_neutral(int datatype, int op, void *operand)
{
	memset(operand, 0, value_size(datatype));
	set_number(value_types[datatype].parts[0], operand,
		   op == FI_PROD   ? 1
		   : op == FI_BAND ? -1
				   : 0);
}
