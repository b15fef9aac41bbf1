/* Long vectors take a region from the NIC to the processor, and it goes back when they stop. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "fabtests/common/nic.h"
#include "fabtests/common/remote.h"

enum {
	LONG = 16 * 1024,
	/* Long enough for a handover, and short enough for a NIC to do alone. */
	MEDIUM = 300,
	SIZE = LONG * sizeof(uint64_t),
	/* Three times the longest that the processor keeps an idle region. */
	SETTLING = 150 * MILLISECOND,
};

/* verbs does not survive a fork, so these start before any test. */
static struct child other_target, stopped_origin, dead_origin, stray_origin;
static uint64_t ones[LONG], results[LONG];

struct region_name {
	struct endpoint_name endpoint;
	uint64_t key;
};

static _Noreturn void be_target(int socket)
{
	struct region_name name;

	open_nic_target();
	name = (struct region_name){node_name(target), node_register(target, fixture_memory(SIZE),
								     SIZE, REMOTE_ACCESS)};
	TELL(socket, name);
	for (;;)
		fixture_progress();
}

/* For each word that it is sent, it adds 1 to the region's first element and tells the outcome. */
static _Noreturn void be_origin(int socket)
{
	struct region_name name;
	int outcome;

	assert_true(socket_receive(socket, &name, sizeof(name), INT64_MAX));
	origin = node_open(&(struct node_options){.rails = nic_rail(0)});
	to_target = node_add_name(origin, &name.endpoint);
	while (socket_receive(socket, &outcome, sizeof(outcome), INT64_MAX)) {
		outcome = (int)-fi_fetch_atomic(origin->ep, ones, 1, NULL, results, NULL, to_target,
						0, name.key, FI_UINT64, FI_SUM, NULL);
		outcome = outcome ? outcome : await_outcome(origin);
		TELL(socket, outcome);
	}
	_exit(0);
}

static int await_addition(const struct child *child)
{
	int64_t start = clock_now();
	int outcome;

	while (!socket_receive(child->socket, &outcome, sizeof(outcome),
			       clock_now() + MILLISECOND)) {
		assert_in_time(start);
		fixture_progress();
	}
	return outcome;
}

static void order_addition(const struct child *child)
{
	int word = 0;

	TELL(child->socket, word);
}

/* The child then holds a lease, and the first element is 1. */
static uint64_t *lease_to(const struct child *child, uint64_t *key)
{
	uint64_t *words = fixture_memory(SIZE);
	struct region_name name = {node_name(target),
				   node_register(target, words, SIZE, REMOTE_ACCESS)};

	TELL(child->socket, name);
	order_addition(child);
	assert_int_equal(await_addition(child), 0);
	*key = name.key;
	return words;
}

/* Each element but the first holds `before`. */
static void add_vector(uint64_t key, size_t count, uint64_t before)
{
	memset(results, 0xff, sizeof(results));
	POST(fi_fetch_atomic(origin->ep, ones, count, NULL, results, NULL, to_target, 0, key,
			     FI_UINT64, FI_SUM, NULL));
	await_completion(origin);
	for (size_t i = 1; i < count; i++)
		assert_int_equal(results[i], before);
}

static void a_stopped_target_serves_lone_atomics_and_vectors_afterwards(void **state)
{
	struct region_name name;
	int word = 0;

	TELL(other_target.socket, word);
	HEAR(other_target.socket, name);
	origin = node_open(&(struct node_options){.rails = nic_rail(0), .stats = true});
	to_target = node_add_name(origin, &name.endpoint);
	add_vector(name.key, LONG, 0);
	fixture_progress_for(SETTLING);

	process_stop(other_target.pid);
	assert_int_equal(fetch_add(origin, to_target, 0, name.key, 5), 1);
	add_vector(name.key, MEDIUM, 1);
	assert_int_equal(fetch_add(origin, to_target, 0, name.key, 0), 7);
	kill(other_target.pid, SIGCONT);
	assert_in_range(stat_of(node_close_with_stats(origin), "atomics_nic_direct"), MEDIUM + 2,
			LONG);
	child_finish(&other_target, 0);
}

static void a_stopped_origin_keeps_the_nic_as_actor_and_loses_nothing(void **state)
{
	uint64_t key, *words = lease_to(&stopped_origin, &key);

	process_stop(stopped_origin.pid);
	order_addition(&stopped_origin);
	add_vector(key, MEDIUM, 0);
	open_nic_origin(ORIGIN_TCP);
	add_vector(key, MEDIUM, 1);
	kill(stopped_origin.pid, SIGCONT);
	assert_int_equal(await_addition(&stopped_origin), 0);
	assert_int_equal(words[0], 4);
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_cpu"), 0);
	child_finish(&stopped_origin, 0);
}

static void open_impatient_target(void)
{
	setenv("FI_RATCHET_TIMEOUT", "2", 1);
	open_nic_target();
	unsetenv("FI_RATCHET_TIMEOUT");
	open_nic_origin(ORIGIN_TCP);
}

/* The first vector finds that the child does not answer, and the second comes when it is lost. */
static void outlast_child(uint64_t key)
{
	add_vector(key, MEDIUM, 0);
	fixture_progress_for(3 * SECOND);
	add_vector(key, MEDIUM, 1);
}

static void a_dead_origin_is_not_waited_for(void **state)
{
	uint64_t key, *words;

	open_impatient_target();
	words = lease_to(&dead_origin, &key);
	child_finish(&dead_origin, 0);
	outlast_child(key);
	assert_int_equal(words[0], 3);
	assert_true(stat_of(node_close_with_stats(target), "atomics_cpu") >= MEDIUM);
}

static void the_key_of_an_origin_that_was_given_up_no_longer_works(void **state)
{
	uint64_t key, *words;

	open_impatient_target();
	words = lease_to(&stray_origin, &key);
	process_stop(stray_origin.pid);
	outlast_child(key);
	order_addition(&stray_origin);
	kill(stray_origin.pid, SIGCONT);
	assert_int_not_equal(await_addition(&stray_origin), 0);
	assert_int_equal(words[0], 3);
	child_finish(&stray_origin, 0);
}

static void every_kind_of_origin_gets_the_processor(void **state)
{
	for (enum origin_kind kind = 0; kind < ORIGIN_KINDS; kind++) {
		uint64_t *words = fixture_memory(SIZE), key;

		open_nic_target();
		open_nic_origin(kind);
		key = node_register(target, words, SIZE, REMOTE_ACCESS);
		for (uint64_t round = 0; round < 3; round++) {
			add_vector(key, LONG, round);
			assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 2 * round + 1);
		}
		assert_int_equal(words[LONG - 1], 3);
		assert_true(stat_of(node_close_with_stats(target), "atomics_cpu") > LONG);
		fixture_close(NULL);
	}
}

static void vectors_need_no_call_at_the_target_and_other_requests_do(void **state)
{
	uint64_t *words = fixture_memory(SIZE),
		 key = node_register(target, words, SIZE, REMOTE_ACCESS);

	target->paused = true;
	add_vector(key, LONG, 0);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 1);
	open_nic_origin(ORIGIN_TCP);
	POST(fi_send(origin->ep, ones, sizeof(*ones), NULL, to_target, NULL));
	await_completion(origin);
	add_vector(key, LONG, 1);

	POST(fi_write(origin->ep, ones, sizeof(*ones), NULL, to_target, 0, key, NULL));
	open_nic_origin(ORIGIN_TCP);
	POST(fi_atomic(origin->ep, ones, 1, NULL, to_target, 8, key, FI_UINT32, FI_SUM, NULL));
	fixture_progress_for(SETTLING);
	assert_int_equal(words[0], 3);
	assert_int_equal(words[1], 2);
	assert_true(stat_of(node_close_with_stats(target), "handovers") > 0);
}

/* A recall would put the vector's rest ahead of it, and that may need its caller's help. */
static void an_inject_does_not_queue_behind_a_vector(void **state)
{
	uint64_t key = node_register(target, fixture_memory(SIZE), SIZE, REMOTE_ACCESS);

	fetch_add(origin, to_target, 0, key, 0);
	POST(fi_atomic(origin->ep, ones, LONG, NULL, to_target, 0, key, FI_UINT64, FI_SUM, NULL));
	assert_int_equal(
		fi_inject_atomic(origin->ep, ones, 1, to_target, 0, key, FI_UINT64, FI_SUM),
		-FI_EAGAIN);
	await_completion(origin);
}

static void a_short_vector_does_not_pay(void **state)
{
	uint64_t key = node_register(target, fixture_memory(SIZE), SIZE, REMOTE_ACCESS);

	add_vector(key, 255, 0);
	open_nic_origin(ORIGIN_TCP);
	add_vector(key, 255, 1);
	assert_int_equal(stat_of(node_close_with_stats(target), "handovers"), 0);
}

/* A recall would not reach those who come by the other registration. */
static void memory_that_may_be_registered_twice_stays_with_the_nic(void **state)
{
	uint64_t *words = fixture_memory(SIZE),
		 key = node_register(target, words, SIZE, REMOTE_ACCESS);
	struct node *other =
		node_open(&(struct node_options){.rails = nic_rail(0), .domain = nic_domain(0)});

	open_nic_origin(ORIGIN_TCP);
	add_vector(key, MEDIUM, 0);
	node_register(other, words + LONG - 1, sizeof(*words), REMOTE_ACCESS);
	add_vector(key, MEDIUM, 1);
	node_close_last_region(other);
	add_vector(key, MEDIUM, 2);
	add_vector(node_register(target, fixture_shared_memory(SIZE), SIZE, REMOTE_ACCESS), MEDIUM,
		   0);
	node_open(&(struct node_options){.host_node = target, .domain = nic_domain(0)});
	add_vector(key, MEDIUM, 3);
	assert_int_equal(stat_of(node_close_with_stats(target), "atomics_cpu"), 2 * MEDIUM);
}

static void a_region_closes_in_either_custody(void **state)
{
	uint64_t *words = fixture_memory(SIZE);

	for (int passes = 0; passes < 64; passes += 1 + passes / 4) {
		uint64_t key = node_register(target, words, SIZE, REMOTE_ACCESS), last;

		fetch_add(origin, to_target, 0, key, 0);
		POST(fi_atomic(origin->ep, ones, LONG, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
		for (int i = 0; i < passes; i++)
			fixture_progress();
		node_close_last_region(target);
		last = words[LONG - 1];
		await_outcome(origin);
		assert_int_equal(words[LONG - 1], last);
	}
}

enum {
	DEPTH = 8,
	/* The lone atomics spread over so many elements. */
	WIDTH = 4,
	VECTORS = 150,
};

struct adder {
	struct node *node;
	fi_addr_t target;
	uint64_t key;
	uint64_t posted;
	uint64_t completed;
	bool has_failed;
	pthread_t thread;
};

static atomic_bool is_over;

static void *keep_adding(void *argument)
{
	struct adder *adder = argument;
	struct fi_cq_tagged_entry entry;

	while (!adder->has_failed &&
	       (!is_over || adder->completed < adder->posted || adder->posted % WIDTH)) {
		ssize_t ret;

		if (adder->posted - adder->completed < DEPTH && (!is_over || adder->posted % WIDTH))
			adder->posted += !fi_atomic(adder->node->ep, ones, 1, NULL, adder->target,
						    adder->posted % WIDTH * sizeof(*ones),
						    adder->key, FI_UINT64, FI_SUM, NULL);
		ret = fi_cq_read(adder->node->cq, &entry, 1);
		adder->completed += ret == 1;
		adder->has_failed = ret == -FI_EAVAIL;
		if (ret != 1)
			sched_yield();
	}
	return NULL;
}

/* Under a provider without the recall, this must fail. */
static void vectors_race_with_the_nics_additions(void **state)
{
	uint64_t *words = fixture_memory(SIZE),
		 key = node_register(target, words, SIZE, REMOTE_ACCESS), total = 0;
	struct adder adders[2];
	uint64_t vectors = 0;

	is_over = false;
	for (size_t i = 0; i < COUNT(adders); i++) {
		open_nic_origin(i ? ORIGIN_ON_NODE : ORIGIN_REMOTE);
		fetch_add(origin, to_target, 0, key, 0);
		origin->paused = true;
		adders[i] = (struct adder){.node = origin, .target = to_target, .key = key};
		assert_ok(pthread_create(&adders[i].thread, NULL, keep_adding, &adders[i]));
	}
	open_nic_origin(ORIGIN_TCP);
	for (int64_t end = clock_now() + 2 * SECOND; vectors < VECTORS || clock_now() < end;
	     vectors++) {
		POST(fi_atomic(origin->ep, ones, MEDIUM, NULL, to_target, 0, key, FI_UINT64, FI_SUM,
			       NULL));
		await_completion(origin);
	}
	is_over = true;
	for (size_t i = 0; i < COUNT(adders); i++) {
		while (pthread_tryjoin_np(adders[i].thread, NULL))
			fixture_progress();
		assert_false(adders[i].has_failed);
		assert_true(adders[i].posted > VECTORS / 10);
		total += adders[i].posted / WIDTH;
	}
	for (size_t i = 0; i < MEDIUM; i++)
		if (words[i] != vectors + (i < WIDTH ? total : 0))
			fail_msg("element %zu has lost updates", i);
	assert_true(stat_of(node_close_with_stats(target), "handovers") > 10);
}

static struct child start_origin(void)
{
	struct child child = process_start();

	if (!child.pid)
		be_origin(child.socket);
	return child;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_stopped_target_serves_lone_atomics_and_vectors_afterwards),
		nic_test(a_stopped_origin_keeps_the_nic_as_actor_and_loses_nothing),
		bare_test(a_dead_origin_is_not_waited_for),
		bare_test(the_key_of_an_origin_that_was_given_up_no_longer_works),
		bare_test(every_kind_of_origin_gets_the_processor),
		nic_test(vectors_need_no_call_at_the_target_and_other_requests_do),
		nic_test(an_inject_does_not_queue_behind_a_vector),
		nic_test(a_short_vector_does_not_pay),
		nic_test(memory_that_may_be_registered_twice_stays_with_the_nic),
		nic_test(a_region_closes_in_either_custody),
		nic_test(vectors_race_with_the_nics_additions),
	};
	int word;

	for (size_t i = 0; i < LONG; i++)
		ones[i] = 1;
	other_target = process_start();
	if (!other_target.pid &&
	    socket_receive(other_target.socket, &word, sizeof(word), INT64_MAX))
		be_target(other_target.socket);
	if (!other_target.pid)
		_exit(0);
	stopped_origin = start_origin();
	dead_origin = start_origin();
	stray_origin = start_origin();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
