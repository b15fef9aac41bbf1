/* fi_ext_ratchet.h, on the CPU route. */
#include "fabtests/common/fixture.h"

static struct fi_ratchet_answer answer;

static int ask(struct node *node, int datatype, int op, uint64_t flags, size_t count)
{
	struct fi_ratchet_question question = {sizeof(question), datatype, op, flags, count};

	answer = (struct fi_ratchet_answer){.size = sizeof(answer)};
	return query_of(node)->memory(node->domain, FI_HMEM_SYSTEM, 0, &question, &answer);
}

static void only_one_narrow_element_is_coherent_with_the_host(void **state)
{
	assert_ok(ask(target, FI_DOUBLE, FI_MAX, 0, 1));
	assert_int_equal(answer.actor, FI_RATCHET_ACTOR_CPU);
	assert_string_equal(answer.actor_name, "cpu");
	assert_int_equal(answer.method, FI_RATCHET_METHOD_SOFTWARE);
	assert_int_equal(answer.properties, FI_RATCHET_HOST_COHERENT);
	assert_int_equal(answer.msg_order, target->info->tx_attr->msg_order);

	assert_ok(ask(target, FI_DOUBLE, FI_MAX, 0, 2));
	assert_int_equal(answer.properties, 0);
	assert_ok(ask(target, FI_DOUBLE_COMPLEX, FI_CSWAP, FI_COMPARE_ATOMIC, 1));
	assert_int_equal(answer.properties, 0);
}

static void bad_questions_are_refused(void **state)
{
	struct fi_ratchet_query_ops *query = query_of(target);
	void *ops;

	assert_int_equal(ask(target, FI_DOUBLE, FI_BOR, 0, 1), -FI_EOPNOTSUPP);
	assert_int_equal(ask(target, 200, FI_SUM, 0, 1), -FI_EOPNOTSUPP);
	assert_int_equal(ask(target, FI_INT8, -1, 0, 1), -FI_EOPNOTSUPP);
	assert_int_equal(ask(target, FI_INT8, FI_CSWAP, 0, 1), -FI_EOPNOTSUPP);
	assert_int_equal(ask(target, FI_INT8, FI_SUM, FI_MORE, 1), -FI_EBADFLAGS);
	assert_int_equal(ask(target, FI_INT8, FI_SUM, 0, 0), -FI_EINVAL);
	assert_int_equal(query->memory(target->domain, FI_HMEM_CUDA, 0, &one_fetch_add, &answer),
			 -FI_ENODEV);
	answer.size = 8;
	assert_int_equal(query->memory(target->domain, FI_HMEM_SYSTEM, 0, &one_fetch_add, &answer),
			 -FI_EINVAL);
	assert_int_equal(fi_open_ops(&target->domain->fid, "nosuch", 0, &ops, NULL), -FI_ENOSYS);
}

static void a_later_and_larger_structure_keeps_its_tail(void **state)
{
	struct {
		struct fi_ratchet_answer answer;
		uint64_t tail;
	} later = {{.size = sizeof(later)}, 77};

	node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	assert_ok(query_of(target)->region(target->regions[0], &one_fetch_add, &later.answer));
	assert_string_equal(later.answer.actor_name, "cpu");
	assert_int_equal(later.tail, 77);
}

static int ask_peer(struct node *node, struct node *peer, uint64_t key)
{
	fi_addr_t address = node_add(node, peer);
	int64_t start = clock_now();
	int ret;

	answer = (struct fi_ratchet_answer){.size = sizeof(answer)};
	while ((ret = query_of(node)->peer(node->ep, address, key, &one_fetch_add, &answer)) ==
	       -FI_EAGAIN)
		assert_in_time(start);
	return ret;
}

static void a_peer_answers_without_making_a_call(void **state)
{
	struct node *automatic = node_open(&(struct node_options){.progress = FI_PROGRESS_AUTO});
	struct node *ordered = node_open(&(struct node_options){.orders = FI_ORDER_SAW});
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	assert_ok(ask_peer(origin, target, key));
	assert_int_equal(answer.properties, FI_RATCHET_HOST_COHERENT);
	assert_false(answer.msg_order & FI_ORDER_SAW);
	assert_int_equal(ask_peer(origin, target, key + 1), -FI_EKEYREJECTED);
	assert_ok(ask_peer(ordered, automatic, FI_KEY_NOTAVAIL));
	assert_int_equal(answer.properties, FI_RATCHET_HOST_COHERENT | FI_RATCHET_PASSIVE_TARGET);
	assert_true(answer.msg_order & FI_ORDER_SAW);

	node_close_last_region(target);
	assert_int_equal(ask_peer(origin, target, key), -FI_EKEYREJECTED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(only_one_narrow_element_is_coherent_with_the_host),
		fixture_test(bad_questions_are_refused),
		fixture_test(a_later_and_larger_structure_keeps_its_tail),
		fixture_test(a_peer_answers_without_making_a_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
