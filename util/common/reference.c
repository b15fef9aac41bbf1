/* Every element is unpacked into a wide value, worked on, and packed again. */
#include "util/common/reference.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#include "util/common/random.h"

enum family {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX
};

static const struct datatype {
	const char *name;
	size_t size;
	enum family family;
	/* The datatype of a complex number's parts. */
	int part;
	/* Of the small floats. */
	int exponent_bits;
} datatypes[REFERENCE_DATATYPES] = {
	[FI_INT8] = {"int8", 1, SIGNED, 0, 0},
	[FI_UINT8] = {"uint8", 1, UNSIGNED, 0, 0},
	[FI_INT16] = {"int16", 2, SIGNED, 0, 0},
	[FI_UINT16] = {"uint16", 2, UNSIGNED, 0, 0},
	[FI_INT32] = {"int32", 4, SIGNED, 0, 0},
	[FI_UINT32] = {"uint32", 4, UNSIGNED, 0, 0},
	[FI_INT64] = {"int64", 8, SIGNED, 0, 0},
	[FI_UINT64] = {"uint64", 8, UNSIGNED, 0, 0},
	[FI_INT128] = {"int128", 16, SIGNED, 0, 0},
	[FI_UINT128] = {"uint128", 16, UNSIGNED, 0, 0},
	[FI_FLOAT] = {"float", 4, REAL, 0, 0},
	[FI_DOUBLE] = {"double", 8, REAL, 0, 0},
	[FI_LONG_DOUBLE] = {"long double", sizeof(long double), REAL, 0, 0},
	[FI_FLOAT_COMPLEX] = {"float complex", 8, COMPLEX, FI_FLOAT, 0},
	[FI_DOUBLE_COMPLEX] = {"double complex", 16, COMPLEX, FI_DOUBLE, 0},
	[FI_LONG_DOUBLE_COMPLEX] = {"long double complex", 2 * sizeof(long double), COMPLEX,
				    FI_LONG_DOUBLE, 0},
	[REFERENCE_FLOAT16] = {"float16", 2, REAL, 0, 5},
	[REFERENCE_BFLOAT16] = {"bfloat16", 2, REAL, 0, 8},
	[REFERENCE_FLOAT8_E4M3] = {"float8 e4m3", 1, REAL, 0, 4},
	[REFERENCE_FLOAT8_E5M2] = {"float8 e5m2", 1, REAL, 0, 5},
};

size_t reference_size(int datatype)
{
	return datatypes[datatype].size;
}

const char *reference_datatype_name(int datatype)
{
	return datatypes[datatype].name;
}

const char *reference_op_name(int op)
{
	static const char *const names[REFERENCE_OPS] = {
		"min",	    "max",	"sum",	    "prod",	"lor",	 "land",  "bor",
		"band",	    "lxor",	"bxor",	    "read",	"write", "cswap", "cswap-ne",
		"cswap-le", "cswap-lt", "cswap-ge", "cswap-gt", "mswap", "diff",
	};

	return names[op];
}

const char *reference_call_name(enum call_class call)
{
	return call == CALL_PLAIN ? "plain" : call == CALL_FETCH ? "fetching" : "comparing";
}

bool reference_defines(enum call_class call, int datatype, int op)
{
	enum family family = datatypes[datatype].family;
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool ordered = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if ((op >= FI_CSWAP && op <= FI_MSWAP) != (call == CALL_COMPARE))
		return false;
	if (op == FI_ATOMIC_READ)
		return call == CALL_FETCH;
	return !(bitwise && family >= REAL) && !(ordered && family == COMPLEX);
}

static int fraction_bits(int datatype)
{
	return (int)datatypes[datatype].size * 8 - 1 - datatypes[datatype].exponent_bits;
}

/* The value of a small float's code without its sign, as if no code were special. */
static double small_magnitude(int datatype, unsigned int code)
{
	int fraction = fraction_bits(datatype);
	int bias = (1 << (datatypes[datatype].exponent_bits - 1)) - 1;
	int exponent = (int)(code >> fraction);
	double part = ldexp(code % (1U << fraction), -fraction);

	return exponent ? ldexp(1 + part, exponent - bias) : ldexp(part, 1 - bias);
}

/* The first code that is not finite: infinity, or NaN in E4M3, which has no infinity. */
static unsigned int small_limit(int datatype)
{
	if (datatype == REFERENCE_FLOAT8_E4M3)
		return 0x7f;
	return ((1U << datatypes[datatype].exponent_bits) - 1) << fraction_bits(datatype);
}

static double small_unpack(int datatype, unsigned int code)
{
	unsigned int sign = 1U << (datatypes[datatype].size * 8 - 1), rest = code % sign;
	double value = small_magnitude(datatype, rest);

	if (rest > small_limit(datatype) || (rest == 0x7f && datatype == REFERENCE_FLOAT8_E4M3))
		value = NAN;
	else if (rest == small_limit(datatype))
		value = INFINITY;
	return code >= sign ? -value : value;
}

/* Searches for the nearest code, and takes the even one of two. */
static unsigned int small_pack(int datatype, double value)
{
	unsigned int sign = 1U << (datatypes[datatype].size * 8 - 1);
	unsigned int below = 0, above = small_limit(datatype);
	double magnitude = fabs(value), middle;

	if (isnan(value))
		return sign - 1;
	while (above - below > 1) {
		if (small_magnitude(datatype, (below + above) / 2) <= magnitude)
			below = (below + above) / 2;
		else
			above = (below + above) / 2;
	}
	middle = (small_magnitude(datatype, below) + small_magnitude(datatype, above)) / 2;
	if (magnitude > middle || (magnitude == middle && below % 2))
		below = above;
	return below + (signbit(value) ? sign : 0);
}

long double reference_unpack(int datatype, const void *bytes)
{
	union {
		float single;
		double twice;
		long double extended;
		uint16_t code;
	} cell = {.extended = 0};

	cell.code = 0;
	memcpy(&cell, bytes, datatypes[datatype].size);
	if (datatype == FI_FLOAT)
		return cell.single;
	if (datatype == FI_DOUBLE)
		return cell.twice;
	return datatype == FI_LONG_DOUBLE ? cell.extended : small_unpack(datatype, cell.code);
}

void reference_pack(int datatype, void *bytes, long double value)
{
	union {
		float single;
		double twice;
		long double extended;
		uint16_t code;
	} cell;

	memset(&cell, 0, sizeof(cell));
	if (datatype == FI_FLOAT)
		cell.single = (float)value;
	else if (datatype == FI_DOUBLE)
		cell.twice = (double)value;
	else if (datatype == FI_LONG_DOUBLE)
		cell.extended = value;
	else
		cell.code = (uint16_t)small_pack(datatype, (double)value);
	memcpy(bytes, &cell, datatypes[datatype].size);
}

static long double complex float_unpack(int datatype, const void *bytes)
{
	int part = datatypes[datatype].part;
	long double complex value = 0;

	if (datatypes[datatype].family == REAL) {
		__real__ value = reference_unpack(datatype, bytes);
		return value;
	}
	__real__ value = reference_unpack(part, bytes);
	__imag__ value = reference_unpack(part, (const char *)bytes + datatypes[part].size);
	return value;
}

static void float_pack(int datatype, void *bytes, long double complex value)
{
	int part = datatypes[datatype].part;

	if (datatypes[datatype].family == REAL) {
		reference_pack(datatype, bytes, creall(value));
		return;
	}
	reference_pack(part, bytes, creall(value));
	reference_pack(part, (char *)bytes + datatypes[part].size, cimagl(value));
}

#define ARITHMETIC(type, op, t, b) \
	((op) == FI_SUM	   ? (type)(t) + (type)(b) \
	 : (op) == FI_PROD ? (type)(t) * (type)(b) \
			   : (type)(t) - (type)(b))

/* Each type is worked in its own precision, since rounding twice could differ. */
static long double complex float_arithmetic(int datatype, int op, long double complex t,
					    long double complex b)
{
	switch (datatype) {
	case FI_FLOAT:
		return ARITHMETIC(float, op, t, b);
	case FI_LONG_DOUBLE:
		return ARITHMETIC(long double, op, t, b);
	case FI_FLOAT_COMPLEX:
		return ARITHMETIC(float complex, op, t, b);
	case FI_DOUBLE_COMPLEX:
		return ARITHMETIC(double complex, op, t, b);
	case FI_LONG_DOUBLE_COMPLEX:
		return ARITHMETIC(long double complex, op, t, b);
	default:
		return ARITHMETIC(double, op, t, b);
	}
}

static unsigned __int128 integer_unpack(int datatype, const void *bytes)
{
	unsigned __int128 value = 0;

	memcpy(&value, bytes, datatypes[datatype].size);
	return value;
}

/* For a NaN, none of the three holds. */
struct relation {
	bool less, equal, greater;
};

static struct relation relate(int datatype, const void *first, const void *second)
{
	const struct datatype *type = &datatypes[datatype];
	unsigned __int128 flip, a, b;

	if (type->family >= REAL) {
		long double complex x = float_unpack(datatype, first);
		long double complex y = float_unpack(datatype, second);

		return (struct relation){creall(x) < creall(y), x == y, creall(x) > creall(y)};
	}
	/* Flipping the sign bit puts signed numbers in unsigned order. */
	flip = type->family == SIGNED ? (unsigned __int128)1 << (type->size * 8 - 1) : 0;
	a = integer_unpack(datatype, first) ^ flip;
	b = integer_unpack(datatype, second) ^ flip;
	return (struct relation){a<b, a == b, a> b};
}

static bool is_true(int datatype, const void *bytes)
{
	static const uint8_t zero[REFERENCE_SIZE_MAX];

	return !relate(datatype, bytes, zero).equal;
}

static bool takes_operand(int datatype, int op, const void *target, const void *operand,
			  const void *compare)
{
	struct relation relation = relate(datatype, op >= FI_CSWAP ? compare : operand, target);

	switch (op) {
	case FI_MIN:
	case FI_CSWAP_LT:
		return relation.less;
	case FI_MAX:
	case FI_CSWAP_GT:
		return relation.greater;
	case FI_CSWAP:
		return relation.equal;
	case FI_CSWAP_NE:
		return !relation.equal;
	case FI_CSWAP_LE:
		return relation.less || relation.equal;
	case FI_CSWAP_GE:
		return relation.greater || relation.equal;
	default:
		return op == FI_ATOMIC_WRITE;
	}
}

static unsigned __int128 integer_arithmetic(int datatype, int op, const void *target,
					    const void *operand, const void *compare)
{
	unsigned __int128 t = integer_unpack(datatype, target),
			  b = integer_unpack(datatype, operand);

	switch (op) {
	case FI_BOR:
		return t | b;
	case FI_BAND:
		return t & b;
	case FI_BXOR:
		return t ^ b;
	case FI_MSWAP:
		return t ^ ((t ^ b) & integer_unpack(datatype, compare));
	default:
		return ARITHMETIC(unsigned __int128, op, t, b);
	}
}

static void apply_logic(int datatype, int op, void *target, const void *operand)
{
	bool t = is_true(datatype, target), b = is_true(datatype, operand);
	unsigned __int128 truth = op == FI_LOR ? t || b : op == FI_LAND ? t && b : t != b;

	if (datatypes[datatype].family >= REAL)
		float_pack(datatype, target, truth ? 1 : 0);
	else
		memcpy(target, &truth, datatypes[datatype].size);
}

void reference_apply(int datatype, int op, void *target, const void *operand, const void *compare)
{
	size_t size = datatypes[datatype].size;

	if (op == FI_ATOMIC_READ)
		return;
	if (op == FI_LOR || op == FI_LAND || op == FI_LXOR) {
		apply_logic(datatype, op, target, operand);
	} else if (op <= FI_MAX || (op >= FI_ATOMIC_WRITE && op <= FI_CSWAP_GT)) {
		if (takes_operand(datatype, op, target, operand, compare))
			memcpy(target, operand, size);
	} else if (datatypes[datatype].family >= REAL) {
		float_pack(datatype, target,
			   float_arithmetic(datatype, op, float_unpack(datatype, target),
					    float_unpack(datatype, operand)));
	} else {
		unsigned __int128 value =
			integer_arithmetic(datatype, op, target, operand, compare);

		memcpy(target, &value, size);
	}
}

static bool same_real(long double a, long double b)
{
	return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}

bool reference_same(int datatype, const void *first, const void *second)
{
	long double complex a, b;

	if (memcmp(first, second, datatypes[datatype].size) == 0)
		return true;
	if (datatypes[datatype].family < REAL)
		return false;
	a = float_unpack(datatype, first);
	b = float_unpack(datatype, second);
	return same_real(creall(a), creall(b)) && same_real(cimagl(a), cimagl(b));
}

static long double random_real(uint64_t *seed)
{
	return (long double)(int64_t)random_next(seed) / 0x1p59L;
}

static void random_element(int datatype, uint64_t *seed, void *bytes)
{
	const struct datatype *type = &datatypes[datatype];
	uint64_t words[2];

	words[0] = random_next(seed);
	words[1] = random_next(seed);
	if (random_below(seed, 8) == 0) {
		memset(bytes, 0, type->size);
	} else if (type->family < REAL) {
		memcpy(bytes, words, type->size);
	} else if (type->exponent_bits) {
		words[0] =
			words[0] % small_limit(datatype) + (words[1] % 2 << (type->size * 8 - 1));
		memcpy(bytes, words, type->size);
	} else {
		long double complex value = random_real(seed);

		__imag__ value = random_real(seed);
		float_pack(datatype, bytes, value);
	}
}

void reference_fill(int datatype, size_t count, uint64_t *seed, void *targets, void *operands,
		    void *compares)
{
	size_t size = datatypes[datatype].size;

	for (size_t offset = 0; offset < count * size; offset += size) {
		random_element(datatype, seed, (char *)targets + offset);
		random_element(datatype, seed, (char *)operands + offset);
		if (random_below(seed, 3) == 0)
			memcpy((char *)compares + offset, (char *)targets + offset, size);
		else
			random_element(datatype, seed, (char *)compares + offset);
	}
}

void reference_coarsen(int datatype, size_t count, void *values)
{
	size_t size = datatypes[datatype].size;

	for (size_t at = 0; datatypes[datatype].family == COMPLEX && at < count * size;
	     at += size) {
		long double complex value = float_unpack(datatype, (char *)values + at);

		__real__ value = (long double)(int)(creall(value) * 64) / 64;
		__imag__ value = (long double)(int)(cimagl(value) * 64) / 64;
		float_pack(datatype, (char *)values + at, value);
	}
}
