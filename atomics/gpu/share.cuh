/*
 * One thread's share of a launch. Each granule of the address space belongs to one thread, and
 * every thread goes through the commands in order. So those that overlap take effect in order,
 * with no barrier and no search for conflicts, and all others run at once.
 */
#ifndef RT_ATOMICS_GPU_SHARE_CUH
#define RT_ATOMICS_GPU_SHARE_CUH

#include "atomics/gpu/element.cuh"

/* The widest aligned piece, so that a kernel never sees half of a word that RMA wrote. */
static __device__ unsigned int rt_piece_size(uint64_t address, uint64_t end)
{
	unsigned int size = sizeof(uint64_t);

	while (address & (size - 1) || address + size > end)
		size /= 2;
	return size;
}

template <typename Word>
static __device__ rt_granule rt_copy_word(uint64_t address, bool reads, rt_granule value)
{
	if (reads)
		return rt_load(rt_memory<Word>(address));
	rt_store(rt_memory<Word>(address), (Word)value);
	return 0;
}

static __device__ rt_granule rt_copy_piece(uint64_t address, unsigned int size, bool reads,
					   rt_granule value)
{
	if (size == sizeof(uint64_t))
		return rt_copy_word<uint64_t>(address, reads, value);
	if (size == sizeof(uint32_t))
		return rt_copy_word<uint32_t>(address, reads, value);
	if (size == sizeof(uint16_t))
		return rt_copy_word<uint16_t>(address, reads, value);
	return rt_copy_word<uint8_t>(address, reads, value);
}

/* Runs the part of a command that lies in one granule, and returns the old values in place. */
static __device__ __forceinline__ rt_granule rt_run_granule(const rt_gpu_command &command,
							    uint64_t start, rt_granule operands,
							    rt_granule compares)
{
	uint64_t address = start > command.address ? start : command.address;
	uint64_t end = command.address + command.length;
	rt_granule results = 0;

	if (end > start + RT_GRANULE_SIZE)
		end = start + RT_GRANULE_SIZE;
	for (unsigned int size; address < end; address += size) {
		unsigned int shift = 8 * (unsigned int)(address - start);
		rt_granule old;

		size = command.size ? command.size : rt_piece_size(address, end);
		if (command.size)
			old = rt_update_element({address, size, command.datatype, command.op,
						 operands >> shift, compares >> shift});
		else
			old = rt_copy_piece(address, size, command.op == FI_ATOMIC_READ,
					    operands >> shift);
		results |= old << shift;
	}
	return results;
}

static __device__ void rt_run_command(const rt_gpu_command &command, uint64_t slots, uint32_t index,
				      uint32_t granules)
{
	uint64_t start = (command.address / RT_GRANULE_SIZE + index) * RT_GRANULE_SIZE;
	uint64_t slot = slots + (uint64_t)(command.slot + index) * RT_GRANULE_SIZE;
	rt_granule operands = command.first_operands, compares = 0;

	if (index && command.op != FI_ATOMIC_READ)
		operands = *rt_memory<rt_granule>(slot);
	if (rt_op_compares(command.op))
		compares = *rt_memory<rt_granule>(slot + (uint64_t)granules * RT_GRANULE_SIZE);
	if (command.fetches)
		*rt_memory<rt_granule>(slot) = rt_run_granule(command, start, operands, compares);
	else
		rt_run_granule(command, start, operands, compares);
}

/* `threads` is a power of two. */
static __device__ void rt_run_share(const rt_gpu_command *commands, const rt_gpu_launch &launch,
				    uint32_t thread, uint32_t threads)
{
	for (uint32_t i = 0; i < launch.count; i++) {
		const rt_gpu_command &command = commands[i];
		uint32_t low = (uint32_t)command.address;
		uint32_t granules = (low % RT_GRANULE_SIZE + command.length + RT_GRANULE_SIZE - 1) /
				    RT_GRANULE_SIZE;

		for (uint32_t index = (thread - low / RT_GRANULE_SIZE) & (threads - 1);
		     index < granules; index += threads)
			rt_run_command(command, launch.slots, index, granules);
	}
}

#endif
