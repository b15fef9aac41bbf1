/* fi_getinfo's answers to hints, and the settings. */
#include <dlfcn.h>
#include <float.h>
#include <stdio.h>

#include "fabtests/common/fixture.h"

static struct fi_info *hints, *info;

static int start(void **state)
{
	unsetenv("FI_RATCHET_RAILS");
	unsetenv("FI_RATCHET_PROGRESS");
	unsetenv("FI_RATCHET_PROFILE");
	unsetenv("FI_RATCHET_STATS");
	unsetenv("FI_RATCHET_LOCAL_COPIES");
	unsetenv("FI_RATCHET_TIMEOUT");
	hints = fixture_hints();
	info = NULL;
	return 0;
}

static int finish(void **state)
{
	fi_freeinfo(hints);
	fi_freeinfo(info);
	return fixture_close(state);
}

static int ask_as(uint32_t version)
{
	fi_freeinfo(info);
	info = NULL;
	return fi_getinfo(version, NULL, NULL, 0, hints, &info);
}

static int ask(void)
{
	return ask_as(FI_VERSION(1, 17));
}

static void there_is_one_entry_with_safe_defaults(void **state)
{
	assert_ok(ask());
	assert_null(info->next);
	assert_string_equal(info->fabric_attr->prov_name, "ratchet");
	assert_string_equal(info->domain_attr->name, "cpu");
	assert_int_equal(info->ep_attr->type, FI_EP_RDM);
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	assert_true(info->mode == 0 && info->domain_attr->mr_mode == 0);
	assert_true(info->ep_attr->max_order_waw_size == info->ep_attr->max_msg_size);
	assert_false(info->tx_attr->msg_order & FI_ORDER_SAW);
}

static void primary_capabilities_are_granted_only_on_request(void **state)
{
	hints->caps = FI_ATOMIC | FI_WRITE;
	assert_ok(ask());
	assert_int_equal(info->caps & ~(FI_LOCAL_COMM | FI_REMOTE_COMM | FI_FENCE),
			 FI_ATOMIC | FI_WRITE);
	hints->caps = FI_TAGGED;
	assert_ok(ask());
	assert_int_equal(info->rx_attr->caps, FI_TAGGED | FI_RECV);
	hints->tx_attr->caps = FI_TAGGED | FI_SEND;
	assert_ok(ask());
	assert_int_equal(info->rx_attr->caps, FI_TAGGED | FI_RECV);
}

static void choices_are_returned_as_asked(void **state)
{
	for (enum fi_threading threading = FI_THREAD_SAFE; threading <= FI_THREAD_ENDPOINT;
	     threading++) {
		hints->domain_attr->threading = threading;
		assert_ok(ask());
		assert_int_equal(info->domain_attr->threading, threading);
	}
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->domain_attr->av_type = FI_AV_MAP;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->tx_attr->msg_order = OLD_ORDER_STRICT;
	hints->ep_attr->mem_tag_format = 0x30ff;
	assert_ok(ask());
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	assert_int_equal(info->domain_attr->av_type, FI_AV_MAP);
	assert_int_equal(info->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
	assert_int_equal(info->rx_attr->msg_order & OLD_ORDER_STRICT, OLD_ORDER_STRICT);
	assert_int_equal(info->ep_attr->mem_tag_format, 0x30ff);

	assert_ok(ask_as(FI_VERSION(1, 4)));
	assert_int_equal(info->domain_attr->mr_mode, OLD_MR_SCALABLE);
	hints->domain_attr->mr_mode = OLD_MR_BASIC;
	assert_ok(ask());
	assert_int_equal(info->domain_attr->mr_mode, OLD_MR_BASIC);
}

static void an_answer_is_good_as_hints(void **state)
{
	assert_ok(ask());
	fi_freeinfo(hints);
	hints = fi_dupinfo(info);
	assert_ok(ask());
	assert_int_equal(info->caps, hints->caps);
}

#define assert_unmet(field, value) \
	do { \
		hints->field = (value); \
		assert_int_equal(ask(), -FI_ENODATA); \
		hints->field = 0; \
	} while (0)

static void hints_that_cannot_be_met_give_nothing(void **state)
{
	assert_unmet(caps, FI_ATOMIC | FI_TRIGGER);
	assert_unmet(addr_format, FI_SOCKADDR_IN);
	assert_unmet(ep_attr->type, FI_EP_MSG);
	assert_unmet(ep_attr->max_msg_size, SIZE_MAX);
	assert_unmet(tx_attr->inject_size, 257);
	assert_unmet(tx_attr->iov_limit, 5);
	assert_unmet(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	assert_unmet(tx_attr->comp_order, OLD_ORDER_STRICT);
	assert_unmet(domain_attr->cq_data_size, 9);
	assert_unmet(domain_attr->name, "nic-none");
	assert_unmet(fabric_attr->name, "other");
	assert_ok(ask());
	hints->caps &= ~FI_MULTI_RECV;
	hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_unmet(rx_attr->op_flags, FI_MULTI_RECV);
	assert_ok(ask());
}

static void groups_of_peers_are_not_offered(void **state)
{
	/* max_group_id, from API 2.0. The call that older headers link to would drop it. */
	size_t offset = offsetof(struct fi_domain_attr, tclass) + 2 * sizeof(uint64_t);
	typeof(fi_getinfo) *newest = dlsym(RTLD_DEFAULT, "fi_getinfo");
	struct fi_info *refused;

	assert_ok(newest(fi_version(), NULL, NULL, 0, hints, &info));
	if (fi_version() < FI_VERSION(2, 0))
		return;
	((uint8_t *)hints->domain_attr)[offset] = 1;
	assert_int_equal(newest(fi_version(), NULL, NULL, 0, hints, &refused), -FI_ENODATA);
}

/* Counts the entries of that name, in a process that has or has not selected Ratchet. */
static size_t count_entries(const char *name, const char *selection)
{
	struct fi_info *all = NULL;
	size_t count = 0;

	/* libfabric has read this already, and goes on offering every provider. */
	setenv("FI_PROVIDER", selection, 1);
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &all);
	unsetenv("FI_PROVIDER");
	for (struct fi_info *entry = all; entry; entry = entry->next)
		count += !strncmp(entry->fabric_attr->prov_name, name, strlen(name));
	fi_freeinfo(all);
	return count;
}

static void only_a_program_that_selects_ratchet_is_offered_it(void **state)
{
	assert_int_equal(count_entries("ratchet", ""), 0);
	assert_int_equal(count_entries("ratchet", "^udp"), 0);
	assert_int_equal(count_entries("ratchet", "tcp,Ratchet"), 1);
}

static void no_utility_provider_layers_itself_on_top(void **state)
{
	assert_int_equal(count_entries("ratchet;", "ratchet"), 0);
}

static void there_is_always_a_source_and_any_kind_of_address_vector(void **state)
{
	assert_ok(ask());
	assert_non_null(info->src_addr);
	assert_int_equal(info->src_addrlen, 48);
	assert_null(info->dest_addr);
	assert_int_equal(info->domain_attr->av_type, FI_AV_UNSPEC);
}

static void settings_ignore_case_and_spaces(void **state)
{
	static const char *const networked[] = {"", " AUTO\r\n", "Local , TCP",
						"\ttcp : LO ,local,", "tcp\r"};

	for (size_t i = 0; i < COUNT(networked); i++) {
		setenv("FI_RATCHET_RAILS", networked[i], 1);
		assert_ok(ask());
		assert_true(info->caps & FI_REMOTE_COMM);
	}
	setenv("FI_RATCHET_RAILS", " LOCAL\n", 1);
	setenv("FI_RATCHET_PROGRESS", " Auto ", 1);
	assert_ok(ask());
	assert_false(info->caps & FI_REMOTE_COMM);
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
}

static void wrong_settings_are_named_with_their_choices(void **state)
{
	static const char *const wrong[][3] = {
		{"FI_RATCHET_RAILS", "local,nosuch", "fi_info"},
		{"FI_RATCHET_RAILS", "tcp:nosuch0", "fi_info"},
		{"FI_RATCHET_RAILS", "tcp;ofi_rxm", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_RAILS", "ratchet", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_RAILS", "local tcp", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_RAILS", "auto,tcp", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_RAILS", "local:0", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_RAILS", ",", "PROVIDER[:DOMAIN]"},
		{"FI_RATCHET_PROGRESS", "%s%n", "auto or manual"},
		{"FI_RATCHET_PROFILE", "mpich2", "mpich or none"},
		{"FI_RATCHET_TIMEOUT", "-1", "0 for never"},
		{"FI_RATCHET_TIMEOUT", "0.01", "out of range"},
		{"FI_RATCHET_TIMEOUT", "18446744074", "seconds from 0.1"},
		{"FI_RATCHET_TIMEOUT", "2m", "not a number of seconds"},
		{"FI_RATCHET_TIMEOUT", "1,5", "not a number of seconds"},
		{"FI_RATCHET_STATS", "2", "1 or 0"},
		{"FI_RATCHET_LOCAL_COPIES", "0", "1 or 2"},
	};

	for (size_t i = 0; i < COUNT(wrong); i++) {
		const char *said;
		int ret;

		setenv(wrong[i][0], wrong[i][1], 1);
		capture_begin();
		ret = ask();
		said = capture_end();
		unsetenv(wrong[i][0]);
		if (!ret || !strstr(said, wrong[i][0]) || !strstr(said, wrong[i][2]))
			give_up("%s=%s: expected a refusal with the choices, got \"%s\"",
				wrong[i][0], wrong[i][1], said);
	}
}

static void overriding_manual_progress_warns_of_the_race(void **state)
{
	setenv("FI_RATCHET_PROGRESS", "auto", 1);
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	capture_begin();
	ask();
	assert_non_null(strstr(capture_end(), "races"));
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
}

static void the_mpich_profile_bends_queries_but_not_calls(void **state)
{
	uint64_t value = 0;
	size_t count;

	setenv("FI_RATCHET_PROFILE", "MPICH", 1);
	fixture_open_pair(NULL);
	assert_ok(fi_atomicvalid(origin->ep, FI_UINT64, FI_CSWAP, &count));
	assert_int_equal(
		fi_atomic(origin->ep, &value, 1, NULL, to_target, 0, 0, FI_UINT64, FI_CSWAP, NULL),
		-FI_EOPNOTSUPP);
	assert_int_equal(fi_atomicvalid(origin->ep, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
	assert_int_equal(fi_atomicvalid(origin->ep, FI_LONG_DOUBLE, FI_SUM, &count),
			 LDBL_MANT_DIG == 113 ? 0 : -FI_EOPNOTSUPP);
}

static bool offers_long_double(void)
{
	struct fi_atomic_attr attr;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	int ret;

	assert_ok(fi_fabric(info->fabric_attr, &fabric, NULL));
	assert_ok(fi_domain(fabric, info, &domain, NULL));
	ret = fi_query_atomic(domain, FI_LONG_DOUBLE, FI_SUM, &attr, 0);
	assert_ok(fi_close(&domain->fid));
	assert_ok(fi_close(&fabric->fid));
	return !ret;
}

static void mpich_is_known_by_its_hints_and_a_similar_program_is_not(void **state)
{
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->op_flags = FI_COMPLETION;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	assert_ok(ask());
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	assert_true(offers_long_double());

	hints->mode |= FI_ASYNC_IOV | FI_RX_CQ_DATA;
	assert_ok(ask());
	assert_int_equal(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
	assert_int_equal(offers_long_double(), LDBL_MANT_DIG == 113);
}

#define info_test(function) cmocka_unit_test_setup_teardown(function, start, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		info_test(there_is_one_entry_with_safe_defaults),
		info_test(primary_capabilities_are_granted_only_on_request),
		info_test(choices_are_returned_as_asked),
		info_test(an_answer_is_good_as_hints),
		info_test(hints_that_cannot_be_met_give_nothing),
		info_test(groups_of_peers_are_not_offered),
		info_test(only_a_program_that_selects_ratchet_is_offered_it),
		info_test(no_utility_provider_layers_itself_on_top),
		info_test(there_is_always_a_source_and_any_kind_of_address_vector),
		info_test(settings_ignore_case_and_spaces),
		info_test(wrong_settings_are_named_with_their_choices),
		info_test(overriding_manual_progress_warns_of_the_race),
		info_test(the_mpich_profile_bends_queries_but_not_calls),
		info_test(mpich_is_known_by_its_hints_and_a_similar_program_is_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
