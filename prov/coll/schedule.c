/*
 * The algorithms, for any number of members. Every member makes the same choice among them, and
 * two members' messages match in the order of their steps. No round needs a send to be buffered.
 */
#include "prov/coll/schedule.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "atomics/types.h"
#include "prov/base/number.h"

enum {
	/* From these sizes on, bytes cost more than rounds. */
	LARGE_BROADCAST = 128 * 1024,
	LARGE_ALLREDUCE = 16 * 1024,
	LARGE_ALLTOALL_BLOCK = 256,
	/* Members that a large all-to-all exchanges with in one round. */
	PARTNERS_AT_ONCE = 8,
	FIRST_CAPACITY = 16,
};

struct builder {
	struct rt_schedule *schedule;
	size_t capacity;
	bool is_out_of_memory;
	/* Ranks count from the root. */
	size_t rank;
	size_t size;
	size_t root;
	const char *source;
	char *result;
	/* The buffer, which is cut into a block for each member. */
	size_t elements;
	size_t element_size;
};

struct span {
	size_t offset;
	size_t length;
};

/* Consecutive blocks, which wrap around the end of the buffer. Either span may be empty. */
struct blocks {
	struct span spans[2];
};

static void add(struct builder *builder, struct rt_step step)
{
	struct rt_schedule *schedule = builder->schedule;

	if (schedule->count == builder->capacity) {
		size_t capacity = rt_max(FIRST_CAPACITY, 2 * builder->capacity);
		struct rt_step *steps = reallocarray(schedule->steps, capacity, sizeof(step));

		if (!steps) {
			builder->is_out_of_memory = true;
			return;
		}
		schedule->steps = steps;
		builder->capacity = capacity;
	}
	schedule->steps[schedule->count++] = step;
}

static uint32_t member_at(const struct builder *builder, size_t rank)
{
	return (uint32_t)((rank + builder->root) % builder->size);
}

static void send_to(struct builder *builder, size_t rank, const void *from, size_t length)
{
	add(builder, (struct rt_step){RT_STEP_SEND, member_at(builder, rank), NULL, from, length});
}

static void receive_from(struct builder *builder, size_t rank, void *to, size_t length)
{
	add(builder, (struct rt_step){RT_STEP_RECEIVE, member_at(builder, rank), to, NULL, length});
}

static void end_round(struct builder *builder)
{
	add(builder, (struct rt_step){.kind = RT_STEP_WAIT});
}

static void copy(struct builder *builder, void *to, const void *from, size_t length)
{
	if (length && to != from)
		add(builder, (struct rt_step){RT_STEP_COPY, 0, to, from, length});
}

static void reduce(struct builder *builder, void *to, const void *from, size_t length)
{
	add(builder, (struct rt_step){RT_STEP_REDUCE, 0, to, from, length});
}

/* Returns NULL if there is no memory. */
static char *make_scratch(struct builder *builder, size_t size)
{
	builder->schedule->scratch = malloc(rt_max(size, 1));
	builder->is_out_of_memory |= !builder->schedule->scratch;
	return builder->schedule->scratch;
}

static size_t ahead(const struct builder *builder, size_t distance)
{
	return (builder->rank + distance) % builder->size;
}

static size_t behind(const struct builder *builder, size_t distance)
{
	return (builder->rank + builder->size - distance) % builder->size;
}

static size_t offset_of(const struct builder *builder, size_t block)
{
	return builder->elements * block / builder->size * builder->element_size;
}

static size_t length_of(const struct builder *builder)
{
	return builder->elements * builder->element_size;
}

static struct blocks blocks_from(const struct builder *builder, size_t first, size_t count)
{
	size_t start = offset_of(builder, first), end = rt_min(first + count, builder->size);

	return (struct blocks){{{start, offset_of(builder, end) - start},
				{0, offset_of(builder, first + count - end)}}};
}

#define each_span(span, blocks) \
	for (const struct span *span = (blocks).spans; span < (blocks).spans + 2; span++) \
		if (span->length)

static void send_blocks(struct builder *builder, size_t rank, const char *buffer,
			struct blocks blocks)
{
	each_span(span, blocks)
		send_to(builder, rank, buffer + span->offset, span->length);
}

static void receive_blocks(struct builder *builder, size_t rank, struct blocks blocks)
{
	each_span(span, blocks)
		receive_from(builder, rank, builder->result + span->offset, span->length);
}

static size_t power_of_two_up_to(size_t number)
{
	return (size_t)1 << (63 - __builtin_clzll(number));
}

static void disseminate(struct builder *builder)
{
	for (size_t distance = 1; distance < builder->size; distance *= 2) {
		receive_from(builder, behind(builder, distance), NULL, 0);
		send_to(builder, ahead(builder, distance), NULL, 0);
		end_round(builder);
	}
}

/* Bruck's allgather, which has both the fewest rounds and the fewest bytes. */
static void gather_blocks(struct builder *builder, bool root_has_all)
{
	for (size_t distance = 1; distance < builder->size; distance *= 2) {
		size_t count = rt_min(distance, builder->size - distance);
		size_t from = ahead(builder, distance), to = behind(builder, distance);

		if (builder->rank || !root_has_all)
			receive_blocks(builder, from, blocks_from(builder, from, count));
		if (to || !root_has_all)
			send_blocks(builder, to, builder->result,
				    blocks_from(builder, builder->rank, count));
		end_round(builder);
	}
}

static struct blocks share_of(const struct builder *builder, size_t rank, size_t subtree,
			      bool scatters)
{
	return scatters ? blocks_from(builder, rank, rt_min(subtree, builder->size - rank))
			: blocks_from(builder, 0, builder->size);
}

/* Down a binomial tree goes the whole buffer, or each subtree's blocks. */
static void broadcast(struct builder *builder)
{
	bool scatters = builder->size > 2 && length_of(builder) >= LARGE_BROADCAST;
	size_t rank = builder->rank;
	size_t subtree = rank ? rank & -rank : 2 * power_of_two_up_to(builder->size);

	if (rank) {
		receive_blocks(builder, rank - subtree, share_of(builder, rank, subtree, scatters));
		end_round(builder);
	}
	while (subtree /= 2)
		if (rank + subtree < builder->size)
			send_blocks(builder, rank + subtree, builder->result,
				    share_of(builder, rank + subtree, subtree, scatters));
	end_round(builder);
	if (scatters)
		gather_blocks(builder, true);
}

/* Both partners put the lower rank's value first, so even zeros' signs and NaNs come out alike. */
static void exchange_and_reduce(struct builder *builder, size_t partner, char *scratch)
{
	size_t length = length_of(builder);

	receive_from(builder, partner, scratch, length);
	send_to(builder, partner, builder->result, length);
	end_round(builder);
	if (builder->rank < partner) {
		reduce(builder, builder->result, scratch, length);
	} else {
		reduce(builder, scratch, builder->result, length);
		copy(builder, builder->result, scratch, length);
	}
}

/* Recursive doubling. Members past the last power of two act through one below it. */
static void reduce_whole(struct builder *builder)
{
	size_t length = length_of(builder), power = power_of_two_up_to(builder->size);
	size_t twin = builder->rank ^ power;
	char *scratch = make_scratch(builder, length);

	if (builder->rank >= power) {
		send_to(builder, twin, builder->source, length);
		end_round(builder);
		receive_from(builder, twin, builder->result, length);
		return;
	}
	copy(builder, builder->result, builder->source, length);
	if (twin < builder->size) {
		receive_from(builder, twin, scratch, length);
		end_round(builder);
		reduce(builder, builder->result, scratch, length);
	}
	for (size_t distance = 1; distance < power; distance *= 2)
		exchange_and_reduce(builder, builder->rank ^ distance, scratch);
	if (twin < builder->size)
		send_to(builder, twin, builder->result, length);
}

/* The first round receives into the result, which saves copying the source there. */
static void halve_from_source(struct builder *builder, size_t distance)
{
	size_t count = builder->size - distance, to = ahead(builder, distance);
	struct blocks own = blocks_from(builder, builder->rank, count);
	struct blocks rest = blocks_from(builder, ahead(builder, count), distance - count);

	receive_blocks(builder, behind(builder, distance), own);
	send_blocks(builder, to, builder->source, blocks_from(builder, to, count));
	each_span(span, rest)
		copy(builder, builder->result + span->offset, builder->source + span->offset,
		     span->length);
	end_round(builder);
	each_span(span, own)
		reduce(builder, builder->result + span->offset, builder->source + span->offset,
		       span->length);
}

static void halve_in_result(struct builder *builder, size_t distance, char *scratch)
{
	size_t count = rt_min(distance, builder->size - distance), to = ahead(builder, distance);
	struct blocks own = blocks_from(builder, builder->rank, count);
	char *parts[] = {scratch, scratch + own.spans[0].length};

	each_span(span, own)
		receive_from(builder, behind(builder, distance), parts[span - own.spans],
			     span->length);
	send_blocks(builder, to, builder->result, blocks_from(builder, to, count));
	end_round(builder);
	each_span(span, own)
		reduce(builder, builder->result + span->offset, parts[span - own.spans],
		       span->length);
}

/* The allgather backwards leaves each block reduced at one member, and then it runs forwards. */
static void reduce_by_blocks(struct builder *builder)
{
	size_t distance = power_of_two_up_to(builder->size - 1);
	size_t largest_block = offset_of(builder, 1) + builder->element_size;
	char *scratch;

	if (builder->source != builder->result) {
		halve_from_source(builder, distance);
		distance /= 2;
	}
	scratch = make_scratch(builder, rt_min(distance, builder->size / 2) * largest_block);
	for (; scratch && distance; distance /= 2)
		halve_in_result(builder, distance, scratch);
	gather_blocks(builder, false);
}

static void allreduce(struct builder *builder)
{
	if (builder->size > 1 && length_of(builder) >= LARGE_ALLREDUCE)
		reduce_by_blocks(builder);
	else
		reduce_whole(builder);
}

static void allgather(struct builder *builder)
{
	char *own = builder->result + offset_of(builder, builder->rank);

	if (builder->source != builder->result)
		copy(builder, own, builder->source, offset_of(builder, 1));
	gather_blocks(builder, false);
}

/* Copies between the blocks whose index has this bit and a packed array. Returns their length. */
static size_t pack(struct builder *builder, char *blocks, char *packed, size_t bit, bool unpacks)
{
	size_t used = 0;

	for (size_t first = bit; first < builder->size; first += 2 * bit) {
		size_t length = offset_of(builder, rt_min(bit, builder->size - first));
		char *run = blocks + offset_of(builder, first);

		copy(builder, unpacks ? run : packed + used, unpacks ? packed + used : run, length);
		used += length;
	}
	return used;
}

/* Bruck's all-to-all: a block travels by the bits of the distance to its member. */
static void relay_blocks(struct builder *builder)
{
	size_t length = length_of(builder), own = offset_of(builder, builder->rank);
	char *blocks = make_scratch(builder, 2 * length), *outgoing;

	if (!blocks)
		return;
	outgoing = blocks + length;
	copy(builder, blocks, builder->source + own, length - own);
	copy(builder, blocks + length - own, builder->source, own);
	for (size_t bit = 1; bit < builder->size; bit *= 2) {
		size_t used = pack(builder, blocks, outgoing, bit, false);

		receive_from(builder, behind(builder, bit), outgoing + used, used);
		send_to(builder, ahead(builder, bit), outgoing, used);
		end_round(builder);
		pack(builder, blocks, outgoing + used, bit, true);
	}
	for (size_t i = 0; i < builder->size; i++)
		copy(builder, builder->result + offset_of(builder, behind(builder, i)),
		     blocks + offset_of(builder, i), offset_of(builder, 1));
}

static void exchange_blocks(struct builder *builder)
{
	size_t own = offset_of(builder, builder->rank);
	const char *source = builder->source;

	if (source == builder->result) {
		source = make_scratch(builder, length_of(builder));
		if (!source)
			return;
		copy(builder, builder->schedule->scratch, builder->source, length_of(builder));
	}
	copy(builder, builder->result + own, source + own, offset_of(builder, 1));
	for (size_t distance = 1; distance < builder->size; distance++) {
		size_t from = behind(builder, distance), to = ahead(builder, distance);

		receive_blocks(builder, from, blocks_from(builder, from, 1));
		send_blocks(builder, to, source, blocks_from(builder, to, 1));
		if (distance % PARTNERS_AT_ONCE == 0)
			end_round(builder);
	}
}

static void alltoall(struct builder *builder)
{
	if (builder->size > 3 && offset_of(builder, 1) < LARGE_ALLTOALL_BLOCK)
		relay_blocks(builder);
	else
		exchange_blocks(builder);
}

int rt_schedule_build(struct rt_schedule *schedule, const struct rt_collective *collective,
		      uint32_t rank, uint32_t size)
{
	static void (*const algorithms[])(struct builder *) = {
		[FI_BARRIER] = disseminate, [FI_BROADCAST] = broadcast, [FI_ALLTOALL] = alltoall,
		[FI_ALLREDUCE] = allreduce, [FI_ALLGATHER] = allgather,
	};
	bool is_per_member = collective->kind == FI_ALLGATHER || collective->kind == FI_ALLTOALL;
	struct builder builder = {
		.schedule = schedule,
		.rank = (rank + size - collective->root) % size,
		.size = size,
		.root = collective->root,
		.source = collective->source,
		.result = collective->result,
		.elements = collective->count * (is_per_member ? size : 1),
		.element_size = rt_datatypes[collective->datatype].size,
	};

	*schedule = (struct rt_schedule){0};
	if (collective->count || collective->kind == FI_BARRIER)
		algorithms[collective->kind](&builder);
	if (!builder.is_out_of_memory)
		return 0;
	rt_schedule_free(schedule);
	return -FI_ENOMEM;
}

void rt_schedule_free(struct rt_schedule *schedule)
{
	free(schedule->steps);
	free(schedule->scratch);
	*schedule = (struct rt_schedule){0};
}
