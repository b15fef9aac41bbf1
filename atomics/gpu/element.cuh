/* Updates one element of device memory atomically. Values travel in a granule's low bytes. */
#ifndef RT_ATOMICS_GPU_ELEMENT_CUH
#define RT_ATOMICS_GPU_ELEMENT_CUH

#include <type_traits>

#include "atomics/element.h"
#include "atomics/gpu/command.h"

template <typename Cell> static __device__ Cell rt_cell_of(rt_granule bits)
{
	Cell cell;

	memcpy((void *)&cell, &bits, sizeof(cell));
	return cell;
}

template <typename Cell> static __device__ rt_granule rt_bits_of(Cell cell)
{
	rt_granule bits = 0;

	memcpy(&bits, &cell, sizeof(cell));
	return bits;
}

static __device__ rt_granule rt_low_bytes(rt_granule bits, unsigned int size)
{
	return bits & (~(rt_granule)0 >> 8 * (RT_GRANULE_SIZE - size));
}

#define RT_OP_CASE(type, number, op) \
	case number: \
		return rt_bits_of<cell>(RT_ELEMENT(type, op, t, b, c));
#define RT_DATATYPE_CASE(number, name, ctype, family) \
	case number: { \
		typedef ctype cell; \
		cell t = rt_cell_of<cell>(target), b = rt_cell_of<cell>(operand); \
		cell c = rt_cell_of<cell>(compare); \
\
		switch (op) { \
			RT_##family##_OPS(RT_OP_CASE, name) \
		} \
		break; \
	}

/* The element's next value. One copy serves every loop, which keeps the driver's compile short. */
static __device__ __noinline__ rt_granule rt_next_value(unsigned int datatype, unsigned int op,
							rt_granule target, rt_granule operand,
							rt_granule compare)
{
	switch (datatype) {
		RT_GPU_DATATYPES(RT_DATATYPE_CASE)
	}
	return target;
}

struct rt_gpu_update {
	uint64_t address;
	unsigned int size, datatype, op;
	rt_granule operand, compare;
};

/* An element smaller than `Word` is swapped in along with the rest of its aligned word. */
template <typename Word> static __device__ rt_granule rt_update_in_loop(const rt_gpu_update &update)
{
	unsigned int offset = update.address % sizeof(Word);
	Word *word = rt_memory<Word>(update.address - offset);
	Word before = rt_load(word);

	for (;;) {
		rt_granule old = rt_low_bytes(before >> 8 * offset, update.size), next;
		Word found;

		/* Only a swap reads 16 bytes in one step. */
		if (update.op == FI_ATOMIC_READ && sizeof(Word) < RT_GRANULE_SIZE)
			return old;
		next = rt_next_value(update.datatype, update.op, old, update.operand,
				     update.compare);
		found = atomicCAS_system(word, before, before ^ (Word)(old ^ next) << 8 * offset);
		if (found == before)
			return old;
		before = found;
	}
}

template <typename Word> static __device__ rt_granule rt_update_integer(const rt_gpu_update &update)
{
	typedef typename std::make_signed<Word>::type Signed;
	bool is_signed = update.datatype == FI_INT32 || update.datatype == FI_INT64;
	Word *word = rt_memory<Word>(update.address), operand = (Word)update.operand;

	switch (update.op) {
	case FI_SUM:
		return atomicAdd_system(word, operand);
	case RT_DIFF:
		return atomicAdd_system(word, 0 - operand);
	case FI_MIN:
		return is_signed ? (Word)atomicMin_system((Signed *)word, (Signed)operand)
				 : atomicMin_system(word, operand);
	case FI_MAX:
		return is_signed ? (Word)atomicMax_system((Signed *)word, (Signed)operand)
				 : atomicMax_system(word, operand);
	case FI_BOR:
		return atomicOr_system(word, operand);
	case FI_BAND:
		return atomicAnd_system(word, operand);
	case FI_BXOR:
		return atomicXor_system(word, operand);
	case FI_ATOMIC_WRITE:
		return atomicExch_system(word, operand);
	case FI_CSWAP:
		return atomicCAS_system(word, (Word)update.compare, operand);
	default:
		return rt_update_in_loop<Word>(update);
	}
}

/* Returns the old value. A caller that drops it does not wait for the device's own atomics. */
static __device__ __forceinline__ rt_granule rt_update_element(const rt_gpu_update &update)
{
	if (update.datatype == FI_INT64 || update.datatype == FI_UINT64)
		return rt_update_integer<unsigned long long>(update);
	if (update.datatype == FI_INT32 || update.datatype == FI_UINT32)
		return rt_update_integer<unsigned int>(update);

	/* The device can also add floats, but that instruction flushes subnormals to zero. */
	if (update.datatype == FI_DOUBLE && update.op == FI_SUM)
		return rt_bits_of(atomicAdd_system(rt_memory<double>(update.address),
						   rt_cell_of<double>(update.operand)));
	if (update.size <= sizeof(unsigned int))
		return rt_update_in_loop<unsigned int>(update);
	if (update.size == sizeof(unsigned long long))
		return rt_update_in_loop<unsigned long long>(update);
#if __CUDA_ARCH__ >= 900
	return rt_update_in_loop<rt_granule>(update);
#else
	__trap();
	return 0;
#endif
}

#endif
