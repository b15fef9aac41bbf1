/* Bad requests, closed things and stopped processes, on the NIC route. */
#include <signal.h>
#include <unistd.h>

#include "fabtests/common/nic.h"
#include "fabtests/common/remote.h"

static const uint64_t ones[1024] = {1, 1};

static _Noreturn void serve(int socket, uint64_t *word)
{
	struct endpoint_name name;
	uint64_t key;

	open_nic_target();
	key = node_register(target, word, sizeof(*word), REMOTE_ACCESS);
	name = node_name(target);
	socket_send(socket, &name, sizeof(name));
	socket_send(socket, &key, sizeof(key));
	for (;;)
		pause();
}

static void post_sum(size_t count, uint64_t address, uint64_t key)
{
	POST(fi_atomic(origin->ep, ones, count, NULL, to_target, address, key, FI_UINT64, FI_SUM,
		       NULL));
}

/* The target is stopped, and its word is 100. */
static void assert_a_fence_keeps_the_nic_behind_a_message(pid_t pid, const uint64_t *word,
							  uint64_t key)
{
	struct fi_msg fence = {.addr = to_target};

	POST(fi_inject(origin->ep, "x", 1, to_target));
	POST(fi_sendmsg(origin->ep, &fence, FI_FENCE));
	await_completion(origin);
	post_sum(1, 0, key);
	fixture_progress_for(SECOND / 10);
	assert_int_equal(*word, 100);
	kill(pid, SIGCONT);
	await_completion(origin);

	/* The messages have arrived, so the target is no longer needed. */
	process_stop(pid);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 101);
}

/* It comes first, since verbs does not survive a fork. The target never makes a call. */
static void atomics_complete_while_the_target_is_stopped(void **state)
{
	uint64_t *word = fixture_shared_memory(8), key, largest = 100, fetched;
	struct child child = child_start();
	struct endpoint_name name;

	if (!child.pid)
		serve(child.socket, word);
	origin = node_open(&(struct node_options){.rails = nic_rail(0)});
	assert_true(socket_receive(child.socket, &name, sizeof(name), clock_now() + PATIENCE));
	assert_true(socket_receive(child.socket, &key, sizeof(key), clock_now() + PATIENCE));
	to_target = node_add_name(origin, &name);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 5), 0);

	process_stop(child.pid);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 2), 5);
	POST(fi_fetch_atomic(origin->ep, &largest, 1, NULL, &fetched, NULL, to_target, 0, key,
			     FI_INT64, FI_MAX, NULL));
	await_completion(origin);
	assert_int_equal(fetched, 7);
	assert_int_equal(*word, 100);
	assert_a_fence_keeps_the_nic_behind_a_message(child.pid, word, key);
	child_finish(&child, 0);
}

/* Awaits one error and so many successes, in any order. Returns the error's context. */
static void *await_error_among(size_t successes, int error)
{
	struct fi_cq_tagged_entry entry;
	int64_t start = clock_now();
	void *context;
	ssize_t ret;

	while ((ret = fi_cq_read(origin->cq, &entry, 1)) != -FI_EAVAIL) {
		if (ret == 1)
			assert_true(successes--);
		assert_in_time(start);
		fixture_progress();
	}
	context = await_error(origin, error).op_context;
	await_completions(origin, successes);
	return context;
}

static void assert_bad_requests_fail_alone(void)
{
	uint64_t *words = fixture_memory(32), key = node_register(target, words, 16, REMOTE_ACCESS);
	uint64_t read_only = node_register(target, words + 2, 8, FI_REMOTE_READ);
	const struct {
		size_t count;
		uint64_t address, key;
		int error;
	} cases[] = {
		{1, 0, key + 1000, FI_EKEYREJECTED},
		{1, 16, key, FI_EFAULT},
		{2, 8, key, FI_EFAULT},
		{1, UINT64_MAX - 7, key, FI_EFAULT},
		{1, 0, read_only, FI_EACCES},
		{1, 4, key, FI_EINVAL},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		post_sum(1, 0, key);
		POST(fi_atomic(origin->ep, ones, cases[i].count, NULL, to_target, cases[i].address,
			       cases[i].key, FI_UINT64, FI_SUM, words));
		post_sum(1, 0, key);
		await_completion(origin);
		/* The NIC's completion may overtake the refusal, which comes in a frame. */
		assert_ptr_equal(await_error_among(1, cases[i].error), words);
	}
	assert_int_equal(words[0], 2 * COUNT(cases));
	assert_all_bytes(words + 1, 24, 0);
}

static void a_bad_request_fails_alone_and_the_nic_goes_on(void **state)
{
	assert_bad_requests_fail_alone();
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), 12);
	open_nic_origin(ORIGIN_TCP);
	assert_bad_requests_fail_alone();
}

static void regions_with_one_right_keep_to_it(void **state)
{
	uint64_t *word = fixture_memory(8), *constant = fixture_memory(8), fetched = 0;
	uint64_t write_only = node_register(target, word, 8, FI_REMOTE_WRITE), read_only;

	post_sum(1, 0, write_only);
	await_completion(origin);
	assert_int_equal(*word, 1);
	POST(fi_fetch_atomic(origin->ep, ones, 1, NULL, &fetched, NULL, to_target, 0, write_only,
			     FI_UINT64, FI_SUM, NULL));
	await_error(origin, FI_EACCES);

	*constant = 77;
	read_only = node_register(target, constant, 8, FI_REMOTE_READ);
	POST(fi_fetch_atomic(origin->ep, NULL, 1, NULL, &fetched, NULL, to_target, 0, read_only,
			     FI_UINT64, FI_ATOMIC_READ, NULL));
	await_completion(origin);
	assert_int_equal(fetched, 77);
	/* A NIC would write the value back. */
	assert_int_equal(stat_of(node_close_with_stats(target), "nic_steps"), 1);
}

static void a_key_that_is_used_again_means_the_new_region(void **state)
{
	uint64_t *words = fixture_memory(160), key = 0;

	for (uint64_t i = 0; i < 20; i++) {
		words[i] = 100 * i;
		key = node_register(target, &words[i], 8, REMOTE_ACCESS);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 100 * i);
		node_close_last_region(target);
	}
	post_sum(1, 0, key);
	await_error(origin, FI_EKEYREJECTED);
	assert_int_equal(words[19], 1901);
	assert_int_equal(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), 20);
}

/* Returns how many succeeded. */
static size_t await_any(size_t count)
{
	size_t successes = 0;

	for (int64_t start = clock_now(); count--; assert_in_time(start)) {
		successes += !await_outcome(origin);
		fixture_progress();
	}
	return successes;
}

static uint64_t *start_long_sums(enum origin_kind kind, size_t count, uint64_t *key)
{
	uint64_t *words = fixture_memory(sizeof(ones));

	open_nic_origin(kind);
	*key = node_register(target, words, sizeof(ones), REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, *key, 0);
	for (size_t i = 0; i < count; i++)
		post_sum(COUNT(ones), 0, *key);
	for (int64_t start = clock_now(); !fixture_peek(words); fixture_progress())
		assert_in_time(start);
	return words;
}

static void nothing_changes_after_a_region_closes(void **state)
{
	static const enum origin_kind kinds[] = {ORIGIN_REMOTE, ORIGIN_TCP, ORIGIN_SELF};

	for (size_t i = 0; i < COUNT(kinds); i++) {
		uint64_t key, *words = start_long_sums(kinds[i], 4, &key), applied;

		node_close_last_region(target);
		applied = words[0];
		memset(words, 0, sizeof(ones));
		assert_true(await_any(4) <= applied);
		assert_all_bytes(words, sizeof(ones), 0);

		key = node_register(target, words, sizeof(ones), REMOTE_ACCESS);
		assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
	}
}

static void closing_the_target_ends_what_is_in_flight(void **state)
{
	uint64_t key, *words = start_long_sums(ORIGIN_REMOTE, 20, &key);

	node_close_with_stats(target);
	assert_true(await_any(20) <= words[0]);
	assert_unreachable(origin, to_target);
}

static void closing_the_origin_finishes_what_it_injected(void **state)
{
	uint64_t *word = fixture_memory(8), key = node_register(target, word, 8, REMOTE_ACCESS);

	for (int i = 0; i < 50; i++)
		POST(fi_inject_atomic(origin->ep, ones, 1, to_target, 0, key, FI_UINT64, FI_SUM));
	node_close_with_stats(origin);
	assert_int_equal(*word, 50);
}

static void await_without_calls(const uint64_t *word, uint64_t value)
{
	for (int64_t start = clock_now(); __atomic_load_n(word, __ATOMIC_ACQUIRE) != value;
	     fixture_progress())
		assert_in_time(start);
}

static void put_and_flag(uint64_t key)
{
	assert_ok(fi_inject_write(origin->ep, ones, 8, to_target, 8, key));
	assert_ok(fi_inject_atomic(origin->ep, ones, 1, to_target, 0, key, FI_UINT64, FI_SUM));
}

/* First on first contact, and then behind a fetch and a message that the origin has not read. */
static void injects_leave_while_the_origin_computes(void **state)
{
	uint64_t *words = fixture_memory(24), key = node_register(target, words, 24, REMOTE_ACCESS),
		 fetched;

	origin->paused = true;
	put_and_flag(key);
	await_without_calls(words, 1);
	assert_int_equal(words[1], 1);

	POST(fi_inject(target->ep, ones, 8, node_add(target, origin)));
	assert_ok(fi_fetch_atomic(origin->ep, ones, 1, NULL, &fetched, NULL, to_target, 16, key,
				  FI_UINT64, FI_SUM, NULL));
	put_and_flag(key);
	await_without_calls(words, 2);
	await_completion(origin);
}

static void a_flag_behind_a_put_outlives_its_origin(void **state)
{
	uint64_t *words = fixture_memory(16), key = node_register(target, words, 16, REMOTE_ACCESS);

	put_and_flag(key);
	node_close_with_stats(origin);
	await_without_calls(words, 1);
	assert_int_equal(words[1], 1);
}

static void memory_that_the_nic_cannot_have_is_refused_with_its_cause(void **state)
{
	struct fid_mr *mr;
	struct fid_ep *ep;

	capture_begin();
	assert_int_not_equal(
		fi_mr_reg(target->domain, NULL, PTRDIFF_MAX, REMOTE_ACCESS, 0, 1, 0, &mr, NULL), 0);
	assert_non_null(strstr(capture_end(), "the NIC cannot register"));

	node_close_with_stats(target);
	/* Another size, since a message that repeats the last is not printed. */
	node_register(target, NULL, PTRDIFF_MAX / 2, REMOTE_ACCESS);
	capture_begin();
	assert_int_not_equal(fi_endpoint(target->domain, target->info, &ep, NULL), 0);
	assert_non_null(strstr(capture_end(), "the NIC cannot register"));
}

static void origins_that_pause_for_longer_than_the_timeout_go_on(void **state)
{
	struct node *origins[ORIGIN_KINDS];
	uint64_t key;

	setenv("FI_RATCHET_TIMEOUT", "2", 1);
	open_nic_target();
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	for (uint64_t kind = 0; kind < ORIGIN_KINDS; kind++) {
		open_nic_origin(kind);
		origins[kind] = origin;
		assert_int_equal(fetch_add(origin, 0, 0, key, 1), kind);
	}
	unsetenv("FI_RATCHET_TIMEOUT");
	fixture_progress_for(5 * SECOND / 2);
	for (uint64_t kind = 0; kind < ORIGIN_KINDS; kind++)
		assert_int_equal(fetch_add(origins[kind], 0, 0, key, 1), ORIGIN_KINDS + kind);
}

static void an_unauthenticated_client_does_not_reach_the_nic(void **state)
{
	struct node *client;

	nic_fixture_open(state);
	/* A connectionless rail gives an unauthenticated client no answer. */
	setenv("FI_RATCHET_TIMEOUT", "1", 1);
	client = node_open(&(struct node_options){.rails = nic_rail(0), .auth_key = "other"});
	unsetenv("FI_RATCHET_TIMEOUT");
	assert_unreachable(client, node_add(client, target));
	assert_int_equal(fetch_add(origin, to_target, 0,
				   node_register(target, fixture_memory(8), 8, REMOTE_ACCESS), 1),
			 0);
}

static void an_open_domain_in_the_hints_keeps_its_name(void **state)
{
	struct fi_info *hints = fixture_hints(), *info;

	hints->domain_attr->domain = target->domain;
	assert_ok(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	assert_string_equal(info->domain_attr->name, nic_domain(0));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void a_frame_that_vanishes_ends_in_an_error(void **state)
{
	struct fi_cq_tagged_entry entry;
	char *memory = fixture_memory(8);
	uint64_t key;

	/* Only the mock can lose one. */
	if (strncmp(nic_rail(0), "mocknic", strlen("mocknic")) != 0)
		skip();
	setenv("FI_RATCHET_TIMEOUT", "1", 1);
	fixture_open_pair(&(struct node_options){.rails = nic_rail(0)});
	unsetenv("FI_RATCHET_TIMEOUT");
	key = node_register(target, memory, 8, REMOTE_ACCESS);

	/* First contact is over tcp, which carries the writes until the mock's link is up. */
	for (int64_t start = clock_now(); !fi_cntr_readerr(origin->writes); assert_in_time(start)) {
		uint64_t written = fi_cntr_read(origin->writes);

		memset(memory, 0, 8);
		POST(fi_write(origin->ep, "lose me!", 8, NULL, to_target, 0, key, NULL));
		while (fi_cq_read(origin->cq, &entry, 1) == -FI_EAGAIN) {
			assert_in_time(start);
			fixture_progress();
		}
		assert_int_equal(*memory == 'l', fi_cntr_read(origin->writes) - written);
	}
	await_error(origin, FI_ECONNRESET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(atomics_complete_while_the_target_is_stopped),
		nic_test(a_bad_request_fails_alone_and_the_nic_goes_on),
		nic_test(regions_with_one_right_keep_to_it),
		nic_test(a_key_that_is_used_again_means_the_new_region),
		nic_test(nothing_changes_after_a_region_closes),
		nic_test(closing_the_target_ends_what_is_in_flight),
		nic_test(closing_the_origin_finishes_what_it_injected),
		nic_test(injects_leave_while_the_origin_computes),
		nic_test(a_flag_behind_a_put_outlives_its_origin),
		nic_test(memory_that_the_nic_cannot_have_is_refused_with_its_cause),
		nic_test(an_open_domain_in_the_hints_keeps_its_name),
		bare_test(a_frame_that_vanishes_ends_in_an_error),
		bare_test(origins_that_pause_for_longer_than_the_timeout_go_on),
		bare_test(an_unauthenticated_client_does_not_reach_the_nic),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
