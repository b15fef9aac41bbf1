/* FI_RMA_EVENT: counters at the target. */
#include <pthread.h>

#include "fabtests/common/fixture.h"

static const uint64_t one = 1, two = 2, five = 5;

static int open_counting(void **state)
{
	fixture_open_pair(&(struct node_options){.counts_requests = true});
	return 0;
}

static void write_bytes(uint64_t key, uint64_t address, size_t size)
{
	POST(fi_write(origin->ep, fixture_memory(size + 1), size, NULL, to_target, address, key,
		      NULL));
}

static void add_one(uint64_t key)
{
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	await_completion(origin);
}

static void assert_counts(uint64_t writes, uint64_t reads)
{
	assert_int_equal(fi_cntr_read(target->remote_writes), writes);
	assert_int_equal(fi_cntr_read(target->remote_reads), reads);
}

static void each_request_counts_once_at_any_size(void **state)
{
	uint64_t key = node_register(target, fixture_memory(3 * MIB), 3 * MIB, REMOTE_ACCESS);
	const size_t sizes[] = {0, 8, 64 * KIB + 1, 3 * MIB};

	for (size_t i = 0; i < COUNT(sizes); i++) {
		write_bytes(key, 0, sizes[i]);
		await_completion(origin);
		assert_counts(i + 1, i);
		POST(fi_read(origin->ep, fixture_memory(3 * MIB), sizes[i], NULL, to_target, 0, key,
			     NULL));
		await_completion(origin);
		assert_counts(i + 1, i + 1);
	}
}

static void plain_atomics_count_as_writes_and_the_rest_as_reads(void **state)
{
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS), old;

	add_one(key);
	assert_counts(1, 0);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 1);
	assert_counts(1, 1);
	POST(fi_compare_atomic(origin->ep, &five, 1, NULL, &two, NULL, &old, NULL, to_target, 0,
			       key, FI_UINT64, FI_CSWAP, NULL));
	await_completion(origin);
	assert_counts(1, 2);
}

static void a_refused_request_does_not_count(void **state)
{
	uint64_t key = node_register(target, fixture_memory(MIB), MIB, REMOTE_ACCESS);

	write_bytes(key + 1, 0, 8);
	await_error(origin, FI_EKEYREJECTED);
	write_bytes(key, 1, MIB);
	await_error(origin, FI_EFAULT);
	assert_counts(0, 0);
	assert_int_equal(fi_cntr_readerr(target->remote_writes), 0);
}

struct counted_region {
	uint8_t *memory;
	struct fid_mr *mr;
	struct fid_cntr *counter;
};

static struct counted_region open_counted(uint64_t key)
{
	struct counted_region region = {.memory = fixture_memory(MIB)};

	assert_ok(fi_cntr_open(target->domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC},
			       &region.counter, NULL));
	assert_ok(fi_mr_reg(target->domain, region.memory, MIB, REMOTE_ACCESS, 0, key, FI_RMA_EVENT,
			    &region.mr, NULL));
	assert_int_equal(fi_mr_bind(region.mr, &region.counter->fid, FI_READ), -FI_EBADFLAGS);
	assert_ok(fi_mr_bind(region.mr, &region.counter->fid, FI_REMOTE_WRITE));
	assert_int_equal(fi_mr_bind(region.mr, &region.counter->fid, FI_REMOTE_WRITE), -FI_EBUSY);
	assert_ok(fi_mr_enable(region.mr));
	return region;
}

static void close_counted(struct counted_region region)
{
	assert_int_equal(fi_close(&region.counter->fid), -FI_EBUSY);
	assert_ok(fi_close(&region.mr->fid));
	assert_ok(fi_close(&region.counter->fid));
}

static void a_region_counts_the_requests_that_change_it(void **state)
{
	struct counted_region first = open_counted(1), second = open_counted(2);
	struct fi_rma_iov ranges[] = {{0, 8, 1}, {0, 100 * KIB, 2}, {8, 8, 1}};
	struct fi_msg_rma message = {.msg_iov =
					     &(struct iovec){fixture_memory(MIB), 100 * KIB + 16},
				     .iov_count = 1,
				     .addr = to_target,
				     .rma_iov = ranges,
				     .rma_iov_count = COUNT(ranges)};

	add_one(1);
	fetch_add(origin, to_target, 0, 1, 1);
	POST(fi_read(origin->ep, fixture_memory(8), 8, NULL, to_target, 0, 1, NULL));
	await_completion(origin);
	assert_int_equal(fi_cntr_read(first.counter), 2);
	assert_int_equal(fi_cntr_read(second.counter), 0);

	POST(fi_writemsg(origin->ep, &message, 0));
	await_completion(origin);
	assert_int_equal(fi_cntr_read(first.counter), 3);
	assert_int_equal(fi_cntr_read(second.counter), 1);
	close_counted(first);
	close_counted(second);
}

static void *write_late(void *unused)
{
	nanosleep(&(struct timespec){.tv_nsec = 50 * MILLISECOND}, NULL);
	fi_inject_write(origin->ep, "late", 4, to_target, 0, 1);
	fi_cntr_wait(origin->writes, 1, PATIENCE / MILLISECOND);
	return NULL;
}

/* As OpenSHMEM waits: on a counter that is bound to no endpoint, under manual progress. */
static void a_wait_on_a_regions_counter_serves_the_request(void **state)
{
	struct counted_region region = open_counted(1);
	int64_t start = clock_now();
	pthread_t writer;

	assert_ok(pthread_create(&writer, NULL, write_late, NULL));
	assert_ok(fi_cntr_wait(region.counter, 1, 2 * PATIENCE / MILLISECOND));
	assert_in_time(start);
	assert_memory_equal(region.memory, "late", 4);
	assert_ok(pthread_join(writer, NULL));
	close_counted(region);
}

#define counting_test(function) \
	cmocka_unit_test_setup_teardown(function, open_counting, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		counting_test(each_request_counts_once_at_any_size),
		counting_test(plain_atomics_count_as_writes_and_the_rest_as_reads),
		counting_test(a_refused_request_does_not_count),
		fixture_test(a_region_counts_the_requests_that_change_it),
		fixture_test(a_wait_on_a_regions_counter_serves_the_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
