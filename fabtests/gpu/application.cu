/* Kernels of one thread that play the application. They give up in time if a test has failed. */
#include "fabtests/gpu/application.h"
#include "util/gpu/device.cuh"

#define KERNEL_PATIENCE 60000000000ULL
/* Slow enough that a float counts exactly for as long as a test runs. */
#define ROUND_TIME 4000

static __device__ void add_to_low_half(unsigned int *word)
{
	unsigned int before = atomicAdd(word, 0), expected;

	do {
		expected = before;
		before = atomicCAS(word, expected,
				   (expected & 0xffff0000) | ((expected + 1) & 0xffff));
	} while (before != expected);
}

extern "C" __global__ void add_to_all(uint64_t address)
{
	contested *memory = device_memory<contested>(address);
	uint64_t start = device_nanoseconds(), now = start;

	while (!atomicAdd(&memory->stop, 0) && now - start < KERNEL_PATIENCE) {
		atomicAdd(&memory->integer, 1);
		atomicAdd(&memory->twice, 1);
		atomicAdd(&memory->single, 1);
		add_to_low_half(&memory->narrow);
		atomicAdd(&memory->rounds, 1);
		for (uint64_t end = now + ROUND_TIME; now < end;)
			now = device_nanoseconds();
	}
}

extern "C" __global__ void await_signals(uint64_t address)
{
	signalled *memory = device_memory<signalled>(address);
	uint64_t start = device_nanoseconds();

	for (unsigned long long signal = 1; signal <= memory->last; signal++) {
		while (atomicAdd(&memory->signal, 0) < signal)
			if (device_nanoseconds() - start > KERNEL_PATIENCE)
				return;
		for (int i = SIGNALLED_WORDS - 1; i >= 0; i -= 61)
			memory->stale_words += atomicAdd(&memory->words[i], 0) < signal;
		atomicExch(&memory->checked, signal);
	}
}
