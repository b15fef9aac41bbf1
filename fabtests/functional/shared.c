/* Shared contexts, with two endpoints in the target's domain. Progress is automatic. */
#include <pthread.h>

#include "fabtests/common/fixture.h"

enum {
	MEMBERS = 2,
	MESSAGES = 2000,
};

static struct fid_stx *stx;
static struct fid_ep *srx;
static struct node members[MEMBERS];
static fi_addr_t to_member[MEMBERS];

static void open_member(struct node *member, struct fid_av *av, uint64_t flags)
{
	assert_ok(fi_endpoint(target->domain, target->info, &member->ep, NULL));
	assert_ok(fi_cq_open(target->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED},
			     &member->cq, NULL));
	assert_ok(fi_ep_bind(member->ep, &av->fid, 0));
	assert_ok(fi_ep_bind(member->ep, &member->cq->fid, FI_TRANSMIT | FI_RECV | flags));
	assert_ok(fi_ep_bind(member->ep, &stx->fid, 0));
	assert_ok(fi_ep_bind(member->ep, &srx->fid, 0));
}

static void close_member(struct node *member)
{
	assert_ok(fi_close(&member->ep->fid));
	assert_ok(fi_close(&member->cq->fid));
}

static int open_shared(void **state)
{
	fixture_open_pair(&(struct node_options){.progress = FI_PROGRESS_AUTO});
	target->info->ep_attr->tx_ctx_cnt = target->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	assert_ok(fi_stx_context(target->domain, target->info->tx_attr, &stx, NULL));
	assert_ok(fi_srx_context(target->domain, target->info->rx_attr, &srx, NULL));
	for (size_t i = 0; i < MEMBERS; i++) {
		open_member(&members[i], target->av, 0);
		assert_ok(fi_enable(members[i].ep));
		to_member[i] = node_add(origin, &members[i]);
	}
	return 0;
}

static int close_shared(void **state)
{
	assert_int_equal(fi_close(&stx->fid), -FI_EBUSY);
	assert_int_equal(fi_close(&srx->fid), -FI_EBUSY);
	for (size_t i = 0; i < MEMBERS; i++)
		close_member(&members[i]);
	assert_ok(fi_close(&stx->fid));
	assert_ok(fi_close(&srx->fid));
	return fixture_close(state);
}

/* Returns when the message has reached the member, matched or not. */
static void send_tag(fi_addr_t member, uint64_t tag)
{
	struct fi_msg_tagged message = {.msg_iov = &(struct iovec){&tag, sizeof(tag)},
					.iov_count = 1,
					.addr = member,
					.tag = tag};

	POST(fi_tsendmsg(origin->ep, &message, FI_DELIVERY_COMPLETE));
	await_completion(origin);
}

static void receives_go_in_order_to_whichever_member_has_a_message(void **state)
{
	uint8_t *sent = fixture_memory(MIB), *first = fixture_memory(MIB),
		*second = fixture_memory(MIB);

	fill_randomly(sent, MIB, 1);
	assert_ok(fi_trecv(srx, second, MIB, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
	assert_ok(fi_recv(srx, first, MIB, NULL, FI_ADDR_UNSPEC, first));
	assert_ok(fi_recv(srx, second, MIB, NULL, to_origin, second));
	POST(fi_send(origin->ep, sent, MIB, NULL, to_member[1], NULL));
	assert_ptr_equal(await_completion(&members[1]).op_context, first);
	assert_memory_equal(first, sent, MIB);
	POST(fi_send(origin->ep, "small", 5, NULL, to_member[0], NULL));
	assert_ptr_equal(await_completion(&members[0]).op_context, second);
	assert_memory_equal(second, "small", 5);
}

static void unmatched_messages_are_found_at_any_member(void **state)
{
	uint64_t value = 0;

	send_tag(to_member[0], 10);
	send_tag(to_member[1], 11);
	assert_ok(fi_trecv(srx, &value, 8, NULL, to_origin, 11, 0, NULL));
	await_completion(&members[1]);
	assert_int_equal(value, 11);
	assert_ok(fi_trecv(srx, &value, 8, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
	await_completion(&members[0]);
	assert_int_equal(value, 10);
}

static void peek_claim_and_cancel_work(void **state)
{
	struct fi_context context;
	uint64_t value = 0;
	struct fi_msg_tagged message = {.msg_iov = &(struct iovec){&value, sizeof(value)},
					.iov_count = 1,
					.addr = FI_ADDR_UNSPEC,
					.tag = 5,
					.context = &context};

	assert_int_equal(fi_trecvmsg(srx, &message, FI_CLAIM), -FI_ENOMSG);
	assert_ok(fi_trecvmsg(srx, &message, FI_PEEK));
	await_error(&members[0], FI_ENOMSG);
	send_tag(to_member[1], 5);
	assert_ok(fi_trecvmsg(srx, &message, FI_PEEK | FI_CLAIM));
	await_completion(&members[1]);
	assert_ok(fi_trecvmsg(srx, &message, FI_CLAIM));
	await_completion(&members[1]);
	assert_int_equal(value, 5);

	assert_ok(fi_trecvmsg(srx, &message, 0));
	assert_ok(fi_cancel(&srx->fid, &context));
	assert_ptr_equal(await_error(&members[0], FI_ECANCELED).op_context, &context);
}

static void completion_follows_the_members_binding(void **state)
{
	struct node quiet = {0};
	uint64_t value = 0;

	open_member(&quiet, target->av, FI_SELECTIVE_COMPLETION);
	assert_ok(fi_enable(quiet.ep));
	assert_ok(fi_trecv(srx, &value, 8, NULL, FI_ADDR_UNSPEC, 3, 0, NULL));
	send_tag(node_add(origin, &quiet), 3);
	assert_quiet(&quiet);
	close_member(&quiet);
	assert_int_equal(value, 3);
}

static void a_busy_member_does_not_starve_another(void **state)
{
	uint64_t values[2] = {0};

	send_tag(to_member[1], 11);
	for (size_t i = 0; i < COUNT(values); i++) {
		send_tag(to_member[0], 10);
		assert_ok(fi_trecv(srx, &values[i], 8, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
	}
	await_completion(&members[0]);
	await_completion(&members[1]);
	assert_int_equal(values[0] + values[1], 21);
}

/* The payload takes far longer than the close, so the entry is nearly always an error. */
static void a_closing_member_gives_back_the_receives_that_it_took(void **state)
{
	uint8_t *sent = fixture_memory(64 * MIB), *received = fixture_memory(64 * MIB);
	struct fi_cq_err_entry entry = {0};
	struct node leaving = {0};
	fi_addr_t address;

	open_member(&leaving, target->av, 0);
	assert_ok(fi_enable(leaving.ep));
	address = node_add(origin, &leaving);
	POST(fi_send(origin->ep, sent, 64 * MIB, NULL, address, NULL));
	send_tag(address, 1);
	assert_ok(fi_recv(srx, received, 64 * MIB, NULL, FI_ADDR_UNSPEC, received));
	assert_ok(fi_close(&leaving.ep->fid));
	if (fi_cq_read(leaving.cq, &entry, 1) != 1)
		assert_int_equal(fi_cq_readerr(leaving.cq, &entry, 0), 1);
	assert_ptr_equal(entry.op_context, received);
	assert_ok(fi_close(&leaving.cq->fid));
}

static void a_cancel_is_counted_where_there_is_no_queue(void **state)
{
	struct fid_ep *receives, *member;
	char byte;

	assert_ok(fi_srx_context(target->domain, target->info->rx_attr, &receives, NULL));
	assert_ok(fi_endpoint(target->domain, target->info, &member, NULL));
	assert_ok(fi_ep_bind(member, &target->av->fid, 0));
	assert_ok(fi_ep_bind(member, &target->receives->fid, FI_RECV));
	assert_ok(fi_ep_bind(member, &receives->fid, 0));
	assert_ok(fi_enable(member));
	assert_ok(fi_recv(receives, &byte, 1, NULL, FI_ADDR_UNSPEC, &byte));
	assert_ok(fi_cancel(&receives->fid, &byte));
	assert_int_equal(fi_cntr_readerr(target->receives), 1);
	assert_ok(fi_close(&member->fid));
	assert_ok(fi_close(&receives->fid));
}

static void *send_many(void *unused)
{
	for (uint64_t i = 0; i < MESSAGES; i++)
		while (fi_inject(origin->ep, &i, sizeof(i), to_member[i % MEMBERS]) == -FI_EAGAIN)
			continue;
	return NULL;
}

static void posts_that_race_arrivals_miss_nothing(void **state)
{
	uint64_t *values = fixture_memory(MESSAGES * sizeof(*values));
	bool *seen = fixture_memory(MESSAGES);
	pthread_t sender;

	assert_ok(pthread_create(&sender, NULL, send_many, NULL));
	for (size_t i = 0; i < MESSAGES; i++)
		assert_ok(fi_recv(srx, &values[i], 8, NULL, FI_ADDR_UNSPEC, NULL));
	for (size_t i = 0; i < MEMBERS; i++)
		await_completions(&members[i], MESSAGES / MEMBERS);
	assert_ok(pthread_join(sender, NULL));
	for (size_t i = 0; i < MESSAGES; i++) {
		assert_true(values[i] < MESSAGES && !seen[values[i]]);
		seen[values[i]] = true;
	}
}

static void members_transmit_under_their_own_names(void **state)
{
	fi_addr_t source;
	char byte;

	for (size_t i = 0; i < MEMBERS; i++) {
		assert_ok(fi_recv(origin->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_send(members[i].ep, "x", 1, NULL, to_origin, NULL));
		await_completion(&members[i]);
		await_completion_from(origin, &source);
		assert_int_equal(source, to_member[i]);
	}
}

static void misuse_is_refused(void **state)
{
	struct fi_msg message = {.msg_iov = &(struct iovec){fixture_memory(KIB), KIB},
				 .iov_count = 1};
	struct node stray = {0};
	struct fid_av *av;

	assert_int_equal(fi_recvmsg(members[0].ep, &message, 0), -FI_EOPNOTSUPP);
	assert_int_equal(fi_recvmsg(srx, &message, FI_MULTI_RECV), -FI_EBADFLAGS);
	assert_int_equal(fi_sendmsg(srx, &message, 0), -FI_EOPBADSTATE);
	assert_ok(fi_av_open(target->domain, &(struct fi_av_attr){0}, &av, NULL));
	open_member(&stray, av, 0);
	assert_int_equal(fi_enable(stray.ep), -FI_EINVAL);
	close_member(&stray);
	assert_ok(fi_close(&av->fid));
}

#define shared_test(function) cmocka_unit_test_setup_teardown(function, open_shared, close_shared)

int main(void)
{
	const struct CMUnitTest tests[] = {
		shared_test(receives_go_in_order_to_whichever_member_has_a_message),
		shared_test(unmatched_messages_are_found_at_any_member),
		shared_test(peek_claim_and_cancel_work),
		shared_test(completion_follows_the_members_binding),
		shared_test(a_busy_member_does_not_starve_another),
		shared_test(a_closing_member_gives_back_the_receives_that_it_took),
		shared_test(a_cancel_is_counted_where_there_is_no_queue),
		shared_test(posts_that_race_arrivals_miss_nothing),
		shared_test(members_transmit_under_their_own_names),
		shared_test(misuse_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
