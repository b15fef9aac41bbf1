/* Finds the kernel sets that this processor can run. */
#include "atomics/kernels.h"

size_t rt_kernel_sets(const struct rt_kernel_set *sets[RT_KERNEL_SETS_MAX])
{
	size_t count = 0;

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		sets[count++] = &rt_kernels_avx512;
	if (__builtin_cpu_supports("avx2"))
		sets[count++] = &rt_kernels_avx2;
#endif
	sets[count++] = &rt_kernels_portable;
	return count;
}
