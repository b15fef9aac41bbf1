/* What each operation does to one value. Integers are taken to be little-endian. */
#include "fabtests/mutants/provider/mutant.h"

#include <complex.h>
#include <math.h>

typedef unsigned __int128 integer;

union number {
	float single;
	double twice;
	long double extended;
	float complex single_complex;
	double complex twice_complex;
	long double complex extended_complex;
};

enum relation {
	LESS,
	EQUAL,
	GREATER,
	UNORDERED
};

/* Whether a conditional operation stores, given how its probe relates to the target. */
static bool condition_holds(enum fi_op op, enum relation relation)
{
	switch (op) {
	case FI_MIN:
	case FI_CSWAP_LT:
		return relation == LESS;
	case FI_MAX:
		return relation == GREATER || (variant(NAN_WINS) && relation == UNORDERED);
	case FI_CSWAP_GT:
		return relation == GREATER;
	case FI_CSWAP_LE:
		return relation == LESS || relation == EQUAL;
	case FI_CSWAP_GE:
		return relation == GREATER || relation == EQUAL;
	case FI_CSWAP_NE:
		return relation != EQUAL;
	default:
		return relation == EQUAL;
	}
}

static bool logic(enum fi_op op, bool left, bool right)
{
	if (op == FI_LOR)
		return left || right;
	return op == FI_LAND ? left && right : left != right;
}

static integer integer_load(const void *from, size_t size)
{
	integer value = 0;

	memcpy(&value, from, size);
	return value;
}

static bool integer_is_signed(const struct header *request)
{
	enum fi_datatype datatype = request->datatype;

	if (variant(SIGNED_EXTREMES) && datatype == FI_UINT64)
		return request->op <= FI_MAX;
	if (variant(SIGNED_WORD_EXTREMES) && datatype == FI_UINT32)
		return request->op <= FI_MAX;
	if (variant(UNSIGNED_BYTE_COMPARE) && datatype == FI_INT8)
		return request->op <= FI_MAX;
	return datatype == FI_INT8 || datatype == FI_INT16 || datatype == FI_INT32 ||
	       datatype == FI_INT64 || datatype == FI_INT128;
}

/* Takes a value whose sign bit is flipped. */
static double integer_round(integer biased, integer sign)
{
	return biased < sign ? -(double)(sign - biased) : (double)(biased - sign);
}

static enum relation integer_relate(const struct header *request, const void *probe,
				    const void *value, size_t size)
{
	/* Flipping the sign bit turns signed order into unsigned order. */
	integer sign = (integer)integer_is_signed(request) << (8 * size - 1);
	integer left = integer_load(probe, size) ^ sign;
	integer right = integer_load(value, size) ^ sign;

	if (left == right)
		return variant(STRICT_INTEGER_BOUND) && request->op == FI_CSWAP_LE ? GREATER
										   : EQUAL;
	if (variant(WIDE_COMPARE_LOW_HALF) && (uint64_t)left == (uint64_t)right &&
	    (request->op == FI_CSWAP || request->op == FI_CSWAP_NE))
		return EQUAL;
	if (variant(INTEGER_ORDER_ROUNDED) && request->op >= FI_CSWAP_LE &&
	    integer_round(left, sign) == integer_round(right, sign))
		return EQUAL;
	return left < right ? LESS : GREATER;
}

static integer integer_combine(enum fi_op op, integer value, integer operand, integer mask)
{
	switch (op) {
	case FI_SUM:
		if (variant(LOST_CARRY))
			return ((value >> 64) + (operand >> 64)) << 64 |
			       (uint64_t)(value + operand);
		return value + operand;
	case FI_PROD:
		return value * operand;
	case FI_BOR:
		return value | operand;
	case FI_BAND:
		return value & operand;
	case FI_BXOR:
		return value ^ operand;
	case FI_MSWAP:
		return (variant(UNMASKED_OPERAND) ? operand : operand & mask) | (value & ~mask);
	default:
		if (variant(LOGIC_IDENTITY_SKIPPED) && op == (operand ? FI_LAND : FI_LOR))
			return value;
		return logic(op, value, variant(NARROW_TRUTH) ? (uint32_t)operand : operand);
	}
}

/* Exact for every floating-point datatype, so it serves for comparisons. */
static long double complex number_widen(enum fi_datatype datatype, const void *from)
{
	union number number;

	memcpy(&number, from, datatype_size(datatype));
	switch (datatype) {
	case FI_FLOAT:
		return number.single;
	case FI_DOUBLE:
		return number.twice;
	case FI_LONG_DOUBLE:
		return number.extended;
	case FI_FLOAT_COMPLEX:
		return number.single_complex;
	case FI_DOUBLE_COMPLEX:
		return number.twice_complex;
	default:
		return number.extended_complex;
	}
}

static enum relation number_relate(const struct header *request, const void *probe,
				   const void *value, size_t size)
{
	enum fi_datatype datatype = request->datatype;
	long double complex left = number_widen(datatype, probe);
	long double complex right = number_widen(datatype, value);
	bool equality = request->op == FI_CSWAP || request->op == FI_CSWAP_NE;

	if (equality && ((variant(BITWISE_EQUALITY) && datatype <= FI_DOUBLE) ||
			 (variant(PADDING_COMPARED) && datatype == FI_LONG_DOUBLE && left != 0)))
		return memcmp(probe, value, size) != 0 ? UNORDERED : EQUAL;
	if (left == right || (variant(REAL_PART_EQUALITY) && creall(left) == creall(right)))
		return variant(STRICT_REAL_BOUND) && request->op == FI_CSWAP_GE ? LESS : EQUAL;
	if (equality || isunordered(creall(left), creall(right)))
		return UNORDERED;
	if (variant(NEGATIVES_REVERSED) && datatype == FI_FLOAT && request->op <= FI_MAX &&
	    creall(left) < 0 && creall(right) < 0)
		return creall(left) < creall(right) ? GREATER : LESS;
	return creall(left) < creall(right) ? LESS : GREATER;
}

static bool number_truth(long double complex value)
{
	return variant(REAL_PART_TRUTH) ? creall(value) != 0 : value != 0;
}

static double complex product_in_place(double complex value, double complex operand)
{
	double real = creal(value) * creal(operand) - cimag(value) * cimag(operand);

	return __builtin_complex(real, real * cimag(operand) + cimag(value) * creal(operand));
}

/* Each datatype computes in its own precision, so that a result is rounded once. */
#define COMBINE(member) \
	(op == FI_SUM	 ? value->member + operand->member \
	 : op == FI_PROD ? value->member * operand->member \
			 : truth)

static void number_combine(enum fi_datatype datatype, enum fi_op op, union number *value,
			   const union number *operand)
{
	bool truth = op != FI_SUM && op != FI_PROD &&
		     logic(op, number_truth(number_widen(datatype, value)),
			   number_truth(number_widen(datatype, operand)));

	switch (datatype) {
	case FI_FLOAT:
		value->single = COMBINE(single);
		if (variant(SUBNORMALS_FLUSHED) && fpclassify(value->single) == FP_SUBNORMAL)
			value->single = 0;
		break;
	case FI_DOUBLE:
		value->twice = COMBINE(twice);
		break;
	case FI_LONG_DOUBLE:
		value->extended = COMBINE(extended);
		if (variant(SHORT_LONG_DOUBLE))
			value->extended = (double)value->extended;
		break;
	case FI_FLOAT_COMPLEX:
		value->single_complex = COMBINE(single_complex);
		break;
	case FI_DOUBLE_COMPLEX:
		if (variant(PRODUCT_IN_PLACE) && op == FI_PROD)
			value->twice_complex =
				product_in_place(value->twice_complex, operand->twice_complex);
		else
			value->twice_complex = COMBINE(twice_complex);
		break;
	default:
		value->extended_complex = COMBINE(extended_complex);
	}
}

static void combine(const struct header *request, void *value, const void *operand,
		    const void *compare, size_t size)
{
	enum fi_op op = request->op;
	union number left, right;

	if (datatype_is_integer(request->datatype)) {
		integer mask = op == FI_MSWAP ? integer_load(compare, size) : 0;
		integer result = integer_combine(op, integer_load(value, size),
						 integer_load(operand, size), mask);

		memcpy(value, &result, size);
		return;
	}
	memcpy(&left, value, size);
	memcpy(&right, operand, size);
	if (variant(COMPLEX_OR_AS_AND) && op == FI_LOR && datatype_is_complex(request->datatype))
		op = FI_LAND;
	number_combine(request->datatype, op, &left, &right);
	memcpy(value, &left, size);
}

static bool replaces(const struct header *request, const void *probe, const void *value,
		     size_t size)
{
	if (request->op == FI_ATOMIC_WRITE)
		return true;
	if (datatype_is_integer(request->datatype))
		return condition_holds(request->op, integer_relate(request, probe, value, size));
	return condition_holds(request->op, number_relate(request, probe, value, size));
}

bool arithmetic_update(const struct header *request, void *value, const void *operand,
		       const void *compare)
{
	size_t size = datatype_size(request->datatype);
	enum fi_op op = request->op;

	if (!size || op == FI_ATOMIC_READ)
		return false;
	if ((op >= FI_SUM && op <= FI_BXOR) || op == FI_MSWAP) {
		combine(request, value, operand, compare, size);
		return true;
	}
	if (!replaces(request, request->family == FAMILY_COMPARE ? compare : operand, value, size))
		return false;
	memcpy(value, operand, size);
	return true;
}
