/* The GPU as the actor: order with other actors, refusals, and the application's own kernels. */
#include "fabtests/gpu/application.h"
#include "fabtests/gpu/fixture.h"

static void post_sum(fi_addr_t peer, uint64_t key, size_t offset, enum fi_datatype datatype,
		     const void *one)
{
	POST(fi_atomic(origin->ep, one, 1, NULL, peer, offset, key, datatype, FI_SUM, NULL));
}

/* Each round is a write, a read and a fetch-add on every region in turn, with no wait. */
static void assert_ordered(const uint64_t keys[], size_t key_count)
{
	const size_t count = 600;
	uint64_t(*values)[3] = fixture_memory(count * sizeof(*values));

	for (size_t i = 0; i < count; i++) {
		uint64_t key = keys[i % key_count];

		values[i][0] = i + 1;
		POST(fi_write(origin->ep, &values[i][0], 8, NULL, to_target, 0, key, NULL));
		POST(fi_fetch_atomic(origin->ep, &values[i][0], 1, NULL, &values[i][1], NULL,
				     to_target, 0, key, FI_UINT64, FI_SUM, NULL));
		POST(fi_read(origin->ep, &values[i][2], 8, NULL, to_target, 0, key, NULL));
	}
	await_completions(origin, 3 * count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(values[i][1], i + 1);
		assert_int_equal(values[i][2], 2 * (i + 1));
	}
}

static void requests_keep_their_order_between_the_gpu_and_the_processor(void **state)
{
	uint64_t device = device_buffer(target, 8).key;
	uint64_t host = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	assert_ordered((uint64_t[]){device, device, device, host}, 4);
}

static void requests_keep_their_order_between_two_gpus(void **state)
{
	uint64_t keys[2] = {device_buffer(target, 8).key};

	use_device(1);
	keys[1] = device_buffer(target, 8).key;
	assert_ordered(keys, 2);
}

static void a_flag_a_message_and_cq_data_each_follow_the_write_before(void **state)
{
	struct node *writer = node_open(&(struct node_options){.orders = FI_ORDER_SAW});
	struct buffer remote = device_buffer(target, 2 * MIB);
	uint64_t *flag = fixture_memory(8),
		 flag_key = node_register(target, flag, 8, REMOTE_ACCESS);
	uint8_t *data = fixture_memory(2 * MIB), *end = remote.address + 2 * MIB - 8;
	fi_addr_t peer = node_add(writer, target);

	for (uint64_t round = 1; round <= 12; round++) {
		int64_t start = clock_now();

		memcpy(data + 2 * MIB - 8, &round, 8);
		if (round % 3)
			POST(fi_write(writer->ep, data, 2 * MIB, NULL, peer, 0, remote.key, NULL));
		else
			POST(fi_writedata(writer->ep, data, 2 * MIB, NULL, round, peer, 0,
					  remote.key, NULL));
		if (round % 3 == 1) {
			POST(fi_inject_write(writer->ep, &round, 8, peer, 0, flag_key));
			for (; *flag != round; fixture_progress())
				assert_in_time(start);
		} else if (round % 3 == 2) {
			POST(fi_recv(target->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
			POST(fi_inject(writer->ep, NULL, 0, peer));
			await_completion(target);
		} else {
			assert_int_equal(await_completion(target).len, 2 * MIB);
		}
		assert_int_equal(device_word(end), round);
		await_completion(writer);
	}
}

static void a_bad_request_fails_alone_and_in_its_turn(void **state)
{
	struct node *plain = node_open(NULL);
	struct buffer remote = device_buffer(target, 64);
	fi_addr_t peer = node_add(plain, target);
	static const struct {
		size_t offset;
		enum fi_datatype datatype;
		int error;
	} cases[] = {
		{0, FI_UINT64, 0},
		{4, FI_UINT64, FI_EINVAL},
		{0, FI_UINT64, 0},
		{1, FI_INT16, FI_EINVAL},
		{16, FI_LONG_DOUBLE, FI_EOPNOTSUPP},
		{64, FI_UINT64, FI_EFAULT},
		{0, FI_UINT64, 0},
	};
	uint64_t one[4] = {1}, expected[8] = {3};

	for (size_t i = 0; i < COUNT(cases); i++)
		POST(fi_atomic(plain->ep, one, 1, NULL, peer, cases[i].offset, remote.key,
			       cases[i].datatype, FI_SUM, NULL));
	for (size_t i = 0; i < COUNT(cases); i++) {
		if (cases[i].error)
			await_error(plain, cases[i].error);
		else
			await_completion(plain);
	}
	assert_device_equal(remote.address, expected, sizeof(expected));
}

static void a_misaligned_second_range_leaves_the_first_alone(void **state)
{
	struct buffer remote = device_buffer(target, 64);
	uint64_t ones[2] = {1, 1}, zeros[8] = {0};
	struct fi_rma_ioc ranges[] = {{0, 1, remote.key}, {20, 1, remote.key}};
	struct fi_msg_atomic message = {&(struct fi_ioc){ones, 2},
					NULL,
					1,
					to_target,
					ranges,
					2,
					FI_UINT64,
					FI_SUM,
					NULL,
					0};

	POST(fi_atomicmsg(origin->ep, &message, FI_COMPLETION));
	await_error(origin, FI_EINVAL);
	assert_device_equal(remote.address, zeros, sizeof(zeros));
}

static void await_device_word(const void *address, uint64_t least)
{
	for (int64_t start = clock_now(); device_word(address) < least; fixture_progress())
		assert_in_time(start);
}

static void two_endpoints_and_a_kernel_lose_no_update(void **state)
{
	const size_t rounds = 2000, narrow = offsetof(struct contested, narrow);
	struct buffer remote = device_buffer(target, sizeof(struct contested)), again = {0};
	struct node *second =
		node_open(&(struct node_options){.hmem = true, .progress = FI_PROGRESS_AUTO});
	fi_addr_t peers[] = {to_target, node_add(origin, second)};
	struct contested *memory = (struct contested *)remote.address, found;
	static const uint64_t integer = 1;
	static const double twice = 1;
	static const float single = 1;

	assert_ok(try_to_register(second, memory, sizeof(*memory), FI_HMEM_CUDA, &again));
	second->paused = true;
	start_kernel("add_to_all", memory);
	await_device_word(&memory->rounds, 1);
	for (size_t i = 0; i < rounds; i++) {
		uint64_t key = i % 2 ? again.key : remote.key;

		post_sum(peers[i % 2], key, offsetof(struct contested, integer), FI_UINT64,
			 &integer);
		post_sum(peers[i % 2], key, offsetof(struct contested, twice), FI_DOUBLE, &twice);
		post_sum(peers[i % 2], key, offsetof(struct contested, single), FI_FLOAT, &single);
		post_sum(peers[i % 2], key, narrow, FI_UINT16, &integer);
		post_sum(peers[i % 2], key, narrow + 2, FI_UINT8, &integer);
		if (i % 10 == 9)
			await_completions(origin, 50);
	}
	/* The kernel is still running, so the provider has worked beside it and not behind it. */
	await_device_word(&memory->rounds, device_word(&memory->rounds) + 1);
	post_sum(to_target, remote.key, offsetof(struct contested, stop), FI_UINT64, &integer);
	await_completion(origin);
	await_kernel();

	download(&found, memory, sizeof(found));
	assert_int_equal(found.integer, found.rounds + rounds);
	assert_int_equal((uint64_t)found.twice, found.integer);
	assert_int_equal((uint64_t)found.single, found.integer);
	assert_int_equal(found.narrow, (uint16_t)found.integer | (uint8_t)rounds << 16);
}

static void a_running_kernel_that_sees_a_signal_sees_the_data(void **state)
{
	const uint64_t last = 200, one = 1;
	struct buffer remote = device_buffer(target, sizeof(struct signalled));
	struct signalled *memory = (struct signalled *)remote.address;
	uint64_t *words = fixture_memory(sizeof(memory->words));

	upload(&memory->last, &last, sizeof(last));
	start_kernel("await_signals", memory);
	for (uint64_t signal = 1; signal <= last; signal++) {
		for (size_t i = 0; i < SIGNALLED_WORDS; i++)
			words[i] = signal;
		POST(fi_write(origin->ep, words, sizeof(memory->words), NULL, to_target, 0,
			      remote.key, NULL));
		post_sum(to_target, remote.key, offsetof(struct signalled, signal), FI_UINT64,
			 &one);
		await_completions(origin, 2);
		await_device_word(&memory->checked, signal);
	}
	await_kernel();
	assert_int_equal(device_word(&memory->stale_words), 0);
}

static void automatic_progress_serves_device_memory(void **state)
{
	struct buffer remote;

	fixture_open_pair(&(struct node_options){.hmem = true, .progress = FI_PROGRESS_AUTO});
	remote = device_buffer(target, 8);
	target->paused = true;
	for (uint64_t i = 0; i < 20; i++)
		assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 1), i);
}

static void a_send_from_the_device_leaves_without_another_call(void **state)
{
	struct buffer from = device_buffer(origin, MIB);
	uint8_t *sent = fill_device(from.address, MIB, 1), *received = fixture_memory(MIB);

	origin->paused = true;
	for (size_t size = 8; size <= MIB; size += MIB - 8) {
		assert_ok(
			fi_send(origin->ep, from.address, size, from.descriptor, to_target, NULL));
		POST(fi_recv(target->ep, received, size, NULL, to_origin, NULL));
		await_completion(target);
		assert_memory_equal(received, sent, size);
	}
}

static void progress_does_not_spoil_a_graph_capture(void **state)
{
	struct buffer remote = device_buffer(target, 8);
	CUstream stream;
	CUgraph graph;

	assert_ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	assert_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	assert_int_equal(fetch_add(origin, to_target, 0, remote.key, 1), 0);
	assert_ok(cuStreamEndCapture(stream, &graph));
	assert_ok(cuStreamDestroy(stream));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(requests_keep_their_order_between_the_gpu_and_the_processor),
		gpu_test(requests_keep_their_order_between_two_gpus),
		gpu_test(a_flag_a_message_and_cq_data_each_follow_the_write_before),
		gpu_test(a_bad_request_fails_alone_and_in_its_turn),
		gpu_test(a_misaligned_second_range_leaves_the_first_alone),
		gpu_test(two_endpoints_and_a_kernel_lose_no_update),
		gpu_test(a_running_kernel_that_sees_a_signal_sees_the_data),
		bare_gpu_test(automatic_progress_serves_device_memory),
		gpu_test(a_send_from_the_device_leaves_without_another_call),
		gpu_test(progress_does_not_spoil_a_graph_capture),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
