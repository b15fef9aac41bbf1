/* Loops that apply one operation to many elements. They are not atomic by themselves. */
#ifndef RT_ATOMICS_KERNELS_H
#define RT_ATOMICS_KERNELS_H

#include "atomics/types.h"

/* The buffers need no alignment and must not overlap. Only comparing operations read `compare`. */
typedef void rt_kernel(void *restrict target, const void *restrict operand,
		       const void *restrict compare, size_t count);

/* Every kernel, built for one instruction set. All sets give the same values. */
struct rt_kernel_set {
	const char *name;
	rt_kernel *kernels[RT_DATATYPE_COUNT][RT_OP_COUNT];
};

extern const struct rt_kernel_set rt_kernels_portable;
extern const struct rt_kernel_set rt_kernels_avx2;
extern const struct rt_kernel_set rt_kernels_avx512;

enum {
	RT_KERNEL_SETS_MAX = 3
};

/* Lists the sets that this processor can run, fastest first, and returns how many. */
size_t rt_kernel_sets(const struct rt_kernel_set *sets[RT_KERNEL_SETS_MAX]);

#endif
