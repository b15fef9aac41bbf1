/* Regions that are registered with FI_MR_SINGLE_USE. */
#include "fabtests/common/strided.h"

/* Headers before libfabric 2.0 lack its name. */
#define SINGLE_USE (UINT64_C(1) << 41)

static const uint64_t one = 1;

static uint64_t register_for_one_use(void *memory, size_t size)
{
	struct fid_mr **mr = &target->regions[target->region_count];

	assert_ok(fi_mr_reg(target->domain, memory, size, REMOTE_ACCESS, 0, target->region_count,
			    SINGLE_USE, mr, NULL));
	target->region_count++;
	return fi_mr_key(*mr);
}

static void post_sum(struct node *node, fi_addr_t peer, uint64_t key)
{
	POST(fi_atomic(node->ep, &one, 1, NULL, peer, 0, key, FI_UINT64, FI_SUM, NULL));
}

static void the_first_operation_of_any_size_is_the_only_one(void **state)
{
	static const size_t sizes[] = {8, 100 * KIB, 5 * MIB};

	for (size_t i = 0; i < COUNT(sizes); i++) {
		size_t size = sizes[i];
		uint8_t *region = fixture_memory(size), *back = fixture_memory(size);
		uint8_t *sent = memset(fixture_memory(size), 7, size);
		uint64_t written = register_for_one_use(region, size);
		uint64_t read = register_for_one_use(region, size);

		POST(fi_write(origin->ep, sent, size, NULL, to_target, 0, written, NULL));
		POST(fi_write(origin->ep, back, size, NULL, to_target, 0, written, NULL));
		await_completion(origin);
		await_error(origin, FI_EKEYREJECTED);
		POST(fi_read(origin->ep, back, size, NULL, to_target, 0, read, NULL));
		post_sum(origin, to_target, read);
		await_completion(origin);
		await_error(origin, FI_EKEYREJECTED);
		assert_all_bytes(region, size, 7);
		assert_all_bytes(back, size, 7);
	}
}

static void one_of_many_sums_to_two_endpoints_is_applied(void **state)
{
	struct node *second = node_open(&(struct node_options){.host_node = target});
	fi_addr_t peers[] = {to_target, node_add(origin, second)};
	uint64_t *word = fixture_memory(8), key = register_for_one_use(word, 8);
	size_t refused = 0;

	for (size_t i = 0; i < 40; i++)
		post_sum(origin, peers[i % 2], key);
	for (size_t i = 0; i < 40; i++)
		refused += await_outcome(origin) == FI_EKEYREJECTED;
	assert_int_equal(refused, 39);
	assert_int_equal(*word, 1);
}

static void a_refused_request_does_not_use_it_up_and_one_may_have_two_ranges(void **state)
{
	char *region = fixture_memory(16);
	uint64_t key = register_for_one_use(region, 16);
	struct fi_rma_iov ranges[] = {{0, 4, key}, {14, 4, key}};
	struct fi_msg_rma message = {
		&(struct iovec){"abcdefgh", 8}, NULL, 1, to_target, ranges, 2, NULL, 0};

	POST(fi_writemsg(origin->ep, &message, FI_COMPLETION));
	await_error(origin, FI_EFAULT);
	ranges[1].addr = 8;
	POST(fi_writemsg(origin->ep, &message, FI_COMPLETION));
	await_completion(origin);
	assert_memory_equal(region, "abcd\0\0\0\0efgh", 12);

	/* A spent key refuses the whole request. */
	region = fixture_memory(4);
	ranges[0].key = node_register(target, region, 4, REMOTE_ACCESS);
	POST(fi_writemsg(origin->ep, &message, FI_COMPLETION));
	await_error(origin, FI_EKEYREJECTED);
	assert_all_bytes(region, 4, 0);
}

static void a_strided_operation_is_one_use(void **state)
{
	static const struct fi_ratchet_layout layout = {.block_length = 8,
							.dimension_count = 1,
							.dimensions = {{.count = 2, .stride = 16}}};
	uint64_t *words = fixture_memory(24);
	struct field field = {.key = register_for_one_use(words, 24)};
	struct fi_ratchet_strided call = strided_sum(field.key, 0, &layout);

	call.buf = (uint64_t[]){1, 2};
	assert_ok(strided_run(&field, STRIDED_ATOMIC, &call));
	assert_int_equal(strided_run(&field, STRIDED_ATOMIC, &call), FI_EKEYREJECTED);
	assert_memory_equal(words, ((uint64_t[]){1, 0, 2}), 24);
}

static void its_key_serves_again_once_it_is_closed(void **state)
{
	uint64_t *word = fixture_memory(8);

	for (uint64_t i = 0; i < 2; i++) {
		assert_int_equal(fetch_add(origin, to_target, 0, register_for_one_use(word, 8), 1),
				 i);
		node_close_last_region(target);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(the_first_operation_of_any_size_is_the_only_one),
		fixture_test(one_of_many_sums_to_two_endpoints_is_applied),
		fixture_test(a_refused_request_does_not_use_it_up_and_one_may_have_two_ranges),
		fixture_test(a_strided_operation_is_one_use),
		fixture_test(its_key_serves_again_once_it_is_closed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
