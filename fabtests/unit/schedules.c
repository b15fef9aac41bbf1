/* Every member's schedule, run together in a model in which no send ends before it is received. */
#include <stdbool.h>

#include "fabtests/common/test.h"
#include "prov/coll/schedule.h"

enum {
	MEMBERS_MAX = 35
};

struct member {
	struct rt_schedule schedule;
	/* The round is the steps from `first` up to `next`. A transfer that is over becomes a wait.
	 */
	size_t first, next;
	uint32_t *source, *result;
	size_t rounds, bytes_received;
};

static struct member members[MEMBERS_MAX];

static bool is_transfer(const struct rt_step *step)
{
	return step->kind == RT_STEP_SEND || step->kind == RT_STEP_RECEIVE;
}

static struct rt_step *first_open(struct member *member, enum rt_step_kind kind, uint32_t rank)
{
	for (size_t i = member->first; i < member->next; i++)
		if (member->schedule.steps[i].kind == kind &&
		    member->schedule.steps[i].rank == rank)
			return &member->schedule.steps[i];
	return NULL;
}

static bool deliver(uint32_t from, uint32_t to)
{
	struct rt_step *send = first_open(&members[from], RT_STEP_SEND, to);
	struct rt_step *receive = first_open(&members[to], RT_STEP_RECEIVE, from);

	if (!send || !receive)
		return false;
	assert_int_equal(send->length, receive->length);
	if (send->length)
		memcpy(receive->to, send->from, send->length);
	members[to].bytes_received += send->length;
	send->kind = receive->kind = RT_STEP_WAIT;
	return true;
}

static bool begin_round(struct member *member)
{
	bool has_transfers = false;

	for (; member->first < member->next; member->first++)
		if (is_transfer(&member->schedule.steps[member->first]))
			return false;
	while (member->next < member->schedule.count) {
		const struct rt_step *step = &member->schedule.steps[member->next++];

		has_transfers |= is_transfer(step);
		if (step->kind == RT_STEP_WAIT)
			break;
		if (step->kind == RT_STEP_COPY)
			memcpy(step->to, step->from, step->length);
		for (size_t i = 0; step->kind == RT_STEP_REDUCE && i < step->length / 4; i++)
			((uint32_t *)step->to)[i] += ((const uint32_t *)step->from)[i];
	}
	member->rounds += has_transfers;
	return member->first < member->next;
}

static void run_all(uint32_t size)
{
	for (bool moved = true; moved;) {
		moved = false;
		for (uint32_t from = 0; from < size; from++) {
			moved |= begin_round(&members[from]);
			for (size_t i = members[from].first; i < members[from].next; i++)
				if (members[from].schedule.steps[i].kind == RT_STEP_SEND)
					moved |=
						deliver(from, members[from].schedule.steps[i].rank);
		}
	}
	for (uint32_t rank = 0; rank < size; rank++)
		if (members[rank].first < members[rank].schedule.count)
			give_up("member %u of %u is stuck at step %zu", rank, size,
				members[rank].first);
}

static uint32_t input(size_t rank, size_t index)
{
	return (uint32_t)((rank + 1) * (rank + 7) * 1000003 + index * 2654435761U);
}

static uint32_t output(const struct rt_collective *call, uint32_t size, size_t rank, size_t index)
{
	uint32_t sum = 0;

	if (call->kind == FI_BROADCAST)
		return input(call->root, index);
	if (call->kind == FI_ALLGATHER)
		return input(index / call->count, index % call->count);
	if (call->kind == FI_ALLTOALL)
		return input(index / call->count, rank * call->count + index % call->count);
	for (size_t other = 0; other < size; other++)
		sum += input(other, index);
	return sum;
}

static size_t result_count(const struct rt_collective *call, uint32_t size)
{
	return call->count * (call->kind == FI_ALLGATHER || call->kind == FI_ALLTOALL ? size : 1);
}

static void prepare(struct rt_collective call, uint32_t rank, uint32_t size, bool in_place)
{
	struct member *member = &members[rank];
	size_t count = result_count(&call, size);
	uint32_t *own;

	*member = (struct member){.source = allocate_lazily(count, 4),
				  .result = allocate_lazily(count, 4)};
	own = in_place ? member->result + (call.kind == FI_ALLGATHER ? rank * call.count : 0)
		       : member->source;
	for (size_t i = 0; i < (call.kind == FI_ALLGATHER ? call.count : count); i++)
		own[i] = input(rank, i);
	call.source = in_place ? member->result : member->source;
	call.result = member->result;
	assert_ok(rt_schedule_build(&member->schedule, &call, rank, size));
}

/* Some members work in place. None may take more rounds, or receive more elements, than given. */
static void check(enum fi_collective_op kind, uint32_t size, size_t count, size_t rounds,
		  size_t elements)
{
	struct rt_collective call = {.kind = kind,
				     .root = kind == FI_BROADCAST ? size / 3 : 0,
				     .datatype = FI_UINT32,
				     .count = count};

	for (uint32_t rank = 0; rank < size; rank++)
		prepare(call, rank, size, kind == FI_BROADCAST || (rank + size) % 3 == 0);
	run_all(size);
	for (uint32_t rank = 0; rank < size; rank++) {
		struct member *member = &members[rank];

		for (size_t i = 0; i < result_count(&call, size); i++)
			if (member->result[i] != output(&call, size, rank, i))
				give_up("element %zu is wrong at member %u of %u", i, rank, size);
		assert_in_range(member->rounds, kind == FI_BARRIER ? rounds : 0, rounds);
		assert_in_range(member->bytes_received, 0, elements * 4);
		rt_schedule_free(&member->schedule);
		free(member->source);
		free(member->result);
	}
}

static size_t log_of(uint32_t size)
{
	size_t log = 0;

	while (1U << log < size)
		log++;
	return log;
}

static void small_collectives_take_logarithmic_rounds(void **state)
{
	for (uint32_t size = 1; size <= MEMBERS_MAX; size++) {
		size_t log = log_of(size);

		check(FI_BARRIER, size, 0, log, 0);
		check(FI_BROADCAST, size, 3, 2, 3);
		check(FI_ALLREDUCE, size, 3, log + 1, 3 * log);
		check(FI_ALLGATHER, size, 3, log, 3 * (size_t)(size - 1));
		check(FI_ALLTOALL, size, 3, log, 3 * log * (size / 2));
	}
}

static void large_collectives_move_the_fewest_bytes(void **state)
{
	for (uint32_t size = 1; size <= MEMBERS_MAX; size++) {
		size_t log = log_of(size), others = size - 1;

		check(FI_BROADCAST, size, 33001, log + 2, 2 * (size_t)33001);
		check(FI_ALLREDUCE, size, 4099, 2 * log, 2 * others * (4099 / size + 1));
		check(FI_ALLGATHER, size, 101, log, 101 * others);
		check(FI_ALLTOALL, size, 101, others, 101 * others);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_collectives_take_logarithmic_rounds),
		cmocka_unit_test(large_collectives_move_the_fewest_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
