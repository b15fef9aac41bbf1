/* Strided operations on device memory, and device buffers with a mapped region. */
#include "fabtests/common/strided.h"

#include "fabtests/gpu/fixture.h"

static struct field device_field(void)
{
	struct buffer buffer = device_buffer(target, FIELD_SIZE);

	return (struct field){buffer.address, buffer.key, NULL, true, upload, download};
}

static void random_calls_match_the_reference(void **state)
{
	struct field field = device_field();

	strided_check_random_calls(&field, 150);
}

static void a_call_is_checked_whole_and_keeps_its_place(void **state)
{
	struct field field = device_field();

	strided_check_refusals(&field);
	strided_check_order(&field);
}

static void a_local_buffer_on_the_device_is_refused(void **state)
{
	struct field field = device_field();
	struct buffer local = device_buffer(origin, 8);
	struct fi_ratchet_strided call =
		strided_sum(field.key, 0, &(struct fi_ratchet_layout){.block_length = 8});

	call.buf = call.result = local.address;
	call.desc = call.result_desc = local.descriptor;
	assert_int_equal(strided_run(&field, STRIDED_WRITE, &call), FI_EOPNOTSUPP);
	assert_int_equal(strided_run(&field, STRIDED_READ, &call), FI_EOPNOTSUPP);
}

static void device_buffers_reach_a_mapped_region_in_order(void **state)
{
	struct mapped region = node_allocate(target, 8, REMOTE_ACCESS);
	struct buffer local = device_buffer(origin, 16);
	uint64_t one = 1;

	upload(local.address, &(uint64_t){40}, 8);
	POST(fi_write(origin->ep, local.address, 8, local.descriptor, to_target, 0, region.key,
		      NULL));
	POST(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, region.key, FI_UINT64, FI_SUM));
	POST(fi_fetch_atomic(origin->ep, local.address, 1, local.descriptor, local.address + 8,
			     local.descriptor, to_target, 0, region.key, FI_UINT64, FI_SUM, NULL));
	await_completions(origin, 2);
	assert_int_equal(device_word(local.address + 8), 41);
	assert_int_equal(region.words[0], 81);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gpu_test(random_calls_match_the_reference),
		gpu_test(a_call_is_checked_whole_and_keeps_its_place),
		gpu_test(a_local_buffer_on_the_device_is_refused),
		gpu_test(device_buffers_reach_a_mapped_region_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
