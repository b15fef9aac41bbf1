/* Lays work out as commands and slots, and launches the kernel on them. */
#include "atomics/gpu/actor.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "atomics/kernels.h"

enum {
	BATCH_COUNT = 2,
	GRANULES_MAX = UINT16_MAX + 1,
	/* Enough reads in flight to fill the bus, on a small part of the device. */
	BLOCKS_MAX = 32,
};

struct rt_gpu_batch {
	struct rt_gpu_command commands[RT_GPU_COMMANDS_MAX];
	rt_granule slots[GRANULES_MAX];
};

#define MEMORY_SIZE (BATCH_COUNT * sizeof(struct rt_gpu_batch))

int rt_gpu_actor_open(struct rt_gpu_actor *actor, const struct rt_gpu *gpu)
{
	void *memory;
	int ret;

	*actor = (struct rt_gpu_actor){.stream.gpu = gpu};
	if (!gpu->driver->is_alive(gpu))
		return 0;
	memory =
		mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return -ENOMEM;
	/* After a fork, a write would give this process new pages, which the device cannot see. */
	madvise(memory, MEMORY_SIZE, MADV_DONTFORK);
	actor->batches = memory;
	ret = gpu->driver->open_stream(&actor->stream, gpu, memory, MEMORY_SIZE);
	if (ret)
		munmap(memory, MEMORY_SIZE);
	return ret;
}

void rt_gpu_actor_close(struct rt_gpu_actor *actor)
{
	if (!actor->batches)
		return;
	actor->stream.gpu->driver->close_stream(&actor->stream);
	munmap(actor->batches, MEMORY_SIZE);
}

/*
 * Work on different bytes runs side by side only within a run of one class. So a flag follows the
 * data that it announces, and a read of the data follows that of the flag.
 */
static bool starts_a_run(struct rt_gpu_actor *actor, const struct rt_device_work *work)
{
	unsigned int kind = work->datatype != RT_GPU_BYTES ? 0 : work->operand ? 1 : 2;
	unsigned int class = 2 * kind + (work->length > RT_GRANULE_SIZE);
	bool differs = class != actor->last_class;

	actor->last_class = class;
	return differs;
}

static size_t granules_of(const struct rt_device_work *work)
{
	return (work->address % RT_GRANULE_SIZE + work->length + RT_GRANULE_SIZE - 1) /
	       RT_GRANULE_SIZE;
}

static size_t slot_size(const struct rt_device_work *work)
{
	return granules_of(work) * (work->compare ? 2 : 1);
}

bool rt_gpu_actor_has_room(const struct rt_gpu_actor *actor, const struct rt_device_work *work)
{
	return actor->command_count < RT_GPU_COMMANDS_MAX &&
	       slot_size(work) <= GRANULES_MAX - actor->granule_count;
}

/* One thread would make these one after another, and with no fetch between them none can tell. */
static bool merges_into(const struct rt_gpu_command *last, const struct rt_device_work *work)
{
	return work->op == FI_SUM && last->op == FI_SUM && last->address == work->address &&
	       last->datatype == work->datatype && rt_datatypes[work->datatype].integer &&
	       last->length == work->length && !last->fetches && !work->fetches;
}

static const void *merge(struct rt_gpu_batch *batch, struct rt_gpu_command *last,
			 const struct rt_device_work *work)
{
	void *operands = (char *)(batch->slots + last->slot) + work->address % RT_GRANULE_SIZE;

	rt_kernels_portable.kernels[work->datatype][FI_SUM](operands, work->operand, NULL,
							    work->length / last->size);
	last->first_operands = batch->slots[last->slot];
	return operands;
}

const void *rt_gpu_actor_add(struct rt_gpu_actor *actor, const struct rt_device_work *work)
{
	struct rt_gpu_batch *batch = &actor->batches[actor->open];
	size_t offset = work->address % RT_GRANULE_SIZE, granules = granules_of(work);
	rt_granule *slot = batch->slots + actor->granule_count;

	if (!rt_gpu_actor_has_room(actor, work))
		return NULL;
	if (actor->command_count && merges_into(&batch->commands[actor->command_count - 1], work))
		return merge(batch, &batch->commands[actor->command_count - 1], work);
	if (work->operand)
		memcpy((char *)slot + offset, work->operand, work->length);
	if (work->compare)
		memcpy((char *)(slot + granules) + offset, work->compare, work->length);

	batch->commands[actor->command_count++] = (struct rt_gpu_command){
		.first_operands = *slot,
		.address = work->address,
		.length = work->length,
		.size = work->datatype == RT_GPU_BYTES ? 0 : rt_datatypes[work->datatype].size,
		.fetches = work->fetches,
		.starts_launch = starts_a_run(actor, work),
		.slot = (uint16_t)actor->granule_count,
		.datatype = (uint8_t)work->datatype,
		.op = (uint8_t)work->op,
	};
	actor->granule_count += slot_size(work);
	return (char *)slot + offset;
}

static uint64_t on_device(const struct rt_gpu_actor *actor, const void *memory)
{
	return actor->stream.memory_on_device +
	       (uint64_t)((const char *)memory - (const char *)actor->batches);
}

static int launch_commands(struct rt_gpu_actor *actor, size_t first, size_t end)
{
	const struct rt_gpu_batch *batch = &actor->batches[actor->open];
	struct rt_gpu_launch launch = {on_device(actor, &batch->commands[first]),
				       on_device(actor, batch->slots), (uint32_t)(end - first)};
	size_t last_slot =
		end < actor->command_count ? batch->commands[end].slot : actor->granule_count;
	size_t granules = last_slot - batch->commands[first].slot;
	unsigned int blocks = 1;

	while (blocks < BLOCKS_MAX && (size_t)blocks * RT_GPU_THREADS < granules)
		blocks *= 2;
	actor->launches++;
	return actor->stream.gpu->driver->launch(&actor->stream, launch, blocks);
}

void rt_gpu_actor_launch(struct rt_gpu_actor *actor)
{
	const struct rt_gpu_command *commands = actor->batches[actor->open].commands;
	int ret = 0;

	for (size_t first = 0, end = 1; first < actor->command_count && !ret; end++) {
		if (end < actor->command_count && !commands[end].starts_launch)
			continue;
		ret = launch_commands(actor, first, end);
		first = end;
	}
	actor->launch_error = ret;
	actor->open = (actor->open + 1) % BATCH_COUNT;
	actor->command_count = 0;
	actor->granule_count = 0;
}

bool rt_gpu_actor_has_finished(struct rt_gpu_actor *actor, int *error)
{
	/* Launches ahead of one that failed still run, and still use the batch. */
	if (!actor->stream.gpu->driver->is_idle(&actor->stream, error))
		return false;
	if (actor->launch_error)
		*error = actor->launch_error;
	return true;
}

bool rt_gpu_is_native(unsigned int datatype, unsigned int op)
{
	const uint32_t integer_ops = 1U << FI_SUM | 1U << RT_DIFF | 1U << FI_MIN | 1U << FI_MAX |
				     1U << FI_BOR | 1U << FI_BAND | 1U << FI_BXOR |
				     1U << FI_ATOMIC_WRITE | 1U << FI_CSWAP;

	if (op == FI_ATOMIC_READ)
		return rt_datatypes[datatype].size <= sizeof(uint64_t);
	if (datatype >= FI_INT32 && datatype <= FI_UINT64)
		return integer_ops & (1U << op);
	return datatype == FI_DOUBLE && op == FI_SUM;
}
