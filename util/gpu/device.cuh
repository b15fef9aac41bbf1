/* How kernels reach memory and the time. The tests' stand-in for a GPU has its own of both. */
#ifndef UTIL_GPU_DEVICE_CUH
#define UTIL_GPU_DEVICE_CUH

#include <stdint.h>

#ifdef __CUDACC__
template <typename Type> static __device__ Type *device_memory(uint64_t address)
{
	return (Type *)address;
}

static __device__ inline uint64_t device_nanoseconds(void)
{
	uint64_t time;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
	return time;
}
#endif

#endif
