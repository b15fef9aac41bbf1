/* Sizes come from the library, since those of Fortran's types depend on how it was built. */
#include "util/mpi/data/element.h"

#include <float.h>
#include <limits.h>

#include "util/mpi/abi/error.h"

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#else
typedef __float128 binary128;
#endif

#define BIT(op) (1U << OP_##op)
#define MOVES (BIT(REPLACE) | BIT(NO_OP))
#define LOGICAL_OPS (MOVES | BIT(LAND) | BIT(LOR) | BIT(LXOR))
#define COMPLEX_OPS (MOVES | BIT(SUM) | BIT(PROD))
#define REAL_OPS (COMPLEX_OPS | BIT(MAX) | BIT(MIN))
#define INTEGER_OPS (REAL_OPS | BIT(LAND) | BIT(LOR) | BIT(LXOR) | BIT(BAND) | BIT(BOR) | BIT(BXOR))
#define PAIR_OPS (MOVES | BIT(MAXLOC) | BIT(MINLOC))
#define FAMILY_ROW(name, family) FAMILY_##family,

struct element elements[ELEMENT_SLOTS];
static size_t element_count;

static const uint16_t ops_of[] = {
	[FAMILY_FOREIGN] = INTEGER_OPS | BIT(MAXLOC) | BIT(MINLOC),
	[FAMILY_CHAR] = INTEGER_OPS,
	[FAMILY_SIGNED] = INTEGER_OPS,
	[FAMILY_UNSIGNED] = INTEGER_OPS,
	[FAMILY_BOOL] = LOGICAL_OPS,
	[FAMILY_LOGICAL] = LOGICAL_OPS,
	[FAMILY_REAL] = REAL_OPS,
	[FAMILY_COMPLEX] = COMPLEX_OPS,
	[FAMILY_C_REAL] = REAL_OPS,
	[FAMILY_C_COMPLEX] = COMPLEX_OPS,
	[FAMILY_PAIR] = PAIR_OPS,
};

static unsigned int integer_of(bool is_signed, int size)
{
	static const uint8_t types[2][4] = {{FI_UINT8, FI_UINT16, FI_UINT32, FI_UINT64},
					    {FI_INT8, FI_INT16, FI_INT32, FI_INT64}};

	return size > 0 && size <= 8 ? types[is_signed][__builtin_ctz((unsigned int)size)]
				     : NO_DATATYPE;
}

static unsigned int datatype_of(enum family family, int size)
{
	switch (family) {
	case FAMILY_CHAR:
		return integer_of(CHAR_MIN < 0, size);
	case FAMILY_SIGNED:
	case FAMILY_UNSIGNED:
	case FAMILY_BOOL:
		return integer_of(family == FAMILY_SIGNED, size);
	case FAMILY_REAL:
		return size == 4 ? FI_FLOAT : size == 8 ? FI_DOUBLE : NO_DATATYPE;
	case FAMILY_COMPLEX:
		return size == 8 ? FI_FLOAT_COMPLEX : size == 16 ? FI_DOUBLE_COMPLEX : NO_DATATYPE;
	case FAMILY_C_REAL:
		return FI_LONG_DOUBLE;
	case FAMILY_C_COMPLEX:
		return FI_LONG_DOUBLE_COMPLEX;
	default:
		return NO_DATATYPE;
	}
}

static int add(handle_t type, enum family family, const struct element **added)
{
	struct element *element = element_slot(type);
	int64_t low, extent, span;
	int size;

	if (element_count == ELEMENT_SLOTS - 1)
		return FAIL(TYPE, "more than %d predefined datatypes are in use",
			    ELEMENT_SLOTS - 1);
	mpi.Type_size(type, &size);
	mpi.Type_get_extent(type, &low, &extent);
	mpi.Type_get_true_extent(type, &low, &span);
	*element = (struct element){.handle = type,
				    .size = (uint8_t)size,
				    .span = (uint8_t)span,
				    .extent = (uint8_t)extent,
				    .family = (uint8_t)family,
				    .datatype = (uint8_t)datatype_of(family, size),
				    .ops = ops_of[family]};
	element_count++;
	*added = element;
	return 0;
}

int element_add_named(handle_t type, const struct element **element)
{
	static const uint8_t families[TYPE_END + 1] = {ABI_DATATYPES(FAMILY_ROW) FAMILY_FOREIGN};
	size_t index = 0;

	while (index < TYPE_END && mpi.datatypes[index] != type)
		index++;
	return add(type, families[index], element);
}

int element_add_f90(handle_t type, int combiner, int precision, const struct element **element)
{
	bool is_complex = combiner == MPI(COMBINER_F90_COMPLEX);
	int size;

	if (combiner == MPI(COMBINER_F90_INTEGER))
		return add(type, FAMILY_SIGNED, element);
	mpi.Type_size(type, &size);
	if ((size_t)size == sizeof(long double) << is_complex && precision <= LDBL_DIG)
		return add(type, is_complex ? FAMILY_C_COMPLEX : FAMILY_C_REAL, element);
	return add(type, is_complex ? FAMILY_COMPLEX : FAMILY_REAL, element);
}

static void reduce_quads(enum op op, const binary128 *operands, binary128 *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (op == OP_SUM)
			values[i] += operands[i];
		else if (op == OP_PROD)
			values[i] *= operands[i];
		else if (op == OP_MAX ? operands[i] > values[i] : operands[i] < values[i])
			values[i] = operands[i];
	}
}

static void multiply_complex_quads(const binary128 *operands, binary128 *values, size_t count)
{
	for (size_t i = 0; i < 2 * count; i += 2) {
		binary128 real = values[i] * operands[i] - values[i + 1] * operands[i + 1];

		values[i + 1] = values[i] * operands[i + 1] + values[i + 1] * operands[i];
		values[i] = real;
	}
}

/* Some libraries would take a quad for a long double. */
int element_reduce(const struct element *element, enum op op, const void *operands, void *values,
		   size_t count)
{
	bool is_quad = element->family == FAMILY_REAL && element->size == sizeof(binary128);
	bool is_quad_pair =
		element->family == FAMILY_COMPLEX && element->size == 2 * sizeof(binary128);

	if (op == OP_REPLACE)
		memcpy(values, operands, count * element->extent);
	else if (is_quad_pair && op == OP_PROD)
		multiply_complex_quads(operands, values, count);
	else if (is_quad || is_quad_pair)
		reduce_quads(op, operands, values, count << is_quad_pair);
	else if (count > INT_MAX)
		return FAIL(COUNT, "an accumulate of this datatype can have at most %d elements",
			    INT_MAX);
	else if (mpi.Reduce_local(operands, values, (int)count, element->handle, mpi.ops[op]))
		return FAIL(OP, "the MPI library has no such operation on this datatype");
	return 0;
}
