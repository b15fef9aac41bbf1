/* Device memory at both ends of RMA, atomics and messages. */
#include "fabtests/common/members.h"
#include "fabtests/gpu/fixture.h"

/* Around a granule, a frame, a staged chunk, a batch and the window. */
static const size_t sizes[] = {1,	   7, 16, 17, 513, 64 * KIB, 64 * KIB + 1, 512 * KIB + 3,
			       5 * MIB + 5};

#define ROOM (6 * MIB)

static void rma_moves_every_size_at_odd_offsets(void **state)
{
	struct buffer local = device_buffer(origin, ROOM), remote = device_buffer(target, ROOM);
	uint8_t *here = fill_device(local.address, ROOM, 1);
	uint8_t *there = fill_device(remote.address, ROOM, 2);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = sizes[i], near = 3 * i, far = 5 * i + 1;

		POST(fi_write(origin->ep, local.address + near, size, local.descriptor, to_target,
			      far, remote.key, NULL));
		await_completion(origin);
		memcpy(there + far, here + near, size);
		assert_device_equal(remote.address, there, size + 256);

		POST(fi_read(origin->ep, local.address + far, size, local.descriptor, to_target,
			     near + 9, remote.key, NULL));
		await_completion(origin);
		memcpy(here + far, there + near + 9, size);
		assert_device_equal(local.address, here, size + 256);
	}
}

/* Large ones are offered for zero-copy, since the origin cannot know where the region is. */
static void host_buffers_reach_a_device_region_in_order(void **state)
{
	uint8_t *here = fixture_memory(ROOM), *back = fixture_memory(ROOM);
	struct buffer remote = device_buffer(target, ROOM);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = sizes[i], far = 5 * i + 1;

		fill_randomly(here, size, i + 1);
		POST(fi_write(origin->ep, here, size, NULL, to_target, far, remote.key, NULL));
		POST(fi_write(origin->ep, "x", 1, NULL, to_target, far + size - 1, remote.key,
			      NULL));
		POST(fi_read(origin->ep, back, size, NULL, to_target, far, remote.key, NULL));
		POST(fi_write(origin->ep, "y", 1, NULL, to_target, far + size - 1, remote.key,
			      NULL));
		await_completions(origin, 4);
		here[size - 1] = 'x';
		assert_ok(memcmp(back, here, size));
		here[size - 1] = 'y';
		assert_device_equal(remote.address + far, here, size);
	}
}

static void a_large_message_from_the_host_reaches_a_device_buffer(void **state)
{
	struct buffer to = device_buffer(target, ROOM);
	uint8_t *sent = fixture_memory(ROOM);

	fill_randomly(sent, ROOM, 1);
	POST(fi_recv(target->ep, to.address, ROOM, to.descriptor, to_origin, NULL));
	POST(fi_send(origin->ep, sent, ROOM, NULL, to_target, NULL));
	await_completion(origin);
	await_completion(target);
	assert_device_equal(to.address, sent, ROOM);
}

static void large_atomics_take_operands_compares_and_results_on_the_device(void **state)
{
	const size_t count = 3 * MIB / 8 + 1, size = 8 * count;
	struct buffer operands = device_buffer(origin, size),
		      compares = device_buffer(origin, size);
	struct buffer results = device_buffer(origin, size), remote = device_buffer(target, size);
	uint64_t *values = (uint64_t *)fill_device(operands.address, size, 1);
	uint64_t *there = (uint64_t *)fill_device(remote.address, size, 2);
	uint64_t *guesses = fixture_memory(size);

	POST(fi_fetch_atomic(origin->ep, operands.address, count, operands.descriptor,
			     results.address, results.descriptor, to_target, 0, remote.key,
			     FI_UINT64, FI_SUM, NULL));
	await_completion(origin);
	assert_device_equal(results.address, there, size);
	for (size_t i = 0; i < count; i++) {
		there[i] += values[i];
		guesses[i] = there[i] + i % 3;
	}

	upload(compares.address, guesses, size);
	POST(fi_compare_atomic(origin->ep, operands.address, count, operands.descriptor,
			       compares.address, compares.descriptor, results.address,
			       results.descriptor, to_target, 0, remote.key, FI_UINT64, FI_CSWAP,
			       NULL));
	await_completion(origin);
	assert_device_equal(results.address, there, size);
	for (size_t i = 0; i < count; i += 3)
		there[i] = values[i];
	assert_device_equal(remote.address, there, size);
}

static void only_the_compare_value_is_on_the_device(void **state)
{
	struct buffer compare = device_buffer(origin, 8);
	uint64_t word = 41, value = 42, old = 0,
		 key = node_register(target, &word, 8, REMOTE_ACCESS);

	upload(compare.address, &word, 8);
	POST(fi_compare_atomic(origin->ep, &value, 1, NULL, compare.address, compare.descriptor,
			       &old, NULL, to_target, 0, key, FI_UINT64, FI_CSWAP, NULL));
	await_completion(origin);
	assert_int_equal(old, 41);
	assert_int_equal(word, 42);
}

static void many_small_fetches_with_device_buffers_keep_their_order(void **state)
{
	const size_t count = 3000;
	struct buffer operands = device_buffer(origin, 8 * count);
	struct buffer results = device_buffer(origin, 8 * count), remote = device_buffer(target, 8);
	uint64_t *values = (uint64_t *)fill_device(operands.address, 8 * count, 1);
	uint64_t *sums = fixture_memory(8 * count);

	for (size_t i = 0; i < count; i++) {
		POST(fi_fetch_atomic(origin->ep, operands.address + 8 * i, 1, operands.descriptor,
				     results.address + 8 * i, results.descriptor, to_target, 0,
				     remote.key, FI_UINT64, FI_SUM, NULL));
		sums[i] = i ? sums[i - 1] + values[i - 1] : 0;
	}
	await_completions(origin, count);
	assert_device_equal(results.address, sums, 8 * count);
}

static void messages_of_every_size_arrive_expected_or_not(void **state)
{
	struct buffer from = device_buffer(origin, ROOM), to = device_buffer(target, ROOM);
	uint8_t *sent = fill_device(from.address, ROOM, 1),
		*held = fill_device(to.address, ROOM, 2);

	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		size_t size = sizes[i / 2];

		POST(fi_tsend(origin->ep, from.address + i, size, from.descriptor, to_target, i,
			      NULL));
		if (i % 2)
			fixture_progress_for(5 * MILLISECOND);
		POST(fi_trecv(target->ep, to.address + 5, size + 9, to.descriptor, to_origin, i, 0,
			      NULL));
		assert_int_equal(await_completion(target).len, size);
		memcpy(held + 5, sent + i, size);
		assert_device_equal(to.address, held, size + 256);
		await_completion(origin);
	}
}

static void a_short_device_buffer_truncates(void **state)
{
	struct buffer from = device_buffer(origin, MIB), to = device_buffer(target, 256);
	uint8_t *sent = fill_device(from.address, MIB, 1), expected[256] = {0};

	for (size_t size = 200; size <= MIB; size += MIB - 200) {
		POST(fi_recv(target->ep, to.address, 100, to.descriptor, to_origin, NULL));
		POST(fi_send(origin->ep, from.address, size, from.descriptor, to_target, NULL));
		assert_int_equal(await_error(target, FI_ETRUNC).olen, size - 100);
		await_completion(origin);
		assert_device_equal(to.address, memcpy(expected, sent, 100), sizeof(expected));
	}
}

static void a_multi_receive_buffer_on_the_device_is_released_last(void **state)
{
	struct buffer to = device_buffer(target, 300);
	struct fi_msg whole = {
		&(struct iovec){to.address, 300}, &to.descriptor, 1, to_origin, NULL, 0};
	uint8_t sent[300];

	fill_randomly(sent, sizeof(sent), 1);
	POST(fi_recvmsg(target->ep, &whole, FI_MULTI_RECV | FI_COMPLETION));
	for (size_t i = 0; i < 3; i++)
		POST(fi_inject(origin->ep, sent + 100 * i, 100, to_target));
	for (size_t i = 0; i < 3; i++) {
		struct fi_cq_tagged_entry entry = await_completion(target);

		assert_ptr_equal(entry.buf, to.address + 100 * i);
		assert_int_equal(entry.flags & FI_MULTI_RECV, i == 2 ? FI_MULTI_RECV : 0);
		assert_device_equal(entry.buf, sent + 100 * i, 100);
	}
}

/* The host's part is long enough that a whole staged chunk has nothing from a device. */
static void assert_mixed_message(int second_device)
{
	const size_t part = 100 * KIB + 1, host = 1200 * KIB, total = 2 * part + host;
	struct buffer first = device_buffer(origin, part), to = device_buffer(target, total), last;
	uint8_t *sent = fixture_memory(total), *tail = fixture_memory(part);
	struct iovec from[3], into[2] = {{to.address, total - part}, {tail, part}};

	fill_randomly(sent, total, 1);
	upload(first.address, sent, part);
	use_device(second_device);
	last = device_buffer(origin, part);
	upload(last.address, sent + part + host, part);
	from[0] = (struct iovec){first.address, part};
	from[1] = (struct iovec){sent + part, host};
	from[2] = (struct iovec){last.address, part};

	POST(fi_recvv(target->ep, into, (void *[]){to.descriptor, NULL}, 2, to_origin, NULL));
	POST(fi_sendv(origin->ep, from, (void *[]){first.descriptor, NULL, last.descriptor}, 3,
		      to_target, NULL));
	assert_int_equal(await_completion(target).len, total);
	assert_device_equal(to.address, sent, total - part);
	assert_memory_equal(tail, sent + total - part, part);
	await_completion(origin);
}

static void one_call_mixes_host_and_device_buffers(void **state)
{
	assert_mixed_message(0);
}

static void one_call_mixes_two_gpus(void **state)
{
	assert_mixed_message(1);
}

static void a_list_reads_device_operands_at_each_start(void **state)
{
	static const uint64_t one = 1;
	struct buffer local = device_buffer(origin, 16), remote = device_buffer(target, 8);
	struct fi_ratchet_atomic list[3];
	struct fi_ratchet_request *request;
	uint64_t total = 0;

	for (size_t i = 0; i < COUNT(list); i++)
		list[i] = (struct fi_ratchet_atomic){.size = sizeof(*list),
						     .datatype = FI_UINT64,
						     .op = FI_SUM,
						     .dest_addr = to_target,
						     .key = remote.key,
						     .count = 1,
						     .buf = &one};
	list[2].buf = local.address;
	list[2].result = local.address + 8;
	list[2].desc = list[2].result_desc = local.descriptor;
	assert_ok(requests_of(origin)->atomics_init(origin->ep, list, COUNT(list), 0, NULL,
						    &request));
	for (uint64_t addend = 10; addend < 13; addend++) {
		upload(local.address, &addend, sizeof(addend));
		assert_ok(requests_of(origin)->start(request));
		await_completion(origin);
		assert_int_equal(device_word(local.address + 8), total + 2);
		total += 2 + addend;
		assert_int_equal(device_word(remote.address), total);
	}
}

static void a_collective_refuses_device_buffers(void **state)
{
	struct buffer buffer;

	members_open(1, &with_hmem);
	buffer = device_buffer(members[0], 8);
	assert_int_equal(fi_broadcast(members[0]->ep, buffer.address, 1, buffer.descriptor,
				      fi_mc_addr(members[0]->group), 0, FI_UINT64, 0, NULL),
			 -FI_EOPNOTSUPP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(a_list_reads_device_operands_at_each_start),
		bare_gpu_test(a_collective_refuses_device_buffers),
		gpu_test(rma_moves_every_size_at_odd_offsets),
		gpu_test(host_buffers_reach_a_device_region_in_order),
		gpu_test(a_large_message_from_the_host_reaches_a_device_buffer),
		gpu_test(large_atomics_take_operands_compares_and_results_on_the_device),
		gpu_test(only_the_compare_value_is_on_the_device),
		gpu_test(many_small_fetches_with_device_buffers_keep_their_order),
		gpu_test(messages_of_every_size_arrive_expected_or_not),
		gpu_test(a_short_device_buffer_truncates),
		gpu_test(a_multi_receive_buffer_on_the_device_is_released_last),
		gpu_test(one_call_mixes_host_and_device_buffers),
		gpu_test(one_call_mixes_two_gpus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
