/* What moves when: nothing is stranded, nothing waits behind a message, nothing comes unasked. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

#define ANY FI_ADDR_UNSPEC
/* Several times what any rail may have in flight. */
#define LONG (32 * MIB)

static uint64_t *word;
static uint64_t key;

static void register_word(void)
{
	word = fixture_memory(sizeof(*word));
	key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);
}

static void connect_pair(void)
{
	register_word();
	fetch_add(origin, to_target, 0, key, 1);
}

static void await_word(uint64_t value)
{
	for (int64_t start = clock_now(); __atomic_load_n(word, __ATOMIC_SEQ_CST) != value;
	     fixture_progress())
		assert_in_time(start);
}

/* In these tests a paused node makes no further call, as if its program computed for an hour. */

static void sends_to_a_new_peer_arrive_while_the_sender_is_away(void **state)
{
	char bytes[3] = "";

	POST(fi_send(origin->ep, "a", 1, NULL, to_target, NULL));
	POST(fi_inject(origin->ep, "b", 1, to_target));
	origin->paused = true;
	POST(fi_recv(target->ep, &bytes[0], 1, NULL, ANY, NULL));
	POST(fi_recv(target->ep, &bytes[1], 1, NULL, ANY, NULL));
	await_completions(target, 2);
	assert_string_equal(bytes, "ab");
}

static void a_large_send_is_pulled_while_the_sender_is_away(void **state)
{
	size_t size = 8 * MIB;
	uint8_t *sent = fixture_memory(size), *received = fixture_memory(size);

	fill_randomly(sent, size, 1);
	POST(fi_send(origin->ep, sent, size, NULL, to_target, NULL));
	origin->paused = true;

	/* The CTS follows a message that the absent sender cannot take yet. */
	POST(fi_inject(target->ep, "x", 1, to_origin));
	assert_quiet(target);
	POST(fi_recv(target->ep, received, size, NULL, ANY, NULL));
	await_completion(target);
	assert_ok(memcmp(received, sent, size));
}

static void a_burst_past_the_rail_drains_while_the_sender_is_away(void **state)
{
	enum {
		MESSAGES = 3000
	};
	uint8_t bytes[200] = {0};

	for (size_t i = 0; i < MESSAGES; i++)
		assert_ok(fi_tinject(origin->ep, bytes, sizeof(bytes), to_target, i));
	origin->paused = true;
	for (size_t i = 0; i < MESSAGES; i++) {
		POST(fi_trecv(target->ep, bytes, sizeof(bytes), NULL, ANY, 0, UINT64_MAX, NULL));
		assert_int_equal(await_completion(target).tag, i);
	}
}

static void replies_arrive_while_the_target_is_away_again(void **state)
{
	uint64_t one = 1, fetched = 9;

	register_word();
	POST(fi_fetch_atomic(origin->ep, &one, 1, NULL, &fetched, NULL, to_target, 0, key,
			     FI_UINT64, FI_SUM, NULL));
	origin->paused = true;
	await_word(1);
	target->paused = true;
	await_completion(origin);
	assert_int_equal(fetched, 0);
}

static void atomics_that_nobody_collects_are_not_held(void **state)
{
	struct fi_cq_attr cq_attr = {0};
	uint64_t one = 1;
	struct fid_cq *cq;
	struct fid_ep *ep;

	/* An endpoint with no counter. Its CQ is never read. */
	assert_ok(fi_cq_open(origin->domain, &cq_attr, &cq, NULL));
	assert_ok(fi_endpoint(origin->domain, origin->info, &ep, NULL));
	assert_ok(fi_ep_bind(ep, &origin->av->fid, 0));
	assert_ok(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT));
	assert_ok(fi_enable(ep));
	register_word();
	for (uint64_t total = 5; total <= 10; total += 5) {
		for (int i = 0; i < 5; i++)
			POST(fi_inject_atomic(ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM));
		await_word(total);
	}
	assert_ok(fi_close(&ep->fid));
	assert_ok(fi_close(&cq->fid));
}

static void a_run_of_more_leaves_when_it_ends_or_fails(void **state)
{
	struct node *other = node_open(NULL);
	fi_addr_t to_other = node_add(origin, other);
	struct iovec iov = {"m", 1};
	struct fi_msg message = {&iov, NULL, 1, to_target, NULL, 0};
	char byte;

	POST(fi_inject(origin->ep, "o", 1, to_other));
	POST(fi_recv(other->ep, &byte, 1, NULL, ANY, NULL));
	await_completion(other);
	connect_pair();
	origin->paused = true;

	for (size_t size = 1; size <= MIB; size *= MIB) {
		/* Time for the origin's thread to fall asleep, or it would send the message. */
		assert_quiet(target);
		assert_ok(fi_sendmsg(origin->ep, &message, FI_MORE));
		assert_int_equal(fi_inject(origin->ep, "o", size, to_other),
				 size == 1 ? 0 : -FI_EMSGSIZE);
		POST(fi_recv(target->ep, &byte, 1, NULL, ANY, NULL));
		await_completion(target);
	}
}

static void a_call_with_more_leaves_although_no_more_comes(void **state)
{
	struct iovec iov = {"m", 1};
	struct fi_msg message = {&iov, NULL, 1, to_target, NULL, 0};
	char byte;

	connect_pair();
	origin->paused = true;
	/* Time for the origin's thread to fall asleep. */
	assert_quiet(target);
	assert_ok(fi_sendmsg(origin->ep, &message, FI_MORE));
	POST(fi_recv(target->ep, &byte, 1, NULL, ANY, NULL));
	await_completion(target);
}

static void a_cts_passes_writes_that_an_absent_sender_cannot_take(void **state)
{
	size_t size = 8 * MIB;
	uint8_t *sent = fixture_memory(size), *received = fixture_memory(size);
	uint64_t one = 1;

	fixture_open_pair(&(struct node_options){.transmit_depth = 1 << 20});
	key = node_register(origin, fixture_memory(8), 8, REMOTE_ACCESS);
	POST(fi_send(origin->ep, sent, size, NULL, to_target, NULL));
	origin->paused = true;
	for (int i = 0; i < 200000; i++)
		POST(fi_inject_atomic(target->ep, &one, 1, to_origin, 0, key, FI_UINT64, FI_SUM));
	assert_quiet(target);
	POST(fi_recv(target->ep, received, size, NULL, ANY, NULL));
	await_completion(target);
	origin->paused = false;
	await_count(target->writes, 200000);
}

static void nothing_waits_behind_unmatched_messages(void **state)
{
	enum {
		UNMATCHED = 100000,
		SIZE = 512,
		AWAITED = 1 << 30
	};
	uint8_t *sent = fixture_memory(UNMATCHED + SIZE), *batch = fixture_memory(1000UL * SIZE);
	struct iovec iov = {sent, SIZE};
	struct fi_msg_tagged awaited = {&iov, NULL, 1, 0, AWAITED, 0, &awaited, 0};
	uint64_t one = 1, fetched = 9;

	fixture_open_pair(&(struct node_options){.selective = true});
	register_word();
	fill_randomly(sent, UNMATCHED + SIZE, 1);
	for (size_t i = 0; i < UNMATCHED; i++)
		POST(fi_tsend(origin->ep, sent + i, SIZE, NULL, to_target, i, NULL));

	POST(fi_trecv(target->ep, batch, SIZE, NULL, ANY, AWAITED, 0, NULL));
	POST(fi_tsendmsg(origin->ep, &awaited, FI_COMPLETION));
	POST(fi_fetch_atomic(origin->ep, &one, 1, NULL, &fetched, NULL, to_target, 0, key,
			     FI_UINT64, FI_SUM, NULL));
	assert_ptr_equal(await_completion(origin).op_context, &awaited);
	await_count(origin->reads, 1);
	await_count(target->receives, 1);
	assert_int_equal(fetched, 0);

	/* Past a budget the payloads wait at the sender, whose sends are then not complete. */
	assert_in_range(fi_cntr_read(origin->sends), 1, MIB / SIZE + 1);
	for (size_t i = 0; i < UNMATCHED; i += 1000) {
		for (size_t j = 0; j < 1000; j++)
			POST(fi_trecv(target->ep, batch + j * SIZE, SIZE, NULL, ANY, 0, UINT64_MAX,
				      NULL));
		await_count(target->receives, i + 1001);
		for (size_t j = 0; j < 1000; j++)
			assert_ok(memcmp(batch + j * SIZE, sent + i + j, SIZE));
	}
	await_count(origin->sends, UNMATCHED + 1);
}

/* Returns whether a long write had finished when a message that followed it arrived. */
static bool write_precedes_send(uint64_t orders, uint64_t flags, bool is_connected)
{
	uint8_t *region = fixture_memory(LONG), *sent = memset(fixture_memory(LONG), 1, LONG);
	struct fi_msg message = {0};
	bool precedes;

	fixture_open_pair(&(struct node_options){.orders = orders});
	if (is_connected)
		connect_pair();
	key = node_register(target, region, LONG, REMOTE_ACCESS);
	POST(fi_recv(target->ep, NULL, 0, NULL, ANY, NULL));
	POST(fi_write(origin->ep, sent, LONG, NULL, to_target, 0, key, NULL));
	POST(fi_sendmsg(origin->ep, &message, flags));
	await_completion(target);
	precedes = region[LONG - 1];

	await_completions(origin, 2);
	assert_ok(memcmp(region, sent, LONG));
	fixture_close(NULL);
	return precedes;
}

static void messages_pass_writes_unless_order_is_asked_for(void **state)
{
	for (int is_connected = 0; is_connected < 2; is_connected++) {
		assert_false(write_precedes_send(0, 0, is_connected));
		assert_true(write_precedes_send(FI_ORDER_SAW, 0, is_connected));
		assert_true(write_precedes_send(0, FI_FENCE, is_connected));
	}
}

static void a_message_passes_a_long_read(void **state)
{
	uint8_t *region = memset(fixture_memory(LONG), 1, LONG), *result = fixture_memory(LONG);

	connect_pair();
	key = node_register(target, region, LONG, REMOTE_ACCESS);
	POST(fi_recv(target->ep, NULL, 0, NULL, ANY, NULL));
	POST(fi_read(origin->ep, result, LONG, NULL, to_target, 0, key, NULL));
	POST(fi_inject(origin->ep, NULL, 0, to_target));
	await_completion(target);
	assert_int_equal(result[LONG - 1], 0);

	await_completion(origin);
	assert_ok(memcmp(result, region, LONG));
}

static void an_atomic_passes_a_long_message(void **state)
{
	uint8_t *sent = memset(fixture_memory(LONG), 1, LONG), *received = fixture_memory(LONG);

	connect_pair();
	POST(fi_recv(target->ep, received, LONG, NULL, ANY, NULL));
	POST(fi_send(origin->ep, sent, LONG, NULL, to_target, NULL));
	for (int64_t start = clock_now(); !received[0]; fixture_progress())
		assert_in_time(start);
	POST(fi_inject_atomic(origin->ep, &(uint64_t){1}, 1, to_target, 0, key, FI_UINT64, FI_SUM));
	await_word(2);
	assert_int_equal(received[LONG - 1], 0);

	await_completion(target);
	assert_ok(memcmp(received, sent, LONG));
}

static void a_long_write_arrives_while_the_origin_is_away(void **state)
{
	uint8_t *region = fixture_memory(LONG), *sent = memset(fixture_memory(LONG), 1, LONG);

	connect_pair();
	key = node_register(target, region, LONG, REMOTE_ACCESS);
	POST(fi_writedata(origin->ep, sent, LONG, NULL, 7, to_target, 0, key, NULL));
	origin->paused = true;
	assert_int_equal(await_completion(target).data, 7);
	assert_ok(memcmp(region, sent, LONG));
}

static void a_fence_holds_what_follows_it(void **state)
{
	uint8_t *large = fixture_memory(MIB);
	uint64_t one = 1;
	struct fi_ioc operand = {&one, 1};
	struct fi_rma_ioc range = {0, 1, 0};
	struct fi_msg_atomic sum = {&operand, NULL,	 1,	 to_target, &range,
				    1,	      FI_UINT64, FI_SUM, NULL,	    0};

	register_word();
	range.key = key;
	POST(fi_send(origin->ep, large, MIB, NULL, to_target, NULL));
	POST(fi_atomicmsg(origin->ep, &sum, FI_FENCE));
	POST(fi_atomicmsg(origin->ep, &sum, 0));
	POST(fi_atomicmsg(origin->ep, &sum, FI_FENCE));
	assert_quiet(origin);
	assert_int_equal(*word, 0);

	POST(fi_recv(target->ep, fixture_memory(MIB), MIB, NULL, ANY, NULL));
	await_completions(origin, 4);
	assert_int_equal(*word, 3);
}

static void manual_progress_changes_memory_only_inside_calls(void **state)
{
	uint64_t one = 1, received = 0;

	register_word();
	POST(fi_recv(target->ep, &received, 8, NULL, ANY, NULL));
	target->paused = true;
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	POST(fi_inject(origin->ep, &one, 8, to_target));
	fixture_progress_for(200 * MILLISECOND);
	assert_true(*word == 0 && received == 0);
	assert_quiet(origin);

	target->paused = false;
	await_completion(origin);
	await_completion(target);
	assert_true(*word == 1 && received == 1);
}

static void a_loop_on_oneself_still_serves_others(void **state)
{
	fi_addr_t self = node_add(target, target);
	int64_t start = clock_now();
	uint64_t one = 1;

	register_word();
	assert_int_equal(fetch_add(target, self, 0, key, 0), 0);
	POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM));
	origin->paused = true;
	while (!fetch_add(target, self, 0, key, 0))
		assert_in_time(start);
}

static void *send_later(void *unused)
{
	usleep(100 * 1000);
	fi_inject(origin->ep, "x", 1, to_target);
	return NULL;
}

static int64_t processor_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void wait_on_queue(void)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_sread(target->cq, &entry, 1, NULL, PATIENCE / MILLISECOND), 1);
}

static void wait_on_counter(void)
{
	assert_ok(fi_cntr_wait(target->receives, fi_cntr_read(target->receives) + 1,
			       PATIENCE / MILLISECOND));
	await_completion(target);
}

static void wait_on_descriptor(void)
{
	struct pollfd wanted = {.events = POLLIN};
	struct fid *fid = &target->cq->fid;
	struct fi_cq_tagged_entry entry;

	assert_ok(fi_control(fid, FI_GETWAIT, &wanted.fd));
	while (fi_cq_read(target->cq, &entry, 1) != 1)
		if (fi_trywait(target->fabric, &fid, 1) == FI_SUCCESS)
			assert_int_equal(poll(&wanted, 1, PATIENCE / MILLISECOND), 1);
}

static void blocked_readers_sleep_and_wake(void **state)
{
	void (*const waits[])(void) = {wait_on_queue, wait_on_counter, wait_on_descriptor};

	for (size_t i = 0; i < COUNT(waits); i++) {
		int64_t start = clock_now(), used = processor_time();
		pthread_t thread;
		char byte = 0;

		POST(fi_recv(target->ep, &byte, 1, NULL, ANY, NULL));
		assert_ok(pthread_create(&thread, NULL, send_later, NULL));
		waits[i]();
		assert_ok(pthread_join(thread, NULL));
		assert_int_equal(byte, 'x');
		assert_true(clock_now() - start < PATIENCE);
		assert_true(processor_time() - used < (clock_now() - start) / 2);
	}
}

static void *read_until_signalled(void *result)
{
	struct fi_cq_tagged_entry entry;

	*(ssize_t *)result = fi_cq_sread(origin->cq, &entry, 1, NULL, -1);
	return NULL;
}

static void one_signal_ends_every_blocked_read(void **state)
{
	pthread_t threads[3];
	ssize_t results[3];

	for (size_t i = 0; i < COUNT(threads); i++)
		assert_ok(pthread_create(&threads[i], NULL, read_until_signalled, &results[i]));
	usleep(300 * 1000);
	assert_ok(fi_cq_signal(origin->cq));
	for (size_t i = 0; i < COUNT(threads); i++) {
		assert_ok(pthread_join(threads[i], NULL));
		assert_int_equal(results[i], -FI_EAGAIN);
	}
}

static void waits_end_by_timeout_or_error(void **state)
{
	struct fi_cq_tagged_entry entry;
	int64_t start = clock_now();

	assert_int_equal(fi_cq_sread(origin->cq, &entry, 1, NULL, 20), -FI_EAGAIN);
	assert_int_equal(fi_cntr_wait(origin->writes, 1, 20), -FI_ETIMEDOUT);
	assert_true(clock_now() - start >= 40 * MILLISECOND);

	/* One error comes during the wait and one before it. Each ends one wait. */
	for (int early = 0; early < 2; early++) {
		POST(fi_write(origin->ep, "x", 1, NULL, node_add(origin, origin), 0, 12345, NULL));
		if (early)
			fixture_progress_for(50 * MILLISECOND);
		assert_int_equal(fi_cntr_wait(origin->writes, 1, PATIENCE / MILLISECOND),
				 -FI_EAVAIL);
		assert_int_equal(fi_cntr_wait(origin->writes, 1, 0), -FI_ETIMEDOUT);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(sends_to_a_new_peer_arrive_while_the_sender_is_away),
		fixture_test(a_large_send_is_pulled_while_the_sender_is_away),
		fixture_test(a_burst_past_the_rail_drains_while_the_sender_is_away),
		fixture_test(replies_arrive_while_the_target_is_away_again),
		fixture_test(atomics_that_nobody_collects_are_not_held),
		fixture_test(a_run_of_more_leaves_when_it_ends_or_fails),
		fixture_test(a_call_with_more_leaves_although_no_more_comes),
		bare_test(a_cts_passes_writes_that_an_absent_sender_cannot_take),
		bare_test(nothing_waits_behind_unmatched_messages),
		bare_test(messages_pass_writes_unless_order_is_asked_for),
		fixture_test(a_message_passes_a_long_read),
		fixture_test(an_atomic_passes_a_long_message),
		fixture_test(a_long_write_arrives_while_the_origin_is_away),
		fixture_test(a_fence_holds_what_follows_it),
		fixture_test(manual_progress_changes_memory_only_inside_calls),
		fixture_test(a_loop_on_oneself_still_serves_others),
		fixture_test(blocked_readers_sleep_and_wake),
		fixture_test(one_signal_ends_every_blocked_read),
		fixture_test(waits_end_by_timeout_or_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
