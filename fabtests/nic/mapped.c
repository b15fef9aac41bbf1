/* Mapped regions and strided operations in a NIC's domain, whose datatypes stay the NIC's. */
#include "fabtests/common/nic.h"
#include "fabtests/common/strided.h"

static int open_on_node(void **state)
{
	open_nic_target();
	open_nic_origin(ORIGIN_ON_NODE);
	return 0;
}

static uint64_t properties_for(uint64_t key, enum fi_datatype datatype)
{
	struct fi_ratchet_question question = {sizeof(question), datatype, FI_SUM, 0, 1};
	struct fi_ratchet_answer at_peer = {.size = sizeof(at_peer)}, own = at_peer;

	POST(query_of(origin)->peer(origin->ep, to_target, key, &question, &at_peer));
	assert_ok(query_of(target)->region(target->regions[0], &question, &own));
	assert_int_equal(own.properties & FI_RATCHET_MAPPED,
			 at_peer.properties & FI_RATCHET_MAPPED);
	return at_peer.properties;
}

static void the_nic_s_datatypes_are_never_applied_by_an_origin_s_processor(void **state)
{
	struct mapped region = node_allocate(target, 64, REMOTE_ACCESS);
	struct fi_ratchet_handle *handle = open_handle(origin, to_target, region.key);
	struct fi_ratchet_strided call =
		strided_sum(region.key, 0, &(struct fi_ratchet_layout){.block_length = 16});
	const uint32_t narrow = 1;
	const char *line;

	assert_false(properties_for(region.key, FI_UINT64) & FI_RATCHET_MAPPED);
	assert_true(properties_for(region.key, FI_UINT32) & FI_RATCHET_MAPPED);
	call.buf = ones_of(2);
	assert_int_equal(handle_try_add(handle, 0, 1, NULL), -FI_EOPNOTSUPP);
	assert_int_equal(mapped_ops_of(origin)->atomic_strided(handle, &call), -FI_EOPNOTSUPP);
	assert_int_equal(fetch_add(origin, to_target, 0, region.key, 1), 0);
	assert_ok(strided_run(&(struct field){0}, STRIDED_ATOMIC, &call));
	POST(fi_atomic(origin->ep, call.buf, 2, NULL, to_target, 0, region.key, FI_INT64, FI_SUM,
		       NULL));
	POST(fi_atomic(origin->ep, &narrow, 1, NULL, to_target, 16, region.key, FI_UINT32, FI_SUM,
		       NULL));
	POST(mapped_ops_of(origin)->atomic(handle, 16, FI_UINT32, FI_SUM, 1, &narrow, NULL, NULL));
	await_completions(origin, 2);
	assert_int_equal(region.words[0], 3);
	assert_all_words(region.words + 1, 2, 2);
	line = node_close_with_stats(origin);
	assert_int_equal(stat_of(line, "atomics_mapped"), 2);
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_cpu"), 0);
}

static void direct_writes_and_the_nic_s_atomics_keep_their_order(void **state)
{
	struct mapped region = node_allocate(target, FIELD_SIZE, REMOTE_ACCESS);

	strided_check_order(&(struct field){.memory = region.bytes, .key = region.key});
}

static void check_strided(enum origin_kind kind, bool is_mapped)
{
	struct field field = {.needs_alignment = true};

	open_nic_target();
	open_nic_origin(kind);
	if (is_mapped) {
		struct mapped region = node_allocate(target, FIELD_SIZE, REMOTE_ACCESS);

		field.memory = region.bytes;
		field.key = region.key;
	} else {
		field.memory = fixture_memory(FIELD_SIZE);
		field.key = node_register(target, field.memory, FIELD_SIZE, REMOTE_ACCESS);
	}
	strided_check_random_calls(&field, 150);
	strided_check_refusals(&field);
	strided_check_order(&field);
	assert_true(stat_of(node_close_with_stats(target), "atomics_nic") > 0);
}

static void strided_calls_from_another_node_match_the_reference(void **state)
{
	check_strided(ORIGIN_REMOTE, false);
}

static void strided_calls_on_a_mapped_region_match_the_reference(void **state)
{
	check_strided(ORIGIN_ON_NODE, true);
}

static void add_to_stripe(uint64_t key)
{
	POST(fi_atomic(origin->ep, ones_of(STRIPE_WORDS), STRIPE_WORDS, NULL, to_target, 0, key,
		       FI_UINT64, FI_SUM, NULL));
}

/* The owner is a child, since a region that a fork has shared is not handed over. */
static struct remote start_owner(void)
{
	struct remote owner = {.child = process_start()};

	if (owner.child.pid) {
		HEAR(owner.child.socket, owner.name);
		HEAR(owner.child.socket, owner.key);
		return owner;
	}
	open_nic_target();
	owner.name = node_name(target);
	owner.key = node_allocate(target, 2 * STRIPE, REMOTE_ACCESS).key;
	TELL(owner.child.socket, owner.name);
	TELL(owner.child.socket, owner.key);
	for (;;)
		fixture_progress();
}

static void a_stopped_holder_does_not_keep_the_region_from_the_nic(void **state)
{
	struct remote owner = start_owner();
	struct child holder = holder_start(&owner.name, owner.key, 0);
	struct node *adder;

	become_origin_of(&owner.name, &on_tcp_rail);
	adder = origin;
	add_to_stripe(owner.key);
	fixture_progress_for(20 * MILLISECOND);
	become_origin_of(&owner.name, &(struct node_options){.rails = nic_rail(0)});
	assert_int_equal(fetch_add(origin, to_target, STRIPE, owner.key, 1), 0);
	await_completion(adder);
	child_finish(&holder, 0);
	child_finish(&owner.child, 0);
}

/* The child may register the same bytes, whenever the parent's NIC comes to know them. */
static void a_region_that_a_fork_has_shared_stays_with_the_nic(void **state)
{
	struct mapped region;
	struct child child;

	open_nic_target();
	node_close_endpoint(target);
	region = node_allocate(target, STRIPE, REMOTE_ACCESS);
	child = process_start();
	if (!child.pid)
		_exit(0);
	child_finish(&child, PATIENCE);
	target = node_open(&(struct node_options){
		.host_node = target, .domain = nic_domain(0), .rails = nic_rail(0), .stats = true});
	open_nic_origin(ORIGIN_REMOTE);
	add_to_stripe(region.key);
	await_completion(origin);
	assert_all_words(region.words, STRIPE_WORDS, 1);
	assert_int_equal(stat_of(node_close_with_stats(target), "handovers"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			the_nic_s_datatypes_are_never_applied_by_an_origin_s_processor,
			open_on_node, fixture_close),
		cmocka_unit_test_setup_teardown(
			direct_writes_and_the_nic_s_atomics_keep_their_order, open_on_node,
			fixture_close),
		bare_test(strided_calls_from_another_node_match_the_reference),
		bare_test(strided_calls_on_a_mapped_region_match_the_reference),
		bare_test(a_stopped_holder_does_not_keep_the_region_from_the_nic),
		bare_test(a_region_that_a_fork_has_shared_stays_with_the_nic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
