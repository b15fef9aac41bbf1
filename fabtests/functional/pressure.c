/* Queues that nobody reads, and floods: the sender is held back, and nothing is lost. */
#include <malloc.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

/* From docs/settings.md. */
enum {
	QUEUE_LIMIT = 250000,
	DEPTH = 4096,
};

/* The queues stay unread, since fixture_progress takes nothing from them. */
#define POST_UNTIL_HELD_BACK(count, limit, call) \
	for (int64_t last = clock_now(); \
	     clock_now() - last < 300 * MILLISECOND || (count) < (limit);) { \
		ssize_t ret = (call); \
\
		assert_true(!ret || ret == -FI_EAGAIN); \
		assert_true((count) < 2 * (size_t)(limit)); \
		assert_in_time(last); \
		if (ret) \
			fixture_progress(); \
		else if ((count)++ % 64 == 0) \
			last = clock_now(); \
	}

static void a_full_queue_holds_back_its_own_endpoint(void **state)
{
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS),
		 one = 1;
	size_t count = 0;

	POST_UNTIL_HELD_BACK(
		count, QUEUE_LIMIT,
		fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	assert_in_range(count, QUEUE_LIMIT, QUEUE_LIMIT + DEPTH);
	await_completions(origin, count);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 0), count);
}

static void a_full_queue_holds_back_peers_that_would_add_to_it(void **state)
{
	uint64_t key;
	size_t count = 0;

	fixture_open_pair(&(struct node_options){.progress = FI_PROGRESS_AUTO});
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	target->paused = true;
	POST_UNTIL_HELD_BACK(count, QUEUE_LIMIT,
			     fi_inject_writedata(origin->ep, "x", 1, count, to_target, 0, key));
	assert_in_range(count, QUEUE_LIMIT, QUEUE_LIMIT + DEPTH);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(await_completion(target).data, i);
	await_count(origin->writes, count);
}

static void a_flood_of_unexpected_messages_waits_at_its_sender(void **state)
{
	enum {
		MESSAGES = 20000,
		SIZE = 32 * 1024,
	};
	uint8_t *sent = fixture_memory(SIZE + MESSAGES), *received = fixture_memory(SIZE);
	struct mallinfo2 before = mallinfo2(), after;

	fill_randomly(sent, SIZE + MESSAGES, 1);
	for (size_t i = 0; i < MESSAGES; i++)
		POST(fi_send(origin->ep, sent + i, SIZE, NULL, to_target, NULL));
	fixture_progress_for(50 * MILLISECOND);
	after = mallinfo2();
	assert_true(after.uordblks + after.hblkhd <
		    before.uordblks + before.hblkhd + (size_t)MESSAGES * SIZE / 10);

	for (size_t i = 0; i < MESSAGES; i++) {
		POST(fi_recv(target->ep, received, SIZE, NULL, FI_ADDR_UNSPEC, NULL));
		await_completion(target);
		assert_ok(memcmp(received, sent + i, 64));
	}
	await_completions(origin, MESSAGES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_full_queue_holds_back_its_own_endpoint),
		bare_test(a_full_queue_holds_back_peers_that_would_add_to_it),
		fixture_test(a_flood_of_unexpected_messages_waits_at_its_sender),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
