/* What the reference leaves out: MPI's pairs, hashes and words. */
#include "util/program/value.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "util/common/random.h"

#define SCALAR(datatype, name, type, family) \
	[datatype] = {name, #type, family, sizeof(type), _Alignof(type), {datatype, 0}, 0}
#define SMALL(datatype, name, size) \
	[datatype] = {name, NULL, FAMILY_SMALL_REAL, size, size, {datatype, 0}, 0}
#define COMPLEX(datatype, part, type) \
	[datatype] = {#type " complex", #type " _Complex", FAMILY_COMPLEX, 2 * sizeof(type), \
		      _Alignof(type),	{part, part},	   sizeof(type)}
#define PAIR(datatype, part, type, width) \
	[datatype] = {#type " and int", NULL, FAMILY_PAIR, 2 * (width), width, \
		      {part, FI_INT32}, width}

const struct value_type value_types[VALUE_DATATYPES] = {
	SCALAR(FI_INT8, "int8", int8_t, FAMILY_INTEGER),
	SCALAR(FI_UINT8, "uint8", uint8_t, FAMILY_INTEGER),
	SCALAR(FI_INT16, "int16", int16_t, FAMILY_INTEGER),
	SCALAR(FI_UINT16, "uint16", uint16_t, FAMILY_INTEGER),
	SCALAR(FI_INT32, "int32", int32_t, FAMILY_INTEGER),
	SCALAR(FI_UINT32, "uint32", uint32_t, FAMILY_INTEGER),
	SCALAR(FI_INT64, "int64", int64_t, FAMILY_INTEGER),
	SCALAR(FI_UINT64, "uint64", uint64_t, FAMILY_INTEGER),
	SCALAR(FI_INT128, "int128", __int128, FAMILY_INTEGER),
	SCALAR(FI_UINT128, "uint128", unsigned __int128, FAMILY_INTEGER),
	SCALAR(FI_FLOAT, "float", float, FAMILY_REAL),
	SCALAR(FI_DOUBLE, "double", double, FAMILY_REAL),
	SCALAR(FI_LONG_DOUBLE, "long double", long double, FAMILY_REAL),
	COMPLEX(FI_FLOAT_COMPLEX, FI_FLOAT, float),
	COMPLEX(FI_DOUBLE_COMPLEX, FI_DOUBLE, double),
	COMPLEX(FI_LONG_DOUBLE_COMPLEX, FI_LONG_DOUBLE, long double),
	SMALL(REFERENCE_FLOAT16, "float16", 2),
	SMALL(REFERENCE_BFLOAT16, "bfloat16", 2),
	SMALL(REFERENCE_FLOAT8_E4M3, "float8 e4m3", 1),
	SMALL(REFERENCE_FLOAT8_E5M2, "float8 e5m2", 1),
	[VALUE_BOOL] = {"bool", "_Bool", FAMILY_BOOL, 1, 1, {FI_UINT8, 0}, 0},
	PAIR(VALUE_SHORT_INT, FI_INT16, short, sizeof(int)),
	PAIR(VALUE_2INT, FI_INT32, int, sizeof(int)),
	PAIR(VALUE_LONG_INT, FI_INT64, long, sizeof(long)),
	PAIR(VALUE_FLOAT_INT, FI_FLOAT, float, sizeof(float)),
	PAIR(VALUE_DOUBLE_INT, FI_DOUBLE, double, sizeof(double)),
	PAIR(VALUE_LONG_DOUBLE_INT, FI_LONG_DOUBLE, long double, sizeof(long double)),
};

/* Of two equal values, the lower index stays. */
static void apply_to_pair(const struct value_type *type, int op, uint8_t *target,
			  const uint8_t *operand)
{
	uint8_t best[VALUE_SIZE_MAX];

	memcpy(best, target, type->size);
	reference_apply(type->parts[0], op, best, operand, NULL);
	if (op == FI_ATOMIC_WRITE || !reference_same(type->parts[0], best, target))
		memcpy(target, operand, type->size);
	else if (op != FI_ATOMIC_READ && reference_same(type->parts[0], target, operand))
		reference_apply(FI_INT32, FI_MIN, target + type->second_offset,
				operand + type->second_offset, NULL);
}

void value_apply(int datatype, int op, void *target, const void *operand, const void *compare)
{
	const struct value_type *type = &value_types[datatype];

	if (type->family == FAMILY_PAIR)
		apply_to_pair(type, op, target, operand);
	else
		reference_apply(datatype == VALUE_BOOL ? FI_UINT8 : datatype, op, target, operand,
				compare);
}

bool value_same(int datatype, const void *first, const void *second)
{
	const struct value_type *type = &value_types[datatype];

	return reference_same(type->parts[0], first, second) &&
	       (!type->second_offset ||
		reference_same(type->parts[1], (const uint8_t *)first + type->second_offset,
			       (const uint8_t *)second + type->second_offset));
}

static uint64_t hash_part(int part, const void *bytes, uint64_t salt)
{
	uint64_t words[2] = {0};

	if (value_part_is_integer(part)) {
		memcpy(words, bytes, value_size(part));
	} else {
		long double value = reference_unpack(part, bytes);
		double halves[2] = {(double)value + 0.0, (double)(value - (double)value) + 0.0};

		if (isfinite(value))
			memcpy(words, halves, sizeof(words));
		else
			words[1] = isnan(value) ? 1 : 2 + (value > 0);
	}
	return random_scramble(random_scramble(words[0] + random_scramble(salt + 1)) + words[1]);
}

uint64_t value_hash(int datatype, const void *value, uint64_t salt)
{
	const struct value_type *type = &value_types[datatype];
	uint64_t hash = hash_part(type->parts[0], value, salt);

	if (!type->second_offset)
		return hash;
	return hash_part(type->parts[1], (const uint8_t *)value + type->second_offset, hash);
}

static int describe_part(char *words, size_t room, int part, const uint8_t *bytes)
{
	int length;

	if (!value_part_is_integer(part))
		return snprintf(words, room, "%.*Lg",
				value_size(part) > 8   ? 21
				: value_size(part) > 4 ? 17
						       : 9,
				reference_unpack(part, bytes));
	length = snprintf(words, room, "0x");
	for (size_t i = value_size(part); i--;)
		length += snprintf(words + length, room - (size_t)length, "%02x", bytes[i]);
	return length;
}

struct value_text value_describe(int datatype, const void *value)
{
	const struct value_type *type = &value_types[datatype];
	struct value_text text;
	size_t length =
		(size_t)describe_part(text.words, sizeof(text.words), type->parts[0], value);

	if (type->second_offset) {
		length += (size_t)snprintf(text.words + length, sizeof(text.words) - length, ", ");
		describe_part(text.words + length, sizeof(text.words) - length, type->parts[1],
			      (const uint8_t *)value + type->second_offset);
	}
	return text;
}
