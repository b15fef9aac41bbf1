/*
 * Conversions between double and the 8- and 16-bit floats. A double has more than twice their
 * precision and range, so computing in double and rounding gives the correctly rounded result.
 */
#ifndef RT_ATOMICS_SMALL_FLOAT_H
#define RT_ATOMICS_SMALL_FLOAT_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "atomics/portable.h"

struct rt_float_format {
	int exponent_bits;
	int fraction_bits;
	/* Without infinities (OCP's E4M3), all ones is the only NaN, and overflow gives it. */
	bool has_infinity;
};

#define RT_FORMAT_float16 ((struct rt_float_format){5, 10, true})
#define RT_FORMAT_bfloat16 ((struct rt_float_format){8, 7, true})
#define RT_FORMAT_float8_e4m3 ((struct rt_float_format){4, 3, false})
#define RT_FORMAT_float8_e5m2 ((struct rt_float_format){5, 2, true})

enum {
	RT_DOUBLE_FRACTION_BITS = 52,
	RT_DOUBLE_BIAS = 1023,
};

RT_PORTABLE uint64_t rt_double_bits(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

RT_PORTABLE double rt_power_of_two(int exponent)
{
	uint64_t bits = (uint64_t)(exponent + RT_DOUBLE_BIAS) << RT_DOUBLE_FRACTION_BITS;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

RT_PORTABLE int rt_float_bias(struct rt_float_format format)
{
	return (1 << (format.exponent_bits - 1)) - 1;
}

RT_PORTABLE uint32_t rt_float_sign(struct rt_float_format format)
{
	return 1U << (format.exponent_bits + format.fraction_bits);
}

/* The first code above the finite ones. */
RT_PORTABLE uint32_t rt_float_overflow(struct rt_float_format format)
{
	return rt_float_sign(format) - (format.has_infinity ? 1U << format.fraction_bits : 1U);
}

RT_PORTABLE double rt_float_decode(struct rt_float_format format, uint32_t code)
{
	uint32_t magnitude = code & (rt_float_sign(format) - 1);
	uint32_t significand = magnitude & ((1U << format.fraction_bits) - 1);
	int exponent = (int)(magnitude >> format.fraction_bits);
	double value;

	if (exponent)
		significand |= 1U << format.fraction_bits;
	else
		exponent = 1;
	value = significand *
		rt_power_of_two(exponent - rt_float_bias(format) - format.fraction_bits);

	if (magnitude >= rt_float_overflow(format))
		value = format.has_infinity && magnitude == rt_float_overflow(format) ? INFINITY
										      : NAN;
	return code & rt_float_sign(format) ? -value : value;
}

/* Rounds to nearest, ties to even. */
RT_PORTABLE uint32_t rt_float_encode(struct rt_float_format format, double value)
{
	uint32_t sign = signbit(value) ? rt_float_sign(format) : 0;
	double magnitude = fabs(value);
	int lowest = 1 - rt_float_bias(format);
	int exponent = (int)(rt_double_bits(magnitude) >> RT_DOUBLE_FRACTION_BITS) - RT_DOUBLE_BIAS;
	uint32_t code;
	double anchor;

	if (isnan(value))
		return rt_float_sign(format) - 1;
	if (exponent > rt_float_bias(format) + 1)
		return sign | rt_float_overflow(format);
	if (exponent < lowest)
		exponent = lowest;

	/* The anchor's last place is the result's, so the addition does the rounding. */
	anchor = rt_power_of_two(exponent - format.fraction_bits + RT_DOUBLE_FRACTION_BITS);
	code = (uint32_t)(rt_double_bits(anchor + magnitude) - rt_double_bits(anchor));
	code += (uint32_t)(exponent - lowest) << format.fraction_bits;

	return sign | (code < rt_float_overflow(format) ? code : rt_float_overflow(format));
}

#endif
