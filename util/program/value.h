/* One element's value: libfabric's datatypes and those that only MPI has. */
#ifndef UTIL_PROGRAM_VALUE_H
#define UTIL_PROGRAM_VALUE_H

#include "util/common/reference.h"

/* On a pair, FI_MIN and FI_MAX stand for MPI_MINLOC and MPI_MAXLOC. */
enum {
	VALUE_BOOL = REFERENCE_DATATYPES,
	VALUE_SHORT_INT,
	VALUE_2INT,
	VALUE_LONG_INT,
	VALUE_FLOAT_INT,
	VALUE_DOUBLE_INT,
	VALUE_LONG_DOUBLE_INT,
	VALUE_DATATYPES,
	VALUE_SIZE_MAX = REFERENCE_SIZE_MAX,
};

enum {
	/* Of x87's long double. The rest is padding. */
	EXTENDED_BYTES = 10
};

enum value_family {
	FAMILY_INTEGER,
	FAMILY_BOOL,
	FAMILY_REAL,
	/* Narrower than a float. C has no type for these, and libfabric no rule for their edges. */
	FAMILY_SMALL_REAL,
	FAMILY_COMPLEX,
	FAMILY_PAIR,
};

/* An element is one part, or two. */
struct value_type {
	const char *name;
	const char *c_name;
	enum value_family family;
	uint8_t size;
	uint8_t alignment;
	uint8_t parts[2];
	/* 0 if there is no second part. */
	uint8_t second_offset;
};

extern const struct value_type value_types[VALUE_DATATYPES];

static inline size_t value_size(int datatype)
{
	return value_types[datatype].size;
}

static inline bool value_part_is_integer(int part)
{
	return value_types[part].family == FAMILY_INTEGER;
}

/* As reference_apply and reference_same. */
void value_apply(int datatype, int op, void *target, const void *operand, const void *compare);
bool value_same(int datatype, const void *first, const void *second);

/* Values that are equal, or both NaN, have one hash. */
uint64_t value_hash(int datatype, const void *value, uint64_t salt);

struct value_text {
	char words[112];
};

struct value_text value_describe(int datatype, const void *value);

#endif
