/* What fi_atomic(3) says each operation does, written plainly and apart from any provider. */
#ifndef UTIL_COMMON_REFERENCE_H
#define UTIL_COMMON_REFERENCE_H

#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers of libfabric 2.x, whose names older headers lack. */
enum {
	REFERENCE_FLOAT16 = 16,
	REFERENCE_BFLOAT16 = 17,
	REFERENCE_FLOAT8_E4M3 = 18,
	REFERENCE_FLOAT8_E5M2 = 19,
	REFERENCE_DATATYPES = 20,
	REFERENCE_DIFF = 19,
	REFERENCE_OPS = 20,
	REFERENCE_SIZE_MAX = 32,
};

enum call_class {
	CALL_PLAIN,
	CALL_FETCH,
	CALL_COMPARE,
	CALL_CLASSES,
};

size_t reference_size(int datatype);
const char *reference_datatype_name(int datatype);
const char *reference_op_name(int op);
const char *reference_call_name(enum call_class call);

/* Whether the manual defines this operation for this datatype and class of call. */
bool reference_defines(enum call_class call, int datatype, int op);

/* To and from a real floating datatype. */
long double reference_unpack(int datatype, const void *bytes);
void reference_pack(int datatype, void *bytes, long double value);

/* Updates one element. Nothing needs alignment. */
void reference_apply(int datatype, int op, void *target, const void *operand, const void *compare);

/* Equality of two results: padding is ignored, the signs of zeros are not, and NaN equals NaN. */
bool reference_same(int datatype, const void *first, const void *second);

/*
 * Fills three arrays with finite values whose bytes are asymmetric. Some are zero, and some
 * compare values equal their targets, so that every operation takes each of its branches.
 */
void reference_fill(int datatype, size_t count, uint64_t *seed, void *targets, void *operands,
		    void *compares);

/* Shortens filled complex values so that their products are exact, fused or not. */
void reference_coarsen(int datatype, size_t count, void *values);

#endif
