/* The datatypes, and which operations each family of calls offers on them. */
#include "fabtests/mutants/provider/mutant.h"

static const size_t sizes[] = {
	[FI_INT8] = 1,
	[FI_UINT8] = 1,
	[FI_INT16] = 2,
	[FI_UINT16] = 2,
	[FI_INT32] = 4,
	[FI_UINT32] = 4,
	[FI_INT64] = 8,
	[FI_UINT64] = 8,
	[FI_INT128] = 16,
	[FI_UINT128] = 16,
	[FI_FLOAT] = sizeof(float),
	[FI_DOUBLE] = sizeof(double),
	[FI_LONG_DOUBLE] = sizeof(long double),
	[FI_FLOAT_COMPLEX] = 2 * sizeof(float),
	[FI_DOUBLE_COMPLEX] = 2 * sizeof(double),
	[FI_LONG_DOUBLE_COMPLEX] = 2 * sizeof(long double),
};

/* Zero for an unknown datatype. */
size_t datatype_size(enum fi_datatype datatype)
{
	return datatype <= FI_UINT128 ? sizes[datatype] : 0;
}

bool datatype_is_integer(enum fi_datatype datatype)
{
	return datatype <= FI_UINT64 || datatype == FI_INT128 || datatype == FI_UINT128;
}

bool datatype_is_complex(enum fi_datatype datatype)
{
	return datatype == FI_FLOAT_COMPLEX || datatype == FI_DOUBLE_COMPLEX ||
	       datatype == FI_LONG_DOUBLE_COMPLEX;
}

static bool family_has(enum family family, enum fi_op op)
{
	if (family == FAMILY_COMPARE)
		return op >= FI_CSWAP && op <= FI_MSWAP;
	return op < FI_CSWAP && (op != FI_ATOMIC_READ || family == FAMILY_FETCH);
}

static bool datatype_has(enum fi_datatype datatype, enum fi_op op)
{
	if (variant(FEW_DATATYPES))
		return datatype >= FI_INT32 && datatype <= FI_UINT64;
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return datatype_is_integer(datatype);
	if (op == FI_MIN || op == FI_MAX || op >= FI_CSWAP_LE)
		return !datatype_is_complex(datatype);
	return true;
}

int datatype_limit(enum family family, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	size_t size = datatype_size(datatype);

	if (!size || !family_has(family, op) || !datatype_has(datatype, op))
		return -FI_EOPNOTSUPP;
	if (count)
		*count = variant(SMALL_LIMITS) ? 4 : REQUEST_BYTES / size;
	return 0;
}

int datatype_query(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
		   struct fi_atomic_attr *attr, uint64_t flags)
{
	enum family family = flags & FI_FETCH_ATOMIC ? FAMILY_FETCH : FAMILY_BASE;
	int ret;

	if (flags & FI_COMPARE_ATOMIC) {
		if (family == FAMILY_FETCH)
			return -FI_EINVAL;
		family = FAMILY_COMPARE;
	}
	if (flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC))
		return -FI_EOPNOTSUPP;
	ret = datatype_limit(family, datatype, op, attr ? &attr->count : NULL);
	if (ret || !attr)
		return ret;
	attr->size = datatype_size(datatype);
	if (variant(QUERY_SIZE_HALVED) && datatype == FI_LONG_DOUBLE_COMPLEX)
		attr->size = sizeof(long double);
	return 0;
}
