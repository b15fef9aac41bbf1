/* Harmonize among threads whose clocks are wrong. How close they come is the benchmark's to show.
 */
#include <pthread.h>

#include "fabtests/common/members.h"
#include "fabtests/mock/clock/clock.h"

enum {
	MEMBERS = 3,
	ROUNDS = 20,
	DELAYED = 1,
	/* The clocks have just been compared, which would take long at that pace. */
	DELAYED_ROUND = 1,
};

struct part {
	size_t rank;
	pthread_t thread;
	int error;
	int64_t arrived[ROUNDS], left[ROUNDS];
	int in_time[ROUNDS];
};

static int harmonize(struct node *node, int *in_time)
{
	struct fi_ratchet_group_ops *ops = NULL;
	int ret = fi_open_ops(&node->ep->fid, FI_RATCHET_GROUP_OPS, 0, (void **)&ops, NULL);

	return ret ? ret : ops->harmonize(node->ep, fi_mc_addr(node->group), in_time);
}

static void *take_part(void *argument)
{
	struct part *part = argument;
	struct clock_fault fault = {(int64_t)part->rank * -100 * MILLISECOND,
				    1e-4 * (double)part->rank, 0};

	for (size_t round = 0; round < ROUNDS && !part->error; round++) {
		if (round % MEMBERS == part->rank)
			nanosleep(&(struct timespec){.tv_nsec = 2 * MILLISECOND}, NULL);
		/* Longer than any slack. */
		fault.delay = round == DELAYED_ROUND && part->rank == DELAYED ? 6 * MILLISECOND : 0;
		clock_set_fault(fault);
		part->arrived[round] = clock_true();
		part->error = harmonize(members[part->rank], &part->in_time[round]);
		part->left[round] = clock_true();
	}
	return NULL;
}

static void run_parts(struct part *parts, size_t count)
{
	for (size_t rank = 0; rank < count; rank++) {
		parts[rank].rank = rank;
		assert_ok(pthread_create(&parts[rank].thread, NULL, take_part, &parts[rank]));
	}
	for (size_t rank = 0; rank < count; rank++)
		assert_ok(pthread_join(parts[rank].thread, NULL));
}

static void it_is_a_barrier_and_a_delayed_member_is_told(void **state)
{
	struct part parts[MEMBERS] = {0};

	members_open(MEMBERS, NULL);
	run_parts(parts, MEMBERS);
	for (size_t rank = 0; rank < MEMBERS; rank++) {
		assert_ok(parts[rank].error);
		for (size_t round = 0; round < ROUNDS; round++)
			for (size_t other = 0; other < MEMBERS; other++)
				assert_true(parts[rank].left[round] >= parts[other].arrived[round]);
	}
	assert_int_equal(parts[DELAYED].in_time[DELAYED_ROUND], 0);
}

static void a_member_alone_is_in_time(void **state)
{
	int64_t start = clock_now();
	int in_time = 0;

	members_open(1, NULL);
	while (!in_time) {
		assert_in_time(start);
		assert_ok(harmonize(members[0], &in_time));
	}
}

static void a_lost_member_fails_it(void **state)
{
	struct part parts[MEMBERS] = {0};

	members_open(MEMBERS, NULL);
	node_close_endpoint(members[MEMBERS - 1]);
	run_parts(parts, MEMBERS - 1);
	for (size_t rank = 0; rank < MEMBERS - 1; rank++)
		assert_true(parts[rank].error < 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(it_is_a_barrier_and_a_delayed_member_is_told),
		bare_test(a_member_alone_is_in_time),
		bare_test(a_lost_member_fails_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
