/* What each operation does to one element, as fi_atomic(3) defines it. */
#ifndef RT_ATOMICS_ELEMENT_H
#define RT_ATOMICS_ELEMENT_H

#include "atomics/small_float.h"
#include "atomics/types.h"

/* For each datatype: the value of a cell in memory, and the cell that holds a value. */
#define RT_NATIVE_CELL(number, name, ctype, family) \
	RT_PORTABLE ctype rt_##name##_value(ctype cell) \
	{ \
		return cell; \
	} \
	RT_PORTABLE ctype rt_##name##_store(ctype value) \
	{ \
		return value; \
	}

#define RT_SMALL_FLOAT_CELL(number, name, ctype, family) \
	RT_PORTABLE double rt_##name##_value(ctype cell) \
	{ \
		return rt_float_decode(RT_FORMAT_##name, cell); \
	} \
	RT_PORTABLE ctype rt_##name##_store(double value) \
	{ \
		return (ctype)rt_float_encode(RT_FORMAT_##name, value); \
	}

RT_COMMON_DATATYPES(RT_NATIVE_CELL)
RT_SMALL_FLOAT_DATATYPES(RT_SMALL_FLOAT_CELL)
#ifndef __cplusplus
RT_LONG_DOUBLE_DATATYPES(RT_NATIVE_CELL)
#endif

/*
 * The new cell, from the target t, the operand b and the compare value c. V and S are the
 * datatype's value and store functions. Integers wrap, so build with -fwrapv.
 */
#define RT_ELEMENT_sum(V, S, t, b, c) S(V(t) + V(b))
#define RT_ELEMENT_diff(V, S, t, b, c) S(V(t) - V(b))
#define RT_ELEMENT_prod(V, S, t, b, c) S(V(t) * V(b))
#define RT_ELEMENT_lor(V, S, t, b, c) S(V(t) != 0 || V(b) != 0)
#define RT_ELEMENT_land(V, S, t, b, c) S(V(t) != 0 && V(b) != 0)
#define RT_ELEMENT_lxor(V, S, t, b, c) S((V(t) != 0) != (V(b) != 0))
#define RT_ELEMENT_write(V, S, t, b, c) (b)
#define RT_ELEMENT_min(V, S, t, b, c) (V(b) < V(t) ? (b) : (t))
#define RT_ELEMENT_max(V, S, t, b, c) (V(b) > V(t) ? (b) : (t))
#define RT_ELEMENT_bor(V, S, t, b, c) ((t) | (b))
#define RT_ELEMENT_band(V, S, t, b, c) ((t) & (b))
#define RT_ELEMENT_bxor(V, S, t, b, c) ((t) ^ (b))
#define RT_ELEMENT_cswap(V, S, t, b, c) (V(c) == V(t) ? (b) : (t))
#define RT_ELEMENT_cswap_ne(V, S, t, b, c) (V(c) != V(t) ? (b) : (t))
#define RT_ELEMENT_cswap_le(V, S, t, b, c) (V(c) <= V(t) ? (b) : (t))
#define RT_ELEMENT_cswap_lt(V, S, t, b, c) (V(c) < V(t) ? (b) : (t))
#define RT_ELEMENT_cswap_ge(V, S, t, b, c) (V(c) >= V(t) ? (b) : (t))
#define RT_ELEMENT_cswap_gt(V, S, t, b, c) (V(c) > V(t) ? (b) : (t))
#define RT_ELEMENT_mswap(V, S, t, b, c) (((b) & (c)) | ((t) & ~(c)))

#define RT_ELEMENT(type, op, t, b, c) RT_ELEMENT_##op(rt_##type##_value, rt_##type##_store, t, b, c)

#endif
