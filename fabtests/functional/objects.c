/* Completion queues, counters, address vectors, event queues and the endpoint's life. */
#include <stdio.h>

#include "fabtests/common/fixture.h"

static void every_cq_format_fills_exactly_its_entry(void **state)
{
	static const size_t sizes[] = {
		0, sizeof(struct fi_cq_entry), sizeof(struct fi_cq_msg_entry),
		sizeof(struct fi_cq_data_entry), sizeof(struct fi_cq_tagged_entry)};

	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED;
	     format++) {
		uint8_t entries[3 * sizeof(struct fi_cq_tagged_entry)], bytes[2];
		size_t size = sizes[format];

		fixture_open_pair(&(struct node_options){.cq_format = format});
		for (size_t i = 0; i < 2; i++) {
			POST(fi_trecv(target->ep, &bytes[i], 1, NULL, FI_ADDR_UNSPEC, 5, 0,
				      &bytes[i]));
			POST(fi_tinjectdata(origin->ep, "x", 1, 6, to_target, 5));
		}
		await_count(target->receives, 2);
		memset(entries, 0xff, sizeof(entries));
		assert_int_equal(fi_cq_read(target->cq, entries, 3), 2);
		for (size_t i = 0; i < 2; i++) {
			struct fi_cq_tagged_entry expected = {
				&bytes[i], FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 1, NULL, 6, 5};

			assert_memory_equal(entries + i * size, &expected, size);
		}
		assert_all_bytes(entries + 2 * size, size, 0xff);
	}
}

static void an_unread_cq_keeps_everything_in_order(void **state)
{
	enum {
		SENDS = 5000
	};
	static char contexts[SENDS];

	/* Some are read first, so that the queue grows while it is wrapped. */
	for (size_t i = 0; i < SENDS; i++) {
		POST(fi_send(origin->ep, NULL, 0, NULL, to_target, &contexts[i]));
		if (i < 100)
			assert_ptr_equal(await_completion(origin).op_context, &contexts[i]);
	}
	await_count(origin->sends, SENDS);
	for (size_t i = 100; i < SENDS; i++)
		assert_ptr_equal(await_completion(origin).op_context, &contexts[i]);
}

static void error_entries_fit_the_callers_api_version(void **state)
{
	const uint32_t versions[] = {FI_VERSION(1, 17), fi_version()};

	for (size_t i = 0; i < COUNT(versions); i++) {
		uint64_t entry[12] = {[10] = 77, [11] = 77};
		struct fi_cq_tagged_entry ignored;

		fixture_open_pair(&(struct node_options){.api_version = versions[i]});
		POST(fi_recv(target->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_inject(origin->ep, "x", 1, to_target));
		for (int64_t start = clock_now();
		     fi_cq_read(target->cq, &ignored, 1) != -FI_EAVAIL;)
			assert_in_time(start);
		assert_int_equal(fi_cq_readerr(target->cq, (void *)entry, 0), 1);

		/* From API 1.20 the entry has an eleventh word, the source. */
		assert_int_equal(entry[10], versions[i] >= FI_VERSION(1, 20) ? to_origin : 77);
		assert_int_equal(entry[11], 77);
		assert_int_equal(fi_cq_readerr(target->cq, (void *)entry, 0), -FI_EAGAIN);
	}
}

static void counters_can_be_set_and_added_to(void **state)
{
	struct fid_cntr *counter = origin->sends;

	assert_ok(fi_cntr_set(counter, UINT64_C(1) << 40));
	assert_ok(fi_cntr_add(counter, 2));
	assert_ok(fi_cntr_seterr(counter, 5));
	assert_ok(fi_cntr_adderr(counter, 1));
	assert_int_equal(fi_cntr_read(counter), (UINT64_C(1) << 40) + 2);
	assert_int_equal(fi_cntr_readerr(counter), 6);
	assert_ok(fi_cntr_wait(counter, UINT64_C(1) << 40, 0));
}

static void both_av_types_insert_look_up_and_remove(void **state)
{
	for (enum fi_av_type type = FI_AV_MAP; type <= FI_AV_TABLE; type++) {
		struct endpoint_name name, found = {{0}};
		size_t size = sizeof(found);
		uint64_t *word = fixture_memory(8), key;
		fi_addr_t twin;

		fixture_open_pair(&(struct node_options){.av_type = type});
		key = node_register(target, word, 8, REMOTE_ACCESS);
		name = node_name(target);
		assert_ok(fi_av_lookup(origin->av, to_target, &found, &size));
		assert_in_range(size, 1, 64);
		assert_memory_equal(&found, &name, sizeof(name));

		twin = node_add(origin, target);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
		assert_ok(fi_av_remove(origin->av, &to_target, 1, 0));
		assert_int_equal(fi_inject(origin->ep, "x", 1, to_target), -FI_EADDRNOTAVAIL);
		assert_int_equal(fi_av_lookup(origin->av, to_target, &found, &size), -FI_EINVAL);
		assert_int_equal(fetch_add(origin, twin, 0, key, 1), 1);

		/* The freed index now names another endpoint. */
		assert_int_equal(node_add(origin, origin), to_target);
		POST(fi_write(origin->ep, "x", 1, NULL, to_target, 0, key, NULL));
		await_error(origin, FI_EKEYREJECTED);
	}
}

static void a_bad_address_fails_alone(void **state)
{
	struct endpoint_name name = node_name(target);
	uint8_t names[3 * 64] = {0};
	size_t size = 0;
	fi_addr_t addresses[3];
	int errors[3];

	assert_int_equal(fi_getname(&target->ep->fid, NULL, &size), -FI_ETOOSMALL);
	memcpy(names, name.bytes, size);
	memcpy(names + 2 * size, name.bytes, size);
	assert_int_equal(fi_av_insert(origin->av, names, 3, addresses, FI_SYNC_ERR, errors), 2);
	assert_true(errors[0] == 0 && errors[1] == FI_EINVAL && errors[2] == 0);
	assert_true(addresses[0] == 1 && addresses[1] == FI_ADDR_NOTAVAIL && addresses[2] == 2);
}

static void symmetric_insertion_counts_nodes_and_services(void **state)
{
	static const char *const expected[] = {"127.0.0.255:5009/", "127.0.0.255:5010/",
					       "127.0.1.0:5009/", "127.0.1.0:5010/"};
	fi_addr_t addresses[4];

	assert_int_equal(
		fi_av_insertsym(origin->av, "127.0.0.255", 2, "5009", 2, addresses, 0, NULL), 4);
	for (size_t i = 0; i < COUNT(expected); i++) {
		struct endpoint_name name;
		char text[128];
		size_t size = sizeof(name), room = sizeof(text);

		assert_ok(fi_av_lookup(origin->av, addresses[i], &name, &size));
		assert_non_null(strstr(fi_av_straddr(origin->av, &name, text, &room), expected[i]));
		assert_int_equal(room, strlen(text) + 1);
	}
}

static void event_queues_carry_events_in_order(void **state)
{
	struct fi_eq_attr attr = {.flags = FI_WRITE, .wait_obj = FI_WAIT_UNSPEC};
	struct fi_eq_entry written = {.data = 7}, entry;
	struct fid_eq *eq;
	uint32_t event;

	assert_ok(fi_eq_open(origin->fabric, &attr, &eq, NULL));
	assert_int_equal(fi_eq_sread(eq, &event, &entry, sizeof(entry), 5, 0), -FI_EAGAIN);
	for (; written.data < 9; written.data++)
		assert_int_equal(fi_eq_write(eq, FI_NOTIFY, &written, sizeof(written), 0),
				 sizeof(written));
	assert_int_equal(fi_eq_read(eq, &event, &entry, 1, 0), -FI_ETOOSMALL);
	assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), FI_PEEK), sizeof(entry));
	for (uint64_t data = 7; data < 9; data++) {
		assert_int_equal(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0),
				 sizeof(entry));
		assert_true(event == FI_NOTIFY && entry.data == data);
	}
	assert_ok(fi_close(&eq->fid));
}

static void insertions_and_registrations_report_to_event_queues(void **state)
{
	struct fi_av_attr av_attr = {.flags = FI_EVENT};
	struct endpoint_name names = node_name(target);
	struct fi_eq_err_entry error = {.err_data = &names};
	struct fi_eq_attr attr = {0};
	struct fi_eq_entry entry;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_av *av;
	struct fid_mr *mr;
	uint32_t event;

	assert_ok(fi_eq_open(origin->fabric, &attr, &eq, NULL));
	assert_ok(fi_domain(origin->fabric, origin->info, &domain, NULL));
	assert_ok(fi_domain_bind(domain, &eq->fid, OLD_REG_MR));
	assert_ok(fi_av_open(domain, &av_attr, &av, NULL));
	assert_int_equal(fi_av_insert(av, &names, 1, NULL, 0, NULL), -FI_ENOEQ);
	assert_ok(av->fid.ops->bind(&av->fid, &eq->fid, 0));

	/* The second address is all zeros. */
	assert_ok(fi_av_insert(av, &names, 2, NULL, 0, &names));
	assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), -FI_EAVAIL);
	assert_int_equal(fi_eq_readerr(eq, &error, 0), sizeof(error));
	assert_true(error.err == FI_EINVAL && error.data == 1 && !error.err_data);
	assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
	assert_true(event == FI_AV_COMPLETE && entry.context == &names && entry.data == 1);

	assert_ok(fi_mr_reg(domain, &names, 8, FI_REMOTE_READ, 0, 1, 0, &mr, NULL));
	assert_int_equal(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
	assert_true(event == FI_MR_COMPLETE && entry.fid == &mr->fid);

	assert_int_equal(fi_close(&eq->fid), -FI_EBUSY);
	assert_ok(fi_close(&mr->fid));
	assert_ok(fi_close(&av->fid));
	assert_ok(fi_close(&domain->fid));
	assert_ok(fi_close(&eq->fid));
}

static void an_endpoint_must_be_bound_and_enabled(void **state)
{
	struct fid_ep *ep;

	assert_ok(fi_endpoint(origin->domain, origin->info, &ep, NULL));
	assert_int_equal(fi_inject(ep, "x", 1, 0), -FI_EOPBADSTATE);
	assert_int_equal(fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPBADSTATE);
	assert_int_equal(fi_enable(ep), -FI_ENOAV);
	assert_int_equal(fi_ep_bind(ep, &target->av->fid, 0), -FI_EDOMAIN);
	assert_ok(fi_ep_bind(ep, &origin->av->fid, 0));
	assert_int_equal(fi_enable(ep), -FI_ENOCQ);
	assert_ok(fi_ep_bind(ep, &origin->cq->fid, FI_TRANSMIT));
	assert_int_equal(fi_ep_bind(ep, &origin->cq->fid, FI_TRANSMIT), -FI_EINVAL);
	assert_ok(fi_enable(ep));
	assert_int_equal(fi_ep_bind(ep, &origin->cq->fid, FI_RECV), -FI_EOPBADSTATE);

	/* It shares the origin's queue. */
	POST(fi_send(ep, "x", 1, NULL, to_target, ep));
	assert_ptr_equal(await_completion(origin).op_context, ep);
	assert_ok(fi_close(&ep->fid));
}

static void a_raw_key_maps_to_its_region(void **state)
{
	uint64_t *word = fixture_memory(8), base = 1, key;
	uint8_t raw[16];
	size_t size = 1;

	*word = 7;
	node_register(target, word, 8, REMOTE_ACCESS);
	assert_ok(fi_ep_bind(target->ep, &target->regions[0]->fid, 0));
	assert_int_equal(fi_mr_raw_attr(target->regions[0], &base, raw, &size, 0), -FI_ETOOSMALL);
	assert_ok(fi_mr_raw_attr(target->regions[0], &base, raw, &size, 0));
	assert_int_equal(fi_mr_map_raw(origin->domain, base, raw, size + 1, &key, 0), -FI_EINVAL);
	assert_ok(fi_mr_map_raw(origin->domain, base, raw, size, &key, 0));
	assert_int_equal(fetch_add(origin, to_target, base, key, 1), 7);
	assert_ok(fi_mr_unmap_key(origin->domain, key));
}

static void a_tagged_atomic_is_refused(void **state)
{
	uint64_t *word = fixture_memory(8), one = 1,
		 key = node_register(target, word, 8, REMOTE_ACCESS);
	struct fi_msg_atomic message = {.msg_iov = &(struct fi_ioc){&one, 1},
					.iov_count = 1,
					.addr = to_target,
					.rma_iov = &(struct fi_rma_ioc){0, 1, key},
					.rma_iov_count = 1,
					.datatype = FI_UINT64,
					.op = FI_SUM};

	assert_int_equal(fi_atomicmsg(origin->ep, &message, FI_TAGGED), -FI_EOPNOTSUPP);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
}

static void assert_wait_object_and_close(struct fid *fid, enum fi_wait_obj expected)
{
	enum fi_wait_obj kind;
	int fd;

	assert_ok(fi_control(fid, FI_GETWAITOBJ, &kind));
	assert_int_equal(kind, expected);
	assert_int_equal(fi_control(fid, FI_GETWAIT, &fd), kind == FI_WAIT_FD ? 0 : -FI_ENODATA);
	assert_ok(fi_close(fid));
}

static void queues_and_counters_name_their_wait_object(void **state)
{
	static const enum fi_wait_obj kinds[] = {FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_FD,
						 FI_WAIT_YIELD};

	for (size_t i = 0; i < COUNT(kinds); i++) {
		enum fi_wait_obj expected = kinds[i] == FI_WAIT_UNSPEC ? FI_WAIT_FD : kinds[i];
		struct fi_cntr_attr counter_attr = {.wait_obj = kinds[i]};
		struct fi_cq_attr cq_attr = {.wait_obj = kinds[i]};
		struct fi_eq_attr eq_attr = {.wait_obj = kinds[i]};
		struct fid_cntr *counter;
		struct fid_cq *cq;
		struct fid_eq *eq;

		assert_ok(fi_cntr_open(origin->domain, &counter_attr, &counter, NULL));
		assert_wait_object_and_close(&counter->fid, expected);
		assert_ok(fi_cq_open(origin->domain, &cq_attr, &cq, NULL));
		assert_wait_object_and_close(&cq->fid, expected);
		assert_ok(fi_eq_open(origin->fabric, &eq_attr, &eq, NULL));
		assert_wait_object_and_close(&eq->fid, expected);
	}
}

static void objects_in_use_do_not_close(void **state)
{
	assert_int_equal(fi_close(&origin->cq->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&origin->av->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&origin->reads->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&origin->domain->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&origin->fabric->fid), -FI_EBUSY);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(every_cq_format_fills_exactly_its_entry),
		fixture_test(an_unread_cq_keeps_everything_in_order),
		bare_test(error_entries_fit_the_callers_api_version),
		fixture_test(counters_can_be_set_and_added_to),
		bare_test(both_av_types_insert_look_up_and_remove),
		fixture_test(a_bad_address_fails_alone),
		fixture_test(symmetric_insertion_counts_nodes_and_services),
		fixture_test(event_queues_carry_events_in_order),
		fixture_test(insertions_and_registrations_report_to_event_queues),
		fixture_test(an_endpoint_must_be_bound_and_enabled),
		fixture_test(a_raw_key_maps_to_its_region),
		fixture_test(a_tagged_atomic_is_refused),
		fixture_test(queues_and_counters_name_their_wait_object),
		fixture_test(objects_in_use_do_not_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
