/* AV sets, joining and leaving, and members that fail. */
#include <pthread.h>

#include "fabtests/common/members.h"
#include "fabtests/common/remote.h"

static const struct node_options with_collectives = {.collectives = true};

static struct fid_av_set *open_set(struct node *node, fi_addr_t start, fi_addr_t end,
				   uint64_t stride, uint64_t flags)
{
	struct fi_av_set_attr attr = {
		.start_addr = start, .end_addr = end, .stride = stride, .flags = flags};
	struct fid_av_set *set = NULL;

	if (fi_av_set(node->av, &attr, &set, NULL))
		give_up("expected an AV set");
	return set;
}

/* The universe less 1 and 3, then 3 and 1, less 0 and 4, then 0. */
static struct fid_av_set *build_set(struct node *node)
{
	struct fid_av_set *set = open_set(node, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 0, FI_UNIVERSE);
	struct fid_av_set *odd = open_set(node, 1, 100, 2, 0), *low = open_set(node, 0, 3, 1, 0);

	assert_ok(fi_av_set_diff(set, odd));
	assert_ok(fi_av_set_insert(set, 3));
	assert_ok(fi_av_set_union(set, odd));
	assert_ok(fi_av_set_intersect(set, low));
	assert_ok(fi_av_set_remove(set, 0));
	assert_int_equal(fi_av_set_remove(set, 0), -FI_EINVAL);
	assert_ok(fi_av_set_insert(set, 0));
	assert_int_equal(fi_av_set_insert(set, 0), -FI_EINVAL);
	assert_int_equal(fi_av_set_insert(set, 5), -FI_EINVAL);
	assert_ok(fi_close(&odd->fid));
	assert_ok(fi_close(&low->fid));
	return set;
}

static void a_subgroup_has_its_set_s_order(void **state)
{
	const uint8_t ranks[] = {0, 1, 2, 3}, expected[] = {2, 3, 1, 0};
	uint8_t gathered[4][4];
	struct fid_mc *worlds[5];

	members_open(5, NULL);
	for (size_t i = 0; i < 5; i++) {
		struct fid_av_set *set = build_set(members[i]);

		worlds[i] = members[i]->group;
		assert_ok(fi_join_collective(members[i]->ep, fi_mc_addr(worlds[i]), set, 0,
					     &members[i]->group, members[i]));
		assert_ok(fi_close(&set->fid));
	}
	for (size_t i = 0; i < 5; i++)
		assert_ok(await_join(members[i]));
	assert_int_equal(fi_barrier(members[4]->ep, fi_mc_addr(members[4]->group), NULL),
			 -FI_EINVAL);

	for (size_t i = 0; i < 4; i++)
		POST(fi_allgather(members[i]->ep, &ranks[i], 1, NULL, gathered[i], NULL,
				  fi_mc_addr(members[i]->group), FI_UINT8, 0, NULL));
	for (size_t i = 0; i < 4; i++) {
		await_completion(members[i]);
		assert_memory_equal(gathered[i], expected, sizeof(expected));
	}
	for (size_t i = 0; i < 5; i++)
		assert_ok(fi_close(&worlds[i]->fid));
}

static void two_groups_of_the_same_members_stay_apart(void **state)
{
	uint64_t words[2][2] = {{11, 22}, {0, 0}};
	struct fid_mc *groups[2][2];

	members_open(2, NULL);
	for (size_t rank = 0; rank < 2; rank++) {
		groups[rank][0] = members[rank]->group;
		member_join(members[rank], 0, 1);
		groups[rank][1] = members[rank]->group;
	}
	for (size_t rank = 0; rank < 2; rank++)
		assert_ok(await_join(members[rank]));
	for (size_t rank = 0; rank < 2; rank++) {
		for (size_t i = 0; i < 2; i++)
			POST(fi_broadcast(members[rank]->ep, &words[rank][i ^ rank], 1, NULL,
					  fi_mc_addr(groups[rank][i ^ rank]), 0, FI_UINT64, 0,
					  NULL));
		await_completions(members[rank], 2);
		assert_ok(fi_close(&groups[rank][0]->fid));
	}
	assert_memory_equal(words[1], words[0], sizeof(words[0]));
}

static void bad_joins_are_refused(void **state)
{
	struct fi_av_set_attr no_stride = {.start_addr = 0, .end_addr = 1};
	struct node *plain = node_open(NULL), *node = node_open(&with_collectives);
	struct fid_av_set *set;
	struct fid_mc *group;

	node_add(node, plain);
	node_add(node, node);
	node_add(node, plain);
	assert_int_equal(fi_av_set(node->av, &no_stride, &set, NULL), -FI_EINVAL);
	set = open_set(node, 0, 0, 1, 0);
	assert_int_equal(fi_join_collective(plain->ep, FI_ADDR_NOTAVAIL, set, 0, &group, NULL),
			 -FI_ENOEQ);
	assert_int_equal(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, set, 0, &group, NULL),
			 -FI_EINVAL);
	assert_ok(fi_av_set_insert(set, 1));
	assert_ok(fi_av_set_insert(set, 2));
	assert_int_equal(fi_join_collective(node->ep, FI_ADDR_NOTAVAIL, set, 0, &group, NULL),
			 -FI_EINVAL);
	assert_ok(fi_close(&set->fid));
}

/* It makes only calls that sleep. */
static void *join_and_meet(void *argument)
{
	struct node *node = argument;
	struct fi_cq_tagged_entry completion;
	struct fi_eq_entry entry;
	uint32_t event;

	member_join(node, 0, member_count - 1);
	if (fi_eq_sread(node->eq, &event, &entry, sizeof(entry), PATIENCE / MILLISECOND, 0) < 0)
		return NULL;
	for (size_t i = 0; i < 30; i++) {
		if (node == members[i % member_count])
			nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
		if (fi_barrier(node->ep, fi_mc_addr(node->group), NULL) ||
		    fi_cq_sread(node->cq, &completion, 1, NULL, PATIENCE / MILLISECOND) != 1)
			return NULL;
	}
	return node;
}

static void blocking_waits_drive_joins_and_collectives(void **state)
{
	pthread_t threads[5];
	int64_t start = clock_now();

	members_open(5, NULL);
	for (size_t i = 0; i < 5; i++)
		node_leave_group(members[i]);
	for (size_t i = 0; i < 5; i++)
		assert_ok(pthread_create(&threads[i], NULL, join_and_meet, members[i]));
	for (size_t i = 0; i < 5; i++) {
		void *result;

		assert_ok(pthread_join(threads[i], &result));
		assert_non_null(result);
	}
	assert_in_time(start);
}

static void a_member_may_close_as_soon_as_it_has_finished(void **state)
{
	uint64_t words[3] = {7, 0, 0};

	members_open(3, NULL);
	for (size_t rank = 0; rank < 3; rank++) {
		POST(fi_broadcast(members[rank]->ep, &words[rank], 1, NULL,
				  fi_mc_addr(members[rank]->group), 0, FI_UINT64, 0, NULL));
		await_completion(members[rank]);
		assert_int_equal(words[rank], 7);
		assert_int_equal(fi_close(&members[rank]->ep->fid), -FI_EBUSY);
		node_close_endpoint(members[rank]);
		fixture_progress_for(20 * MILLISECOND);
	}
}

static struct fi_ratchet_collective large_call(enum fi_collective_op kind, fi_addr_t root)
{
	return (struct fi_ratchet_collective){.coll = kind,
					      .datatype = FI_UINT8,
					      .op = FI_SUM,
					      .root_addr = root,
					      .count = 200 * KIB,
					      .buf = fixture_memory(2 * MIB),
					      .result = fixture_memory(2 * MIB)};
}

/* The call is refused if the member already knows, and otherwise fails. */
static void assert_all_fail(size_t count, enum fi_collective_op kind, bool is_persistent,
			    struct child *victim)
{
	struct fi_ratchet_request *requests[MEMBERS_MAX] = {0};
	ssize_t refused[MEMBERS_MAX] = {0};

	for (size_t rank = 0; rank < count; rank++) {
		struct fi_ratchet_collective call = large_call(kind, count);

		if (is_persistent)
			requests[rank] = init_collective(members[rank], call, NULL);
		refused[rank] = is_persistent ? requests_of(members[rank])->start(requests[rank])
					      : post_collective(members[rank], &call, NULL);
	}
	fixture_progress_for(MILLISECOND);
	if (victim)
		child_finish(victim, 0);
	for (size_t rank = 0; rank < count; rank++) {
		if (!refused[rank])
			assert_int_equal(await_error(members[rank], 0).flags, FI_COLLECTIVE);
		assert_true(fi_barrier(members[rank]->ep, fi_mc_addr(members[rank]->group), NULL) <
			    0);
		if (is_persistent)
			assert_ok(requests_of(members[rank])->release(requests[rank]));
	}
}

/* Opens `count` members here, and one more in a process that joins and then only polls. */
static struct child open_with_victim(size_t count)
{
	struct endpoint_name names[MEMBERS_MAX] = {0};
	struct child child = child_start();
	size_t first = child.pid ? 0 : count, end = child.pid ? count : count + 1;

	for (size_t rank = first; rank < end; rank++) {
		members[rank] = node_open(&with_collectives);
		names[rank] = node_name(members[rank]);
	}
	if (child.pid) {
		HEAR(child.socket, names[count]);
		TELL(child.socket, names);
	} else {
		TELL(child.socket, names[count]);
		HEAR(child.socket, names);
	}
	for (size_t rank = first; rank < end; rank++) {
		for (size_t other = 0; other <= count; other++)
			node_add_name(members[rank], &names[other]);
		member_join(members[rank], 0, count);
	}
	for (size_t rank = first; rank < end; rank++)
		assert_ok(await_join(members[rank]));
	while (!child.pid)
		fixture_progress();
	return child;
}

static void a_member_s_death_fails_every_other(void **state)
{
	static const struct {
		size_t survivors;
		enum fi_collective_op kind;
	} cases[] = {{1, FI_ALLREDUCE}, {2, FI_ALLGATHER}, {4, FI_BARRIER},
		     {4, FI_ALLTOALL},	{7, FI_BROADCAST}, {7, FI_ALLREDUCE}};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct child victim = open_with_victim(cases[i].survivors);

		assert_all_fail(cases[i].survivors, cases[i].kind, i % 2, &victim);
		fixture_close(state);
	}
}

/*
 * Nothing is in flight to a root, so only the wait for its message makes anyone ask after it. On
 * one node a stopped process is merely slow, so there it is killed.
 */
static void a_root_that_falls_silent_fails_the_others(void **state)
{
	const char *rails = getenv("FI_RATCHET_RAILS");
	bool is_on_network = rails && !strstr(rails, "local");
	struct child victim;

	setenv("FI_RATCHET_TIMEOUT", "1", 1);
	victim = open_with_victim(2);
	unsetenv("FI_RATCHET_TIMEOUT");
	fixture_progress_for(is_on_network ? 400 * MILLISECOND : 0);
	process_stop(victim.pid);
	assert_all_fail(2, FI_BROADCAST, false, is_on_network ? NULL : &victim);
	if (is_on_network)
		child_finish(&victim, 0);
}

static void a_join_with_a_member_that_is_gone_fails(void **state)
{
	members_open(3, NULL);
	for (size_t rank = 0; rank < 3; rank++)
		node_leave_group(members[rank]);
	node_close_endpoint(members[2]);
	for (size_t rank = 0; rank < 2; rank++)
		member_join(members[rank], 0, 2);
	for (size_t rank = 0; rank < 2; rank++)
		assert_int_not_equal(await_join(members[rank]), 0);
}

static void leaving_in_mid_collective_fails_it_everywhere_and_a_new_group_works(void **state)
{
	members_open(3, NULL);
	for (size_t rank = 0; rank < 2; rank++) {
		struct fi_ratchet_collective call = large_call(FI_ALLTOALL, 0);

		POST(post_collective(members[rank], &call, NULL));
	}
	fixture_progress_for(MILLISECOND);
	node_leave_group(members[0]);
	await_error(members[0], FI_ECANCELED);
	await_error(members[1], FI_ECONNABORTED);

	node_leave_group(members[1]);
	node_leave_group(members[2]);
	for (size_t rank = 0; rank < 3; rank++)
		member_join(members[rank], 0, 2);
	for (size_t rank = 0; rank < 3; rank++)
		assert_ok(await_join(members[rank]));
}

static void a_member_that_has_left_fails_the_others(void **state)
{
	members_open(5, NULL);
	node_leave_group(members[4]);
	assert_all_fail(4, FI_ALLREDUCE, false, NULL);
}

/* In a broadcast from it, no other member sends it anything that it could refuse. */
static void a_root_that_leaves_fails_those_who_wait_for_it(void **state)
{
	for (int leaves_first = 0; leaves_first < 2; leaves_first++) {
		uint64_t words[MEMBERS_MAX];

		members_open(MEMBERS_MAX, NULL);
		if (leaves_first)
			node_leave_group(members[0]);
		for (size_t rank = 1; rank < MEMBERS_MAX; rank++)
			POST(fi_broadcast(members[rank]->ep, &words[rank], 1, NULL,
					  fi_mc_addr(members[rank]->group), 0, FI_UINT64, 0, NULL));
		fixture_progress_for(10 * MILLISECOND);
		node_leave_group(members[0]);
		for (size_t rank = 1; rank < MEMBERS_MAX; rank++)
			await_error(members[rank], FI_ECONNABORTED);
		fixture_close(NULL);
	}
}

static void leaving_reports_at_once_to_whoever_sleeps(void **state)
{
	struct fi_cq_err_entry error = {0};

	members_open(2, NULL);
	POST(fi_barrier(members[0]->ep, fi_mc_addr(members[0]->group), NULL));
	node_leave_group(members[0]);
	assert_int_equal(fi_cq_readerr(members[0]->cq, &error, 0), 1);
	assert_int_equal(error.err, FI_ECANCELED);
}

static void counts_that_differ_are_an_error(void **state)
{
	uint64_t words[2][2] = {{0}};

	members_open(2, NULL);
	for (size_t rank = 0; rank < 2; rank++)
		POST(fi_allreduce(members[rank]->ep, words[rank], rank + 1, NULL, words[rank], NULL,
				  fi_mc_addr(members[rank]->group), FI_UINT64, FI_SUM, 0, NULL));
	for (size_t rank = 0; rank < 2; rank++)
		await_error(members[rank], FI_EMSGSIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_subgroup_has_its_set_s_order),
		bare_test(two_groups_of_the_same_members_stay_apart),
		bare_test(bad_joins_are_refused),
		bare_test(blocking_waits_drive_joins_and_collectives),
		bare_test(a_member_may_close_as_soon_as_it_has_finished),
		bare_test(a_member_s_death_fails_every_other),
		bare_test(a_root_that_falls_silent_fails_the_others),
		bare_test(a_join_with_a_member_that_is_gone_fails),
		bare_test(leaving_in_mid_collective_fails_it_everywhere_and_a_new_group_works),
		bare_test(a_member_that_has_left_fails_the_others),
		bare_test(a_root_that_leaves_fails_those_who_wait_for_it),
		bare_test(leaving_reports_at_once_to_whoever_sleeps),
		bare_test(counts_that_differ_are_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
