/*
 * Persistent lists, allreduce and harmonize, between two threads on cores of their own, on the rail
 * that FI_RATCHET_RAILS names. Each ratio is the median over alternating rounds.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "fabtests/common/members.h"
#include "fabtests/mock/clock/clock.h"
#include "util/common/child.h"
#include "util/common/median.h"

enum {
	ROUNDS = 41,
	LIST = 1024,
	LISTS_PER_ROUND = 50,
	STARTS = 20001,
};

#define WORDS MIB
#define LARGE (128 * KIB)

static uint64_t *words, key;
static atomic_bool is_over;

static void await(struct node *node, size_t count)
{
	struct fi_cq_tagged_entry entries[64];

	while (count) {
		ssize_t ret = fi_cq_read(node->cq, entries, COUNT(entries));

		assert_true(ret > 0 || ret == -FI_EAGAIN);
		count -= ret > 0 ? (size_t)ret : 0;
	}
}

/* `request` is NULL to post them one by one. Returns nanoseconds for each sum. */
static double time_list(const struct fi_ratchet_atomic *list, struct fi_ratchet_request *request)
{
	struct fi_ratchet_request_ops *ops = requests_of(members[0]);
	int64_t start = clock_true();

	for (size_t i = 0; i < LISTS_PER_ROUND; i++) {
		if (request)
			assert_ok(ops->start(request));
		for (size_t j = 0; !request && j < LIST; j++)
			if (fi_atomic(members[0]->ep, list[j].buf, 1, NULL, 1, list[j].addr, key,
				      FI_UINT64, FI_SUM, NULL))
				give_up("expected room for a sum");
		await(members[0], request ? 1 : LIST);
	}
	return (double)(clock_true() - start) / LISTS_PER_ROUND / LIST;
}

static void compare_lists(void)
{
	static struct fi_ratchet_atomic list[LIST];
	static uint64_t operands[LIST];
	double listed[ROUNDS], posted[ROUNDS], ratios[ROUNDS];
	struct fi_ratchet_request *request;
	uint64_t seed = 1, total = 0;

	for (size_t i = 0; i < LIST; i++) {
		operands[i] = 1;
		list[i] = (struct fi_ratchet_atomic){.size = sizeof(*list),
						     .datatype = FI_UINT64,
						     .op = FI_SUM,
						     .dest_addr = 1,
						     .addr = 8 * random_below(&seed, WORDS),
						     .key = key,
						     .count = 1,
						     .buf = &operands[i]};
	}
	assert_ok(requests_of(members[0])
			  ->atomics_init(members[0]->ep, list, LIST, 0, NULL, &request));
	for (size_t round = 0; round < ROUNDS; round++) {
		listed[round] = time_list(list, request);
		posted[round] = time_list(list, NULL);
		ratios[round] = posted[round] / listed[round];
	}
	for (size_t i = 0; i < WORDS; i++)
		total += words[i];
	assert_int_equal(total, 2 * ROUNDS * LISTS_PER_ROUND * LIST);
	printf("1,024 scattered sums: %.1f ns each as a list, %.1f ns one by one, %.2fx faster\n",
	       median(listed, ROUNDS), median(posted, ROUNDS), median(ratios, ROUNDS));
}

/* Returns microseconds for each. */
static double time_allreduce(struct node *node, const struct fi_ratchet_collective *call,
			     struct fi_ratchet_request *request)
{
	struct fi_ratchet_request_ops *ops = requests_of(node);
	size_t count = call->count == LARGE ? 20 : 1000;
	int64_t start = clock_true();

	for (size_t i = 0; i < count; i++) {
		assert_ok(request ? ops->start(request) : post_collective(node, call, NULL));
		await(node, 1);
	}
	assert_true(((double *)call->result)[call->count - 1] == 3);
	return (double)(clock_true() - start) / MICROSECOND / (double)count;
}

static void compare_allreduces(size_t rank, size_t count)
{
	struct fi_ratchet_collective call = {.coll = FI_ALLREDUCE,
					     .datatype = FI_DOUBLE,
					     .op = FI_SUM,
					     .count = count,
					     .buf = allocate(count, sizeof(double)),
					     .result = allocate(count, sizeof(double))};
	struct fi_ratchet_request *request = init_collective(members[rank], call, NULL);
	double restarted[ROUNDS], ordinary[ROUNDS], ratios[ROUNDS];

	for (size_t i = 0; i < count; i++)
		((double *)call.buf)[i] = (double)rank + 1;
	for (size_t round = 0; round < ROUNDS; round++) {
		restarted[round] = time_allreduce(members[rank], &call, request);
		ordinary[round] = time_allreduce(members[rank], &call, NULL);
		ratios[round] = restarted[round] / ordinary[round];
	}
	if (!rank)
		printf("allreduce of %zu doubles: %.2f us restarted, %.2f us ordinary, %.2fx\n",
		       count, median(restarted, ROUNDS), median(ordinary, ROUNDS),
		       median(ratios, ROUNDS));
	free((void *)call.buf);
	free(call.result);
}

static int64_t left_at[2][2][STARTS];
static size_t in_time_counts[2];

/* The clocks are 3.7 s apart, and drift by 150 us a second. */
static void meet(size_t rank)
{
	struct node *node = members[rank];
	struct fi_ratchet_group_ops *ops = NULL;

	if (fi_open_ops(&node->ep->fid, FI_RATCHET_GROUP_OPS, 0, (void **)&ops, NULL))
		give_up("expected harmonize");
	clock_set_fault(rank ? (struct clock_fault){3700 * MILLISECOND, 100e-6, 0}
			     : (struct clock_fault){0, -50e-6, 0});
	for (size_t i = 0; i < STARTS; i++) {
		int in_time, ret = ops->harmonize(node->ep, fi_mc_addr(node->group), &in_time);

		left_at[0][rank][i] = clock_true();
		assert_ok(ret);
		in_time_counts[rank] += (size_t)in_time;
		while (clock_true() <
		       left_at[0][rank][i] + (int64_t)((i + rank) % 2) * 50 * MICROSECOND)
			continue;
		assert_ok(fi_barrier(node->ep, fi_mc_addr(node->group), NULL));
		await(node, 1);
		left_at[1][rank][i] = clock_true();
	}
}

static double median_skew(int64_t times[2][STARTS])
{
	static double skews[STARTS];

	for (size_t i = 0; i < STARTS; i++)
		skews[i] = (double)llabs(times[0][i] - times[1][i]) / MICROSECOND;
	return median(skews, STARTS);
}

static void *play(void *argument)
{
	size_t rank = (size_t)argument;

	child_bind_processor((unsigned int)rank);
	if (!rank) {
		compare_lists();
		is_over = true;
	}
	while (!is_over)
		fi_cq_read(members[1]->cq, NULL, 0);
	compare_allreduces(rank, 1);
	compare_allreduces(rank, LARGE);
	meet(rank);
	return NULL;
}

int main(void)
{
	pthread_t threads[2];

	members_open(2, NULL);
	words = fixture_memory(WORDS * 8);
	key = node_register(members[1], words, WORDS * 8, REMOTE_ACCESS);
	for (size_t rank = 0; rank < 2; rank++)
		assert_ok(pthread_create(&threads[rank], NULL, play, (void *)rank));
	for (size_t rank = 0; rank < 2; rank++)
		assert_ok(pthread_join(threads[rank], NULL));
	printf("median skew: %.3f us harmonized (%.1f%% in time), %.3f us after a barrier\n",
	       median_skew(left_at[0]),
	       50.0 * (double)(in_time_counts[0] + in_time_counts[1]) / STARTS,
	       median_skew(left_at[1]));
	return fixture_close(NULL);
}
