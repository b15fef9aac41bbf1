/* Which domain an application gets, and what the queries say of it. */
#include "fabtests/common/nic.h"

static int mr_mode = FI_MR_ALLOCATED;

static int get_info(const char *route, const char *domain, enum fi_progress progress, uint64_t caps,
		    struct fi_info **info)
{
	struct fi_info *hints = fixture_hints();
	int ret;

	setenv("FI_RATCHET_ROUTE", route, 1);
	hints->caps = caps;
	hints->domain_attr->mr_mode = mr_mode;
	hints->domain_attr->name = domain ? strdup(domain) : NULL;
	hints->domain_attr->data_progress = progress;
	ret = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	unsetenv("FI_RATCHET_ROUTE");
	return ret;
}

static void assert_only_domain(const char *route, const char *named, enum fi_progress progress,
			       const char *expected)
{
	struct fi_info *info;

	assert_ok(get_info(route, named, progress, FI_ATOMIC, &info));
	assert_string_equal(info->domain_attr->name, expected);
	assert_int_equal(info->domain_attr->mr_mode, strcmp(expected, "cpu") ? mr_mode : 0);
	assert_null(info->next);
	fi_freeinfo(info);
}

static void the_name_then_the_setting_then_the_progress_model_decide(void **state)
{
	struct fi_info *info;

	assert_only_domain("auto", NULL, FI_PROGRESS_UNSPEC, "cpu");
	assert_only_domain("auto", NULL, FI_PROGRESS_MANUAL, "cpu");
	assert_only_domain("auto", NULL, FI_PROGRESS_AUTO, nic_domain(0));
	assert_only_domain("cpu", NULL, FI_PROGRESS_AUTO, "cpu");
	assert_only_domain(" NIC\r\n", NULL, FI_PROGRESS_UNSPEC, nic_domain(0));
	assert_only_domain("cpu", nic_domain(1), FI_PROGRESS_UNSPEC, nic_domain(1));
	assert_only_domain("nic", "cpu", FI_PROGRESS_AUTO, "cpu");
	assert_int_equal(get_info("auto", "nic-nosuch", 0, FI_ATOMIC, &info), -FI_ENODATA);
}

static void pages_are_pinned_unasked_only_if_the_application_allows_it(void **state)
{
	mr_mode = 0;
	assert_only_domain("auto", NULL, FI_PROGRESS_AUTO, "cpu");
	assert_only_domain("nic", NULL, FI_PROGRESS_AUTO, nic_domain(0));
	mr_mode = FI_MR_ALLOCATED;
}

static void overriding_manual_progress_names_the_race(void **state)
{
	capture_begin();
	assert_only_domain("nic", NULL, FI_PROGRESS_MANUAL, nic_domain(0));
	assert_non_null(strstr(capture_end(), "races with"));
}

static void a_caller_that_wants_nothing_sees_every_domain(void **state)
{
	struct fi_info *info;

	assert_ok(get_info("auto", NULL, FI_PROGRESS_UNSPEC, 0, &info));
	assert_string_equal(info->domain_attr->name, "cpu");
	assert_string_equal(info->next->domain_attr->name, nic_domain(0));
	assert_string_equal(info->next->next->domain_attr->name, nic_domain(1));
	assert_null(info->next->next->next);
	fi_freeinfo(info);
}

static int try_to_register(struct node *node, void *memory, size_t size, uint64_t access)
{
	struct fid_mr *mr;
	int ret = fi_mr_reg(node->domain, memory, size, access, 0, 7, 0, &mr, NULL);

	return ret ? ret : fi_close(&mr->fid);
}

static void memory_cannot_have_two_actors(void **state)
{
	struct node *other = node_open(&(struct node_options){.domain = nic_domain(1)});
	struct node *same = node_open(&(struct node_options){.domain = nic_domain(0)});
	uint8_t *memory = fixture_memory(192);

	node_register(target, memory + 64, 64, REMOTE_ACCESS);
	capture_begin();
	assert_int_equal(try_to_register(origin, memory, 65, FI_REMOTE_WRITE), -FI_EBUSY);
	assert_int_equal(try_to_register(other, memory + 127, 8, REMOTE_ACCESS), -FI_EBUSY);
	assert_non_null(strstr(capture_end(), "not atomic against each other"));

	assert_ok(try_to_register(origin, memory, 64, REMOTE_ACCESS));
	assert_ok(try_to_register(other, memory + 128, 64, REMOTE_ACCESS));
	assert_ok(try_to_register(origin, memory, 192, FI_REMOTE_READ));
	assert_ok(try_to_register(same, memory, 192, REMOTE_ACCESS));
	node_close_last_region(target);
	assert_ok(try_to_register(origin, memory, 192, REMOTE_ACCESS));
}

static void the_domain_says_who_acts_and_how(void **state)
{
	struct fi_ratchet_answer answer = ask_target(FI_INT64, FI_SUM, 0, 1);

	assert_int_equal(answer.actor, FI_RATCHET_ACTOR_NIC);
	assert_string_equal(answer.actor_name, nic_domain(0));
	assert_int_equal(answer.method, FI_RATCHET_METHOD_NATIVE);
	assert_int_equal(answer.properties, FI_RATCHET_PASSIVE_TARGET);

	answer = ask_target(FI_UINT128, FI_SUM, 0, 1);
	assert_int_equal(answer.actor, FI_RATCHET_ACTOR_CPU);
	assert_int_equal(answer.method, FI_RATCHET_METHOD_SOFTWARE);
	assert_int_equal(answer.properties, 0);
}

static struct fi_ratchet_answer ask_peer(uint64_t key)
{
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	POST(query_of(origin)->peer(origin->ep, to_target, key, &one_fetch_add, &answer));
	assert_string_equal(answer.actor_name, nic_domain(0));
	return answer;
}

static void only_an_origin_that_reaches_the_nic_needs_nothing_of_the_target(void **state)
{
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	uint64_t write_only = node_register(target, fixture_memory(8), 8, FI_REMOTE_WRITE);
	struct fi_ratchet_answer answer = {.size = sizeof(answer)};

	assert_ok(query_of(target)->region(target->regions[1], &one_fetch_add, &answer));
	assert_int_equal(answer.properties, 0);
	target->paused = true;
	assert_int_equal(ask_peer(FI_KEY_NOTAVAIL).properties, FI_RATCHET_PASSIVE_TARGET);
	assert_int_equal(ask_peer(key).properties, FI_RATCHET_PASSIVE_TARGET);
	assert_int_equal(ask_peer(write_only).properties, 0);
	open_nic_origin(ORIGIN_TCP);
	assert_int_equal(ask_peer(key).properties, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(the_name_then_the_setting_then_the_progress_model_decide),
		bare_test(pages_are_pinned_unasked_only_if_the_application_allows_it),
		bare_test(overriding_manual_progress_names_the_race),
		bare_test(a_caller_that_wants_nothing_sees_every_domain),
		nic_test(memory_cannot_have_two_actors),
		nic_test(the_domain_says_who_acts_and_how),
		nic_test(only_an_origin_that_reaches_the_nic_needs_nothing_of_the_target),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
