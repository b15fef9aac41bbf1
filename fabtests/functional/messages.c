/* Tagged and untagged messages: sizes, call forms, matching, peeking and multi-receive. */
#include "fabtests/common/fixture.h"

/* Past this, the payload waits at the sender. */
#define EAGER (64 * KIB)
#define ANY FI_ADDR_UNSPEC

static void let_it_arrive(void)
{
	static uint64_t marker;

	POST(fi_tinject(origin->ep, NULL, 0, to_target, UINT64_MAX));
	POST(fi_trecv(target->ep, NULL, 0, NULL, ANY, UINT64_MAX, 0, &marker));
	assert_ptr_equal(await_completion(target).op_context, &marker);
}

static void exchange(size_t size, bool tagged, bool expected, uint8_t *sent, uint8_t *received)
{
	struct fi_cq_tagged_entry entry;
	uint64_t kind = tagged ? FI_TAGGED : FI_MSG;

	fill_randomly(sent, size, size + expected);
	memset(received, 0, size + 8);
	for (int step = 0; step < 2; step++) {
		if (step == expected)
			POST(tagged ? fi_tsend(origin->ep, sent, size, NULL, to_target, 7, sent)
				    : fi_send(origin->ep, sent, size, NULL, to_target, sent));
		else
			POST(tagged ? fi_trecv(target->ep, received, size + 8, NULL, ANY, 7, 0,
					       received)
				    : fi_recv(target->ep, received, size + 8, NULL, ANY, received));
		if (!step && !expected)
			let_it_arrive();
	}

	entry = await_completion(target);
	assert_true(entry.op_context == received && entry.flags == (kind | FI_RECV));
	assert_true(entry.len == size && entry.tag == (tagged ? 7 : 0));
	assert_memory_equal(received, sent, size);
	assert_all_bytes(received + size, 8, 0);
	entry = await_completion(origin);
	assert_true(entry.op_context == sent && entry.flags == (kind | FI_SEND));
}

static void every_size_arrives_expected_or_not(void **state)
{
	static const size_t sizes[] = {0,    1,		24,    25,	  2008,
				       2009, EAGER - 1, EAGER, EAGER + 1, 5 * MIB + 1};
	uint8_t *sent = fixture_memory(6 * MIB), *received = fixture_memory(6 * MIB);

	for (size_t i = 0; i < COUNT(sizes); i++)
		for (int variant = 0; variant < 4; variant++)
			exchange(sizes[i], variant & 1, variant & 2, sent, received);
}

static void assert_next(const char *text, uint64_t kind, uint64_t data)
{
	char head[2], tail[16] = "";
	struct iovec iov[] = {{head, 2}, {tail, sizeof(tail)}};
	struct fi_cq_tagged_entry entry;

	POST(kind == FI_TAGGED ? fi_trecvv(target->ep, iov, NULL, 2, ANY, 3, 0, NULL)
			       : fi_recvv(target->ep, iov, NULL, 2, ANY, NULL));
	entry = await_completion(target);
	assert_memory_equal(head, text, 2);
	assert_string_equal(tail, text + 2);
	assert_int_equal(entry.flags, kind | FI_RECV | (data ? FI_REMOTE_CQ_DATA : 0));
	assert_int_equal(entry.data, data);
}

static void every_call_form_sends(void **state)
{
	struct iovec iov[] = {{"v", 1}, {"ector", 5}};
	struct fi_msg plain = {iov, NULL, 2, to_target, NULL, 11};
	struct fi_msg_tagged tagged = {iov, NULL, 2, to_target, 3, 0, NULL, 11};

	POST(fi_sendv(origin->ep, iov, NULL, 2, to_target, NULL));
	POST(fi_sendmsg(origin->ep, &plain, FI_REMOTE_CQ_DATA));
	POST(fi_senddata(origin->ep, "data", 4, NULL, 12, to_target, NULL));
	POST(fi_inject(origin->ep, "inject", 6, to_target));
	POST(fi_injectdata(origin->ep, "both", 4, UINT64_MAX, to_target));
	POST(fi_tsendv(origin->ep, iov, NULL, 2, to_target, 3, NULL));
	POST(fi_tsendmsg(origin->ep, &tagged, FI_REMOTE_CQ_DATA));
	POST(fi_tsenddata(origin->ep, "data", 4, NULL, 12, to_target, 3, NULL));
	POST(fi_tinject(origin->ep, "inject", 6, to_target, 3));
	POST(fi_tinjectdata(origin->ep, "both", 4, UINT64_MAX, to_target, 3));

	for (uint64_t kind = FI_TAGGED; kind; kind = kind == FI_TAGGED ? FI_MSG : 0) {
		assert_next("vector", kind, 0);
		assert_next("vector", kind, 11);
		assert_next("data", kind, 12);
		assert_next("inject", kind, 0);
		assert_next("both", kind, UINT64_MAX);
	}
	await_completions(origin, 6);
	assert_quiet(origin);
	assert_int_equal(fi_cntr_read(origin->sends), 10);
	assert_int_equal(fi_cntr_read(target->receives), 10);
}

static void bad_calls_are_refused(void **state)
{
	struct iovec iov[8] = {{NULL, 0}};
	struct fi_msg message = {iov, NULL, 1, to_target, NULL, 0};
	size_t too_many = origin->info->tx_attr->iov_limit + 1;

	assert_int_equal(fi_sendv(origin->ep, iov, NULL, too_many, to_target, NULL), -FI_EMSGSIZE);
	assert_int_equal(fi_recvv(origin->ep, iov, NULL, too_many, ANY, NULL), -FI_EMSGSIZE);
	assert_int_equal(
		fi_inject(origin->ep, iov, origin->info->tx_attr->inject_size + 1, to_target),
		-FI_EMSGSIZE);
	assert_int_equal(fi_send(origin->ep, iov, origin->info->ep_attr->max_msg_size + 1, NULL,
				 to_target, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_sendmsg(origin->ep, &message, FI_TRIGGER), -FI_EBADFLAGS);
	assert_int_equal(fi_recvmsg(origin->ep, &message, FI_PEEK), -FI_EBADFLAGS);
	assert_int_equal(fi_send(origin->ep, iov, 1, NULL, 99, NULL), -FI_EADDRNOTAVAIL);
	assert_int_equal(fi_recv(origin->ep, iov, 1, NULL, 99, NULL), -FI_EADDRNOTAVAIL);
	let_it_arrive();
}

static void tags_match_under_the_ignore_mask(void **state)
{
	char exact = 0, masked = 0, any = 0;

	POST(fi_trecv(target->ep, &exact, 1, NULL, ANY, UINT64_C(0x8000000000000012), 0, NULL));
	POST(fi_trecv(target->ep, &masked, 1, NULL, ANY, 0x10, 0x0f, NULL));
	POST(fi_trecv(target->ep, &any, 1, NULL, ANY, 0, UINT64_MAX, NULL));
	POST(fi_tinject(origin->ep, "a", 1, to_target, 0x22));
	POST(fi_tinject(origin->ep, "m", 1, to_target, 0x12));
	POST(fi_tinject(origin->ep, "e", 1, to_target, UINT64_C(0x8000000000000012)));
	assert_int_equal(await_completion(target).tag, 0x22);
	await_completions(target, 2);
	assert_true(exact == 'e' && masked == 'm' && any == 'a');
}

static void receives_can_be_directed_and_name_their_source(void **state)
{
	struct node *unknown = node_open(NULL);
	fi_addr_t from_unknown = node_add(unknown, target), source;
	char first = 0, second = 0;

	POST(fi_recv(target->ep, &first, 1, NULL, to_origin, NULL));
	POST(fi_recv(target->ep, &second, 1, NULL, ANY, NULL));
	POST(fi_inject(unknown->ep, "s", 1, from_unknown));
	await_completion_from(target, &source);
	assert_true(second == 's' && source == FI_ADDR_NOTAVAIL);
	POST(fi_inject(origin->ep, "o", 1, to_target));
	await_completion_from(target, &source);
	assert_true(first == 'o' && source == to_origin);

	/* A message that came before its sender's address was inserted still matches it. */
	POST(fi_inject(unknown->ep, "t", 1, from_unknown));
	assert_quiet(target);
	POST(fi_recv(target->ep, &first, 1, NULL, node_add(target, unknown), NULL));
	await_completion_from(target, &source);
	assert_true(first == 't' && source == 1);
}

static void a_short_buffer_truncates_with_an_error(void **state)
{
	static const size_t sizes[] = {100, MIB}, rooms[] = {0, 60};
	uint8_t *sent = memset(fixture_memory(MIB), 1, MIB), received[64];

	for (size_t i = 0; i < 4; i++) {
		size_t size = sizes[i / 2], room = rooms[i % 2];
		struct fi_cq_err_entry error;

		memset(received, 0, sizeof(received));
		POST(fi_recv(target->ep, received, room, NULL, ANY, received));
		POST(fi_send(origin->ep, sent, size, NULL, to_target, NULL));
		error = await_error(target, FI_ETRUNC);
		assert_true(error.op_context == received && error.len == room &&
			    error.olen == size - room);
		assert_all_bytes(received, room, 1);
		assert_all_bytes(received + room, sizeof(received) - room, 0);
		await_completion(origin);
	}
}

static ssize_t probe(uint64_t tag, void *buffer, size_t size, void *context, uint64_t flags)
{
	struct iovec iov = {buffer, size};
	struct fi_msg_tagged message = {&iov, NULL, buffer ? 1 : 0, ANY, tag, 0, context, 0};

	return fi_trecvmsg(target->ep, &message, flags);
}

static void peek_claim_and_discard(void **state)
{
	uint8_t *sent = fixture_memory(MIB), *received = fixture_memory(MIB);
	struct fi_context claim, other;

	fill_randomly(sent, MIB, 1);
	for (size_t size = 16; size <= MIB; size *= MIB / 16) {
		struct fi_cq_tagged_entry entry;

		for (uint64_t tag = 1; tag <= 3; tag++)
			POST(fi_tsenddata(origin->ep, sent, size, NULL, 9, to_target, tag, NULL));
		let_it_arrive();

		POST(probe(1, NULL, 0, &other, FI_PEEK));
		entry = await_completion(target);
		assert_true(entry.len == size && entry.tag == 1 && entry.data == 9);
		POST(probe(1, NULL, 0, &claim, FI_PEEK | FI_CLAIM));
		POST(probe(2, NULL, 0, &other, FI_PEEK | FI_DISCARD));
		POST(probe(3, NULL, 0, &other, FI_PEEK | FI_CLAIM));
		POST(probe(3, NULL, 0, &other, FI_CLAIM | FI_DISCARD));
		await_completions(target, 4);
		for (uint64_t tag = 1; tag <= 3; tag++) {
			POST(probe(tag, NULL, 0, &other, FI_PEEK));
			assert_ptr_equal(await_error(target, FI_ENOMSG).op_context, &other);
		}

		assert_int_equal(probe(1, received, size, &other, FI_CLAIM), -FI_ENOMSG);
		POST(probe(1, received, size, &claim, FI_CLAIM));
		assert_ptr_equal(await_completion(target).op_context, &claim);
		assert_memory_equal(received, sent, size);
		await_completions(origin, 3);
	}
}

static void cancel_takes_back_one_receive(void **state)
{
	char cancelled = 0, kept = 0;

	POST(fi_trecv(target->ep, &cancelled, 1, NULL, ANY, 1, 0, &cancelled));
	POST(fi_trecv(target->ep, &kept, 1, NULL, ANY, 1, 0, &kept));
	assert_ok(fi_cancel(&target->ep->fid, &cancelled));
	assert_ptr_equal(await_error(target, FI_ECANCELED).op_context, &cancelled);
	POST(fi_tinject(origin->ep, "k", 1, to_target, 1));
	await_completion(target);
	assert_true(cancelled == 0 && kept == 'k');

	assert_ok(fi_cancel(&target->ep->fid, &kept));
	assert_quiet(target);
}

static void post_multi(void *buffer, size_t size)
{
	struct iovec iov = {buffer, size};
	struct fi_msg message = {&iov, NULL, 1, ANY, buffer, 0};

	POST(fi_recvmsg(target->ep, &message, FI_MULTI_RECV));
}

static void assert_part(void *buffer, size_t offset, size_t size, uint64_t released)
{
	struct fi_cq_tagged_entry entry = await_completion(target);

	assert_ptr_equal(entry.op_context, buffer);
	assert_ptr_equal(entry.buf, (char *)buffer + offset);
	assert_int_equal(entry.len, size);
	assert_int_equal(entry.flags, FI_MSG | FI_RECV | released);
}

static void multi_receive_fills_and_releases(void **state)
{
	char first[12] = "", second[12] = "";
	size_t least = 4, read_back = 0, size = sizeof(read_back);

	assert_ok(fi_setopt(&target->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
			    sizeof(least)));
	assert_ok(fi_getopt(&target->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &read_back,
			    &size));
	assert_int_equal(read_back, least);

	POST(fi_inject(origin->ep, "abc", 3, to_target));
	let_it_arrive();
	post_multi(first, 11);
	post_multi(second, 11);
	POST(fi_inject(origin->ep, "defg", 4, to_target));
	POST(fi_inject(origin->ep, "h", 1, to_target));
	POST(fi_inject(origin->ep, "ijklm", 5, to_target));
	assert_part(first, 0, 3, 0);
	assert_part(first, 3, 4, 0);
	assert_part(first, 7, 1, FI_MULTI_RECV);
	assert_part(second, 0, 5, 0);
	assert_string_equal(first, "abcdefgh");

	/* A message that does not fit what is left releases the buffer, and waits for the next. */
	POST(fi_inject(origin->ep, "0123456", 7, to_target));
	assert_int_equal(await_completion(target).flags, FI_MULTI_RECV);
	post_multi(first, 11);
	assert_part(first, 0, 7, 0);
	assert_ok(fi_cancel(&target->ep->fid, first));
	assert_ptr_equal(await_error(target, FI_ECANCELED).op_context, first);
}

static void multi_receive_is_released_after_its_slowest_part(void **state)
{
	/* Longer than what a receiver on the node copies as it matches. */
	const size_t size = 4 * MIB;
	uint8_t *sent = memset(fixture_memory(size), 1, size), *buffer = fixture_memory(size + 100);

	POST(fi_send(origin->ep, sent, size, NULL, to_target, NULL));
	POST(fi_inject(origin->ep, sent, 100, to_target));
	let_it_arrive();
	post_multi(buffer, size + 100);
	assert_part(buffer, size, 100, 0);
	assert_part(buffer, 0, size, FI_MULTI_RECV);
	assert_all_bytes(buffer, size + 100, 1);
}

static void completion_levels_wait_for_what_they_name(void **state)
{
	struct iovec iov = {"x", 1};
	struct fi_msg message = {&iov, NULL, 1, to_target, NULL, 0};
	char byte;

	let_it_arrive();
	target->paused = true;
	POST(fi_sendmsg(origin->ep, &message, FI_INJECT_COMPLETE));
	await_completion(origin);
	POST(fi_sendmsg(origin->ep, &message, FI_DELIVERY_COMPLETE));
	POST(fi_sendmsg(origin->ep, &message, FI_MATCH_COMPLETE));
	assert_quiet(origin);

	target->paused = false;
	await_completion(origin);
	assert_quiet(origin);
	for (int i = 0; i < 3; i++)
		POST(fi_recv(target->ep, &byte, 1, NULL, ANY, NULL));
	await_completion(origin);
	await_completions(target, 3);
	assert_int_equal(byte, 'x');
}

static void selective_completion_reports_only_on_request(void **state)
{
	char bytes[2];
	struct iovec iov = {bytes, 1};
	struct fi_msg message = {&iov, NULL, 1, 0, &message, 0};
	uint64_t flags = FI_TRANSMIT | FI_COMPLETION;

	fixture_open_pair(&(struct node_options){.selective = true});
	POST(fi_recv(target->ep, bytes, 1, NULL, ANY, NULL));
	POST(fi_recvmsg(target->ep, &message, FI_COMPLETION));
	POST(fi_send(origin->ep, "a", 1, NULL, to_target, NULL));
	POST(fi_sendmsg(origin->ep, &message, FI_COMPLETION));
	assert_ptr_equal(await_completion(origin).op_context, &message);
	assert_ptr_equal(await_completion(target).op_context, &message);
	assert_true(fi_cntr_read(origin->sends) == 2 && fi_cntr_read(target->receives) == 2);

	POST(fi_write(origin->ep, bytes, 1, NULL, to_target, 0, 12345, bytes));
	await_error(origin, FI_EKEYREJECTED);
	assert_ok(fi_control(&origin->ep->fid, FI_SETOPSFLAG, &flags));
	POST(fi_send(origin->ep, "b", 1, NULL, to_target, bytes));
	assert_ptr_equal(await_completion(origin).op_context, bytes);
}

/* Sizes cross the eager limit and exhaust its credit, while receives come early and late. */
static void a_random_stream_keeps_its_order(void **state)
{
	enum {
		MESSAGES = 1500,
		SLOT = 100 * 1024
	};
	uint8_t *sent = fixture_memory(SLOT + MESSAGES),
		*received = fixture_memory((size_t)SLOT * MESSAGES);
	size_t sizes[MESSAGES], sends = 0, receives = 0;
	uint64_t seed = 20261225;

	fill_randomly(sent, SLOT + MESSAGES, seed);
	while (sends < MESSAGES || receives < MESSAGES) {
		bool sending = random_below(&seed, 2);

		for (uint64_t burst = random_below(&seed, 100); burst; burst--) {
			if (sending && sends < MESSAGES) {
				sizes[sends] =
					random_below(&seed, random_below(&seed, 2) ? SLOT : 300);
				POST(fi_send(origin->ep, sent + sends, sizes[sends], NULL,
					     to_target, NULL));
				sends++;
			} else if (!sending && receives < MESSAGES) {
				POST(fi_recv(target->ep, received + receives * SLOT, SLOT, NULL,
					     ANY, NULL));
				receives++;
			}
		}
		fixture_progress();
	}
	await_completions(target, MESSAGES);
	await_completions(origin, MESSAGES);
	for (size_t i = 0; i < MESSAGES; i++)
		assert_ok(memcmp(received + i * SLOT, sent + i, sizes[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(every_size_arrives_expected_or_not),
		fixture_test(every_call_form_sends),
		fixture_test(bad_calls_are_refused),
		fixture_test(tags_match_under_the_ignore_mask),
		fixture_test(receives_can_be_directed_and_name_their_source),
		fixture_test(a_short_buffer_truncates_with_an_error),
		fixture_test(peek_claim_and_discard),
		fixture_test(cancel_takes_back_one_receive),
		fixture_test(multi_receive_fills_and_releases),
		fixture_test(multi_receive_is_released_after_its_slowest_part),
		fixture_test(completion_levels_wait_for_what_they_name),
		bare_test(selective_completion_reports_only_on_request),
		fixture_test(a_random_stream_keeps_its_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
