/* What the racing kernel is told to do. */
#ifndef UTIL_GPU_RACER_H
#define UTIL_GPU_RACER_H

#include <stdint.h>

enum racer_action {
	RACER_ADD,
	RACER_SWAP,
	/* It expects the value that it has just read. */
	RACER_COMPARE_SWAP,
};

struct racer_step {
	uint32_t action;
	uint32_t element;
	uint64_t operand;
	/* The kernel writes these. */
	uint64_t compare;
	uint64_t seen;
};

/* The addresses are the device's. */
struct racer_script {
	uint64_t elements;
	uint64_t steps;
	uint64_t step_count;
	/* Nanoseconds from one step's turn to the next's. */
	uint64_t interval;
};

#define RACER_KERNEL "run_racer"

#endif
