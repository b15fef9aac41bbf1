/* Collectives' results, in the ordinary and the persistent form. */
#include <math.h>

#include "fabtests/common/members.h"
#include "util/common/reference.h"

enum {
	RESTARTS = 100,
	SMALL = 3,
};

#define ROOM MIB

static const size_t group_sizes[] = {1, 2, 3, 5, 8};

/* Each large count is past the change of algorithm, and makes some message wait for its receiver.
 */
static const struct {
	enum fi_collective_op kind;
	size_t large;
} kinds[] = {{FI_BARRIER, 0},
	     {FI_BROADCAST, 33001},
	     {FI_ALLREDUCE, 20011},
	     {FI_ALLGATHER, 8201},
	     {FI_ALLTOALL, 8201}};

static uint64_t *sources[MEMBERS_MAX], *results[MEMBERS_MAX];

static void open_group(size_t size, const struct node_options *options)
{
	members_open(size, options);
	for (size_t rank = 0; rank < size; rank++) {
		sources[rank] = fixture_memory(ROOM);
		results[rank] = fixture_memory(ROOM);
	}
}

static uint64_t input(size_t rank, size_t index, uint64_t round)
{
	return (round * 977 + rank + 1) * UINT64_C(0x9e3779b97f4a7c15) + index * (rank + 3);
}

static uint64_t output(const struct fi_ratchet_collective *call, size_t rank, size_t index,
		       uint64_t round)
{
	uint64_t sum = 0;

	if (call->coll == FI_BROADCAST)
		return input(call->root_addr, index, round);
	if (call->coll == FI_ALLGATHER)
		return input(index / call->count, index % call->count, round);
	if (call->coll == FI_ALLTOALL)
		return input(index / call->count, rank * call->count + index % call->count, round);
	for (size_t other = 0; other < member_count; other++)
		sum += input(other, index, round);
	return sum;
}

static struct fi_ratchet_collective call_of(size_t rank, enum fi_collective_op kind, size_t count,
					    bool in_place)
{
	uint64_t *own = results[rank] + (kind == FI_ALLGATHER ? rank * count : 0);

	return (struct fi_ratchet_collective){
		.coll = kind,
		.datatype = FI_UINT64,
		.op = FI_SUM,
		.root_addr = count % member_count,
		.count = kind == FI_BARRIER ? 0 : count,
		.buf = in_place || kind == FI_BROADCAST ? own : sources[rank],
		.result = results[rank]};
}

static size_t result_count(const struct fi_ratchet_collective *call)
{
	return call->count *
	       (call->coll == FI_ALLGATHER || call->coll == FI_ALLTOALL ? member_count : 1);
}

static void fill(const struct fi_ratchet_collective *call, size_t rank, uint64_t round)
{
	for (size_t i = 0; i < (call->coll == FI_ALLGATHER ? call->count : result_count(call)); i++)
		((uint64_t *)call->buf)[i] = input(rank, i, round);
	results[rank][result_count(call)] = round;
}

static void await_results(const struct fi_ratchet_collective *calls, uint64_t round)
{
	for (size_t rank = 0; rank < member_count; rank++) {
		struct fi_cq_tagged_entry entry = await_completion(members[rank]);
		const struct fi_ratchet_collective *call = &calls[rank];

		assert_ptr_equal(entry.op_context, call);
		assert_int_equal(entry.flags, FI_COLLECTIVE);
		for (size_t i = 0; i < result_count(call); i++)
			if (results[rank][i] != output(call, rank, i, round))
				give_up("collective %d of %zu: element %zu is wrong at member %zu of %zu",
					call->coll, call->count, i, rank, member_count);
		assert_int_equal(results[rank][result_count(call)], round);
	}
}

static void run_once(enum fi_collective_op kind, size_t count, bool in_place)
{
	struct fi_ratchet_collective calls[MEMBERS_MAX] = {0};

	for (size_t rank = 0; rank < member_count; rank++) {
		calls[rank] = call_of(rank, kind, count, in_place);
		fill(&calls[rank], rank, count);
		POST(post_collective(members[rank], &calls[rank], &calls[rank]));
	}
	await_results(calls, count);
}

static void restart(enum fi_collective_op kind, size_t count, uint64_t starts)
{
	struct fi_ratchet_request_ops *ops = requests_of(members[0]);
	struct fi_ratchet_collective calls[MEMBERS_MAX] = {0};
	struct fi_ratchet_request *requests[MEMBERS_MAX] = {0};

	for (size_t rank = 0; rank < member_count; rank++) {
		calls[rank] = call_of(rank, kind, count, false);
		requests[rank] = init_collective(members[rank], calls[rank], &calls[rank]);
	}
	for (uint64_t round = 0; round < starts; round++) {
		for (size_t rank = 0; rank < member_count; rank++) {
			fill(&calls[rank], rank, round);
			assert_ok(ops->start(requests[rank]));
		}
		await_results(calls, round);
	}
	for (size_t rank = 0; rank < member_count; rank++)
		assert_ok(ops->release(requests[rank]));
}

static void every_collective_matches_the_reference_in_both_forms(void **state)
{
	for (size_t i = 0; i < COUNT(group_sizes); i++) {
		open_group(group_sizes[i], NULL);
		for (size_t j = 0; j < COUNT(kinds); j++) {
			run_once(kinds[j].kind, 0, false);
			run_once(kinds[j].kind, SMALL, false);
			run_once(kinds[j].kind, SMALL + 1, true);
			run_once(kinds[j].kind, kinds[j].large, false);
			run_once(kinds[j].kind, kinds[j].large + 1, true);
			restart(kinds[j].kind, SMALL, RESTARTS);
			restart(kinds[j].kind, kinds[j].large, 2);
		}
		fixture_close(state);
	}
}

static void large_collectives_restart_too(void **state)
{
	open_group(3, NULL);
	for (size_t j = 1; j < COUNT(kinds); j++)
		restart(kinds[j].kind, kinds[j].large, RESTARTS);
}

static void allreduce_everywhere(int datatype, int op, size_t count)
{
	for (size_t rank = 0; rank < member_count; rank++)
		POST(fi_allreduce(members[rank]->ep, sources[rank], count, NULL, results[rank],
				  NULL, fi_mc_addr(members[rank]->group), datatype, op, 0, NULL));
	for (size_t rank = 0; rank < member_count; rank++)
		await_completion(members[rank]);
}

static void check_pair(int datatype, int op)
{
	enum {
		ELEMENTS = 40
	};
	size_t size = reference_size(datatype);
	char unused[ELEMENTS * REFERENCE_SIZE_MAX];
	uint64_t seed = (uint64_t)op;

	reference_fill(datatype, ELEMENTS, &seed, sources[0], sources[1], unused);
	allreduce_everywhere(datatype, op, ELEMENTS);
	for (size_t at = 0; at < ELEMENTS * size; at += size) {
		reference_apply(datatype, op, (char *)sources[0] + at, (char *)sources[1] + at,
				NULL);
		if (!reference_same(datatype, (char *)sources[0] + at, (char *)results[0] + at) ||
		    !reference_same(datatype, (char *)sources[0] + at, (char *)results[1] + at))
			give_up("%s of %s is wrong", reference_op_name(op),
				reference_datatype_name(datatype));
	}
}

static void every_offered_reduction_matches_the_reference(void **state)
{
	int datatypes = fi_version() >= FI_VERSION(2, 0) ? REFERENCE_DATATYPES : REFERENCE_FLOAT16;

	open_group(2, NULL);
	for (int datatype = 0; datatype < datatypes; datatype++) {
		for (int op = 0; op < REFERENCE_OPS; op++) {
			struct fi_collective_attr attr = {.op = op, .datatype = datatype};
			bool exists = op <= FI_BXOR && reference_defines(CALL_PLAIN, datatype, op);

			assert_int_equal(
				fi_query_collective(members[0]->domain, FI_ALLREDUCE, &attr, 0),
				exists ? 0 : -FI_EOPNOTSUPP);
			if (!exists)
				continue;
			assert_int_equal(attr.datatype_attr.size, reference_size(datatype));
			check_pair(datatype, op);
		}
	}
}

static void fill_awkwardly(double *values, size_t count, uint64_t seed)
{
	for (size_t i = 0; i < count; i++) {
		const double choices[] = {0.0, -0.0, NAN,
					  ldexp((double)(int32_t)random_next(&seed) / 3,
						(int)random_below(&seed, 60))};

		values[i] = choices[i % 2 ? 3 : random_below(&seed, 3)];
	}
}

static void check_bits(int op, size_t count, double *first)
{
	for (size_t late = 0; late < member_count; late++) {
		for (size_t i = 1; i <= member_count; i++) {
			size_t rank = (late + i) % member_count;

			POST(fi_allreduce(members[rank]->ep, sources[rank], count, NULL,
					  results[rank], NULL, fi_mc_addr(members[rank]->group),
					  FI_DOUBLE, op, 0, NULL));
			fixture_progress_for(100 * MICROSECOND);
		}
		for (size_t rank = 0; rank < member_count; rank++) {
			await_completion(members[rank]);
			if (!late && !rank)
				memcpy(first, results[0], count * sizeof(double));
			assert_memory_equal(results[rank], first, count * sizeof(double));
		}
	}
}

static void reductions_give_the_same_bits_everywhere_whoever_comes_first(void **state)
{
	double *first = fixture_memory(ROOM);

	open_group(5, NULL);
	for (size_t rank = 0; rank < member_count; rank++)
		fill_awkwardly((double *)sources[rank], 5000, rank);
	check_bits(FI_SUM, 100, first);
	check_bits(FI_SUM, 5000, first);
	check_bits(FI_MAX, 100, first);
	check_bits(FI_MAX, 5000, first);
}

static void a_barrier_waits_for_its_last_member(void **state)
{
	open_group(5, NULL);
	for (size_t rank = 0; rank < 4; rank++)
		POST(fi_barrier(members[rank]->ep, fi_mc_addr(members[rank]->group), NULL));
	for (size_t rank = 0; rank < 4; rank++)
		assert_quiet(members[rank]);
	POST(fi_barrier(members[4]->ep, fi_mc_addr(members[4]->group), NULL));
	for (size_t rank = 0; rank < 5; rank++) {
		await_completion(members[rank]);
		assert_int_equal(fi_cntr_read(members[rank]->sends), 1);
	}
}

/* The depth is small, so that posts are also told to try again. */
static void many_run_at_once_and_no_receive_sees_them(void **state)
{
	enum {
		CALLS = 50
	};
	uint64_t word;

	open_group(3, &(struct node_options){.transmit_depth = 8});
	POST(fi_trecv(members[0]->ep, &word, 8, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
	POST(fi_recv(members[0]->ep, &word, 8, NULL, FI_ADDR_UNSPEC, NULL));
	for (size_t i = 0; i < CALLS; i++) {
		for (size_t rank = 0; rank < 3; rank++) {
			sources[rank][i] = i * (rank + 1);
			POST(fi_allreduce(members[rank]->ep, &sources[rank][i], 1, NULL,
					  &results[rank][i], NULL, fi_mc_addr(members[rank]->group),
					  FI_UINT64, FI_SUM, 0, NULL));
		}
	}
	for (size_t rank = 0; rank < 3; rank++) {
		await_completions(members[rank], CALLS);
		for (size_t i = 0; i < CALLS; i++)
			assert_int_equal(results[rank][i], 6 * i);
	}
	assert_int_equal(fi_cntr_read(members[0]->receives), 0);
}

static void post_large_allreduces(struct fi_ratchet_collective *calls)
{
	for (size_t rank = 0; rank < member_count; rank++) {
		calls[rank] = call_of(rank, FI_ALLREDUCE, 40000, false);
		fill(&calls[rank], rank, 1);
		assert_ok(post_collective(members[rank], &calls[rank], &calls[rank]));
	}
}

static void automatic_progress_runs_every_round(void **state)
{
	struct fi_ratchet_collective calls[MEMBERS_MAX] = {0};

	open_group(5, &(struct node_options){.progress = FI_PROGRESS_AUTO});
	post_large_allreduces(calls);
	assert_ok(fi_cntr_wait(members[0]->sends, 1, PATIENCE / MILLISECOND));
	await_results(calls, 1);
}

static void manual_progress_changes_no_buffer_between_calls(void **state)
{
	struct fi_ratchet_collective calls[MEMBERS_MAX] = {0};
	uint8_t *before = fixture_memory(ROOM);

	open_group(3, NULL);
	post_large_allreduces(calls);
	memcpy(before, results[0], ROOM);
	members[0]->paused = true;
	fixture_progress_for(30 * MILLISECOND);
	assert_memory_equal(results[0], before, ROOM);
	members[0]->paused = false;
	await_results(calls, 1);
}

static void bad_calls_are_refused_and_keep_the_group_in_step(void **state)
{
	struct fi_collective_attr attr = {.op = FI_NOOP, .datatype = FI_UINT64};
	uint64_t *words;
	struct fid_ep *ep;
	fi_addr_t group;

	open_group(2, NULL);
	words = sources[0];
	ep = members[0]->ep;
	group = fi_mc_addr(members[0]->group);
	assert_int_equal(fi_barrier(ep, 0, NULL), -FI_EINVAL);
	assert_int_equal(fi_barrier2(ep, group, FI_INJECT, NULL), -FI_EBADFLAGS);
	assert_int_equal(fi_broadcast(ep, words, 1, NULL, group, 2, FI_UINT64, 0, NULL),
			 -FI_EINVAL);
	assert_int_equal(fi_broadcast(ep, NULL, 1, NULL, group, 0, FI_UINT64, 0, NULL), -FI_EINVAL);
	assert_int_equal(fi_broadcast(ep, words, 1, NULL, group, 0, FI_VOID, 0, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_allreduce(ep, words, 2, NULL, words + 1, NULL, group, FI_UINT64, FI_SUM,
				      0, NULL),
			 -FI_EINVAL);
	assert_int_equal(
		fi_allreduce(ep, words, 1, NULL, words, NULL, group, FI_DOUBLE, FI_BOR, 0, NULL),
		-FI_EOPNOTSUPP);
	assert_ok(fi_query_collective(members[0]->domain, FI_ALLGATHER, &attr, 0));
	assert_int_equal(fi_allgather(ep, words, attr.datatype_attr.count / 2 + 1, NULL, words,
				      NULL, group, FI_UINT64, 0, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_query_collective(members[0]->domain, FI_SCATTER, &attr, 0),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_scatter(ep, words, 1, NULL, words, NULL, group, 0, FI_UINT64, 0, NULL),
			 -FI_ENOSYS);
	run_once(FI_ALLREDUCE, SMALL, false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(every_collective_matches_the_reference_in_both_forms),
		bare_test(large_collectives_restart_too),
		bare_test(every_offered_reduction_matches_the_reference),
		bare_test(reductions_give_the_same_bits_everywhere_whoever_comes_first),
		bare_test(a_barrier_waits_for_its_last_member),
		bare_test(many_run_at_once_and_no_receive_sees_them),
		bare_test(automatic_progress_runs_every_round),
		bare_test(manual_progress_changes_no_buffer_between_calls),
		bare_test(bad_calls_are_refused_and_keep_the_group_in_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
