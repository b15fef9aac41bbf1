/* Mapped regions, with their owner and their origins in one process. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fabtests/common/mapped.h"
#include "fabtests/common/members.h"
#include "fabtests/common/pairs.h"

#define SIZE (16 * STRIPE)

static const uint64_t one = 1;
static struct fi_ratchet_mapped_ops *ops;
static struct mapped region;
static struct fi_ratchet_handle *handle;

static void open_origin(struct node_options options)
{
	options.rails = options.rails ? options.rails : "local";
	origin = node_open(&options);
	to_target = node_add(origin, target);
}

static void open_target(struct node_options options)
{
	options.rails = on_both_rails.rails;
	target = node_open(&options);
	ops = mapped_ops_of(target);
	region = node_allocate(target, SIZE, REMOTE_ACCESS);
}

static void open_mapping_origin(struct node_options options)
{
	open_origin(options);
	handle = open_handle(origin, to_target, region.key);
}

static int open_mapped(void **state)
{
	open_target((struct node_options){0});
	open_mapping_origin((struct node_options){.stats = true});
	return 0;
}

#define mapped_test(function) cmocka_unit_test_setup_teardown(function, open_mapped, fixture_close)

static void post_add(uint64_t address, uint64_t key)
{
	POST(fi_atomic(origin->ep, &one, 1, NULL, to_target, address, key, FI_UINT64, FI_SUM,
		       NULL));
}

static int try_add(uint64_t address)
{
	return ops->atomic(handle, address, FI_UINT64, FI_SUM, 1, &one, NULL, NULL);
}

static void assert_not_allocated(size_t length, uint64_t access, uint64_t flags, int error)
{
	struct fid_mr *mr = NULL;
	void *memory = NULL;

	assert_int_equal(ops->allocate(target->domain, length, access, flags, &memory, &mr, NULL),
			 -error);
	assert_true(!memory && !mr);
}

static void allocation_checks_its_arguments(void **state)
{
	assert_not_allocated(0, REMOTE_ACCESS, 0, FI_EINVAL);
	assert_not_allocated(8, FI_READ | FI_WRITE, 0, FI_EINVAL);
	assert_not_allocated(8, REMOTE_ACCESS | FI_TAGGED, 0, FI_EINVAL);
	assert_not_allocated(8, REMOTE_ACCESS, FI_RMA_EVENT, FI_EBADFLAGS);
	assert_not_allocated((size_t)1 << 50, REMOTE_ACCESS, 0, FI_ENOMEM);
	assert_not_allocated(SIZE_MAX, REMOTE_ACCESS, 0, FI_ENOMEM);
	assert_int_equal(fi_mr_bind(target->regions[0], &target->writes->fid, FI_REMOTE_WRITE),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_close(&target->domain->fid), -FI_EBUSY);
}

static void memory_is_zeroed_and_starts_on_a_page_even_when_reused(void **state)
{
	static const size_t sizes[] = {1, 4095, 4096, 4097, STRIPE + 1, 3 * MIB, 3 * MIB - 5};

	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		size_t size = sizes[i / 2];
		struct mapped fresh = node_allocate(target, size, REMOTE_ACCESS);
		struct fi_ratchet_handle *own = open_handle(origin, to_target, fresh.key);

		assert_int_equal((uintptr_t)fresh.bytes % (size_t)getpagesize(), 0);
		assert_all_bytes(fresh.bytes, size, 0);
		memset(fresh.bytes, 0xff, size);
		assert_ok(ops->write(own, size - 1, "x", 1));
		assert_int_equal(ops->write(own, size, "x", 1), -FI_EFAULT);
		assert_int_equal(fresh.bytes[size - 1], 'x');
		ops->close(own);
		node_close_last_region(target);
	}
	/* The first handle is older than the mappings that the large regions needed. */
	assert_int_equal(handle_add(handle, 0, 5), 0);
	assert_int_equal(region.words[0], 5);
}

/* Each adds 1 to words 0 and 1, unless it says otherwise. Returns the elements that it updated. */
static size_t run_atomic_forms(void)
{
	uint64_t ones[2] = {1, 1}, fetched[2] = {0}, compares[2] = {8, 0}, swaps[2] = {20, 30};
	struct fi_ioc sources[] = {{&ones[0], 1}, {NULL, 0}, {&ones[1], 1}};
	struct fi_ioc results[] = {{&fetched[1], 1}, {&fetched[0], 1}};
	struct fi_rma_ioc ranges[] = {{8, 1, region.key}, {0, 1, region.key}};
	struct fi_msg_atomic message = {sources, NULL,	    3,	    to_target, ranges,
					2,	 FI_UINT64, FI_SUM, NULL,      0};
	struct fid_ep *ep = origin->ep;

	POST(fi_atomic(ep, ones, 2, NULL, to_target, 0, region.key, FI_UINT64, FI_SUM, NULL));
	POST(fi_atomicv(ep, sources, NULL, 3, to_target, 0, region.key, FI_UINT64, FI_SUM, NULL));
	POST(fi_inject_atomic(ep, ones, 2, to_target, 0, region.key, FI_UINT64, FI_SUM));
	POST(fi_atomicmsg(ep, &message, FI_COMPLETION | FI_MORE));
	POST(fi_atomicmsg(ep, &message, FI_COMPLETION | FI_FENCE));
	POST(fi_atomicmsg(ep, &message, FI_COMPLETION | FI_INJECT | FI_DELIVERY_COMPLETE));
	post_add(0, region.key);
	await_completions(origin, 6);
	POST(fi_fetch_atomicmsg(ep, &message, results, NULL, 2, FI_COMPLETION));
	assert_int_equal(await_completion(origin).flags, FI_ATOMIC | FI_READ);
	assert_true(fetched[0] == 7 && fetched[1] == 6);
	POST(fi_compare_atomic(ep, swaps, 2, NULL, compares, NULL, fetched, NULL, to_target, 0,
			       region.key, FI_UINT64, FI_CSWAP, fetched));
	assert_ptr_equal(await_completion(origin).op_context, fetched);
	assert_true(fetched[0] == 8 && fetched[1] == 7);
	assert_true(region.words[0] == 20 && region.words[1] == 7);
	await_count(origin->writes, 7);
	await_count(origin->reads, 2);
	return 17;
}

/* Returns the bytes that it moved. */
static size_t run_rma_forms(void)
{
	const size_t size = 3 * STRIPE, at = STRIPE - 3;
	uint8_t *data = fixture_memory(size), *back = fixture_memory(size);
	struct iovec pieces[] = {{data, 5}, {data + 5, size - 5}};
	struct fi_rma_iov ranges[] = {{at + 100, size - 100, region.key}, {at, 100, region.key}};
	struct fi_msg_rma message = {pieces, NULL, 2, to_target, ranges, 2, NULL, 0};

	fill_randomly(data, size, 1);
	POST(fi_writev(origin->ep, pieces, NULL, 2, to_target, at, region.key, NULL));
	POST(fi_read(origin->ep, back, size, NULL, to_target, at, region.key, NULL));
	POST(fi_write(origin->ep, NULL, 0, NULL, to_target, at, region.key, NULL));
	await_completions(origin, 3);
	assert_memory_equal(region.bytes + at, data, size);
	assert_memory_equal(back, data, size);

	POST(fi_writemsg(origin->ep, &message, FI_COMPLETION | FI_MORE));
	POST(fi_inject_write(origin->ep, "abc", 3, to_target, at - 3, region.key));
	message.msg_iov = (struct iovec[]){{back, size - 9}, {back + size - 9, 9}};
	memset(back, 0, size);
	POST(fi_readmsg(origin->ep, &message, FI_COMPLETION | FI_FENCE));
	await_completions(origin, 2);
	assert_memory_equal(region.bytes + at - 3, "abc", 3);
	assert_memory_equal(region.bytes + at + 100, data, size - 100);
	assert_memory_equal(region.bytes + at, data + size - 100, 100);
	assert_memory_equal(back, data, size);
	return 4 * size + 3;
}

/* Returns the elements that it updated. */
static size_t run_persistent_list(void)
{
	struct fi_ratchet_atomic list[20];
	struct fi_ratchet_request *request;
	uint64_t fetched;

	for (size_t i = 0; i < COUNT(list); i++)
		list[i] = (struct fi_ratchet_atomic){.size = sizeof(*list),
						     .datatype = FI_UINT64,
						     .op = FI_SUM,
						     .dest_addr = to_target,
						     .addr = 80,
						     .key = region.key,
						     .count = 1,
						     .buf = &one,
						     .result = i == 10 ? &fetched : NULL};
	assert_ok(requests_of(origin)->atomics_init(origin->ep, list, COUNT(list), FI_COMPLETION,
						    list, &request));
	for (size_t round = 0; round < 3; round++) {
		POST(requests_of(origin)->start(request));
		assert_ptr_equal(await_completion(origin).op_context, list);
		assert_int_equal(fetched, round * COUNT(list) + 10);
	}
	assert_int_equal(region.words[10], 3 * COUNT(list));
	return 3 * COUNT(list);
}

/* The frames are those of an origin that has only made contact. */
static void every_form_of_call_runs_at_its_origin_with_no_frame(void **state)
{
	uint64_t frames = stat_of(node_close_with_stats(origin), "frames_sent");
	size_t elements, bytes;
	const char *line;

	open_mapping_origin((struct node_options){.stats = true});
	target->paused = true;
	elements = run_atomic_forms() + run_persistent_list();
	bytes = run_rma_forms();
	assert_ok(try_add(0));
	assert_ok(ops->write(handle, 0, "ab", 2));
	target->paused = false;
	line = node_close_with_stats(origin);
	assert_int_equal(stat_of(line, "atomics_mapped"), elements + 1);
	assert_int_equal(stat_of(line, "atomics_issued"), elements + 1);
	assert_int_equal(stat_of(line, "bytes_mapped"), bytes + 2);
	assert_int_equal(stat_of(line, "frames_sent"), frames);
}

static void every_form_of_call_reaches_it_over_tcp(void **state)
{
	const char *line;

	open_origin((struct node_options){.rails = on_tcp_rail.rails, .stats = true});
	assert_int_equal(try_to_open_handle(origin, to_target, region.key, &handle),
			 -FI_EOPNOTSUPP);
	run_atomic_forms();
	run_persistent_list();
	run_rma_forms();
	line = node_close_with_stats(origin);
	assert_int_equal(stat_of(line, "atomics_mapped") + stat_of(line, "bytes_mapped"), 0);
}

static void an_inject_with_nothing_to_wait_for_is_applied_in_its_call(void **state)
{
	open_mapping_origin((struct node_options){.uncounted = true});
	for (uint64_t i = 1; i <= 10000; i++) {
		assert_ok(fi_inject_atomic(origin->ep, &one, 1, to_target, 0, region.key, FI_UINT64,
					   FI_SUM));
		assert_ok(fi_inject_write(origin->ep, &i, 8, to_target, 8, region.key));
		assert_all_words(region.words, 2, i);
	}
	assert_quiet(origin);
}

static void cq_data_reaches_the_target_after_the_direct_write_before_it(void **state)
{
	POST(fi_write(origin->ep, &one, 8, NULL, to_target, 0, region.key, NULL));
	POST(fi_writedata(origin->ep, &one, 8, NULL, 77, to_target, 8, region.key, NULL));
	assert_int_equal(await_completion(target).data, 77);
	assert_all_words(region.words, 2, 1);
	await_completions(origin, 2);
}

static void an_endpoint_with_remote_counters_counts_every_request(void **state)
{
	open_target((struct node_options){.counts_requests = true});
	open_origin((struct node_options){0});
	assert_int_equal(try_to_open_handle(origin, to_target, region.key, &handle),
			 -FI_EOPNOTSUPP);
	run_atomic_forms();
	await_count(target->remote_writes, 7);
	await_count(target->remote_reads, 2);
}

static void check_pairs(void)
{
	struct bench bench = bench_on(fixture_memory(AREA));

	bench.area = region.bytes;
	bench.key = region.key;
	bench.handle = handle;
	for (int i = 0; i < CANDIDATES; i++) {
		struct pair pair = pair_candidate(i);
		size_t odd = 1 + (size_t)i % 7;

		if (!pair_exists(pair))
			continue;
		pair_check(&bench, pair, 1, GUARD);
		pair_check(&bench, pair, 1, STRIPE - odd);
		pair_check(&bench, pair, 70, STRIPE - 32);
		pair_check(&bench, pair, 70, STRIPE - 32 - odd);
		if (i % 16 == 0)
			pair_check(&bench, pair, (PIECE + 64) / reference_size(pair.datatype),
				   GUARD + odd - 1);
	}
}

static void every_pair_matches_the_reference_through_a_handle(void **state)
{
	check_pairs();
}

static void every_pair_matches_the_reference_when_posted(void **state)
{
	handle = NULL;
	target->paused = true;
	check_pairs();
}

static void every_pair_matches_the_reference_in_frames(void **state)
{
	handle = NULL;
	open_origin(on_tcp_rail);
	check_pairs();
}

static void a_long_operation_takes_several_turns(void **state)
{
	const size_t count = (9 * MIB + 40) / 8;
	struct mapped large = node_allocate(target, 8 * count, REMOTE_ACCESS);
	uint64_t *values = fixture_memory(8 * count), *fetched = fixture_memory(8 * count);

	fill_randomly(values, 8 * count, 1);
	target->paused = true;
	POST(fi_write(origin->ep, values, 8 * count, NULL, to_target, 0, large.key, NULL));
	POST(fi_fetch_atomic(origin->ep, values, count, NULL, fetched, NULL, to_target, 0,
			     large.key, FI_UINT64, FI_BXOR, NULL));
	await_completions(origin, 2);
	assert_ok(memcmp(fetched, values, 8 * count));
	assert_all_words(large.words, count, 0);
}

static void a_handle_checks_its_arguments(void **state)
{
	uint64_t word = 1, *nowhere = (uint64_t *)8;

	assert_int_equal(ops->atomic(handle, 0, FI_DOUBLE, FI_BXOR, 1, &word, NULL, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(ops->atomic(handle, 0, FI_UINT64, FI_ATOMIC_READ, 1, NULL, NULL, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(ops->atomic(handle, 0, 99, FI_SUM, 1, &word, NULL, NULL), -FI_EOPNOTSUPP);
	assert_int_equal(ops->atomic(handle, 0, FI_UINT64, 99, 1, &word, NULL, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(ops->atomic(handle, 0, FI_UINT64, FI_SUM, 0, &word, NULL, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(
		ops->atomic(handle, 0, FI_UINT64, FI_SUM, SIZE_MAX / 8 + 2, &word, NULL, NULL),
		-FI_EMSGSIZE);
	assert_int_equal(ops->atomic(handle, 0, FI_UINT64, FI_SUM, 1, NULL, NULL, NULL),
			 -FI_EINVAL);
	assert_int_equal(ops->atomic(handle, 0, FI_UINT64, FI_CSWAP, 1, &word, NULL, &word),
			 -FI_EINVAL);
	assert_int_equal(ops->write(handle, 0, NULL, 1), -FI_EINVAL);
	assert_int_equal(ops->read(handle, 0, NULL, 1), -FI_EINVAL);
	assert_ok(ops->write(handle, SIZE, NULL, 0));
	assert_ok(ops->read(handle, SIZE, NULL, 0));
	assert_all_bytes(region.bytes, SIZE, 0);

	assert_ok(ops->atomic(handle, 0, FI_UINT64, FI_MAX, 1, &word, nowhere, NULL));
	assert_ok(ops->atomic(handle, 0, FI_UINT32, FI_MAX, 2, &word, nowhere, &word));
	assert_quiet(origin);
	assert_int_equal(fi_cntr_read(origin->writes) + fi_cntr_read(origin->reads), 0);
}

static void assert_refused(uint64_t key, uint64_t address, int error)
{
	static const uint64_t ones[2] = {1, 1};
	struct fi_rma_iov ranges[] = {{0, 8, region.key}, {address, 8, key}};
	struct fi_msg_rma message = {
		&(struct iovec){(void *)ones, 16}, NULL, 1, to_target, ranges, 2, NULL, 0};

	post_add(address, key);
	await_error(origin, error);
	POST(fi_atomic(origin->ep, ones, 2, NULL, to_target, address - 8, key, FI_UINT64, FI_SUM,
		       NULL));
	await_error(origin, error);
	POST(fi_writemsg(origin->ep, &message, FI_COMPLETION));
	await_error(origin, error);
}

static void a_bad_key_range_or_right_changes_nothing(void **state)
{
	struct mapped readable = node_allocate(target, 64, FI_REMOTE_READ);
	struct mapped writable = node_allocate(target, 64, FI_REMOTE_WRITE);
	struct fi_ratchet_handle *reader = open_handle(origin, to_target, readable.key);
	struct fi_ratchet_handle *writer = open_handle(origin, to_target, writable.key);
	uint64_t word = 9;

	for (unsigned int bit = 0; bit < 64; bit++)
		assert_refused(region.key ^ UINT64_C(1) << bit, 8, FI_EKEYREJECTED);
	target->paused = true;
	assert_refused(region.key, SIZE - 7, FI_EFAULT);
	assert_refused(region.key, UINT64_MAX - 3, FI_EFAULT);
	assert_refused(readable.key, 8, FI_EACCES);
	POST(fi_read(origin->ep, &word, 8, NULL, to_target, 0, writable.key, NULL));
	await_error(origin, FI_EACCES);

	assert_int_equal(try_add(SIZE - 7), -FI_EFAULT);
	assert_int_equal(ops->read(handle, UINT64_MAX, &word, 8), -FI_EFAULT);
	assert_int_equal(ops->write(reader, 0, &word, 8), -FI_EACCES);
	assert_int_equal(handle_try_add(reader, 0, 1, NULL), -FI_EACCES);
	assert_int_equal(ops->read(writer, 0, &word, 8), -FI_EACCES);
	assert_int_equal(handle_try_add(writer, 0, 1, &word), -FI_EACCES);
	assert_int_equal(word, 9);
	assert_ok(ops->atomic(reader, 0, FI_UINT64, FI_ATOMIC_READ, 1, NULL, NULL, &word));
	assert_int_equal(word, 0);
	assert_all_bytes(region.bytes, SIZE, 0);
	assert_all_bytes(readable.bytes, 64, 0);
	assert_all_bytes(writable.bytes, 64, 0);
	target->paused = false;
}

static void a_closed_region_s_key_never_reaches_its_successor(void **state)
{
	uint64_t old_key = region.key, word;
	struct fi_ratchet_handle *late;

	for (int round = 0; round < 3; round++) {
		node_close_last_region(target);
		region = node_allocate(target, SIZE, REMOTE_ACCESS);
		assert_int_not_equal(region.key, old_key);
		assert_refused(old_key, 8, FI_EKEYREJECTED);
		assert_int_equal(try_add(0), -FI_EKEYREJECTED);
		assert_int_equal(try_add(SIZE), -FI_EKEYREJECTED);
		assert_int_equal(ops->write(handle, 0, &one, 8), -FI_EKEYREJECTED);
		assert_int_equal(ops->read(handle, 0, &word, 8), -FI_EKEYREJECTED);
		assert_int_not_equal(try_to_open_handle(origin, to_target, old_key, &late), 0);
		assert_all_bytes(region.bytes, SIZE, 0);
		assert_int_equal(fetch_add(origin, to_target, 0, region.key, 1), 0);
	}
}

static void register_under(uint64_t key, uint64_t *word)
{
	assert_ok(fi_mr_reg(target->domain, word, 8, REMOTE_ACCESS, 0, key, 0,
			    &target->regions[target->region_count++], NULL));
}

static void the_application_may_take_a_closed_region_s_key(void **state)
{
	uint64_t *word = fixture_memory(8);

	node_close_last_region(target);
	register_under(region.key, word);
	assert_int_equal(fetch_add(origin, to_target, 0, region.key, 1), 0);
	assert_int_equal(try_add(0), -FI_EKEYREJECTED);
	assert_int_equal(*word, 1);
}

/* Every domain's first region gets the same key. */
static void allocation_passes_over_the_application_s_keys(void **state)
{
	uint64_t *word = fixture_memory(8), taken = region.key;

	target = node_open(&on_both_rails);
	register_under(taken, word);
	region = node_allocate(target, SIZE, REMOTE_ACCESS);
	open_mapping_origin((struct node_options){0});
	assert_int_equal(fetch_add(origin, to_target, 0, taken, 1), 0);
	assert_int_equal(handle_add(handle, 0, 5), 0);
	assert_true(*word == 1 && region.words[0] == 5);
}

/* Closing gives a peer two seconds to take what is queued for it. */
static void a_queued_read_does_not_hold_up_a_close(void **state)
{
	uint64_t word = 9;
	struct fi_msg_rma read = {&(struct iovec){&word, 8},
				  NULL,
				  1,
				  to_target,
				  &(struct fi_rma_iov){0, 8, region.key},
				  1,
				  NULL,
				  0};
	int64_t start = clock_now();

	POST(fi_readmsg(origin->ep, &read, FI_COMPLETION | FI_MORE));
	node_close_with_stats(origin);
	assert_true(clock_now() - start < 2 * SECOND);
	assert_int_equal(word, 9);
}

static void a_closed_endpoint_s_regions_are_out_of_reach(void **state)
{
	assert_ok(try_add(0));
	node_close_endpoint(target);
	assert_int_not_equal(handle_try_add(handle, 0, 1, NULL), 0);
	if (!fi_atomic(origin->ep, &one, 1, NULL, to_target, 0, region.key, FI_UINT64, FI_SUM,
		       NULL))
		await_error(origin, 0);
	assert_int_not_equal(handle_try_add(handle, 0, 1, NULL), 0);
	assert_int_equal(region.words[0], 1);
}

static void a_handle_outlasts_its_peer_s_address(void **state)
{
	uint64_t applied = !try_add(0);

	assert_ok(fi_av_remove(origin->av, &to_target, 1, 0));
	fixture_progress_for(5 * MILLISECOND);
	applied += !handle_try_add(handle, 0, 1, NULL);
	assert_int_equal(region.words[0], applied);
	ops->close(handle);
}

static void virtual_addresses_are_the_owner_s(void **state)
{
	const struct node_options options = {.mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY};
	uint64_t base;

	open_target(options);
	open_mapping_origin(options);
	base = (uintptr_t)region.bytes;
	assert_int_equal(handle_add(handle, base + SIZE - 8, 1), 0);
	assert_int_equal(fetch_add(origin, to_target, base + SIZE - 8, region.key, 1), 1);
	assert_int_equal(try_add(0), -FI_EFAULT);
	assert_int_equal(try_add(base - 1), -FI_EFAULT);
	open_origin(on_tcp_rail);
	assert_int_equal(fetch_add(origin, to_target, base + SIZE - 8, region.key, 1), 2);
	assert_int_equal(region.words[SIZE / 8 - 1], 3);
}

/* The second registration's operations take frames, and so do those with CQ data. */
static void an_origin_keeps_its_order_as_its_path_changes(void **state)
{
	const size_t count = 3000;
	uint64_t keys[] = {region.key, node_register(target, region.bytes, SIZE, REMOTE_ACCESS)};
	uint64_t *fetched = fixture_memory(8 * count), seed = 1, posted = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t key = keys[random_below(&seed, 2)];

		if (random_below(&seed, 8) == 0) {
			fetched[i] = handle_add(handle, 0, 1);
		} else if (random_below(&seed, 4) == 0) {
			fetched[i] = i;
			POST(fi_inject_write(origin->ep, &(uint64_t){i + 1}, 8, to_target, 0, key));
		} else {
			POST(fi_fetch_atomic(origin->ep, &one, 1, NULL, &fetched[i], NULL,
					     to_target, 0, key, FI_UINT64, FI_SUM, NULL));
			posted++;
		}
	}
	await_completions(origin, posted);
	assert_int_equal(handle_add(handle, 0, 0), count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(fetched[i], i);
	assert_in_range(stat_of(node_close_with_stats(origin), "atomics_mapped"), count / 4,
			count * 3 / 4);
}

static void a_small_direct_write_does_not_overtake_a_large_framed_one(void **state)
{
	uint64_t framed = node_register(target, region.bytes, SIZE, REMOTE_ACCESS);
	const uint64_t two = 2, *ones = ones_of(SIZE / 8);

	POST(fi_write(origin->ep, ones, SIZE, NULL, to_target, 0, framed, NULL));
	POST(fi_write(origin->ep, &two, 8, NULL, to_target, SIZE - 8, region.key, NULL));
	await_completions(origin, 2);
	assert_int_equal(region.words[SIZE / 8 - 1], 2);
}

static void assert_gate_is_shut(void)
{
	uint64_t word;

	fixture_progress_for(5 * MILLISECOND);
	assert_int_equal(try_add(0), -FI_EAGAIN);
	assert_int_equal(ops->write(handle, 0, &one, 8), -FI_EAGAIN);
	assert_int_equal(ops->read(handle, 0, &word, 8), -FI_EAGAIN);
	assert_int_equal(region.words[0], 0);
}

static void a_handle_waits_for_what_was_posted(void **state)
{
	uint64_t framed = node_register(target, region.bytes, SIZE, REMOTE_ACCESS);

	assert_int_equal(handle_add(handle, 0, 0), 0);
	target->paused = true;
	post_add(0, framed);
	assert_gate_is_shut();
	target->paused = false;
	assert_int_equal(handle_add(handle, 0, 1), 1);

	/* Its own calls make the progress that this needs. */
	POST(fi_writemsg(origin->ep,
			 &(struct fi_msg_rma){&(struct iovec){&(uint64_t){7}, 8}, NULL, 1,
					      to_target, &(struct fi_rma_iov){0, 8, region.key}, 1,
					      NULL, 0},
			 FI_MORE | FI_INJECT));
	origin->paused = target->paused = true;
	assert_int_equal(handle_add(handle, 0, 1), 7);
}

static void send_to_paused_target(void)
{
	static uint64_t received;

	assert_int_equal(handle_add(handle, 0, 0), 0);
	POST(fi_recv(target->ep, &received, 8, NULL, FI_ADDR_UNSPEC, NULL));
	target->paused = true;
	POST(fi_inject(origin->ep, &one, 8, to_target));
}

static void messages_hold_nothing_back_unless_order_is_asked_for(void **state)
{
	send_to_paused_target();
	assert_ok(try_add(0));
	assert_int_equal(fetch_add(origin, to_target, 0, region.key, 1), 1);
}

static void a_handle_follows_a_message_if_order_is_asked_for(void **state)
{
	open_mapping_origin((struct node_options){.orders = FI_ORDER_WAS | FI_ORDER_RAS});
	send_to_paused_target();
	assert_gate_is_shut();
	target->paused = false;
	assert_int_equal(handle_add(handle, 0, 1), 0);
	assert_int_equal(fi_cntr_read(target->receives), 1);
}

static void a_posted_operation_follows_a_message_if_order_is_asked_for(void **state)
{
	open_mapping_origin((struct node_options){.orders = FI_ORDER_WAS | FI_ORDER_RAS});
	send_to_paused_target();
	post_add(0, region.key);
	assert_quiet(origin);
	assert_int_equal(region.words[0], 0);
	target->paused = false;
	await_completion(origin);
	assert_int_equal(region.words[0], 1);
}

static void what_comes_after_a_fence_follows_the_messages_before_it(void **state)
{
	struct fi_msg_atomic sum = {&(struct fi_ioc){(void *)&one, 1},
				    NULL,
				    1,
				    to_target,
				    &(struct fi_rma_ioc){0, 1, region.key},
				    1,
				    FI_UINT64,
				    FI_SUM,
				    NULL,
				    0};

	send_to_paused_target();
	POST(fi_atomicmsg(origin->ep, &sum, FI_FENCE | FI_COMPLETION));
	assert_gate_is_shut();
	target->paused = false;
	assert_int_equal(handle_add(handle, 0, 1), 1);
	await_completion(origin);
}

static void a_handle_follows_the_messages_before_a_fenced_message(void **state)
{
	send_to_paused_target();
	POST(fi_sendmsg(origin->ep, &(struct fi_msg){.addr = to_target}, FI_FENCE));
	assert_gate_is_shut();
	target->paused = false;
	assert_int_equal(handle_add(handle, 0, 1), 0);
}

enum {
	THREADS = 6,
	THREAD_ROUNDS = 300,
	/* Across the edge of a stripe. */
	VECTOR_START = STRIPE_WORDS - 100,
	VECTOR_WORDS = 200,
};

static uint64_t *thread_ones;
static atomic_uint thread_errors;

static int add_in_thread(size_t round)
{
	if (round % 3 == 0)
		return try_add(STRIPE);
	if (round % 3 == 1)
		return ops->atomic(handle, 8 * (size_t)VECTOR_START, FI_UINT64, FI_SUM,
				   VECTOR_WORDS, thread_ones, NULL, NULL);
	return (int)fi_inject_atomic(origin->ep, &one, 1, to_target, STRIPE, region.key, FI_UINT64,
				     FI_SUM);
}

static void *keep_adding(void *unused)
{
	for (size_t round = 0; round < 3 * (size_t)THREAD_ROUNDS; round++) {
		struct fi_ratchet_handle *own = NULL;
		int ret;

		while ((ret = add_in_thread(round)) == -FI_EAGAIN)
			sched_yield();
		thread_errors += ret || ops->open(origin->ep, to_target, region.key, &own);
		if (own)
			ops->close(own);
	}
	return NULL;
}

/* Meanwhile the owner's other regions come and go. */
static void threads_share_a_handle_and_an_endpoint(void **state)
{
	const uint64_t rounds = (uint64_t)THREADS * THREAD_ROUNDS;
	pthread_t threads[THREADS];

	thread_ones = ones_of(VECTOR_WORDS);
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, keep_adding, NULL));
	for (size_t i = 0; i < 50; i++) {
		node_allocate(target, 1 + i * KIB, REMOTE_ACCESS);
		node_close_last_region(target);
	}
	for (size_t i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_int_equal(thread_errors, 0);
	await_count(origin->writes, rounds);
	assert_int_equal(region.words[STRIPE_WORDS], 3 * rounds);
	assert_all_words(region.words + VECTOR_START, 100, rounds);
	assert_all_words(region.words + STRIPE_WORDS + 1, 99, rounds);
}

static uint64_t properties_at_peer(uint64_t key)
{
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	POST(query_of(origin)->peer(origin->ep, to_target, key, &one_fetch_add, &answer));
	assert_int_equal(answer.actor, FI_RATCHET_ACTOR_CPU);
	return answer.properties;
}

static uint64_t properties_of(struct fid_mr *mr)
{
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	assert_ok(query_of(target)->region(mr, &one_fetch_add, &answer));
	return answer.properties;
}

static void the_queries_say_which_regions_are_mapped(void **state)
{
	uint64_t ordinary = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	assert_true(properties_of(target->regions[0]) & FI_RATCHET_MAPPED);
	assert_int_equal(properties_of(target->regions[1]), FI_RATCHET_HOST_COHERENT);
	assert_int_equal(properties_at_peer(region.key),
			 FI_RATCHET_HOST_COHERENT | FI_RATCHET_PASSIVE_TARGET | FI_RATCHET_MAPPED);
	assert_int_equal(properties_at_peer(ordinary), FI_RATCHET_HOST_COHERENT);
	assert_int_equal(try_to_open_handle(origin, to_target, ordinary, &handle), -FI_EOPNOTSUPP);
	open_origin(on_tcp_rail);
	assert_int_equal(properties_at_peer(region.key), FI_RATCHET_HOST_COHERENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		mapped_test(allocation_checks_its_arguments),
		mapped_test(memory_is_zeroed_and_starts_on_a_page_even_when_reused),
		mapped_test(every_form_of_call_runs_at_its_origin_with_no_frame),
		mapped_test(every_form_of_call_reaches_it_over_tcp),
		mapped_test(an_inject_with_nothing_to_wait_for_is_applied_in_its_call),
		mapped_test(cq_data_reaches_the_target_after_the_direct_write_before_it),
		bare_test(an_endpoint_with_remote_counters_counts_every_request),
		mapped_test(every_pair_matches_the_reference_through_a_handle),
		mapped_test(every_pair_matches_the_reference_when_posted),
		mapped_test(every_pair_matches_the_reference_in_frames),
		mapped_test(a_long_operation_takes_several_turns),
		mapped_test(a_handle_checks_its_arguments),
		mapped_test(a_bad_key_range_or_right_changes_nothing),
		mapped_test(a_closed_region_s_key_never_reaches_its_successor),
		mapped_test(the_application_may_take_a_closed_region_s_key),
		mapped_test(allocation_passes_over_the_application_s_keys),
		mapped_test(a_queued_read_does_not_hold_up_a_close),
		mapped_test(a_closed_endpoint_s_regions_are_out_of_reach),
		mapped_test(a_handle_outlasts_its_peer_s_address),
		bare_test(virtual_addresses_are_the_owner_s),
		mapped_test(an_origin_keeps_its_order_as_its_path_changes),
		mapped_test(a_small_direct_write_does_not_overtake_a_large_framed_one),
		mapped_test(a_handle_waits_for_what_was_posted),
		mapped_test(messages_hold_nothing_back_unless_order_is_asked_for),
		mapped_test(a_handle_follows_a_message_if_order_is_asked_for),
		mapped_test(a_posted_operation_follows_a_message_if_order_is_asked_for),
		mapped_test(what_comes_after_a_fence_follows_the_messages_before_it),
		mapped_test(a_handle_follows_the_messages_before_a_fenced_message),
		mapped_test(threads_share_a_handle_and_an_endpoint),
		mapped_test(the_queries_say_which_regions_are_mapped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
