/* The forms of the atomic calls, their limits, their accounting and their order. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/common/fixture.h"

static uint64_t *words;
static uint64_t key;

static void register_words(size_t count)
{
	words = fixture_memory(count * sizeof(*words));
	key = node_register(target, words, count * sizeof(*words), REMOTE_ACCESS);
}

static void vector_calls_gather_and_scatter(void **state)
{
	uint64_t a[] = {1, 2}, b[] = {3}, r[] = {0}, s[] = {0, 0}, c[] = {2, 99}, d[] = {6};
	struct fi_ioc operands[] = {{a, 2}, {NULL, 0}, {b, 1}}, results[] = {{r, 1}, {s, 2}};
	struct fi_ioc compares[] = {{c, 2}, {d, 1}};

	register_words(3);
	POST(fi_atomicv(origin->ep, operands, NULL, 3, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	POST(fi_fetch_atomicv(origin->ep, operands, NULL, 3, results, NULL, 2, to_target, 0, key,
			      FI_UINT64, FI_SUM, NULL));
	await_completions(origin, 2);
	assert_true(r[0] == 1 && s[0] == 2 && s[1] == 3);

	POST(fi_compare_atomicv(origin->ep, operands, NULL, 3, compares, NULL, 2, results, NULL, 2,
				to_target, 0, key, FI_UINT64, FI_CSWAP, NULL));
	await_completion(origin);
	assert_true(r[0] == 2 && s[0] == 4 && s[1] == 6);
	assert_true(words[0] == 1 && words[1] == 4 && words[2] == 3);
}

static void message_calls_reach_several_ranges(void **state)
{
	uint64_t *other = fixture_memory(8), values[] = {5, 6, 7}, compared[] = {10, 0, 14},
		 fetched[3];
	struct fi_ioc operands = {values, 3}, results = {fetched, 3}, compares = {compared, 3};
	struct fi_rma_ioc ranges[3] = {{16, 2, 0}, {0, 0, 0}, {0, 1, 0}};
	struct fi_msg_atomic message = {&operands, NULL,      1,      to_target, ranges,
					3,	   FI_UINT64, FI_SUM, &message,	 0};

	register_words(4);
	ranges[0].key = key;
	ranges[2].key = node_register(target, other, 8, REMOTE_ACCESS);
	POST(fi_atomicmsg(origin->ep, &message, 0));
	assert_ptr_equal(await_completion(origin).op_context, &message);
	POST(fi_fetch_atomicmsg(origin->ep, &message, &results, NULL, 1, 0));
	await_completion(origin);
	assert_memory_equal(fetched, values, sizeof(values));

	message.op = FI_CSWAP;
	POST(fi_compare_atomicmsg(origin->ep, &message, &compares, NULL, 1, &results, NULL, 1, 0));
	await_completion(origin);
	assert_true(words[0] == 0 && words[1] == 0 && words[2] == 5 && words[3] == 12);
	assert_int_equal(*other, 7);
}

static void read_needs_no_operand_and_does_not_store(void **state)
{
	uint64_t *frozen = fixture_shared_memory(4096), fetched[100];

	fill_randomly(frozen, 4096, 1);
	assert_ok(mprotect(frozen, 4096, PROT_READ));
	key = node_register(target, frozen, 4096, FI_REMOTE_READ);
	for (size_t count = 1; count <= COUNT(fetched); count += 33) {
		POST(fi_fetch_atomic(origin->ep, NULL, count, NULL, fetched, NULL, to_target, 0,
				     key, FI_UINT64, FI_ATOMIC_READ, NULL));
		await_completion(origin);
		assert_memory_equal(fetched, frozen, count * sizeof(*fetched));
	}
}

static void injected_buffers_are_free_at_once(void **state)
{
	uint64_t operand = 9, compared = 0, fetched = 1;
	struct fi_ioc operands = {&operand, 1}, compares = {&compared, 1}, results = {&fetched, 1};
	struct fi_rma_ioc range = {0, 1, 0};
	struct fi_msg_atomic message = {&operands, NULL,      1,	to_target, &range,
					1,	   FI_UINT64, FI_CSWAP, NULL,	   0};

	/* The peer is not connected yet, so the operation must wait with copies. */
	register_words(1);
	range.key = key;
	POST(fi_compare_atomicmsg(origin->ep, &message, &compares, NULL, 1, &results, NULL, 1,
				  FI_INJECT));
	operand = compared = 77;
	await_completion(origin);
	assert_int_equal(words[0], 9);
	assert_int_equal(fetched, 0);
}

static void injects_are_counted_without_entries(void **state)
{
	enum {
		INJECTS = 20000
	};
	uint64_t accepted = 0, refused = 0;

	fixture_open_pair(&(struct node_options){.transmit_depth = 16});
	register_words(1);
	for (int64_t start = clock_now(); accepted < INJECTS; assert_in_time(start)) {
		uint64_t one = 1;
		ssize_t ret =
			fi_inject_atomic(origin->ep, &one, 1, to_target, 0, key, FI_UINT64, FI_SUM);

		assert_true(ret == 0 || ret == -FI_EAGAIN);
		accepted += !ret;
		refused += !!ret;
		if (ret)
			fixture_progress();
	}
	await_count(origin->writes, INJECTS);
	assert_int_equal(words[0], INJECTS);
	assert_true(refused > 0);
	assert_quiet(origin);
}

static void each_class_has_its_counter(void **state)
{
	uint64_t value = 1, fetched[2];

	register_words(1);
	POST(fi_atomic(origin->ep, &value, 1, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	POST(fi_fetch_atomic(origin->ep, &value, 1, NULL, &fetched[0], NULL, to_target, 0, key,
			     FI_UINT64, FI_SUM, NULL));
	POST(fi_compare_atomic(origin->ep, &value, 1, NULL, &value, NULL, &fetched[1], NULL,
			       to_target, 0, key, FI_UINT64, FI_CSWAP, NULL));
	await_completions(origin, 3);
	assert_int_equal(fi_cntr_read(origin->writes), 1);
	assert_int_equal(fi_cntr_read(origin->reads), 2);
	assert_int_equal(fi_cntr_read(origin->sends), 0);
}

enum {
	BURST = 300,
};

/* How the nth atomic of a burst is posted. The periods share no factor. */
struct burst_item {
	bool fetches;
	bool is_reported;
	bool is_refused;
	bool is_fenced;
	size_t count;
};

static struct burst_item burst_item(size_t n)
{
	return (struct burst_item){.fetches = n % 3 == 0,
				   .is_reported = n % 5 != 0,
				   .is_refused = n % 47 == 46,
				   .is_fenced = n % 113 == 112,
				   .count = n % 71 == 70 ? 2 : 1};
}

static void post_burst_item(size_t n, uint64_t fetched[2])
{
	static uint64_t ones[] = {1, 1};
	struct burst_item item = burst_item(n);
	uint64_t flags = (item.is_reported ? FI_COMPLETION : 0) | (item.is_fenced ? FI_FENCE : 0);
	struct fi_ioc operands = {ones, item.count}, results = {fetched, item.count};
	struct fi_rma_ioc range = {0, item.count, key + item.is_refused};
	struct fi_msg_atomic message = {&operands, NULL,      1,      to_target, &range,
					1,	   FI_UINT64, FI_SUM, fetched,	 0};

	POST(item.fetches ? fi_fetch_atomicmsg(origin->ep, &message, &results, NULL, 1, flags)
			  : fi_atomicmsg(origin->ep, &message, flags));
}

static void each_atomic_of_a_burst_has_its_own_outcome(void **state)
{
	static uint64_t fetched[BURST][2];
	uint64_t reads = 0, writes = 0, refusals = 0;

	fixture_open_pair(&(struct node_options){.selective = true});
	register_words(2);
	for (size_t n = 0; n < BURST; n++)
		post_burst_item(n, fetched[n]);

	for (size_t n = 0; n < BURST; n++) {
		struct burst_item item = burst_item(n);

		if (item.is_refused) {
			assert_ptr_equal(await_error(origin, FI_EKEYREJECTED).op_context,
					 fetched[n]);
			refusals++;
			continue;
		}
		*(item.fetches ? &reads : &writes) += 1;
		if (item.is_reported) {
			struct fi_cq_tagged_entry entry = await_completion(origin);

			assert_ptr_equal(entry.op_context, fetched[n]);
			assert_int_equal(entry.flags,
					 FI_ATOMIC | (item.fetches ? FI_READ : FI_WRITE));
			assert_int_equal(fetched[n][0], item.fetches ? n - refusals : 0);
		}
	}
	assert_quiet(origin);
	assert_int_equal(words[0], BURST - refusals);
	assert_int_equal(fi_cntr_read(origin->reads), reads);
	assert_int_equal(fi_cntr_read(origin->writes), writes);
	assert_int_equal(fi_cntr_readerr(origin->reads) + fi_cntr_readerr(origin->writes),
			 refusals);
}

/* The page after them cannot be touched. */
static uint8_t *last_bytes_of_a_page(size_t count, uint8_t first)
{
	size_t page = (size_t)getpagesize();
	uint8_t *end = (uint8_t *)fixture_shared_memory(2 * page) + page, *bytes = end - count;

	assert_ok(mprotect(end, page, PROT_NONE));
	for (size_t i = 0; i < count; i++)
		bytes[i] = (uint8_t)(first + i);
	return bytes;
}

static void short_atomics_touch_only_their_own_bytes(void **state)
{
	register_words(2);
	for (size_t count = 1; count <= sizeof(uint64_t) + 1; count++) {
		uint8_t *first = last_bytes_of_a_page(count, 10),
			*second = last_bytes_of_a_page(count, 50);
		uint8_t *fetched = last_bytes_of_a_page(count, 0);

		memset(words, 0xff, 2 * sizeof(*words));
		POST(fi_atomic(origin->ep, first, count, NULL, to_target, 0, key, FI_UINT8,
			       FI_ATOMIC_WRITE, NULL));
		POST(fi_compare_atomic(origin->ep, second, count, NULL, first, NULL, fetched, NULL,
				       to_target, 0, key, FI_UINT8, FI_CSWAP, NULL));
		await_completions(origin, 2);
		assert_memory_equal(fetched, first, count);
		assert_memory_equal(words, second, count);
		assert_all_bytes((uint8_t *)words + count, 2 * sizeof(*words) - count, 0xff);
	}
}

static void cq_data_reaches_the_target(void **state)
{
	uint64_t value = 3;
	struct fi_ioc operands = {&value, 1};
	struct fi_rma_ioc range = {0, 1, 0};
	struct fi_msg_atomic message = {
		&operands, NULL,      1,      to_target, &range,
		1,	   FI_UINT64, FI_SUM, NULL,	 UINT64_C(0x1122334455667788)};
	struct fi_cq_tagged_entry entry;

	register_words(1);
	range.key = key;
	POST(fi_atomicmsg(origin->ep, &message, FI_REMOTE_CQ_DATA));
	entry = await_completion(target);
	assert_int_equal(entry.flags, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	assert_int_equal(entry.data, message.data);
	assert_int_equal(words[0], 3);
}

static void counts_are_right_at_their_limits(void **state)
{
	size_t inject = origin->info->tx_attr->inject_size / 8,
	       iovs = origin->info->tx_attr->iov_limit;
	uint64_t ones[64];
	struct fi_ioc operands[8];
	size_t most;

	register_words(64);
	for (size_t i = 0; i < COUNT(ones); i++)
		ones[i] = 1;
	for (size_t i = 0; i < COUNT(operands); i++)
		operands[i] = (struct fi_ioc){ones, 1};

	for (size_t count = 0; count <= inject + 1; count++)
		assert_int_equal(fi_inject_atomic(origin->ep, ones, count, to_target, 0, key,
						  FI_UINT64, FI_SUM),
				 count && count <= inject ? 0 : -FI_EMSGSIZE);
	for (size_t count = 0; count <= iovs + 1; count++)
		assert_int_equal(fi_atomicv(origin->ep, operands, NULL, count, to_target, 0, key,
					    FI_UINT64, FI_SUM, NULL),
				 count && count <= iovs ? 0 : -FI_EMSGSIZE);
	await_count(origin->writes, inject + iovs);
	for (size_t i = 0; i < 64; i++)
		assert_int_equal(words[i],
				 (i < inject ? inject - i : 0) + (i < iovs ? iovs - i : 0));
	await_completions(origin, iovs);

	/* The largest count is accepted, and then refused whole since no region is that large. */
	assert_ok(fi_fetch_atomicvalid(origin->ep, FI_UINT64, FI_ATOMIC_READ, &most));
	POST(fi_fetch_atomic(origin->ep, NULL, most, NULL, ones, NULL, to_target, 0, key, FI_UINT64,
			     FI_ATOMIC_READ, NULL));
	await_error(origin, FI_EFAULT);
	assert_int_equal(fi_atomic(origin->ep, ones, most + 1, NULL, to_target, 0, key, FI_UINT64,
				   FI_SUM, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_atomic(origin->ep, ones, SIZE_MAX / 8 + 2, NULL, to_target, 0, key,
				   FI_UINT64, FI_SUM, NULL),
			 -FI_EMSGSIZE);
}

static void mismatched_counts_are_refused(void **state)
{
	uint64_t values[2] = {1, 1};
	struct fi_ioc two = {values, 2}, one = {values, 1};

	register_words(2);
	assert_int_equal(fi_fetch_atomicv(origin->ep, &two, NULL, 1, &one, NULL, 1, to_target, 0,
					  key, FI_UINT64, FI_SUM, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_compare_atomicv(origin->ep, &two, NULL, 1, &one, NULL, 1, &two, NULL, 1,
					    to_target, 0, key, FI_UINT64, FI_CSWAP, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_atomic(origin->ep, values, 1, NULL, to_target, 0, key, 256 + FI_UINT64,
				   FI_SUM, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
}

static void a_queue_of_one_answers_everything(void **state)
{
	enum {
		SWAPS = 2000
	};
	uint64_t *fetched = fixture_memory(sizeof(*fetched) * SWAPS),
		 *values = fixture_memory(8 * (SWAPS + 1UL));

	fixture_open_pair(&(struct node_options){.transmit_depth = 1});
	register_words(1);
	for (size_t i = 0; i < SWAPS; i++) {
		values[i + 1] = i + 1;
		POST(fi_compare_atomic(origin->ep, &values[i + 1], 1, NULL, &values[i], NULL,
				       &fetched[i], NULL, to_target, 0, key, FI_UINT64, FI_CSWAP,
				       NULL));
	}
	await_completions(origin, SWAPS);
	assert_memory_equal(fetched, values, sizeof(*fetched) * SWAPS);
}

static void reads_follow_writes_in_a_pipeline(void **state)
{
	enum {
		STEPS = 20000
	};
	uint64_t *fetched = fixture_memory(sizeof(*fetched) * STEPS);

	register_words(1);
	for (uint64_t i = 0; i < STEPS; i++) {
		POST(fi_inject_atomic(origin->ep, &i, 1, to_target, 0, key, FI_UINT64,
				      FI_ATOMIC_WRITE));
		POST(fi_fetch_atomic(origin->ep, NULL, 1, NULL, &fetched[i], NULL, to_target, 0,
				     key, FI_UINT64, FI_ATOMIC_READ, NULL));
	}
	await_completions(origin, STEPS);
	for (uint64_t i = 0; i < STEPS; i++)
		assert_int_equal(fetched[i], i);
}

static void small_does_not_overtake_large(void **state)
{
	size_t count = MIB, last = count - 1;
	uint64_t *large = fixture_memory(count * 8), *fetched = fixture_memory(count * 8),
		 small = 42, later = 43;

	register_words(count);
	fetch_add(origin, to_target, 0, key, 0);
	fill_randomly(large, count * 8, 1);
	POST(fi_atomic(origin->ep, large, count, NULL, to_target, 0, key, FI_UINT64,
		       FI_ATOMIC_WRITE, NULL));
	POST(fi_atomic(origin->ep, &small, 1, NULL, to_target, last * 8, key, FI_UINT64,
		       FI_ATOMIC_WRITE, NULL));
	POST(fi_read(origin->ep, fetched, count * 8, NULL, to_target, 0, key, NULL));
	POST(fi_atomic(origin->ep, &later, 1, NULL, to_target, last * 8, key, FI_UINT64,
		       FI_ATOMIC_WRITE, NULL));
	await_completions(origin, 4);

	assert_memory_equal(fetched, large, last * 8);
	assert_int_equal(fetched[last], small);
	assert_int_equal(words[last], later);
}

static long peak_kib(void)
{
	struct rusage usage;

	assert_ok(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_maxrss;
}

static void a_gibibyte_streams_in_bounded_memory(void **state)
{
	size_t count = 1024 * MIB / 8 + 3;
	uint64_t *values = fixture_memory(count * 8);
	long before;

	register_words(count);
	for (size_t i = 0; i < count; i++) {
		words[i] = i;
		values[i] = 2 * i + 1;
	}
	before = peak_kib();
	POST(fi_fetch_atomic(origin->ep, values, count, NULL, values, NULL, to_target, 0, key,
			     FI_UINT64, FI_SUM, NULL));
	await_completion(origin);

	/* Sanitizers keep freed memory and shadows of their own. */
	if (!getenv("RATCHET_SANITIZED"))
		assert_in_range(peak_kib() - before, 0, 16 * 1024);
	for (size_t i = 0; i < count; i++)
		if (words[i] != 3 * i + 1 || values[i] != i)
			give_up("element %zu is wrong", i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(vector_calls_gather_and_scatter),
		fixture_test(message_calls_reach_several_ranges),
		fixture_test(read_needs_no_operand_and_does_not_store),
		fixture_test(injected_buffers_are_free_at_once),
		bare_test(injects_are_counted_without_entries),
		fixture_test(each_class_has_its_counter),
		bare_test(each_atomic_of_a_burst_has_its_own_outcome),
		fixture_test(short_atomics_touch_only_their_own_bytes),
		fixture_test(cq_data_reaches_the_target),
		fixture_test(counts_are_right_at_their_limits),
		fixture_test(mismatched_counts_are_refused),
		bare_test(a_queue_of_one_answers_everything),
		fixture_test(reads_follow_writes_in_a_pipeline),
		fixture_test(small_does_not_overtake_large),
		fixture_test(a_gibibyte_streams_in_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
