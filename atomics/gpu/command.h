/* What the host tells the kernel. Both sides include this. */
#ifndef RT_ATOMICS_GPU_COMMAND_H
#define RT_ATOMICS_GPU_COMMAND_H

#include <stdint.h>

/* Sixteen aligned bytes. No element that a GPU can update lies in two. */
typedef unsigned __int128 rt_granule;

enum {
	RT_GRANULE_SIZE = sizeof(rt_granule),
	RT_GPU_THREADS = 256,
	/* In one launch. A block holds them all in its shared memory. */
	RT_GPU_COMMANDS_MAX = 512,
};

/*
 * One operation on consecutive elements. Its slot has a granule of operands for each granule that
 * it touches, laid out as the target is, and then as many of compare values if it has any. Results
 * replace the operands.
 */
struct rt_gpu_command {
	/* A copy of the slot's first granule, which saves a small operation a trip over the bus. */
	rt_granule first_operands;
	uint64_t address;
	uint32_t length : 24;
	/* Of an element. Zero for RMA, whose `op` is FI_ATOMIC_WRITE or FI_ATOMIC_READ. */
	uint32_t size : 6;
	uint32_t fetches : 1;
	/* For the host: it must not start until the commands before it have finished. */
	uint32_t starts_launch : 1;
	/* In granules. */
	uint16_t slot;
	uint8_t datatype;
	uint8_t op;
};

#define RT_GPU_KERNEL "rt_run_commands"

/* The kernel's one parameter. The addresses are the device's, of pinned host memory. */
struct rt_gpu_launch {
	uint64_t commands;
	uint64_t slots;
	uint32_t count;
};

#endif
