/* The provider's one kernel. The headers below it also compile for the host, under test. */
#include <stdint.h>

template <typename Word> static __device__ Word *rt_memory(uint64_t address)
{
	__builtin_assume(__isGlobal((void *)address));
	return (Word *)address;
}

/* Volatile, so that they reach the cache that all of the device shares. */
template <typename Word> static __device__ Word rt_load(const Word *word)
{
	return *(const volatile Word *)word;
}

template <typename Word> static __device__ void rt_store(Word *word, Word value)
{
	*(volatile Word *)word = value;
}

#include "atomics/gpu/share.cuh"

extern "C" __global__ void __launch_bounds__(RT_GPU_THREADS) rt_run_commands(rt_gpu_launch launch)
{
	__shared__ rt_gpu_command commands[RT_GPU_COMMANDS_MAX];

	/* All at once, since each read of host memory takes about a microsecond. */
	for (uint32_t i = threadIdx.x; i < launch.count; i += blockDim.x)
		commands[i] = rt_memory<rt_gpu_command>(launch.commands)[i];
	__syncthreads();
	rt_run_share(commands, launch, blockIdx.x * blockDim.x + threadIdx.x,
		     gridDim.x * blockDim.x);
}
