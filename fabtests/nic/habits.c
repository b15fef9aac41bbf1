/* What a connectionless provider's habits ask of its rail. FI_RATCHET_RAILS names one or two. */
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

static bool is_on(const char *provider)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return rails && !strncmp(rails, provider, strlen(provider));
}

/* First contact is over tcp, and the provider's links follow it. */
static uint64_t connect_pair(enum fi_progress progress, void *memory, size_t size)
{
	uint64_t key;

	fixture_open_pair(
		&(struct node_options){.progress = progress, .domain = "cpu", .stats = true});
	key = node_register(target, memory, size, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 0);
	fixture_progress_for(300 * MILLISECOND);
	return key;
}

static void a_target_that_makes_no_call_hears_the_provider(void **state)
{
	const uint64_t rounds = 30;
	uint64_t *inbox = fixture_memory(sizeof(*inbox));
	uint64_t slow = 0;

	connect_pair(FI_PROGRESS_AUTO, inbox, sizeof(*inbox));
	target->paused = true;
	for (uint64_t round = 1; round <= rounds; round++)
		POST(fi_recv(target->ep, inbox, sizeof(*inbox), NULL, to_origin, NULL));
	for (uint64_t round = 1; round <= rounds; round++) {
		int64_t start;

		usleep(5000);
		start = clock_now();
		POST(fi_inject(origin->ep, &round, sizeof(round), to_target));
		while (fixture_peek(inbox) != round) {
			assert_in_time(start);
			usleep(100);
		}
		slow += clock_now() - start > 50 * MILLISECOND;
	}
	assert_in_range(slow, 0, rounds / 2);
	assert_true(stat_of(node_close_with_stats(target), "tcp_frames_received") < rounds);
}

static long count_sleeps(void)
{
	struct rusage usage;

	assert_ok(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

/* A thread that has to poll wakes up to 2,500 times a second. */
static void idle_endpoints_sleep_where_the_provider_can(void **state)
{
	long before;

	if (!is_on("cxi") && !is_on("efa"))
		skip();
	connect_pair(FI_PROGRESS_AUTO, fixture_memory(8), 8);
	usleep(100000);
	before = count_sleeps();
	usleep(400000);
	assert_in_range(count_sleeps() - before, 0, 60);
}

static void a_long_frame_keeps_its_place_when_a_short_one_completes_first(void **state)
{
	const size_t size = 64 * KIB;
	uint8_t *here = fixture_memory(size), *there = fixture_memory(size);
	uint64_t key = connect_pair(FI_PROGRESS_MANUAL, there, size);

	for (uint64_t round = 1; round <= 20; round++) {
		fill_randomly(here, size, round);
		POST(fi_write(origin->ep, here, size, NULL, to_target, 0, key, NULL));
		POST(fi_write(origin->ep, &round, sizeof(round), NULL, to_target, 0, key, NULL));
		await_completions(origin, 2);
		assert_memory_equal(there, &round, sizeof(round));
		assert_memory_equal(there + sizeof(round), here + sizeof(round),
				    size - sizeof(round));
	}
	/* A real provider may happen to keep the order. */
	if (getenv("MOCKNIC_PERSONALITY"))
		assert_true(stat_of(node_close_with_stats(target), "frames_reordered") > 0);
}

static void long_transfers_go_in_frames_where_rdma_is_software(void **state)
{
	const size_t size = 3 * MIB;
	uint8_t *here = fixture_memory(size), *there = fixture_memory(size);
	uint64_t key;

	if (!is_on("opx") && !is_on("psm3"))
		skip();
	key = connect_pair(FI_PROGRESS_MANUAL, there, size);
	fill_randomly(here, size, 1);
	POST(fi_write(origin->ep, here, size, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	assert_ok(memcmp(there, here, size));
	assert_true(stat_of(node_close_with_stats(target), "_bytes_received") >= size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_target_that_makes_no_call_hears_the_provider),
		bare_test(idle_endpoints_sleep_where_the_provider_can),
		bare_test(a_long_frame_keeps_its_place_when_a_short_one_completes_first),
		bare_test(long_transfers_go_in_frames_where_rdma_is_software),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
