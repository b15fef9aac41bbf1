/* An application's kernel: one thread that makes ordinary CUDA atomics at a steady pace. */
#include "util/gpu/device.cuh"
#include "util/gpu/racer.h"

extern "C" __global__ void run_racer(racer_script script)
{
	uint64_t start = device_nanoseconds();

	for (uint64_t i = 0; i < script.step_count; i++) {
		racer_step *step = device_memory<racer_step>(script.steps + i * sizeof(*step));
		unsigned long long *element = device_memory<unsigned long long>(
			script.elements + step->element * sizeof(*element));

		while (device_nanoseconds() - start < i * script.interval)
			;
		if (step->action == RACER_ADD) {
			step->seen = atomicAdd(element, step->operand);
		} else if (step->action == RACER_SWAP) {
			step->seen = atomicExch(element, step->operand);
		} else {
			step->compare = atomicAdd(element, 0);
			step->seen = atomicCAS(element, step->compare, step->operand);
		}
	}
}
