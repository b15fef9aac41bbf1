/*
 * All that differs between the binary interfaces of MPI libraries. The layer includes no mpi.h:
 * each interface is a table, which fabtests/layer/abi.c checks against the real headers.
 */
#ifndef UTIL_MPI_ABI_ABI_H
#define UTIL_MPI_ABI_ABI_H

#include <stddef.h>
#include <stdint.h>

/*
 * A handle is an int or a pointer, and either is passed in one 64-bit register or stack slot. The
 * upper half of an int's is then garbage, and one in memory has only `handle_size` bytes.
 */
typedef uintptr_t handle_t;

_Static_assert(sizeof(handle_t) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	       "an int handle is the start of a handle_t");

/* clang-format off */
/* Each list has MPI's names, less their prefix. */
#define ABI_CONSTANTS(X) \
	X(PROC_NULL) X(UNDEFINED) X(THREAD_MULTIPLE) X(LOCK_EXCLUSIVE) X(LOCK_SHARED) \
	X(MODE_NOCHECK) X(MODE_NOSTORE) X(MODE_NOPUT) X(MODE_NOPRECEDE) X(MODE_NOSUCCEED) \
	X(WIN_BASE) X(WIN_SIZE) X(WIN_DISP_UNIT) X(WIN_CREATE_FLAVOR) X(WIN_MODEL) \
	X(WIN_FLAVOR_CREATE) X(WIN_FLAVOR_ALLOCATE) X(WIN_FLAVOR_DYNAMIC) X(WIN_UNIFIED) \
	X(ORDER_C) X(DISTRIBUTE_BLOCK) X(DISTRIBUTE_CYCLIC) X(DISTRIBUTE_DFLT_DARG) \
	X(COMBINER_NAMED) X(COMBINER_DUP) X(COMBINER_CONTIGUOUS) X(COMBINER_VECTOR) \
	X(COMBINER_HVECTOR) X(COMBINER_INDEXED) X(COMBINER_HINDEXED) X(COMBINER_INDEXED_BLOCK) \
	X(COMBINER_HINDEXED_BLOCK) X(COMBINER_STRUCT) X(COMBINER_SUBARRAY) X(COMBINER_DARRAY) \
	X(COMBINER_F90_REAL) X(COMBINER_F90_COMPLEX) X(COMBINER_F90_INTEGER) X(COMBINER_RESIZED) \
	X(ERR_BUFFER) X(ERR_COUNT) X(ERR_TYPE) X(ERR_RANK) X(ERR_GROUP) X(ERR_OP) X(ERR_ARG) \
	X(ERR_TRUNCATE) X(ERR_OTHER) X(ERR_NO_MEM) X(ERR_BASE) X(ERR_LOCKTYPE) X(ERR_RMA_SYNC) \
	X(ERR_SIZE) X(ERR_DISP) X(ERR_ASSERT) X(ERR_RMA_RANGE) X(ERR_RMA_ATTACH) \
	X(ERR_RMA_FLAVOR)

#define ABI_HANDLES(X) \
	X(COMM_WORLD) X(COMM_SELF) X(COMM_NULL) X(GROUP_NULL) X(INFO_NULL) X(DATATYPE_NULL) \
	X(REQUEST_NULL) X(ERRORS_ARE_FATAL)

/* The most used come first. */
#define ABI_OPS(X) \
	X(SUM) X(REPLACE) X(NO_OP) X(MAX) X(MIN) X(PROD) X(BAND) X(BOR) X(BXOR) X(LAND) X(LOR) \
	X(LXOR) X(MAXLOC) X(MINLOC)

/* With each one's family. Any other predefined datatype is FOREIGN. */
#define ABI_DATATYPES(X) \
	X(CHAR, CHAR) X(SIGNED_CHAR, SIGNED) X(UNSIGNED_CHAR, UNSIGNED) X(BYTE, UNSIGNED) \
	X(WCHAR, SIGNED) X(SHORT, SIGNED) X(UNSIGNED_SHORT, UNSIGNED) X(INT, SIGNED) \
	X(UNSIGNED, UNSIGNED) X(LONG, SIGNED) X(UNSIGNED_LONG, UNSIGNED) \
	X(LONG_LONG_INT, SIGNED) X(UNSIGNED_LONG_LONG, UNSIGNED) X(INT8_T, SIGNED) \
	X(INT16_T, SIGNED) X(INT32_T, SIGNED) X(INT64_T, SIGNED) X(UINT8_T, UNSIGNED) \
	X(UINT16_T, UNSIGNED) X(UINT32_T, UNSIGNED) X(UINT64_T, UNSIGNED) X(AINT, SIGNED) \
	X(OFFSET, SIGNED) X(COUNT, SIGNED) X(PACKED, UNSIGNED) X(FLOAT, REAL) X(DOUBLE, REAL) \
	X(LONG_DOUBLE, C_REAL) X(C_BOOL, BOOL) X(CXX_BOOL, BOOL) X(C_FLOAT_COMPLEX, COMPLEX) \
	X(C_DOUBLE_COMPLEX, COMPLEX) X(C_LONG_DOUBLE_COMPLEX, C_COMPLEX) \
	X(CXX_FLOAT_COMPLEX, COMPLEX) X(CXX_DOUBLE_COMPLEX, COMPLEX) \
	X(CXX_LONG_DOUBLE_COMPLEX, C_COMPLEX) X(CHARACTER, UNSIGNED) X(INTEGER, SIGNED) \
	X(INTEGER1, SIGNED) X(INTEGER2, SIGNED) X(INTEGER4, SIGNED) X(INTEGER8, SIGNED) \
	X(REAL, REAL) X(DOUBLE_PRECISION, REAL) X(REAL4, REAL) X(REAL8, REAL) X(REAL16, REAL) \
	X(COMPLEX, COMPLEX) X(DOUBLE_COMPLEX, COMPLEX) X(COMPLEX8, COMPLEX) \
	X(COMPLEX16, COMPLEX) X(COMPLEX32, COMPLEX) X(LOGICAL, LOGICAL) X(FLOAT_INT, PAIR) \
	X(DOUBLE_INT, PAIR) X(LONG_INT, PAIR) X(2INT, PAIR) X(SHORT_INT, PAIR) \
	X(LONG_DOUBLE_INT, PAIR) X(2REAL, PAIR) X(2DOUBLE_PRECISION, PAIR) X(2INTEGER, PAIR)
/* clang-format on */

#define ABI_OP_INDEX(name) OP_##name,
#define ABI_DATATYPE_INDEX(name, family) TYPE_##name,
#define ABI_HANDLE_INDEX(name) HANDLE_##name,

enum op {
	ABI_OPS(ABI_OP_INDEX) OP_END
};
enum predefined {
	ABI_DATATYPES(ABI_DATATYPE_INDEX) TYPE_END
};
enum named_handle {
	ABI_HANDLES(ABI_HANDLE_INDEX) HANDLE_END
};

#define ABI_CONSTANT_FIELD(name) int name;

struct abi_constants {
	ABI_CONSTANTS(ABI_CONSTANT_FIELD)
};

/* A constant, or the address of one of the library's objects. */
struct abi_handle {
	handle_t value;
	const char *symbol;
};

struct abi {
	size_t handle_size;
	/* What Fortran adds to the key of a predefined attribute. */
	int fortran_key_offset;
	/* The function that turns a window's Fortran handle into C's, or NULL if they are equal. */
	const char *window_from_fortran;
	struct abi_constants constants;
	struct abi_handle handles[HANDLE_END];
	struct abi_handle ops[OP_END];
	struct abi_handle datatypes[TYPE_END];
};

enum {
	/* What an MPIX_Async_poll_function returns. */
	MPICH_ASYNC_GOES_ON = 0,
	MPICH_ASYNC_IS_DONE = 1,
	MPICH_NULL_STREAM = 0x3c000000,
};

extern const struct abi abi_mpich, abi_open_mpi, abi_standard;

#endif
