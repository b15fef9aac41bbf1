/* Persistent requests: their states, and lists of atomics. */
#include "fabtests/common/members.h"
#include "util/common/reference.h"

#define WORDS ((size_t)4096)
#define LONG_LIST ((size_t)1024)
#define ENTRIES ((size_t)60)
#define ELEMENTS ((size_t)40000)

static const uint64_t one = 1;

static struct fi_ratchet_atomic sum_at(fi_addr_t peer, uint64_t key, size_t word,
				       const uint64_t *operand)
{
	return (struct fi_ratchet_atomic){.size = sizeof(struct fi_ratchet_atomic),
					  .datatype = FI_UINT64,
					  .op = FI_SUM,
					  .dest_addr = peer,
					  .addr = word * sizeof(uint64_t),
					  .key = key,
					  .count = 1,
					  .buf = operand};
}

static struct fi_ratchet_request *init_list(const struct fi_ratchet_atomic *list, size_t count)
{
	struct fi_ratchet_request *request = NULL;

	assert_ok(requests_of(origin)->atomics_init(origin->ep, list, count, 0, (void *)list,
						    &request));
	return request;
}

static void init_moves_nothing_even_in_a_group_of_one(void **state)
{
	static const enum fi_collective_op kinds[] = {FI_ALLREDUCE, FI_ALLGATHER, FI_ALLTOALL};

	members_open(1, NULL);
	for (size_t i = 0; i < COUNT(kinds); i++) {
		uint64_t source = 5, result = 0;
		struct fi_ratchet_collective call = {.coll = kinds[i],
						     .datatype = FI_UINT64,
						     .op = FI_SUM,
						     .count = 1,
						     .buf = &source,
						     .result = &result};
		struct fi_ratchet_request *request = init_collective(members[0], call, NULL);

		assert_quiet(members[0]);
		assert_int_equal(result, 0);
		source = 6;
		assert_ok(requests_of(members[0])->start(request));
		await_completion(members[0]);
		assert_int_equal(result, 6);
	}
}

static void an_active_request_is_neither_started_nor_freed(void **state)
{
	const struct fi_ratchet_collective barrier = {.coll = FI_BARRIER};
	struct fi_ratchet_request *own[2], *others[2], *twice[2];
	struct fi_ratchet_request_ops *ops;

	members_open(2, NULL);
	ops = requests_of(members[0]);
	for (size_t i = 0; i < 2; i++) {
		own[i] = twice[0] = twice[1] = init_collective(members[0], barrier, &own[i]);
		others[i] = init_collective(members[1], barrier, NULL);
	}
	assert_int_equal(ops->start_all(twice, 2), -FI_EBUSY);
	twice[1] = others[0];
	assert_int_equal(ops->start_all(twice, 2), -FI_EINVAL);
	assert_ok(ops->start(own[1]));
	assert_int_equal(ops->state(own[1]), FI_RATCHET_REQUEST_ACTIVE);
	assert_int_equal(ops->start(own[1]), -FI_EBUSY);
	assert_int_equal(ops->release(own[1]), -FI_EBUSY);
	assert_int_equal(ops->start_all(own, 2), -FI_EBUSY);
	assert_int_equal(ops->state(own[0]), FI_RATCHET_REQUEST_INACTIVE);

	/* Members need not start in the same order. */
	assert_ok(ops->start(others[0]));
	assert_quiet(members[0]);
	assert_ok(ops->start(own[0]));
	assert_ptr_equal(await_completion(members[0]).op_context, &own[0]);
	assert_ok(ops->start(others[1]));
	assert_ptr_equal(await_completion(members[0]).op_context, &own[1]);
	await_completions(members[1], 2);
	assert_int_equal(ops->state(own[1]), FI_RATCHET_REQUEST_INACTIVE);

	/* They are left active, for the closing endpoint. */
	assert_ok(ops->start_all(own, 2));
}

static void a_histogram_list_reads_its_operands_at_each_start(void **state)
{
	struct fi_ratchet_atomic *list = fixture_memory(LONG_LIST * sizeof(*list));
	uint64_t *bins = fixture_memory(2 * WORDS * 8), *expected = fixture_memory(2 * WORDS * 8);
	uint64_t *operands = fixture_memory(LONG_LIST * 8), seed = 1;
	uint64_t keys[] = {node_register(target, bins, WORDS * 8, REMOTE_ACCESS),
			   node_register(origin, bins + WORDS, WORDS * 8, REMOTE_ACCESS)};
	fi_addr_t peers[] = {to_target, node_add(origin, origin)};
	struct fi_ratchet_request *request;

	for (size_t i = 0; i < LONG_LIST; i++)
		list[i] =
			sum_at(peers[i % 2], keys[i % 2], random_below(&seed, WORDS), &operands[i]);
	operands[0] = 1;
	request = init_list(list, LONG_LIST);
	assert_quiet(origin);
	assert_all_bytes(bins, 2 * WORDS * 8, 0);

	for (uint64_t start = 1; start <= 100; start++) {
		struct fi_cq_tagged_entry entry;

		fill_randomly(operands, LONG_LIST * 8, start);
		for (size_t i = 0; i < LONG_LIST; i++)
			expected[i % 2 * WORDS + list[i].addr / 8] += operands[i];
		assert_ok(requests_of(origin)->start(request));
		entry = await_completion(origin);
		assert_ptr_equal(entry.op_context, list);
		assert_int_equal(entry.flags, FI_ATOMIC | FI_WRITE);
		assert_int_equal(fi_cntr_read(origin->writes), start);
		assert_ok(memcmp(bins, expected, 2 * WORDS * 8));
	}
	assert_ok(requests_of(origin)->release(request));
}

/* Entries of every class and of lengths up to several frames overlap, so any reordering shows. */
static void a_list_takes_effect_in_order_between_the_calls_around_it(void **state)
{
	static const int ops[] = {FI_SUM,  FI_PROD,	   FI_ATOMIC_WRITE,
				  FI_BXOR, FI_ATOMIC_READ, FI_CSWAP_LT};
	uint32_t *memory = fixture_memory(ELEMENTS * 4), *expected = fixture_memory(ELEMENTS * 4);
	uint32_t *inputs = fixture_memory(2 * ELEMENTS * 4),
		 *results = fixture_memory(ENTRIES * ELEMENTS * 4);
	uint64_t key = node_register(target, memory, ELEMENTS * 4, REMOTE_ACCESS), seed = 2;
	struct fi_ratchet_atomic list[ENTRIES];
	struct fi_ratchet_request *request;
	uint32_t last;

	fill_randomly(inputs, 2 * ELEMENTS * 4, 3);
	for (size_t i = 0; i < ENTRIES; i++) {
		list[i] = sum_at(to_target, key, 0, (uint64_t *)inputs + i);
		list[i].datatype = FI_UINT32;
		list[i].op = ops[i % COUNT(ops)];
		list[i].count = 1 + random_below(&seed, i % 7 ? 100 : ELEMENTS);
		list[i].compare = inputs + ELEMENTS - i;
		list[i].result = list[i].op == FI_SUM ? NULL : results + i * ELEMENTS;
	}
	request = init_list(list, ENTRIES);
	POST(fi_atomic(origin->ep, inputs, ELEMENTS, NULL, to_target, 0, key, FI_UINT32, FI_SUM,
		       NULL));
	POST(requests_of(origin)->start(request));
	POST(fi_read(origin->ep, &last, sizeof(last), NULL, to_target, 0, key, NULL));
	await_completions(origin, 3);
	assert_int_equal(fi_cntr_read(origin->reads), 2);

	memcpy(expected, inputs, ELEMENTS * 4);
	for (size_t i = 0; i < ENTRIES; i++) {
		if (list[i].result)
			assert_ok(memcmp(list[i].result, expected, list[i].count * 4));
		for (size_t j = 0; j < list[i].count; j++)
			reference_apply(FI_UINT32, list[i].op, &expected[j],
					(const uint32_t *)list[i].buf + j,
					(const uint32_t *)list[i].compare + j);
	}
	assert_ok(memcmp(memory, expected, ELEMENTS * 4));
	assert_int_equal(last, expected[0]);
}

static void a_refused_entry_fails_the_request_and_no_other_entry(void **state)
{
	uint64_t *words = fixture_memory(16), key = node_register(target, words, 16, REMOTE_ACCESS);
	struct fi_ratchet_atomic list[] = {sum_at(to_target, key, 0, &one),
					   sum_at(to_target, key, 2, &one),
					   sum_at(to_target, key, 1, &one)};
	struct fi_ratchet_request *request = init_list(list, COUNT(list));

	for (uint64_t start = 1; start <= 2; start++) {
		assert_ok(requests_of(origin)->start(request));
		assert_ptr_equal(await_error(origin, FI_EFAULT).op_context, list);
		assert_int_equal(fi_cntr_readerr(origin->writes), start);
		assert_int_equal(words[0], start);
		assert_int_equal(words[1], start);
	}
	node_close_endpoint(target);
	assert_ok(requests_of(origin)->start(request));
	assert_int_not_equal(await_error(origin, 0).err, FI_EFAULT);
}

static void a_started_list_arrives_while_its_origin_is_away(void **state)
{
	struct fi_ratchet_atomic *list = fixture_memory(WORDS * sizeof(*list));
	volatile uint64_t *word = fixture_memory(8);
	uint64_t key = node_register(target, (void *)word, 8, REMOTE_ACCESS);
	int64_t start = clock_now();

	for (size_t i = 0; i < WORDS; i++)
		list[i] = sum_at(to_target, key, 0, &one);
	assert_ok(requests_of(origin)->start(init_list(list, WORDS)));
	origin->paused = true;
	while (*word < WORDS) {
		assert_in_time(start);
		fixture_progress();
	}
	await_completion(origin);
	assert_int_equal(*word, WORDS);
}

static void lists_keep_to_the_transmit_queue_and_to_selective_completion(void **state)
{
	struct fi_ratchet_atomic list[9];
	struct fi_ratchet_request *first, *second, *empty;
	struct fi_ratchet_request_ops *ops;
	uint64_t *word = fixture_memory(8), key;

	fixture_open_pair(&(struct node_options){.transmit_depth = 8, .selective = true});
	ops = requests_of(origin);
	key = node_register(target, word, 8, REMOTE_ACCESS);
	for (size_t i = 0; i < COUNT(list); i++)
		list[i] = sum_at(to_target, key, 0, &one);
	assert_int_equal(ops->atomics_init(origin->ep, list, 9, 0, NULL, &first), -FI_EMSGSIZE);
	first = init_list(list, 8);
	assert_ok(ops->atomics_init(origin->ep, list, 8, FI_COMPLETION, &second, &second));
	empty = init_list(NULL, 0);

	assert_ok(ops->start(first));
	assert_int_equal(ops->start(second), -FI_EAGAIN);
	POST(ops->start(second));
	assert_ptr_equal(await_completion(origin).op_context, &second);
	assert_ok(ops->start(empty));
	await_count(origin->writes, 3);
	assert_quiet(origin);
	assert_int_equal(*word, 16);
}

static int try_init(struct fi_ratchet_atomic entry)
{
	struct fi_ratchet_atomic list[] = {sum_at(to_target, 1, 0, &one), entry};
	struct fi_ratchet_request *request;

	return requests_of(origin)->atomics_init(origin->ep, list, 2, 0, NULL, &request);
}

#define SUM_WITH(field, value) \
	({ \
		struct fi_ratchet_atomic entry = sum_at(to_target, 1, 0, &one); \
		entry.field = (value); \
		entry; \
	})

static void init_refuses_a_bad_entry(void **state)
{
	fetch_add(origin, to_target, 0, node_register(target, fixture_memory(8), 8, REMOTE_ACCESS),
		  0);
	assert_int_equal(try_init(SUM_WITH(size, 8)), -FI_EINVAL);
	assert_int_equal(try_init(SUM_WITH(count, 0)), -FI_EMSGSIZE);
	assert_int_equal(try_init(SUM_WITH(count, SIZE_MAX)), -FI_EMSGSIZE);
	assert_int_equal(try_init(SUM_WITH(buf, NULL)), -FI_EINVAL);
	assert_int_equal(try_init(SUM_WITH(op, FI_CSWAP)), -FI_EINVAL);
	assert_int_equal(try_init(SUM_WITH(op, FI_ATOMIC_READ)), -FI_EOPNOTSUPP);
	assert_int_equal(try_init(SUM_WITH(datatype, FI_VOID)), -FI_EOPNOTSUPP);
	assert_int_equal(try_init(SUM_WITH(dest_addr, 77)), -FI_EADDRNOTAVAIL);
}

static void entries_from_a_later_header_may_be_larger(void **state)
{
	uint64_t *words = fixture_memory(16), key = node_register(target, words, 16, REMOTE_ACCESS);
	struct {
		struct fi_ratchet_atomic atomic;
		uint64_t more;
	} list[] = {{sum_at(to_target, key, 0, &one), 0}, {sum_at(to_target, key, 1, &one), 0}};
	struct fi_ratchet_request *request;

	list[0].atomic.size = list[1].atomic.size = sizeof(list[0]);
	assert_ok(requests_of(origin)->start(init_list(&list->atomic, 2)));
	await_completion(origin);
	assert_int_equal(words[0] & words[1], 1);
	list[1].more = 1;
	assert_int_equal(
		requests_of(origin)->atomics_init(origin->ep, &list->atomic, 2, 0, NULL, &request),
		-FI_E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(init_moves_nothing_even_in_a_group_of_one),
		bare_test(an_active_request_is_neither_started_nor_freed),
		fixture_test(a_histogram_list_reads_its_operands_at_each_start),
		fixture_test(a_list_takes_effect_in_order_between_the_calls_around_it),
		fixture_test(a_refused_entry_fails_the_request_and_no_other_entry),
		fixture_test(a_started_list_arrives_while_its_origin_is_away),
		bare_test(lists_keep_to_the_transmit_queue_and_to_selective_completion),
		fixture_test(init_refuses_a_bad_entry),
		fixture_test(entries_from_a_later_header_may_be_larger),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
