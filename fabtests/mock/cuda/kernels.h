/* Between the stand-in and the kernels that it runs. */
#ifndef FABTESTS_MOCK_CUDA_KERNELS_H
#define FABTESTS_MOCK_CUDA_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mock_launch {
	unsigned int blocks;
	unsigned int threads;
	/* The PTX's target, such as 90. */
	int target;
	uint64_t seed;
	uint64_t parameter[8];
};

struct mock_kernel {
	const char *name;
	size_t parameter_size;
	void (*run)(const struct mock_launch *launch);
};

/* The provider's comes first, and one without a name last. */
extern const struct mock_kernel mock_kernels[];

/* For a running kernel. A bad access spoils its context, and gets memory that does not matter. */
void *mock_reach(uint64_t address, size_t size, size_t alignment);
void mock_trap(void);

#endif
