/* Scalable endpoints. Progress is automatic, so a test polls only the queue that it waits on. */
#include <pthread.h>

#include "fabtests/common/fixture.h"

enum {
	CONTEXTS = 3,
	CONTEXT_BITS = 9,
	ADDS = 500,
};

/* A context has the fields of a node that the fixture's waits need. */
struct scalable {
	struct fid_ep *ep;
	struct node transmitters[CONTEXTS];
	struct node receivers[CONTEXTS];
};

static const uint64_t one = 1;
static struct scalable sender, server;
static fi_addr_t to_server, to_sender;

static const struct node_options automatic = {.progress = FI_PROGRESS_AUTO,
					      .context_bits = CONTEXT_BITS};

static void enable_context(struct node *context, struct node *host, uint64_t direction)
{
	assert_ok(fi_cq_open(host->domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED},
			     &context->cq, NULL));
	assert_ok(fi_ep_bind(context->ep, &context->cq->fid, direction));
	assert_ok(fi_enable(context->ep));
}

static void close_context(struct node *context)
{
	if (!context->ep)
		return;
	assert_ok(fi_close(&context->ep->fid));
	assert_ok(fi_close(&context->cq->fid));
	context->ep = NULL;
}

static void open_scalable(struct scalable *scalable, struct node *host, struct fi_info *info)
{
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = CONTEXTS;
	assert_ok(fi_scalable_ep(host->domain, info, &scalable->ep, NULL));
	for (int i = 0; i < CONTEXTS; i++) {
		assert_ok(
			fi_tx_context(scalable->ep, i, NULL, &scalable->transmitters[i].ep, NULL));
		assert_ok(fi_rx_context(scalable->ep, i, NULL, &scalable->receivers[i].ep, NULL));
	}
	assert_int_equal(fi_enable(scalable->ep), -FI_ENOAV);
	assert_ok(fi_scalable_ep_bind(scalable->ep, &host->av->fid, 0));
	assert_ok(fi_enable(scalable->ep));
	for (int i = 0; i < CONTEXTS; i++) {
		enable_context(&scalable->transmitters[i], host, FI_TRANSMIT);
		enable_context(&scalable->receivers[i], host, FI_RECV);
	}
}

static void close_scalable(struct scalable *scalable)
{
	assert_int_equal(fi_close(&scalable->ep->fid), -FI_EBUSY);
	for (int i = 0; i < CONTEXTS; i++) {
		close_context(&scalable->transmitters[i]);
		close_context(&scalable->receivers[i]);
	}
	assert_ok(fi_close(&scalable->ep->fid));
}

static int open_both(void **state)
{
	fixture_open_pair(&automatic);
	open_scalable(&sender, origin, origin->info);
	open_scalable(&server, target, target->info);
	to_server = node_add(origin, &(struct node){.ep = server.ep});
	to_sender = node_add(target, &(struct node){.ep = sender.ep});
	return 0;
}

/* A connectionless rail refuses by silence, so only the timeout tells. */
static int open_impatient(void **state)
{
	setenv("FI_RATCHET_TIMEOUT", "2", 1);
	open_both(state);
	return unsetenv("FI_RATCHET_TIMEOUT");
}

static int close_both(void **state)
{
	close_scalable(&sender);
	close_scalable(&server);
	return fixture_close(state);
}

static fi_addr_t at_context(fi_addr_t address, int index)
{
	return fi_rx_addr(address, index, CONTEXT_BITS);
}

static void assert_delivers(struct node *from, fi_addr_t address, struct node *to, fi_addr_t source,
			    size_t size)
{
	static uint8_t sent[256 * KIB], received[256 * KIB];
	static uint64_t seed;
	fi_addr_t reported;

	fill_randomly(sent, size, ++seed);
	assert_ok(fi_trecv(to->ep, received, size, NULL, source, 7, 0, NULL));
	POST(fi_tsend(from->ep, sent, size, NULL, address, 7, NULL));
	assert_int_equal(await_completion_from(to, &reported).len, size);
	assert_int_equal(reported, source);
	assert_memory_equal(sent, received, size);
	await_completion(from);
}

static void every_context_reaches_every_other_under_one_address(void **state)
{
	for (int i = 0; i < CONTEXTS; i++)
		for (int j = CONTEXTS - 1; j >= 0; j--)
			assert_delivers(&sender.transmitters[i], at_context(to_server, j),
					&server.receivers[j], to_sender, i == j ? 256 * KIB : 8);
}

static void contexts_and_plain_endpoints_talk(void **state)
{
	assert_delivers(origin, at_context(to_server, 2), &server.receivers[2], to_origin, 8);
	assert_delivers(&sender.transmitters[1], to_target, target, to_sender, 8);
}

static void contexts_have_their_endpoints_name(void **state)
{
	struct endpoint_name name = node_name(&(struct node){.ep = server.ep});

	assert_memory_equal(node_name(&server.receivers[1]).bytes, name.bytes, sizeof(name.bytes));
	assert_memory_equal(node_name(&server.transmitters[2]).bytes, name.bytes,
			    sizeof(name.bytes));
}

static void a_context_that_is_not_there_is_an_error(void **state)
{
	assert_unreachable(origin, at_context(to_server, CONTEXTS));
	assert_unreachable(origin, at_context(to_target, 1));
	assert_int_equal(fi_inject(origin->ep, "x", 1, at_context(to_server, 256)),
			 -FI_EADDRNOTAVAIL);
	close_context(&server.receivers[1]);
	assert_unreachable(origin, at_context(to_server, 1));
	assert_delivers(origin, at_context(to_server, 2), &server.receivers[2], to_origin, 8);
}

static void no_context_depends_on_the_first(void **state)
{
	struct scalable partial = {0};
	struct node *last = &partial.receivers[CONTEXTS - 1];
	fi_addr_t address;

	close_context(&server.receivers[0]);
	assert_delivers(origin, at_context(to_server, 1), &server.receivers[1], to_origin, 8);

	assert_ok(fi_scalable_ep(target->domain, target->info, &partial.ep, NULL));
	assert_ok(fi_scalable_ep_bind(partial.ep, &target->av->fid, 0));
	assert_ok(fi_rx_context(partial.ep, CONTEXTS - 1, NULL, &last->ep, NULL));
	enable_context(last, target, FI_RECV);
	address = node_add(origin, &(struct node){.ep = partial.ep});
	assert_delivers(origin, at_context(address, CONTEXTS - 1), last, to_origin, 8);
	close_scalable(&partial);
}

static void a_wrong_secret_gets_no_redirect(void **state)
{
	struct endpoint_name name = node_name(&(struct node){.ep = server.ep});

	name.bytes[20] ^= 1;
	assert_unreachable(target, at_context(node_add_name(target, &name), 1));
}

static void an_explicit_service_reaches_every_context(void **state)
{
	struct scalable listener;
	struct fi_info *info;
	fi_addr_t address;

	target->info->ep_attr->tx_ctx_cnt = target->info->ep_attr->rx_ctx_cnt = 0;
	assert_ok(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", "27620", FI_SOURCE, target->info,
			     &info));
	open_scalable(&listener, target, info);
	assert_int_equal(fi_av_insertsvc(origin->av, "127.0.0.1", "27620", &address, 0, NULL), 1);
	for (int i = 0; i < CONTEXTS; i++)
		assert_delivers(&sender.transmitters[0], at_context(address, i),
				&listener.receivers[i], to_sender, 8);
	assert_delivers(&listener.transmitters[1], to_origin, origin, address, 8);
	close_scalable(&listener);
	fi_freeinfo(info);
}

static uint64_t word_key;

static void *add_through_context(void *argument)
{
	struct node *context = argument;
	struct fi_cq_tagged_entry entry;

	for (int i = 0; i < ADDS; i++)
		if (fi_atomic(context->ep, &one, 1, NULL, at_context(to_server, i % CONTEXTS), 0,
			      word_key, FI_UINT64, FI_SUM, NULL) ||
		    fi_cq_sread(context->cq, &entry, 1, NULL, PATIENCE / MILLISECOND) != 1)
			return context;
	return NULL;
}

static void threads_add_exactly_through_all_contexts(void **state)
{
	pthread_t threads[CONTEXTS];
	void *failed;

	word_key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	for (int i = 0; i < CONTEXTS; i++)
		assert_ok(pthread_create(&threads[i], NULL, add_through_context,
					 &sender.transmitters[i]));
	for (int i = 0; i < CONTEXTS; i++) {
		assert_ok(pthread_join(threads[i], &failed));
		assert_null(failed);
	}
	assert_int_equal(fetch_add(origin, to_target, 0, word_key, 0), CONTEXTS * ADDS);
}

static void misuse_is_refused(void **state)
{
	struct fi_tx_attr attr = {.op_flags = FI_DELIVERY_COMPLETE};
	struct fid_ep *ep;

	assert_int_equal(fi_inject(sender.ep, "x", 1, to_server), -FI_EOPBADSTATE);
	assert_int_equal(fi_tx_context(sender.ep, 0, NULL, &ep, NULL), -FI_EBUSY);
	assert_int_equal(fi_rx_context(sender.ep, 0, NULL, &ep, NULL), -FI_EBUSY);
	assert_int_equal(fi_tx_context(sender.ep, CONTEXTS, NULL, &ep, NULL), -FI_EINVAL);
	assert_int_equal(fi_rx_context(sender.ep, -1, NULL, &ep, NULL), -FI_EINVAL);
	assert_int_equal(fi_tx_context(origin->ep, 0, NULL, &ep, NULL), -FI_EINVAL);
	assert_int_equal(fi_endpoint(origin->domain, origin->info, &ep, NULL), -FI_EINVAL);
	origin->info->ep_attr->rx_ctx_cnt = 257;
	assert_int_equal(fi_scalable_ep(origin->domain, origin->info, &ep, NULL), -FI_EINVAL);

	close_context(&sender.receivers[1]);
	assert_int_equal(fi_rx_context(sender.ep, 1, NULL, &ep, NULL), -FI_EOPBADSTATE);
	close_context(&sender.transmitters[1]);
	assert_ok(fi_tx_context(sender.ep, 1, &attr, &ep, NULL));
	assert_int_equal(attr.inject_size, 256);
	assert_ok(fi_close(&ep->fid));
}

static size_t contexts_offered(uint64_t caps, size_t count)
{
	struct fi_info *hints = fixture_hints(), *info;
	size_t offered;

	hints->caps = caps;
	hints->ep_attr->tx_ctx_cnt = count;
	assert_ok(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	assert_int_equal(info->caps & FI_NAMED_RX_CTX, caps & FI_NAMED_RX_CTX);
	offered = info->domain_attr->max_ep_tx_ctx;
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return offered;
}

static void contexts_are_offered_on_request(void **state)
{
	assert_int_equal(contexts_offered(FI_RMA, 0), 1);
	assert_int_equal(contexts_offered(FI_RMA, FI_SHARED_CONTEXT), 1);
	assert_int_equal(contexts_offered(FI_RMA, 256), 256);
	assert_int_equal(contexts_offered(FI_MSG | FI_NAMED_RX_CTX, 0), 256);
	assert_int_equal(contexts_offered(0, 0), 256);
}

#define scalable_test(function) cmocka_unit_test_setup_teardown(function, open_both, close_both)
#define refusal_test(function) cmocka_unit_test_setup_teardown(function, open_impatient, close_both)

int main(void)
{
	const struct CMUnitTest tests[] = {
		scalable_test(every_context_reaches_every_other_under_one_address),
		scalable_test(contexts_and_plain_endpoints_talk),
		scalable_test(contexts_have_their_endpoints_name),
		scalable_test(no_context_depends_on_the_first),
		refusal_test(a_context_that_is_not_there_is_an_error),
		refusal_test(a_wrong_secret_gets_no_redirect),
		scalable_test(an_explicit_service_reaches_every_context),
		scalable_test(threads_add_exactly_through_all_contexts),
		scalable_test(misuse_is_refused),
		bare_test(contexts_are_offered_on_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
