/* The groups of types that the standard gives each predefined operation. */
#include "util/check_mpi/types.h"

#include <limits.h>
#include <string.h>

#define BIT(op) (1U << (op))
#define SELECTS (BIT(FI_MIN) | BIT(FI_MAX))
#define COMPUTES (BIT(FI_SUM) | BIT(FI_PROD))
#define LOGICAL (BIT(FI_LOR) | BIT(FI_LAND) | BIT(FI_LXOR) | BIT(FI_CSWAP))
#define BITWISE (BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_CSWAP))
#define REALS (SELECTS | COMPUTES)
#define INTEGERS (REALS | LOGICAL | BITWISE)

#define SIGNED(type) \
	(sizeof(type) == 8   ? FI_INT64 \
	 : sizeof(type) == 4 ? FI_INT32 \
	 : sizeof(type) == 2 ? FI_INT16 \
			     : FI_INT8)
#define UNSIGNED(type) (SIGNED(type) + 1)
#define TYPE(handle, datatype, ops) \
	{ \
		{handle, #handle}, datatype, ops \
	}
#define OP(handle) ((struct mpi_op){handle, #handle})

static struct mpi_type present[KINDS_MAX];

static void offer_type(struct offer *offer, struct mpi_type type, int datatype, uint32_t ops)
{
	struct kind *kind = &offer->kinds[offer->kind_count];
	MPI_Aint lower, extent = 0;

	if (type.handle == MPI_DATATYPE_NULL || MPI_Type_get_extent(type.handle, &lower, &extent) ||
	    (size_t)extent != value_size(datatype))
		return;
	present[offer->kind_count++] = type;
	kind->datatype = (uint32_t)datatype;
	ops |= BIT(FI_ATOMIC_READ) | BIT(FI_ATOMIC_WRITE);
	for (int op = 0; op <= FI_ATOMIC_WRITE; op++) {
		kind->limits[CALL_FETCH][op] = ops >> op & 1 ? INT_MAX : 0;
		kind->limits[CALL_PLAIN][op] =
			op == FI_ATOMIC_READ ? 0 : kind->limits[CALL_FETCH][op];
	}
	kind->limits[CALL_COMPARE][FI_CSWAP] = ops >> FI_CSWAP & 1;
}

static bool is_padded(int datatype)
{
	const struct value_type *type = &value_types[datatype];

	return type->family == FAMILY_PAIR && value_size(type->parts[0]) != sizeof(int);
}

void types_make_offer(struct offer *offer, bool has_padding)
{
	/* clang-format off */
	const struct {
		struct mpi_type type;
		int datatype;
		uint32_t ops;
	} table[] = {
		TYPE(MPI_UINT64_T, FI_UINT64, INTEGERS), TYPE(MPI_INT64_T, FI_INT64, INTEGERS),
		TYPE(MPI_UINT32_T, FI_UINT32, INTEGERS), TYPE(MPI_INT32_T, FI_INT32, INTEGERS),
		TYPE(MPI_UINT16_T, FI_UINT16, INTEGERS), TYPE(MPI_INT16_T, FI_INT16, INTEGERS),
		TYPE(MPI_UINT8_T, FI_UINT8, INTEGERS), TYPE(MPI_INT8_T, FI_INT8, INTEGERS),
		TYPE(MPI_FLOAT, FI_FLOAT, REALS), TYPE(MPI_DOUBLE, FI_DOUBLE, REALS),
		TYPE(MPI_LONG_DOUBLE, FI_LONG_DOUBLE, REALS),
		TYPE(MPI_C_FLOAT_COMPLEX, FI_FLOAT_COMPLEX, COMPUTES),
		TYPE(MPI_C_DOUBLE_COMPLEX, FI_DOUBLE_COMPLEX, COMPUTES),
		TYPE(MPI_C_LONG_DOUBLE_COMPLEX, FI_LONG_DOUBLE_COMPLEX, COMPUTES),
		TYPE(MPI_SIGNED_CHAR, FI_INT8, INTEGERS), TYPE(MPI_UNSIGNED_CHAR, FI_UINT8, INTEGERS),
		TYPE(MPI_SHORT, SIGNED(short), INTEGERS), TYPE(MPI_UNSIGNED_SHORT, UNSIGNED(short), INTEGERS),
		TYPE(MPI_INT, SIGNED(int), INTEGERS), TYPE(MPI_UNSIGNED, UNSIGNED(int), INTEGERS),
		TYPE(MPI_LONG, SIGNED(long), INTEGERS), TYPE(MPI_UNSIGNED_LONG, UNSIGNED(long), INTEGERS),
		TYPE(MPI_LONG_LONG_INT, FI_INT64, INTEGERS), TYPE(MPI_UNSIGNED_LONG_LONG, FI_UINT64, INTEGERS),
		TYPE(MPI_AINT, SIGNED(MPI_Aint), REALS | BITWISE), TYPE(MPI_OFFSET, SIGNED(MPI_Offset), REALS | BITWISE),
		TYPE(MPI_COUNT, SIGNED(MPI_Count), REALS | BITWISE),
		TYPE(MPI_C_BOOL, VALUE_BOOL, LOGICAL), TYPE(MPI_BYTE, FI_UINT8, BITWISE),
		TYPE(MPI_SHORT_INT, VALUE_SHORT_INT, SELECTS), TYPE(MPI_2INT, VALUE_2INT, SELECTS),
		TYPE(MPI_LONG_INT, VALUE_LONG_INT, SELECTS), TYPE(MPI_FLOAT_INT, VALUE_FLOAT_INT, SELECTS),
		TYPE(MPI_DOUBLE_INT, VALUE_DOUBLE_INT, SELECTS), TYPE(MPI_LONG_DOUBLE_INT, VALUE_LONG_DOUBLE_INT, SELECTS),
		TYPE(MPI_INTEGER, FI_INT32, REALS | BITWISE), TYPE(MPI_REAL, FI_FLOAT, REALS),
		TYPE(MPI_DOUBLE_PRECISION, FI_DOUBLE, REALS), TYPE(MPI_DOUBLE_COMPLEX, FI_DOUBLE_COMPLEX, COMPUTES),
	};
	/* clang-format on */

	memset(offer, 0, sizeof(*offer));
	for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++)
		if (is_padded(table[i].datatype) == has_padding)
			offer_type(offer, table[i].type, table[i].datatype, table[i].ops);
}

struct mpi_type types_of_kind(uint32_t kind)
{
	return present[kind];
}

struct mpi_op types_op(int datatype, int op)
{
	const struct mpi_op ops[] = {
		[FI_MIN] = OP(MPI_MIN),		  [FI_MAX] = OP(MPI_MAX),
		[FI_SUM] = OP(MPI_SUM),		  [FI_PROD] = OP(MPI_PROD),
		[FI_LOR] = OP(MPI_LOR),		  [FI_LAND] = OP(MPI_LAND),
		[FI_BOR] = OP(MPI_BOR),		  [FI_BAND] = OP(MPI_BAND),
		[FI_LXOR] = OP(MPI_LXOR),	  [FI_BXOR] = OP(MPI_BXOR),
		[FI_ATOMIC_READ] = OP(MPI_NO_OP), [FI_ATOMIC_WRITE] = OP(MPI_REPLACE),
		[FI_CSWAP] = OP(MPI_OP_NULL),
	};

	if (value_types[datatype].family == FAMILY_PAIR && op <= FI_MAX)
		return op == FI_MIN ? OP(MPI_MINLOC) : OP(MPI_MAXLOC);
	return ops[op];
}
