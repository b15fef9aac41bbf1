/* A GPU that is slow or fails. Only the stand-in can be made so. */
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "fabtests/gpu/fixture.h"

static const uint64_t one = 1;

static void post_sum(const struct buffer *remote)
{
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, remote->key, FI_UINT64, FI_SUM,
		       NULL));
}

static struct buffer connect_to_device(size_t size)
{
	struct buffer remote = device_buffer(target, size);

	assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 0), 0);
	return remote;
}

static void no_reply_comes_before_the_kernel_and_others_do_not_wait(void **state)
{
	struct buffer remote = connect_to_device(8);
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);
	struct node *other = node_open(NULL);

	mock_cuda_hold(true);
	post_sum(&remote);
	POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM));
	assert_quiet(origin);
	assert_int_equal(fetch_add(other, node_add(other, target), 0, key, 10), 0);
	assert_int_equal(fi_cntr_read(origin->writes), 0);

	mock_cuda_hold(false);
	await_count(origin->writes, 2);
	assert_int_equal(device_word(remote.address), 1);
	assert_int_equal(*word, 11);
}

static void the_reply_leaves_although_the_target_has_stopped_polling(void **state)
{
	struct buffer remote = connect_to_device(8);

	mock_cuda_hold(true);
	post_sum(&remote);
	assert_quiet(origin);
	target->paused = true;
	usleep(20000);
	mock_cuda_hold(false);
	await_completion(origin);
}

static void completions_wait_for_local_copies(void **state)
{
	struct buffer here = device_buffer(origin, 8), there = device_buffer(target, 8);
	uint64_t word = 77, key = node_register(target, &word, 8, REMOTE_ACCESS);
	struct fi_msg message = {&(struct iovec){&word, 8}, NULL, 1, to_target, NULL, 0};

	mock_cuda_hold(true);
	POST(fi_read(origin->ep, here.address, 8, here.descriptor, to_target, 0, key, NULL));
	POST(fi_recv(target->ep, there.address, 8, there.descriptor, to_origin, NULL));
	POST(fi_sendmsg(origin->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	assert_quiet(origin);
	assert_quiet(target);

	mock_cuda_hold(false);
	await_completions(origin, 2);
	assert_int_equal(device_word(here.address), 77);
	assert_int_equal(device_word(there.address), 77);
	await_completion(target);
}

static void a_fence_waits_for_a_result_to_reach_the_device(void **state)
{
	struct buffer here = device_buffer(origin, 8);
	uint64_t words[2] = {77}, key = node_register(target, words, 16, REMOTE_ACCESS);
	struct fi_msg_rma back = {&(struct iovec){here.address, 8},
				  &here.descriptor,
				  1,
				  to_target,
				  &(struct fi_rma_iov){8, 8, key},
				  1,
				  NULL,
				  0};

	POST(fi_read(origin->ep, here.address, 8, here.descriptor, to_target, 0, key, NULL));
	POST(fi_writemsg(origin->ep, &back, FI_COMPLETION | FI_FENCE));
	await_completions(origin, 2);
	assert_int_equal(words[1], 77);
}

static void a_write_follows_a_message_to_the_device_if_that_was_asked_for(void **state)
{
	struct node *ordered = node_open(&(struct node_options){.orders = FI_ORDER_WAS});
	uint64_t *flag = fixture_memory(8), key = node_register(target, flag, 8, REMOTE_ACCESS);
	struct buffer there = device_buffer(target, 8);
	fi_addr_t peer = node_add(ordered, target);

	fetch_add(ordered, peer, 0, key, 0);
	mock_cuda_hold(true);
	POST(fi_recv(target->ep, there.address, 8, there.descriptor, FI_ADDR_UNSPEC, NULL));
	POST(fi_inject(ordered->ep, &one, 8, peer));
	POST(fi_write(ordered->ep, &one, 8, NULL, peer, 0, key, NULL));
	assert_quiet(ordered);
	assert_int_equal(*flag, 0);

	mock_cuda_hold(false);
	await_completion(ordered);
	assert_int_equal(device_word(there.address), 1);
}

static void otherwise_messages_do_not_wait_for_the_gpu(void **state)
{
	struct buffer remote = connect_to_device(8);
	uint64_t received = 0;

	mock_cuda_hold(true);
	post_sum(&remote);
	POST(fi_inject(origin->ep, &one, 8, to_target));
	POST(fi_recv(target->ep, &received, 8, NULL, to_origin, NULL));
	await_completion(target);
	assert_int_equal(received, 1);
}

/* Both writes are in one launch, whose threads could make the small one first. */
static void a_flag_written_after_data_is_seen_after_it(void **state)
{
	const size_t size = 256 * KIB;
	struct buffer remote = connect_to_device(MIB);
	uint64_t *data = fixture_memory(size);

	for (uint64_t round = 1; round <= 40; round++) {
		int64_t start = clock_now();

		fill_randomly(data, size, round);
		mock_cuda_hold(true);
		POST(fi_inject_write(origin->ep, &one, 8, to_target, MIB - 8, remote.key));
		fixture_progress_for(MILLISECOND);
		POST(fi_write(origin->ep, data, size, NULL, to_target, 0, remote.key, NULL));
		POST(fi_inject_write(origin->ep, &round, 8, to_target, 2 * size + 1600,
				     remote.key));
		fixture_progress_for(2 * MILLISECOND);
		mock_cuda_hold(false);
		for (; device_word(remote.address + 2 * size + 1600) != round; fixture_progress())
			assert_in_time(start);
		assert_device_equal(remote.address, data, size);
		await_completion(origin);
	}
}

static void traffic_makes_no_call_that_waits_and_leaks_nothing(void **state)
{
	int64_t objects = mock_cuda_objects();
	struct buffer local, remote;
	uint64_t waits;

	fixture_open_pair(&with_hmem);
	local = device_buffer(origin, MIB);
	remote = device_buffer(target, MIB);
	waits = mock_cuda_waits();
	POST(fi_fetch_atomic(origin->ep, local.address, 8, local.descriptor, local.address + 64,
			     local.descriptor, to_target, 0, remote.key, FI_UINT64, FI_SUM, NULL));
	POST(fi_send(origin->ep, local.address, MIB, local.descriptor, to_target, NULL));
	POST(fi_recv(target->ep, remote.address, MIB, remote.descriptor, to_origin, NULL));
	await_completions(origin, 2);
	assert_int_equal(mock_cuda_waits(), waits);
	fixture_close(state);
	assert_int_equal(mock_cuda_objects(), objects);
}

static size_t heap_size(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static void a_stuck_gpu_gives_back_pressure(void **state)
{
	/* Under ThreadSanitizer the stand-in may take longer over 64 MiB than a wait allows. */
	size_t size = (size_t)(getenv("RATCHET_SANITIZED") ? 24 : 64) * MIB;
	struct buffer remote = connect_to_device(size);
	uint8_t *data = fixture_memory(size);
	size_t before = heap_size();

	data[size - 8] = 9;
	mock_cuda_hold(true);
	POST(fi_write(origin->ep, data, size, NULL, to_target, 0, remote.key, NULL));
	fixture_progress_for(200 * MILLISECOND);
	assert_true(heap_size() < before + 8 * MIB);
	mock_cuda_hold(false);
	await_completion(origin);
	assert_int_equal(device_word(remote.address + size - 8), 9);
}

static void assert_gpu_error(struct node *node)
{
	struct fi_cq_err_entry error = await_error(node, FI_EIO);

	assert_non_null(strstr(fi_cq_strerror(node->cq, error.prov_errno, NULL, NULL, 0), "GPU"));
}

static void a_failure_at_the_target_fails_the_request(void **state)
{
	static const char *const failures[] = {"cuLaunchKernel", "kernel"};
	struct buffer remote = connect_to_device(4 * MIB);
	uint8_t *data = fixture_memory(4 * MIB);

	for (size_t i = 0; i < COUNT(failures); i++) {
		mock_cuda_fail(failures[i], 0);
		capture_begin();
		post_sum(&remote);
		assert_gpu_error(origin);
		assert_non_null(strstr(capture_end(), "operations on GPU 0 failed: mock error"));

		/* In the middle of a request whose results have begun to come. */
		mock_cuda_fail(failures[i], 2);
		POST(fi_read(origin->ep, data, 4 * MIB, NULL, to_target, 0, remote.key, NULL));
		assert_gpu_error(origin);
		assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 1), i);
	}
}

static void a_failure_at_the_origin_fails_the_request(void **state)
{
	struct buffer local = device_buffer(origin, 4 * MIB);
	uint64_t key = node_register(target, fixture_memory(4 * MIB), 4 * MIB, REMOTE_ACCESS);

	for (unsigned int skipped = 0; skipped < 3; skipped++) {
		mock_cuda_fail("kernel", skipped);
		POST(fi_write(origin->ep, local.address, 4 * MIB, local.descriptor, to_target, 0,
			      key, NULL));
		assert_gpu_error(origin);
		mock_cuda_fail("kernel", skipped);
		POST(fi_read(origin->ep, local.address, 4 * MIB, local.descriptor, to_target, 0,
			     key, NULL));
		assert_gpu_error(origin);
	}
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
}

static void a_failure_fails_a_message_at_the_ends_that_know_of_it(void **state)
{
	struct buffer from = device_buffer(origin, 4 * MIB), to = device_buffer(target, 8);
	uint8_t *host = fixture_memory(4 * MIB);

	POST(fi_recv(target->ep, host, 4 * MIB, NULL, to_origin, NULL));
	mock_cuda_fail("kernel", 0);
	POST(fi_send(origin->ep, from.address, 8, from.descriptor, to_target, NULL));
	assert_gpu_error(origin);
	assert_quiet(target);

	mock_cuda_fail("kernel", 2);
	POST(fi_send(origin->ep, from.address, 4 * MIB, from.descriptor, to_target, NULL));
	assert_gpu_error(origin);
	await_error(target, FI_EREMOTEIO);

	mock_cuda_fail("kernel", 0);
	POST(fi_recv(target->ep, to.address, 8, to.descriptor, to_origin, NULL));
	POST(fi_inject(origin->ep, host, 8, to_target));
	assert_gpu_error(target);
}

static void a_failed_registration_can_be_tried_again(void **state)
{
	static const char *const calls[] = {
		"cuPointerGetAttributes", "cuPointerSetAttribute", "cuModuleLoadData",
		"cuModuleGetFunction",	  "cuMemHostRegister",	   "cuMemHostGetDevicePointer",
		"cuStreamCreate",	  "cuLaunchKernel",	   "kernel",
	};
	int64_t objects = mock_cuda_objects();
	uint8_t *memory = device_memory(8);
	struct buffer remote = {0};

	fixture_open_pair(&with_hmem);
	for (size_t i = 0; i < COUNT(calls); i++) {
		mock_cuda_fail(calls[i], 0);
		assert_int_not_equal(try_to_register(target, memory, 8, FI_HMEM_CUDA, &remote), 0);
	}
	assert_ok(try_to_register(target, memory, 8, FI_HMEM_CUDA, &remote));
	assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 1), 0);
	fixture_close(state);
	assert_int_equal(mock_cuda_objects(), objects);
}

static void *release_later(void *ignored)
{
	usleep(50000);
	mock_cuda_hold(false);
	return NULL;
}

static void assert_close_waits(void (*close_it)(struct node *))
{
	struct buffer remote = connect_to_device(8);
	pthread_t thread;

	mock_cuda_hold(true);
	for (int i = 0; i < 1000; i++)
		post_sum(&remote);
	fixture_progress_for(200 * MILLISECOND);
	assert_ok(pthread_create(&thread, NULL, release_later, NULL));
	close_it(target);
	assert_int_equal(device_word(remote.address), 1000);
	pthread_join(thread, NULL);
	await_completions(origin, 1000);
}

static void closing_a_region_waits_for_its_work(void **state)
{
	assert_close_waits(node_close_last_region);
}

static void closing_an_endpoint_waits_for_its_work(void **state)
{
	assert_close_waits(node_close_endpoint);
}

static void a_lost_peer_fails_an_operation_only_when_its_buffer_is_free(void **state)
{
	struct buffer local = device_buffer(origin, 8);
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	assert_int_equal(fetch_add(origin, to_target, 0, key, 0), 0);
	mock_cuda_hold(true);
	POST(fi_write(origin->ep, local.address, 8, local.descriptor, to_target, 0, key, NULL));
	node_close_endpoint(target);
	assert_quiet(origin);
	mock_cuda_hold(false);
	await_error(origin, FI_ECONNRESET);
}

static void an_older_gpu_refuses_sixteen_byte_elements(void **state)
{
	struct node *plain = node_open(NULL);
	fi_addr_t peer = node_add(plain, target);
	struct buffer newer = device_buffer(target, 16), older;
	unsigned __int128 wide = 1;

	use_device(1);
	older = device_buffer(target, 16);
	POST(fi_atomic(plain->ep, &wide, 1, NULL, peer, 0, older.key, FI_UINT128, FI_SUM, NULL));
	await_error(plain, FI_EOPNOTSUPP);
	POST(fi_atomic(plain->ep, &wide, 1, NULL, peer, 0, newer.key, FI_UINT128, FI_SUM, NULL));
	await_completion(plain);
	assert_int_equal(fetch_add(plain, peer, 0, older.key, 1), 0);
}

static void post_large(bool reads, void *memory, const struct buffer *remote)
{
	POST(reads ? fi_read(origin->ep, memory, 3 * MIB, NULL, to_target, 0, remote->key, NULL)
		   : fi_write(origin->ep, memory, 3 * MIB, NULL, to_target, 0, remote->key, NULL));
}

/* So many that bytes which a link never acknowledged would fill its window. */
static void a_failure_fails_a_large_transfer_alone(void **state)
{
	struct buffer remote = connect_to_device(3 * MIB);
	void *memory = fixture_memory(3 * MIB);

	capture_begin();
	for (int i = 0; i < 40; i++) {
		mock_cuda_fail("cuLaunchKernel", 0);
		post_large(i % 2, memory, &remote);
		await_error(origin, FI_EIO);
	}
	capture_end();
	post_large(true, memory, &remote);
	await_completion(origin);
}

static void an_origin_may_close_while_the_gpu_has_its_large_transfer(void **state)
{
	void *memory = fixture_memory(3 * MIB);

	for (int reads = 0; reads < 2; reads++) {
		struct buffer remote = connect_to_device(3 * MIB);

		mock_cuda_hold(true);
		post_large(reads, memory, &remote);
		assert_quiet(origin);
		node_close_endpoint(origin);
		fixture_progress_for(20 * MILLISECOND);
		mock_cuda_hold(false);
		node_close_last_region(target);
		origin = node_open(&with_hmem);
		to_target = node_add(origin, target);
	}
	connect_to_device(8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(no_reply_comes_before_the_kernel_and_others_do_not_wait),
		gpu_test(the_reply_leaves_although_the_target_has_stopped_polling),
		gpu_test(completions_wait_for_local_copies),
		gpu_test(a_fence_waits_for_a_result_to_reach_the_device),
		gpu_test(a_write_follows_a_message_to_the_device_if_that_was_asked_for),
		gpu_test(otherwise_messages_do_not_wait_for_the_gpu),
		gpu_test(a_flag_written_after_data_is_seen_after_it),
		bare_gpu_test(traffic_makes_no_call_that_waits_and_leaks_nothing),
		gpu_test(a_stuck_gpu_gives_back_pressure),
		gpu_test(a_failure_at_the_target_fails_the_request),
		gpu_test(a_failure_at_the_origin_fails_the_request),
		gpu_test(a_failure_fails_a_message_at_the_ends_that_know_of_it),
		bare_gpu_test(a_failed_registration_can_be_tried_again),
		gpu_test(closing_a_region_waits_for_its_work),
		gpu_test(closing_an_endpoint_waits_for_its_work),
		gpu_test(a_lost_peer_fails_an_operation_only_when_its_buffer_is_free),
		gpu_test(a_failure_fails_a_large_transfer_alone),
		gpu_test(an_origin_may_close_while_the_gpu_has_its_large_transfer),
		gpu_test(an_older_gpu_refuses_sixteen_byte_elements),
	};

	if (!mock_cuda_hold)
		fatal(EXIT_MISUSE, "these tests need the stand-in for the CUDA driver");
	setenv("MOCK_CUDA_DEVICES", "90,80", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
