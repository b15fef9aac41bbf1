/* The project's kernels, compiled for the host over host versions of CUDA's built-in functions. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

extern "C" {
#include "fabtests/mock/cuda/kernels.h"
#include "util/common/clock.h"
#include "util/common/random.h"
}

#define __device__
#define __global__
#define __forceinline__ inline
#define __CUDA_ARCH__ 900

template <typename Type> struct same {
	typedef Type type;
};

template <typename Type> static Type *device_memory(uint64_t address)
{
	return (Type *)mock_reach(address, sizeof(Type), alignof(Type));
}

template <typename Word> static Word *rt_memory(uint64_t address)
{
	return device_memory<Word>(address);
}

/* A kernel reads the time when it has nothing to do, and processors are few. */
static uint64_t device_nanoseconds(void)
{
	sched_yield();
	return (uint64_t)clock_now();
}

template <typename Word> static Word rt_load(const Word *word)
{
	return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

template <typename Word> static void rt_store(Word *word, Word value)
{
	__atomic_store_n(word, value, __ATOMIC_SEQ_CST);
}

/* In halves, as on a device. */
static unsigned __int128 rt_load(const unsigned __int128 *word)
{
	const uint64_t *halves = (const uint64_t *)word;

	return rt_load(halves) | (unsigned __int128)rt_load(halves + 1) << 64;
}

template <typename Word>
static Word atomicCAS(Word *word, typename same<Word>::type expected,
		      typename same<Word>::type value)
{
	return __sync_val_compare_and_swap(word, expected, value);
}

template <typename Value, typename Change> static Value change(Value *element, Change next)
{
	Value before, after;

	__atomic_load(element, &before, __ATOMIC_SEQ_CST);
	do
		after = next(before);
	while (!__atomic_compare_exchange(element, &before, &after, false, __ATOMIC_SEQ_CST,
					  __ATOMIC_SEQ_CST));
	return before;
}

#define ATOMIC(name, expression) \
	template <typename Value> static Value name(Value *element, typename same<Value>::type b) \
	{ \
		return change(element, [b]([[maybe_unused]] Value t) { return (expression); }); \
	}

ATOMIC(atomicAdd, t + b)
ATOMIC(atomicExch, b)
ATOMIC(atomicMin_system, b < t ? b : t)
ATOMIC(atomicMax_system, b > t ? b : t)
ATOMIC(atomicOr_system, t | b)
ATOMIC(atomicAnd_system, t &b)
ATOMIC(atomicXor_system, t ^ b)

#define atomicExch_system atomicExch
#define atomicCAS_system atomicCAS

static const bool is_torn = getenv("MOCK_CUDA_TORN");

template <typename Value>
static Value atomicAdd_system(Value *element, typename same<Value>::type b)
{
	Value before;

	if (!is_torn)
		return atomicAdd(element, b);
	before = atomicAdd(element, 0);
	sched_yield();
	atomicExch(element, before + b);
	return before;
}

#include <math.h>
#include <type_traits>
#define __noinline__
#include "atomics/gpu/share.cuh"
#include "fabtests/gpu/application.cu"
#include "util/gpu/racer.cu"

template <typename Parameter> static Parameter parameter_of(const mock_launch *launch)
{
	Parameter parameter;

	static_assert(sizeof(parameter) <= sizeof(launch->parameter), "the launch has room");
	memcpy(&parameter, launch->parameter, sizeof(parameter));
	return parameter;
}

/* A device runs its threads in any order, and so does this. */
static void run_commands(const mock_launch *launch)
{
	rt_gpu_launch parameter = parameter_of<rt_gpu_launch>(launch);
	uint32_t threads = launch->blocks * launch->threads;
	uint64_t order = random_scramble(launch->seed + 1);
	const rt_gpu_command *commands;

	if (!parameter.count)
		return;
	if (parameter.count > RT_GPU_COMMANDS_MAX || (threads & (threads - 1)))
		return mock_trap();
	commands = (const rt_gpu_command *)mock_reach(
		parameter.commands, parameter.count * sizeof(*commands), alignof(rt_gpu_command));
	for (uint32_t i = 0; i < parameter.count; i++)
		if (commands[i].size > sizeof(uint64_t) && launch->target < 90)
			return mock_trap();
	for (uint32_t i = 0; i < threads; i++)
		rt_run_share(commands, parameter, (i * (order | 1) + (order >> 32)) % threads,
			     threads);
}

template <typename Parameter, void (*kernel)(Parameter)>
static void run_one_thread(const mock_launch *launch)
{
	kernel(parameter_of<Parameter>(launch));
}

const mock_kernel mock_kernels[] = {
	{RT_GPU_KERNEL, sizeof(rt_gpu_launch), run_commands},
	{RACER_KERNEL, sizeof(racer_script), run_one_thread<racer_script, run_racer>},
	{"add_to_all", sizeof(uint64_t), run_one_thread<uint64_t, add_to_all>},
	{"await_signals", sizeof(uint64_t), run_one_thread<uint64_t, await_signals>},
	{},
};
