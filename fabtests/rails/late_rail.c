/*
 * Reads over two iWARP rails, of which the second is late. The target serves them with RDMA writes,
 * which end there as soon as they are queued. This runs under fabtests/rails/soft-links.
 */
#include "fabtests/common/fixture.h"

enum {
	SIZE = 2 * 1024 * 1024,
	READS = 4,
};

static void a_read_is_in_place_when_it_completes(void **state)
{
	uint8_t *there = fixture_memory(SIZE), *back = fixture_memory(SIZE);
	uint64_t key;

	target = node_open(
		&(struct node_options){.rails = "verbs:siw_far0,verbs:siw_far1", .stats = true});
	origin = node_open(&(struct node_options){.rails = "verbs:siw_rail0,verbs:siw_rail1"});
	to_target = node_add(origin, target);
	key = node_register(target, there, SIZE, REMOTE_ACCESS);
	/* The second rail connects after first contact. */
	fetch_add(origin, to_target, 0, key, 0);
	fixture_progress_for(3 * SECOND);

	for (int i = 0; i < READS; i++) {
		memset(there, 'a' + i, SIZE);
		POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, key, NULL));
		await_completion(origin);
		/* Faster than a late write, as cmocka's comparison is not. */
		if (memcmp(back, there, SIZE) != 0)
			fail_msg("read %d completed before its data was in place", i);
	}
	assert_true(stat_of(node_close_with_stats(target), "verbs2_bytes_moved") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_read_is_in_place_when_it_completes, fixture_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
