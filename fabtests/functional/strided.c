/* Strided RMA and atomics on host memory. */
#include "fabtests/common/strided.h"

#include <pthread.h>

enum {
	RANDOM_CALLS = 250
};

static struct field field_in(uint8_t *memory)
{
	return (struct field){.memory = memory,
			      .key = node_register(target, memory, FIELD_SIZE, REMOTE_ACCESS)};
}

static struct field mapped_field(void)
{
	struct mapped region = node_allocate(target, FIELD_SIZE, REMOTE_ACCESS);

	return (struct field){.memory = region.bytes, .key = region.key};
}

static void check_field(struct field field)
{
	strided_check_random_calls(&field, RANDOM_CALLS);
	strided_check_refusals(&field);
	strided_check_order(&field);
}

static void private_memory_matches_the_reference(void **state)
{
	check_field(field_in(fixture_memory(FIELD_SIZE)));
}

static void shared_memory_matches_the_reference(void **state)
{
	check_field(field_in(fixture_shared_memory(FIELD_SIZE)));
}

static void a_mapped_region_matches_the_reference(void **state)
{
	check_field(mapped_field());
}

/* Without the local rail there are no handles, so frames reach a second registration. */
static void a_handle_or_a_second_registration_matches_the_reference(void **state)
{
	struct field field = mapped_field();

	if (try_to_open_handle(origin, to_target, field.key, &field.handle))
		field = field_in(field.memory);
	check_field(field);
}

/* As a dynamic window's does, the registration covers all of memory. */
static void a_layout_may_have_rows_in_mapped_regions_and_outside_them(void **state)
{
	uint64_t *rows[] = {node_allocate(target, 64, REMOTE_ACCESS).words, fixture_memory(64),
			    node_allocate(target, 64, REMOTE_ACCESS).words};
	uint64_t key = node_register(target, NULL, SIZE_MAX, REMOTE_ACCESS), fetched[24];
	struct fi_ratchet_block blocks[COUNT(rows)];
	struct fi_ratchet_layout list = {.blocks = blocks, .block_count = COUNT(blocks)};
	struct fi_ratchet_strided call = strided_sum(key, 0, &list);

	for (size_t i = 0; i < COUNT(rows); i++)
		blocks[i] = (struct fi_ratchet_block){(int64_t)(uintptr_t)rows[i], 64};
	call.buf = ones_of(COUNT(fetched));
	call.result = fetched;
	for (uint64_t round = 0; round < 2; round++) {
		assert_ok(strided_run(&(struct field){0}, STRIDED_ATOMIC, &call));
		assert_all_words(fetched, COUNT(fetched), round);
	}
	for (size_t i = 0; i < COUNT(rows); i++)
		assert_all_words(rows[i], 8, 2);
}

static int sum_over(const struct field *field, struct fi_ratchet_layout layout)
{
	struct fi_ratchet_strided call = strided_sum(field->key, 0, &layout);

	call.buf = (uint64_t[2]){1, 1};
	return strided_run(field, STRIDED_ATOMIC, &call);
}

static void check_limits(const struct field *field)
{
	static const struct fi_ratchet_layout too_large[] = {
		{.block_length = 0},
		{.block_length = 8, .dimension_count = 2, .dimensions = {{2, 8}, {0, 8}}},
		{.block_length = 8, .dimension_count = FI_RATCHET_DIMENSIONS_MAX + 1},
		{.block_length = 8, .dimension_count = 1, .dimensions = {{3, INT64_MAX}}},
		{.block_length = 8, .dimension_count = 1, .dimensions = {{3, INT64_MIN}}},
		{.block_length = 8,
		 .dimension_count = 2,
		 .dimensions = {{UINT64_C(1) << 32, 0}, {UINT64_C(1) << 32, 0}}},
	};
	const struct fi_ratchet_block wraps = {INT64_MAX - 3, 8}, part = {0, 12};
	const size_t most = origin->info->ep_attr->max_msg_size;

	for (size_t i = 0; i < COUNT(too_large); i++)
		assert_int_equal(sum_over(field, too_large[i]), FI_EMSGSIZE);
	assert_int_equal(sum_over(field, (struct fi_ratchet_layout){.block_length = most + 8}),
			 FI_EMSGSIZE);
	assert_int_equal(
		sum_over(field, (struct fi_ratchet_layout){.blocks = &wraps, .block_count = 1}),
		FI_EMSGSIZE);
	assert_int_equal(
		sum_over(field,
			 (struct fi_ratchet_layout){.blocks = &part,
						    .block_count = FI_RATCHET_BLOCKS_MAX + 1}),
		FI_EMSGSIZE);
	assert_int_equal(
		sum_over(field, (struct fi_ratchet_layout){.blocks = &part, .block_count = 1}),
		FI_EINVAL);
	assert_int_equal(sum_over(field, (struct fi_ratchet_layout){.block_length = 4,
								    .dimension_count = 1,
								    .dimensions = {{2, 4}}}),
			 FI_EINVAL);
}

static void check_arguments(const struct field *field)
{
	const struct fi_ratchet_layout word = {.block_length = 8}, two_words = {.block_length = 16};
	struct {
		struct fi_ratchet_strided known;
		uint64_t unknown;
	} longer = {strided_sum(field->key, 0, &word), 1};
	struct fi_ratchet_strided *call = &longer.known;
	uint64_t words[2] = {1, 1};

	assert_int_equal(strided_run(field, STRIDED_ATOMIC, call), FI_EINVAL);
	assert_int_equal(strided_run(field, STRIDED_READ, call), FI_EINVAL);
	call->buf = call->result = words;
	call->buf_layout = &two_words;
	assert_int_equal(strided_run(field, STRIDED_WRITE, call), FI_EMSGSIZE);
	call->buf_layout = NULL;
	call->result_layout = &two_words;
	assert_int_equal(strided_run(field, STRIDED_ATOMIC, call), FI_EMSGSIZE);
	call->result_layout = NULL;
	call->op = FI_CSWAP;
	assert_int_equal(strided_run(field, STRIDED_ATOMIC, call), FI_EOPNOTSUPP);
	call->op = FI_SUM;
	call->datatype = 99;
	assert_int_equal(strided_run(field, STRIDED_ATOMIC, call), FI_EOPNOTSUPP);
	call->size = sizeof(longer);
	assert_int_equal(strided_run(field, STRIDED_WRITE, call), FI_E2BIG);
	call->size = 8;
	assert_int_equal(strided_run(field, STRIDED_WRITE, call), FI_EINVAL);
	*call = strided_sum(field->key, 0, NULL);
	assert_int_equal(strided_run(field, STRIDED_WRITE, call), FI_EINVAL);
}

static void bad_calls_and_those_past_a_limit_are_refused(void **state)
{
	struct field field = mapped_field();
	struct fi_ratchet_strided call =
		strided_sum(field.key, 0, &(struct fi_ratchet_layout){.block_length = 8});

	check_limits(&field);
	check_arguments(&field);
	if (!try_to_open_handle(origin, to_target, field.key, &field.handle)) {
		check_limits(&field);
		check_arguments(&field);
	}
	call.buf = ones_of(1);
	assert_int_equal(strided_ops_of(origin)->write(origin->ep, &call, FI_INJECT),
			 -FI_EBADFLAGS);
	assert_int_equal(strided_ops_of(origin)->write(origin->ep, &call, FI_REMOTE_CQ_DATA),
			 -FI_EBADFLAGS);
	assert_quiet(origin);
	assert_all_bytes(field.memory, FIELD_SIZE, 0);
}

/* Whole layout records of it describe no byte. */
static void the_longest_list_may_be_nearly_empty(void **state)
{
	struct fi_ratchet_block *blocks = fixture_memory(FI_RATCHET_BLOCKS_MAX * sizeof(*blocks));
	struct field field = mapped_field();
	size_t count;

	count = try_to_open_handle(origin, to_target, field.key, &field.handle)
			? 10000
			: FI_RATCHET_BLOCKS_MAX;
	blocks[count / 2] = (struct fi_ratchet_block){8, 8};
	blocks[count - 3000] = (struct fi_ratchet_block){0, 8};
	assert_ok(sum_over(&field,
			   (struct fi_ratchet_layout){.blocks = blocks, .block_count = count}));
	assert_all_words((uint64_t *)field.memory, 2, 1);
}

static void rights_are_checked_and_each_call_counts_once(void **state)
{
	const struct fi_ratchet_layout layout = {
		.block_length = 8 * KIB, .dimension_count = 1, .dimensions = {{20, 16 * KIB}}};
	uint8_t *memory = fixture_memory(FIELD_SIZE);
	struct fi_ratchet_strided call;
	struct field field;

	fixture_open_pair(&(struct node_options){.counts_requests = true});
	field = field_in(memory);
	call = strided_sum(field.key, 0, &layout);
	call.buf = fixture_memory(FIELD_SIZE);
	call.context = &call;
	POST(strided_ops_of(origin)->atomic(origin->ep, &call, FI_COMPLETION));
	assert_ptr_equal(await_completion(origin).op_context, &call);
	POST(strided_ops_of(origin)->write(origin->ep, &call, FI_COMPLETION));
	assert_int_equal(await_completion(origin).flags, FI_RMA | FI_WRITE);
	call.result = fixture_memory(FIELD_SIZE);
	POST(strided_ops_of(origin)->atomic(origin->ep, &call, FI_COMPLETION));
	assert_int_equal(await_completion(origin).flags, FI_ATOMIC | FI_READ);
	await_count(origin->writes, 2);
	await_count(origin->reads, 1);
	await_count(target->remote_writes, 2);
	await_count(target->remote_reads, 1);

	call.key = node_register(target, memory, FIELD_SIZE, FI_REMOTE_READ);
	assert_int_equal(strided_run(&field, STRIDED_WRITE, &call), FI_EACCES);
	assert_int_equal(strided_run(&field, STRIDED_ATOMIC, &call), FI_EACCES);
	call.key = node_register(target, memory, FIELD_SIZE, FI_REMOTE_WRITE);
	assert_int_equal(strided_run(&field, STRIDED_READ, &call), FI_EACCES);
	assert_int_equal(strided_run(&field, STRIDED_ATOMIC, &call), FI_EACCES);
}

static void the_layouts_are_copied_and_may_be_in_flight_at_a_close(void **state)
{
	struct field field = field_in(fixture_memory(FIELD_SIZE));
	struct fi_ratchet_block blocks[] = {{8, 8}, {0, 8}};
	struct fi_ratchet_layout list = {.blocks = blocks, .block_count = COUNT(blocks)};
	struct fi_ratchet_strided call = strided_sum(field.key, 0, &list);

	call.buf = ones_of(2);
	call.buf_layout = &list;
	POST(strided_ops_of(origin)->atomic(origin->ep, &call, FI_COMPLETION | FI_MORE));
	blocks[0].offset = blocks[1].offset = 64;
	await_completion(origin);
	assert_all_words((uint64_t *)field.memory, 2, 1);
	POST(strided_ops_of(origin)->atomic(origin->ep, &call, FI_COMPLETION | FI_MORE));
}

enum {
	RACE_ROWS = 64,
	RACE_ROUNDS = 300
};

struct racer {
	struct node *node;
	fi_addr_t peer;
	uint64_t key;
	const uint64_t *ones;
	bool is_strided;
	bool has_failed;
};

static void *race(void *argument)
{
	struct racer *racer = argument;
	const struct fi_ratchet_layout layout = {
		.block_length = 128, .dimension_count = 1, .dimensions = {{RACE_ROWS, 256}}};
	struct fi_ratchet_strided call = strided_sum(racer->key, 0, &layout);
	struct fi_ratchet_strided_ops *ops = strided_ops_of(racer->node);
	struct fid_ep *ep = racer->node->ep;
	const uint64_t count = racer->is_strided ? RACE_ROUNDS : RACE_ROUNDS * RACE_ROWS;

	call.dest_addr = racer->peer;
	call.buf = racer->ones;
	for (uint64_t i = 0; i < count;)
		i += !(racer->is_strided ? ops->atomic(ep, &call, 0)
					 : fi_atomic(ep, racer->ones, 1, NULL, racer->peer,
						     i % RACE_ROWS * 256, racer->key, FI_UINT64,
						     FI_SUM, NULL));
	racer->has_failed = fi_cntr_wait(racer->node->writes, count, PATIENCE / MILLISECOND);
	return NULL;
}

/* Each thread is the origin and the target of its own endpoint. */
static void check_race(uint64_t *words)
{
	struct racer racers[2];
	pthread_t threads[2];

	for (size_t i = 0; i < 2; i++) {
		struct node *node = node_open(&(struct node_options){.selective = true});

		racers[i] = (struct racer){node,
					   node_add(node, node),
					   node_register(node, words, FIELD_SIZE, REMOTE_ACCESS),
					   ones_of(16 * (size_t)RACE_ROWS),
					   i,
					   false};
	}
	for (size_t i = 0; i < 2; i++)
		assert_ok(pthread_create(&threads[i], NULL, race, &racers[i]));
	for (size_t i = 0; i < 2; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_false(racers[0].has_failed || racers[1].has_failed);
	for (size_t row = 0; row < RACE_ROWS; row++) {
		assert_int_equal(words[32 * row], 2 * RACE_ROUNDS);
		assert_all_words(words + 32 * row + 1, 15, RACE_ROUNDS);
		assert_all_words(words + 32 * row + 16, 16, 0);
	}
}

static void strided_sums_that_race_with_single_words_lose_nothing(void **state)
{
	check_race(fixture_memory(FIELD_SIZE));
	check_race(fixture_shared_memory(FIELD_SIZE));
	check_race((uint64_t *)mapped_field().memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(private_memory_matches_the_reference),
		fixture_test(shared_memory_matches_the_reference),
		fixture_test(a_mapped_region_matches_the_reference),
		fixture_test(a_handle_or_a_second_registration_matches_the_reference),
		fixture_test(a_layout_may_have_rows_in_mapped_regions_and_outside_them),
		fixture_test(bad_calls_and_those_past_a_limit_are_refused),
		fixture_test(the_longest_list_may_be_nearly_empty),
		bare_test(rights_are_checked_and_each_call_counts_once),
		fixture_test(the_layouts_are_copied_and_may_be_in_flight_at_a_close),
		fixture_test(strided_sums_that_race_with_single_words_lose_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
