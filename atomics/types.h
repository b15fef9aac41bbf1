/* The datatypes and operations, and which pairs of them exist. */
#ifndef RT_ATOMICS_TYPES_H
#define RT_ATOMICS_TYPES_H

#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "atomics/portable.h"

/* libfabric 2.x appends these to its enums; older headers lack the names. */
enum {
	RT_FLOAT16 = 16,
	RT_BFLOAT16 = 17,
	RT_FLOAT8_E4M3 = 18,
	RT_FLOAT8_E5M2 = 19,
	RT_DATATYPE_COUNT = 20,
};

enum {
	RT_DIFF = 19,
	RT_OP_COUNT = 20,
};

/* X(number, name, C type in memory, family) */
#define RT_COMMON_DATATYPES(X) \
	X(FI_INT8, int8, int8_t, INTEGER) \
	X(FI_UINT8, uint8, uint8_t, INTEGER) \
	X(FI_INT16, int16, int16_t, INTEGER) \
	X(FI_UINT16, uint16, uint16_t, INTEGER) \
	X(FI_INT32, int32, int32_t, INTEGER) \
	X(FI_UINT32, uint32, uint32_t, INTEGER) \
	X(FI_INT64, int64, int64_t, INTEGER) \
	X(FI_UINT64, uint64, uint64_t, INTEGER) \
	X(FI_INT128, int128, __int128, INTEGER) \
	X(FI_UINT128, uint128, unsigned __int128, INTEGER) \
	X(FI_FLOAT, float, float, REAL) \
	X(FI_DOUBLE, double, double, REAL) \
	X(FI_FLOAT_COMPLEX, float_complex, RT_COMPLEX(float), COMPLEX) \
	X(FI_DOUBLE_COMPLEX, double_complex, RT_COMPLEX(double), COMPLEX)

#define RT_LONG_DOUBLE_DATATYPES(X) \
	X(FI_LONG_DOUBLE, long_double, long double, REAL) \
	X(FI_LONG_DOUBLE_COMPLEX, long_double_complex, RT_COMPLEX(long double), COMPLEX)

#define RT_SMALL_FLOAT_DATATYPES(X) \
	X(RT_FLOAT16, float16, uint16_t, REAL) \
	X(RT_BFLOAT16, bfloat16, uint16_t, REAL) \
	X(RT_FLOAT8_E4M3, float8_e4m3, uint8_t, REAL) \
	X(RT_FLOAT8_E5M2, float8_e5m2, uint8_t, REAL)

#define RT_GPU_DATATYPES(X) RT_COMMON_DATATYPES(X) RT_SMALL_FLOAT_DATATYPES(X)
#define RT_DATATYPES(X) RT_GPU_DATATYPES(X) RT_LONG_DOUBLE_DATATYPES(X)

/*
 * X(datatype name, number, name): the operations that write, by family. Each family has those of
 * the one before. FI_ATOMIC_READ exists for every datatype and needs no kernel.
 */
#define RT_COMPLEX_OPS(X, type) \
	X(type, FI_SUM, sum) \
	X(type, RT_DIFF, diff) \
	X(type, FI_PROD, prod) \
	X(type, FI_LOR, lor) \
	X(type, FI_LAND, land) \
	X(type, FI_LXOR, lxor) \
	X(type, FI_ATOMIC_WRITE, write) \
	X(type, FI_CSWAP, cswap) \
	X(type, FI_CSWAP_NE, cswap_ne)

#define RT_REAL_OPS(X, type) \
	RT_COMPLEX_OPS(X, type) \
	X(type, FI_MIN, min) \
	X(type, FI_MAX, max) \
	X(type, FI_CSWAP_LE, cswap_le) \
	X(type, FI_CSWAP_LT, cswap_lt) \
	X(type, FI_CSWAP_GE, cswap_ge) \
	X(type, FI_CSWAP_GT, cswap_gt)

#define RT_INTEGER_OPS(X, type) \
	RT_REAL_OPS(X, type) \
	X(type, FI_BOR, bor) \
	X(type, FI_BAND, band) \
	X(type, FI_BXOR, bxor) \
	X(type, FI_MSWAP, mswap)

/* The three families of calls: fi_atomic, fi_fetch_atomic and fi_compare_atomic. */
enum rt_call {
	RT_CALL_PLAIN,
	RT_CALL_FETCH,
	RT_CALL_COMPARE,
	RT_CALL_COUNT,
};

struct rt_datatype {
	const char *name;
	/* A power of two. */
	uint8_t size;
	bool integer;
	/* One bit for each operation that exists. */
	uint32_t ops;
};

extern const struct rt_datatype rt_datatypes[RT_DATATYPE_COUNT];

RT_PORTABLE bool rt_op_compares(unsigned int op)
{
	return op >= FI_CSWAP && op <= FI_MSWAP;
}

/* Accepts any numbers, such as those from the wire. */
static inline bool rt_pair_valid(enum rt_call call, unsigned int datatype, unsigned int op)
{
	if (datatype >= RT_DATATYPE_COUNT || op >= RT_OP_COUNT)
		return false;
	if (!(rt_datatypes[datatype].ops & (1U << op)))
		return false;
	if (op == FI_ATOMIC_READ)
		return call == RT_CALL_FETCH;
	return rt_op_compares(op) == (call == RT_CALL_COMPARE);
}

static inline bool rt_datatype_is_long_double(unsigned int datatype)
{
	return datatype == FI_LONG_DOUBLE || datatype == FI_LONG_DOUBLE_COMPLEX;
}

#endif
