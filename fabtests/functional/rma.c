/* Reads and writes, keys and addressing, and what a target refuses. */
#include "fabtests/common/fixture.h"

static const size_t sizes[] = {
	0, 1, 7, 8, 9, 40, 41, 2000, 2040, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 5 * MIB + 3};

static void writes_and_reads_move_every_size(void **state)
{
	size_t room = 6 * MIB;
	uint8_t *region = fixture_memory(room), *sent = fixture_memory(room),
		*fetched = fixture_memory(room);
	uint64_t key = node_register(target, region, room, REMOTE_ACCESS);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		fill_randomly(sent, sizes[i], i);
		POST(fi_write(origin->ep, sent, sizes[i], NULL, to_target, 3, key, sent));
		assert_int_equal(await_completion(origin).flags, FI_RMA | FI_WRITE);
		assert_memory_equal(region + 3, sent, sizes[i]);
		assert_all_bytes(region + 3 + sizes[i], 64, 0);

		POST(fi_read(origin->ep, fetched, sizes[i], NULL, to_target, 3, key, fetched));
		assert_int_equal(await_completion(origin).flags, FI_RMA | FI_READ);
		assert_memory_equal(fetched, sent, sizes[i]);
		assert_all_bytes(fetched + sizes[i], 64, 0);
	}
	assert_int_equal(fi_cntr_read(origin->writes), COUNT(sizes));
	assert_int_equal(fi_cntr_read(origin->reads), COUNT(sizes));
}

static void vectors_need_not_line_up(void **state)
{
	char *region = fixture_memory(32), head[4] = "", tail[8] = "";
	uint64_t key = node_register(target, region, 32, REMOTE_ACCESS);
	struct iovec sent[] = {{"ab", 2}, {NULL, 0}, {"cdefg", 5}, {"h", 1}};
	struct iovec fetched[] = {{head, 3}, {tail, 5}};
	struct fi_rma_iov ranges[] = {{20, 3, key}, {9, 0, key}, {10, 5, key}, {0, 0, key}};
	struct fi_msg_rma message = {sent, NULL, 4, to_target, ranges, 4, NULL, 0};

	POST(fi_writemsg(origin->ep, &message, 0));
	POST(fi_writev(origin->ep, sent, NULL, 4, to_target, 0, key, NULL));
	POST(fi_readv(origin->ep, fetched, NULL, 2, to_target, 10, key, NULL));
	await_completions(origin, 3);
	assert_memory_equal(region, "abcdefgh\0\0defgh\0\0\0\0\0abc", 24);
	assert_string_equal(head, "def");
	assert_string_equal(tail, "gh");

	message.msg_iov = fetched;
	message.iov_count = 2;
	POST(fi_readmsg(origin->ep, &message, 0));
	await_completion(origin);
	assert_string_equal(head, "abc");
	assert_string_equal(tail, "defgh");

	message.rma_iov_count = 1;
	assert_int_equal(fi_readmsg(origin->ep, &message, 0), -FI_EMSGSIZE);
	message.rma_iov_count = origin->info->tx_attr->rma_iov_limit + 1;
	assert_int_equal(fi_readmsg(origin->ep, &message, 0), -FI_EMSGSIZE);
}

static void cq_data_follows_the_whole_write(void **state)
{
	size_t inject = origin->info->tx_attr->inject_size;
	uint8_t *region = fixture_memory(MIB), *sent = fixture_memory(MIB);
	uint64_t key = node_register(target, region, MIB, FI_REMOTE_WRITE);
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	fill_randomly(sent, MIB, 1);
	POST(fi_writedata(origin->ep, sent, MIB, NULL, UINT64_MAX - 1, to_target, 0, key, NULL));
	entry = await_completion_from(target, &source);
	assert_memory_equal(region, sent, MIB);
	assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	assert_true(entry.data == UINT64_MAX - 1 && entry.len == MIB && source == to_origin);
	await_completion(origin);

	memset(sent, 1, inject);
	POST(fi_inject_write(origin->ep, sent, inject, to_target, 0, key));
	memset(sent, 2, inject);
	POST(fi_inject_writedata(origin->ep, sent, inject, 5, to_target, inject, key));
	assert_int_equal(await_completion(target).data, 5);
	assert_all_bytes(region, inject, 1);
	assert_all_bytes(region + inject, inject, 2);
	assert_int_equal(fi_inject_write(origin->ep, sent, inject + 1, to_target, 0, key),
			 -FI_EMSGSIZE);
	assert_quiet(origin);
}

static void virtual_addresses_and_provider_keys(void **state)
{
	static const int modes[] = {OLD_MR_BASIC, FI_MR_VIRT_ADDR | FI_MR_PROV_KEY};

	for (size_t i = 0; i < COUNT(modes); i++) {
		uint64_t *words = fixture_memory(16), other, first, second;

		fixture_open_pair(&(struct node_options){.mr_mode = modes[i]});
		for (size_t j = 0; j < 2; j++)
			assert_ok(fi_mr_reg(target->domain, &words[j], 8, REMOTE_ACCESS, 0, 7, 0,
					    &target->regions[target->region_count++], NULL));
		first = fi_mr_key(target->regions[0]);
		second = fi_mr_key(target->regions[1]);
		assert_int_not_equal(first, second);

		fetch_add(origin, to_target, (uintptr_t)&words[1], second, 5);
		assert_true(words[0] == 0 && words[1] == 5);
		POST(fi_read(origin->ep, &other, 8, NULL, to_target, 0, first, NULL));
		await_error(origin, FI_EFAULT);
	}
}

static void the_whole_address_space_can_be_a_region(void **state)
{
	uint64_t key = node_register(target, NULL, UINTPTR_MAX, REMOTE_ACCESS);
	double *values = fixture_memory(4096), addends[] = {1, 2, 3, 4, 5};

	POST(fi_atomic(origin->ep, addends, 5, NULL, to_target, (uintptr_t)values, key, FI_DOUBLE,
		       FI_SUM, NULL));
	await_completion(origin);
	assert_memory_equal(values, addends, sizeof(addends));
}

static void keys_are_unique_only_among_remote_regions(void **state)
{
	uint64_t word = 0, value = 1;
	struct fid_mr *remote, *again, *local[2];

	assert_ok(fi_mr_reg(target->domain, &word, 8, REMOTE_ACCESS, 0, 9, 0, &remote, NULL));
	assert_int_equal(fi_mr_reg(target->domain, &word, 8, FI_REMOTE_READ, 0, 9, 0, &again, NULL),
			 -FI_ENOKEY);
	for (size_t i = 0; i < COUNT(local); i++)
		assert_ok(fi_mr_reg(target->domain, &word, 8, FI_SEND | FI_READ, 0, 9, 0, &local[i],
				    NULL));
	assert_ok(fi_close(&local[0]->fid));
	assert_int_equal(fetch_add(origin, to_target, 0, 9, 1), 0);

	assert_ok(fi_close(&remote->fid));
	POST(fi_atomic(origin->ep, &value, 1, NULL, to_target, 0, 9, FI_UINT64, FI_SUM, NULL));
	await_error(origin, FI_EKEYREJECTED);
	assert_int_equal(word, 1);
	assert_ok(fi_close(&local[1]->fid));
}

enum request {
	WRITE,
	READ,
	SUM,
	FETCH_SUM,
	COMPARE_SWAP,
	REQUESTS
};

static ssize_t request(enum request kind, uint8_t *buffer, size_t size, uint64_t address,
		       uint64_t key)
{
	struct fid_ep *ep = origin->ep;

	switch (kind) {
	case WRITE:
		return fi_write(ep, buffer, size, NULL, to_target, address, key, buffer);
	case READ:
		return fi_read(ep, buffer, size, NULL, to_target, address, key, buffer);
	case SUM:
		return fi_atomic(ep, buffer, size / 8, NULL, to_target, address, key, FI_UINT64,
				 FI_SUM, buffer);
	case FETCH_SUM:
		return fi_fetch_atomic(ep, buffer, size / 8, NULL, buffer, NULL, to_target, address,
				       key, FI_UINT64, FI_SUM, buffer);
	default:
		return fi_compare_atomic(ep, buffer, size / 8, NULL, buffer, NULL, buffer, NULL,
					 to_target, address, key, FI_UINT64, FI_CSWAP_NE, buffer);
	}
}

struct refusal_fixture {
	uint8_t *region, *buffer;
	uint64_t *counter;
	uint64_t counter_key;
};

/* A good operation on each side shows that the bad one fails alone. */
static void assert_refused(struct refusal_fixture *fixture, enum request kind, size_t size,
			   uint64_t address, uint64_t key, int error, const char *word)
{
	uint64_t one = 1, before = *fixture->counter;
	struct fi_cq_err_entry entry;

	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, fixture->counter_key, FI_UINT64,
		       FI_SUM, NULL));
	POST(request(kind, fixture->buffer, size, address, key));
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, fixture->counter_key, FI_UINT64,
		       FI_SUM, NULL));
	await_completion(origin);
	entry = await_error(origin, error);
	await_completion(origin);

	assert_ptr_equal(entry.op_context, fixture->buffer);
	assert_non_null(strstr(fi_cq_strerror(origin->cq, entry.prov_errno, NULL, NULL, 0), word));
	assert_int_equal(*fixture->counter, before + 2);
	assert_all_bytes(fixture->region, size + 8, 0);
	assert_all_bytes(fixture->buffer, size, 1);
}

static void bad_requests_fail_alone_and_change_nothing(void **state)
{
	static const size_t lengths[] = {8, 64, 3 * MIB};
	struct refusal_fixture fixture = {fixture_memory(4 * MIB), fixture_memory(4 * MIB),
					  fixture_memory(8), 0};

	fixture.counter_key = node_register(target, fixture.counter, 8, REMOTE_ACCESS);
	memset(fixture.buffer, 1, 4 * MIB);
	for (size_t i = 0; i < COUNT(lengths); i++) {
		size_t size = lengths[i];
		uint64_t key = node_register(target, fixture.region, size, REMOTE_ACCESS);
		uint64_t readable = node_register(target, fixture.region, size, FI_REMOTE_READ);
		uint64_t writable = node_register(target, fixture.region, size, FI_REMOTE_WRITE);

		for (enum request kind = 0; kind < REQUESTS; kind++) {
			assert_refused(&fixture, kind, size, 0, 12345, FI_EKEYREJECTED, "key");
			assert_refused(&fixture, kind, size, 1, key, FI_EFAULT, "range");
			assert_refused(&fixture, kind, size, UINT64_MAX - 3, key, FI_EFAULT,
				       "range");
			if (kind != READ)
				assert_refused(&fixture, kind, size, 0, readable, FI_EACCES,
					       "right");
			if (kind != WRITE && kind != SUM)
				assert_refused(&fixture, kind, size, 0, writable, FI_EACCES,
					       "right");
		}
	}
	assert_int_equal(fi_cntr_readerr(origin->writes), COUNT(lengths) * 8);
	assert_int_equal(fi_cntr_readerr(origin->reads), COUNT(lengths) * 14);
}

static void one_bad_range_refuses_the_whole_request(void **state)
{
	char *region = fixture_memory(16);
	uint64_t key = node_register(target, region, 16, REMOTE_ACCESS);
	struct iovec sent = {"abcdefgh", 8};
	struct fi_rma_iov ranges[] = {{0, 4, key}, {14, 4, key}};
	struct fi_msg_rma message = {&sent, NULL, 1, to_target, ranges, 2, NULL, 1};

	POST(fi_writemsg(origin->ep, &message, FI_REMOTE_CQ_DATA));
	await_error(origin, FI_EFAULT);
	assert_all_bytes(region, 16, 0);
	assert_quiet(target);
}

static void a_failed_inject_is_reported(void **state)
{
	POST(fi_inject_write(origin->ep, "x", 1, to_target, 0, 12345));
	assert_null(await_error(origin, FI_EKEYREJECTED).op_context);
	assert_int_equal(fi_cntr_readerr(origin->writes), 1);
}

static void a_closed_region_is_written_no_more(void **state)
{
	size_t size = 32 * MIB;
	uint8_t *region = fixture_memory(size), *sent = memset(fixture_memory(size), 1, size);
	struct fid_mr *mr;

	assert_ok(fi_mr_reg(target->domain, region, size, REMOTE_ACCESS, 0, 1, 0, &mr, NULL));
	POST(fi_write(origin->ep, sent, size, NULL, to_target, 0, 1, NULL));
	for (int64_t start = clock_now(); !region[0]; fixture_progress())
		assert_in_time(start);
	assert_ok(fi_close(&mr->fid));
	memset(region, 0, size);
	await_error(origin, FI_EKEYREJECTED);
	assert_all_bytes(region, size, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(writes_and_reads_move_every_size),
		fixture_test(vectors_need_not_line_up),
		fixture_test(cq_data_follows_the_whole_write),
		bare_test(virtual_addresses_and_provider_keys),
		fixture_test(the_whole_address_space_can_be_a_region),
		fixture_test(keys_are_unique_only_among_remote_regions),
		fixture_test(bad_requests_fail_alone_and_change_nothing),
		fixture_test(one_bad_range_refuses_the_whole_request),
		fixture_test(a_failed_inject_is_reported),
		fixture_test(a_closed_region_is_written_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
