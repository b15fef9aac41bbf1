/* MPI's predefined datatypes and operations in libfabric's terms. Called under the layer's lock. */
#ifndef UTIL_MPI_DATA_ELEMENT_H
#define UTIL_MPI_DATA_ELEMENT_H

#include <rdma/fi_domain.h>

#include "util/mpi/abi/library.h"

enum family {
	/* Only the MPI library knows what its operations do. */
	FAMILY_FOREIGN,
	FAMILY_CHAR,
	FAMILY_SIGNED,
	FAMILY_UNSIGNED,
	FAMILY_BOOL,
	/* Fortran's .true. need not be 1. */
	FAMILY_LOGICAL,
	/* IEEE formats, of quadruple precision too. */
	FAMILY_REAL,
	FAMILY_COMPLEX,
	/* long double, whatever that is here. */
	FAMILY_C_REAL,
	FAMILY_C_COMPLEX,
	FAMILY_PAIR,
};

enum {
	/* In place of an fi_datatype. No set of datatypes has this bit. */
	NO_DATATYPE = 31,
	ELEMENT_SLOTS = 256,
};

struct element {
	handle_t handle;
	/* Bytes of data, from its first to its last byte, and from one element to the next. */
	uint8_t size;
	uint8_t span;
	uint8_t extent;
	uint8_t family;
	uint8_t datatype;
	/* A bit for each enum op that it takes. */
	uint16_t ops;
};

/* Those that have been met, by open addressing. */
extern struct element elements[ELEMENT_SLOTS];

/* Returns its slot, or the empty one in which it belongs. */
static inline struct element *element_slot(handle_t type)
{
	size_t slot = type * UINT64_C(0x9e3779b97f4a7c15) >> 56;

	while (elements[slot].handle != type && elements[slot].handle)
		slot = (slot + 1) % ELEMENT_SLOTS;
	return &elements[slot];
}

/* NULL for a derived datatype, and for a predefined one until it is added. */
static inline const struct element *element_find(handle_t type)
{
	const struct element *element = element_slot(type);

	return element->handle ? element : NULL;
}

int element_add_named(handle_t type, const struct element **element);

/* For MPI_Type_create_f90_real and its kin. `precision` is in decimal digits. */
int element_add_f90(handle_t type, int combiner, int precision, const struct element **element);

/* OP_END if it is not predefined. */
static inline enum op op_find(handle_t handle)
{
	enum op op = 0;

	while (op < OP_END && mpi.ops[op] != handle)
		op++;
	return op;
}

static inline bool element_takes(const struct element *element, enum op op)
{
	return element->ops >> op & 1;
}

/* For an operation that an element with an fi_datatype takes. */
static inline enum fi_op op_in_fabric(enum op op)
{
	static const uint8_t ops[OP_END] = {
		[OP_SUM] = FI_SUM,	     [OP_REPLACE] = FI_ATOMIC_WRITE,
		[OP_NO_OP] = FI_ATOMIC_READ, [OP_MAX] = FI_MAX,
		[OP_MIN] = FI_MIN,	     [OP_PROD] = FI_PROD,
		[OP_BAND] = FI_BAND,	     [OP_BOR] = FI_BOR,
		[OP_BXOR] = FI_BXOR,	     [OP_LAND] = FI_LAND,
		[OP_LOR] = FI_LOR,	     [OP_LXOR] = FI_LXOR,
	};

	return ops[op];
}

/* Applies an operation that it takes to arrays, in the caller's own memory. */
int element_reduce(const struct element *element, enum op op, const void *operands, void *values,
		   size_t count);

#endif
