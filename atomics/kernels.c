/* One set of kernels. The Makefile compiles this file once for each instruction set. */
#include "atomics/kernels.h"
#include "atomics/element.h"

#ifndef RT_KERNEL_SET
#define RT_KERNEL_SET portable
#endif

#define KERNEL(type, number, op) \
	static void type##_##op(void *restrict target, const void *restrict operand, \
				const void *restrict compare, size_t count) \
	{ \
		rt_##type##_cell *targets = target; \
		const rt_##type##_cell *operands = operand; \
		const rt_##type##_cell *compares = rt_op_compares(number) ? compare : operand; \
\
		for (size_t i = 0; i < count; i++) { \
			rt_##type##_cell t = targets[i], b = operands[i], c = compares[i]; \
\
			(void)t, (void)c; \
			targets[i] = RT_ELEMENT(type, op, t, b, c); \
		} \
	}
#define KERNELS(number, name, ctype, family) \
	typedef ctype rt_##name##_cell __attribute__((aligned(1), may_alias)); \
	RT_##family##_OPS(KERNEL, name)

RT_DATATYPES(KERNELS)

#define ENTRY(type, number, op) [number] = type##_##op,
#define ROW(number, name, ctype, family) [number] = {RT_##family##_OPS(ENTRY, name)},
#define NAMED_SET(set) \
	const struct rt_kernel_set rt_kernels_##set = {NAME(set), {RT_DATATYPES(ROW)}}
#define SET(set) NAMED_SET(set)

/* Every aarch64 processor has NEON, so there the portable set is built with it. */
#ifdef __aarch64__
#define NAME(set) "neon"
#else
#define NAME(set) #set
#endif

SET(RT_KERNEL_SET);
