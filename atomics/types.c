/* The table of datatypes, generated from the lists in types.h. */
#include "atomics/types.h"

#define IS_INTEGER true
#define IS_REAL false
#define IS_COMPLEX false

#define OP_BIT(type, number, name) | (1U << (number))
#define DATATYPE(number, name, ctype, family) \
	[number] = {#name, sizeof(ctype), IS_##family, \
		    (1U << FI_ATOMIC_READ) RT_##family##_OPS(OP_BIT, name)},

const struct rt_datatype rt_datatypes[RT_DATATYPE_COUNT] = {RT_DATATYPES(DATATYPE)};
