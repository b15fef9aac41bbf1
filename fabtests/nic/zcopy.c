/* Large transfers by the rails' own RDMA. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "fabtests/common/nic.h"

enum {
	SIZE = 3 * 1024 * 1024 + 5,
	/* The least that two rails move by RDMA, whatever their provider. */
	NEVER_COPIED = 2 * 1024 * 1024,
};

static uint8_t *here, *there;
static uint64_t key;

static int open_pair(void **state)
{
	fixture_open_pair(&(struct node_options){.stats = true});
	here = fixture_memory(SIZE);
	there = fixture_memory(SIZE);
	fill_randomly(here, SIZE, 1);
	key = node_register(target, there, SIZE, REMOTE_ACCESS);

	/* First contact may be over tcp, and the other links follow it. */
	fetch_add(origin, to_target, 0, key, 0);
	fixture_progress_for(500 * MILLISECOND);
	return 0;
}

static void assert_zcopy(size_t size)
{
	const char *line = node_close_with_stats(target);

	assert_int_equal(stat_of(line, "_bytes_moved"), size);
	assert_true(stat_of(line, "2_bytes_moved") > 0 && stat_of(line, "2_bytes_moved") < size);
	assert_true(stat_of(line, "_bytes_received") + stat_of(line, "_bytes_sent") < 64 * KIB);
}

static void writes_reads_and_messages_are_not_copied_and_use_both_rails(void **state)
{
	uint8_t *back = fixture_memory(SIZE), *inbox = fixture_memory(SIZE);

	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_send(origin->ep, here, SIZE, NULL, to_target, NULL));
	POST(fi_recv(target->ep, inbox, SIZE, NULL, to_origin, NULL));
	await_completions(origin, 3);
	assert_int_equal(await_completion(target).len, SIZE);
	assert_memory_equal(there, here, SIZE);
	assert_memory_equal(back, here, SIZE);
	assert_memory_equal(inbox, here, SIZE);
	assert_zcopy(3 * (size_t)SIZE);
}

static void small_operations_keep_their_place_among_transfers(void **state)
{
	uint8_t *back = fixture_memory(SIZE);
	uint64_t small = 77, before, last;

	memcpy(&last, here + 3 * MIB - 8, 8);
	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_fetch_atomic(origin->ep, &small, 1, NULL, &before, NULL, to_target, 3 * MIB - 8,
			     key, FI_UINT64, FI_ATOMIC_WRITE, NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_inject_write(origin->ep, "later", 5, to_target, 3 * MIB - 8, key));
	await_completions(origin, 3);
	await_count(origin->writes, 2);
	assert_int_equal(before, last);
	assert_memory_equal(back + 3 * MIB - 8, &small, 8);
	assert_memory_equal(there + 3 * MIB - 8, "later", 5);
}

static void a_bad_transfer_changes_nothing_and_fails_alone(void **state)
{
	uint64_t read_only = node_register(target, there, SIZE, FI_REMOTE_READ);

	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 1, key, NULL));
	await_error(origin, FI_EFAULT);
	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, read_only, NULL));
	await_error(origin, FI_EACCES);
	POST(fi_read(origin->ep, here, SIZE, NULL, to_target, 0, key + 100, NULL));
	await_error(origin, FI_EKEYREJECTED);
	assert_all_bytes(there, SIZE, 0);

	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	assert_memory_equal(there, here, SIZE);
	assert_zcopy(SIZE);
}

/* verbs cannot register these pages as it would like to. */
static void read_only_pages_can_be_sources(void **state)
{
	uint8_t *back = fixture_memory(SIZE);

	assert_ok(mprotect(here, SIZE, PROT_READ));
	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0,
		     node_register(target, here, SIZE, FI_REMOTE_READ), NULL));
	await_completions(origin, 2);
	assert_memory_equal(there, here, SIZE);
	assert_memory_equal(back, here, SIZE);
}

static void a_read_is_in_place_though_the_nic_s_writes_end_early(void **state)
{
	uint8_t *back = fixture_memory(SIZE);

	fill_randomly(there, SIZE, 2);
	setenv("MOCKNIC_QUIRKS", "iwarp", 1);
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	unsetenv("MOCKNIC_QUIRKS");
	assert_ok(memcmp(back, there, SIZE));
	assert_zcopy(SIZE);
}

/* The origins have offered their buffers by the time that the target cannot register its own. */
static void a_target_that_cannot_register_memory_is_only_slower(void **state)
{
	uint8_t *back = fixture_memory(SIZE);

	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	POST(fi_read(origin->ep, back, SIZE, NULL, to_target, 0, key, NULL));
	setenv("MOCKNIC_REGION_MAX", "200000", 1);
	await_completions(origin, 2);
	unsetenv("MOCKNIC_REGION_MAX");
	assert_ok(memcmp(there, here, SIZE));
	assert_ok(memcmp(back, here, SIZE));
	assert_true(stat_of(node_close_with_stats(target), "_bytes_moved") < MIB);
}

static void a_short_buffer_truncates_a_zcopy_message(void **state)
{
	POST(fi_send(origin->ep, here, SIZE, NULL, to_target, NULL));
	POST(fi_recv(target->ep, there, MIB + 1, NULL, to_origin, NULL));
	assert_int_equal(await_error(target, FI_ETRUNC).olen, SIZE - MIB - 1);
	await_completion(origin);
	assert_memory_equal(there, here, MIB + 1);
	assert_all_bytes(there + MIB + 1, SIZE - MIB - 1, 0);
}

static void under_manual_progress_a_transfer_waits_for_the_target(void **state)
{
	target->paused = true;
	POST(fi_write(origin->ep, here, SIZE, NULL, to_target, 0, key, NULL));
	fixture_progress_for(100 * MILLISECOND);
	assert_all_bytes(there, SIZE, 0);
	target->paused = false;
	await_completion(origin);
}

static void an_endpoint_transfers_to_itself_again_and_again(void **state)
{
	fi_addr_t self = node_add(target, target);

	for (int i = 0; i < 4; i++) {
		POST(fi_write(target->ep, here, SIZE, NULL, self, 0, key, NULL));
		await_completion(target);
		assert_memory_equal(there, here, SIZE);
		here[SIZE - 1]++;
	}
}

static void write_flag_and_close(uint64_t *flag)
{
	uint64_t flag_key = node_register(target, flag, 8, REMOTE_ACCESS);

	POST(fi_write(origin->ep, here, NEVER_COPIED, NULL, to_target, 0, key, NULL));
	POST(fi_inject_write(origin->ep, &(uint64_t){1}, 8, to_target, 0, flag_key));
	node_close_with_stats(origin);
	fixture_progress_for(200 * MILLISECOND);
}

/* Returns the flag, after an origin has given up on the target and gone. */
static uint64_t flag_after_giving_up(void)
{
	uint64_t *flag = fixture_memory(8);

	memset(there, 0, NEVER_COPIED);
	setenv("FI_RATCHET_TIMEOUT", "4", 1);
	origin = node_open(&(struct node_options){.stats = true});
	unsetenv("FI_RATCHET_TIMEOUT");
	to_target = node_add(origin, target);
	fetch_add(origin, to_target, 0, key, 0);
	fixture_progress_for(500 * MILLISECOND);
	write_flag_and_close(flag);
	return *flag;
}

/*
 * The target must be polled until the write's last piece is sent and the flag can follow. On a busy
 * machine that may give it the last piece too, so this goes on until a write is cut off.
 */
static void a_flag_is_not_applied_without_the_data_before_it(void **state)
{
	for (int whole_writes = 1; flag_after_giving_up(); whole_writes++) {
		assert_memory_equal(there, here, NEVER_COPIED);
		assert_in_range(whole_writes, 1, 4);
	}
}

static void closing_waits_for_a_target_that_is_moving(void **state)
{
	uint64_t *flag = fixture_memory(8);

	node_close_last_region(target);
	target = node_open(&(struct node_options){.progress = FI_PROGRESS_AUTO, .domain = "cpu"});
	key = node_register(target, there, SIZE, REMOTE_ACCESS);
	to_target = node_add(origin, target);
	fetch_add(origin, to_target, 0, key, 0);
	fixture_progress_for(500 * MILLISECOND);
	write_flag_and_close(flag);
	node_close_endpoint(target);
	assert_int_equal(*flag, 1);
	assert_memory_equal(there, here, NEVER_COPIED);
}

/* Each call tells libfabric's memory monitor of the heap's holes, with the heap locked. */
static void *trim_the_heap(void *stop)
{
	while (!atomic_load((atomic_bool *)stop))
		malloc_trim(0);
	return NULL;
}

/* A registration that allocates under the monitor's lock would hang here. */
static void transfers_go_on_while_another_thread_frees_memory(void **state)
{
	const size_t step = 256 * KIB, steps = MIB / step + 1;
	static atomic_bool stop;
	pthread_t trimmer;

	assert_ok(pthread_create(&trimmer, NULL, trim_the_heap, &stop));
	for (size_t at = 0; at < steps * step; at += step) {
		POST(fi_write(origin->ep, here + at, NEVER_COPIED, NULL, to_target, at, key, NULL));
		await_completion(origin);
	}
	atomic_store(&stop, true);
	assert_ok(pthread_join(trimmer, NULL));
	assert_memory_equal(there, here, 3 * MIB);
	assert_int_equal(stat_of(node_close_with_stats(target), "_bytes_moved"),
			 steps * NEVER_COPIED);
}

static void a_transfer_is_copied_where_pinning_it_would_cost_more(void **state)
{
	bool pins = strstr(nic_rail(0), "efa:") ||
		    (strstr(nic_rail(0), "verbs:") && fi_version() < FI_VERSION(2, 6));

	POST(fi_write(origin->ep, here, NEVER_COPIED - 1, NULL, to_target, 0, key, NULL));
	await_completion(origin);
	assert_ok(memcmp(there, here, NEVER_COPIED - 1));
	assert_int_equal(stat_of(node_close_with_stats(target), "_bytes_moved"),
			 pins ? 0 : NEVER_COPIED - 1);
}

/* In one step, so that no other thread can take the range. */
static void map_anew(void *memory)
{
	assert_ptr_equal(mmap(memory, SIZE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 memory);
}

/* A registration that was kept would still name the old pages. */
static void memory_that_is_mapped_anew_gives_its_new_bytes(void **state)
{
	for (uint64_t round = 0; round < 2; round++) {
		POST(fi_write(origin->ep, here, NEVER_COPIED, NULL, to_target, 0, key, NULL));
		await_completion(origin);
		assert_ok(memcmp(there, here, NEVER_COPIED));
		map_anew(here);
		map_anew(there);
		fill_randomly(here, NEVER_COPIED, 2 + round);
	}
	assert_int_equal(stat_of(node_close_with_stats(target), "_bytes_moved"), 2 * NEVER_COPIED);
}

#define zcopy_test(function) cmocka_unit_test_setup_teardown(function, open_pair, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		zcopy_test(writes_reads_and_messages_are_not_copied_and_use_both_rails),
		zcopy_test(small_operations_keep_their_place_among_transfers),
		zcopy_test(a_bad_transfer_changes_nothing_and_fails_alone),
		zcopy_test(read_only_pages_can_be_sources),
		zcopy_test(a_short_buffer_truncates_a_zcopy_message),
		zcopy_test(under_manual_progress_a_transfer_waits_for_the_target),
		zcopy_test(an_endpoint_transfers_to_itself_again_and_again),
		zcopy_test(a_flag_is_not_applied_without_the_data_before_it),
		zcopy_test(closing_waits_for_a_target_that_is_moving),
		zcopy_test(transfers_go_on_while_another_thread_frees_memory),
		zcopy_test(a_transfer_is_copied_where_pinning_it_would_cost_more),
		zcopy_test(memory_that_is_mapped_anew_gives_its_new_bytes),
	};
	const struct CMUnitTest on_mock[] = {
		zcopy_test(a_read_is_in_place_though_the_nic_s_writes_end_early),
		zcopy_test(a_target_that_cannot_register_memory_is_only_slower),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) +
	       (nic_is_mock() ? cmocka_run_group_tests(on_mock, NULL, NULL) : 0);
}
