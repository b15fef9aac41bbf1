/* Peers that are killed, cut off or merely busy. A stopped process is as silent as a cut cable. */
#include <unistd.h>

#include "fabtests/common/remote.h"

#define TIMEOUT SECOND
#define TIMEOUT_SETTING " 1.0 S"

static const uint64_t one = 1;

static bool is_on_network(void)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return rails && !strstr(rails, "local");
}

static int set_timeout(void **state)
{
	return setenv("FI_RATCHET_TIMEOUT", TIMEOUT_SETTING, 1);
}

static void assert_others_work(void)
{
	uint64_t key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);

	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), 0);
}

static void a_killed_target_fails_its_operations_and_no_others(void **state)
{
	enum {
		OPERATIONS = 40
	};
	struct remote victim = remote_start(8 * MIB);
	uint8_t *buffer = fixture_memory(8 * MIB);
	fi_addr_t to_victim;

	fixture_open_pair(NULL);
	to_victim = node_add_name(origin, &victim.name);
	fetch_add(origin, to_victim, 0, victim.key, 1);

	/* Or it might serve some of them before it dies. */
	process_stop(victim.child.pid);
	POST(fi_send(origin->ep, buffer, MIB, NULL, to_victim, NULL));
	for (int i = 1; i < OPERATIONS; i++)
		POST(i % 2 ? fi_write(origin->ep, buffer, 8 * MIB, NULL, to_victim, 0, victim.key,
				      NULL)
			   : fi_read(origin->ep, buffer, 8, NULL, to_victim, 0, victim.key, NULL));
	child_finish(&victim.child, 0);

	/* The rail reports it, so it is no timeout. */
	for (int i = 0; i < OPERATIONS; i++)
		await_error(origin, FI_ECONNRESET);
	assert_unreachable(origin, to_victim);
	assert_others_work();
}

static void a_target_killed_in_mid_stream_fails_what_is_left(void **state)
{
	enum {
		WRITES = 200
	};
	struct remote victim = remote_start(8 * MIB);
	uint8_t *buffer = fixture_memory(8 * MIB);
	size_t succeeded = 1, failed = 0;
	fi_addr_t to_victim;

	fixture_open_pair(NULL);
	to_victim = node_add_name(origin, &victim.name);
	for (int i = 0; i < WRITES; i++)
		POST(fi_write(origin->ep, buffer, 8 * MIB, NULL, to_victim, 0, victim.key, NULL));
	/* It is never received, so at least this one fails. */
	POST(fi_send(origin->ep, buffer, MIB, NULL, to_victim, NULL));
	await_completion(origin);
	child_finish(&victim.child, 0);

	while (succeeded + failed < WRITES + 1) {
		int error = await_outcome(origin);

		if (error) {
			assert_int_equal(error, FI_ECONNRESET);
			failed++;
		} else if (failed) {
			give_up("a write succeeded after %zu had failed", failed);
		} else {
			succeeded++;
		}
	}
	assert_int_not_equal(failed, 0);
	assert_quiet(origin);
	assert_int_equal(fi_cntr_read(origin->writes), succeeded);
	assert_int_equal(fi_cntr_readerr(origin->writes), WRITES - succeeded);
	assert_unreachable(origin, to_victim);
	assert_others_work();
}

/* The child has a copy of every descriptor, and lives until the test has closed its socket. */
static void leave_a_child(int parent)
{
	if (!fork())
		_exit(socket_receive(parent, &parent, sizeof(parent), clock_now() + 2 * PATIENCE));
}

static void kill_but_not_its_child(const struct child *victim)
{
	assert_ok(kill(victim->pid, SIGKILL));
	assert_true(child_await(victim, PATIENCE, NULL));
}

static _Noreturn void say_hello_and_fork(int parent)
{
	struct node *node = node_open(NULL);
	struct endpoint_name name = node_name(node);

	TELL(parent, name);
	POST(fi_recv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	await_completion(node);
	leave_a_child(parent);
	TELL(parent, name);
	for (;;)
		pause();
}

static void a_killed_peer_is_lost_although_its_child_lives(void **state)
{
	struct child victim = child_start();
	struct endpoint_name name;

	if (!victim.pid)
		say_hello_and_fork(victim.socket);
	HEAR(victim.socket, name);
	origin = node_open(NULL);
	to_target = node_add_name(origin, &name);
	POST(fi_inject(origin->ep, NULL, 0, to_target));
	HEAR(victim.socket, name);
	kill_but_not_its_child(&victim);
	assert_unreachable(origin, to_target);
	child_finish(&victim, 0);
}

/* Wide elements in shared memory are summed under the node's lock, so it mostly holds that. */
static _Noreturn void sum_for_ever(int parent, long double *sums, size_t count, bool to_self)
{
	struct node *node = node_open(NULL);
	long double *addends = fixture_memory(count * sizeof(*addends));
	struct endpoint_name name = node_name(node);
	uint64_t key = node_register(node, sums, count * sizeof(*sums), REMOTE_ACCESS);
	fi_addr_t peer;

	if (!to_self && !(socket_receive(parent, &name, sizeof(name), NO_DEADLINE) &&
			  socket_receive(parent, &key, sizeof(key), NO_DEADLINE)))
		exit(1);
	peer = node_add_name(node, &name);
	leave_a_child(parent);
	for (size_t i = 0; i < count; i++)
		addends[i] = 1;
	for (bool is_first = true;; is_first = false) {
		POST(fi_atomic(node->ep, addends, count, NULL, peer, 0, key, FI_LONG_DOUBLE, FI_SUM,
			       NULL));
		await_completion(node);
		if (is_first)
			TELL(parent, is_first);
	}
}

static void kill_while_summing(bool to_self)
{
	enum {
		ELEMENTS = 256 * 1024
	};
	long double *sums = fixture_shared_memory(ELEMENTS * sizeof(*sums)), before, fetched,
		    addend = 1;
	struct child victim = child_start();
	struct endpoint_name name;
	uint64_t key;

	if (!victim.pid)
		sum_for_ever(victim.socket, sums, ELEMENTS, to_self);
	fixture_open_pair(NULL);
	key = node_register(target, sums, ELEMENTS * sizeof(*sums), REMOTE_ACCESS);
	name = node_name(target);
	TELL(victim.socket, name);
	TELL(victim.socket, key);
	for (int64_t start = clock_now(); !socket_is_readable(victim.socket, 0); fixture_progress())
		assert_in_time(start);
	fixture_progress_for(5 * MILLISECOND);
	kill_but_not_its_child(&victim);
	fixture_progress_for(50 * MILLISECOND);

	/* The last sum may have got part of the way, and no element has had it twice. */
	for (size_t i = 1; i < ELEMENTS && !to_self; i++)
		assert_true(sums[i] <= sums[i - 1] && sums[i] >= sums[0] - 1);
	for (size_t i = 0; i < 4096 / sizeof(*sums); i++) {
		before = sums[i];
		POST(fi_fetch_atomic(origin->ep, &addend, 1, NULL, &fetched, NULL, to_target,
				     i * sizeof(*sums), key, FI_LONG_DOUBLE, FI_SUM, NULL));
		await_completion(origin);
		assert_true(fetched == before && sums[i] == before + 1);
	}
	child_finish(&victim, 0);
	fixture_close(NULL);
}

static void a_killed_origin_harms_no_one(void **state)
{
	kill_while_summing(false);
}

static void a_process_killed_under_the_nodes_lock_blocks_no_one(void **state)
{
	for (int round = 0; round < 4; round++)
		kill_while_summing(true);
}

static void a_peer_that_computes_for_three_timeouts_is_not_lost(void **state)
{
	uint8_t *large = fixture_memory(16 * MIB);
	uint64_t *word = fixture_memory(16 * MIB), key, fetched;

	fixture_open_pair(NULL);
	key = node_register(target, word, 16 * MIB, REMOTE_ACCESS);
	/* Before first contact, and then after it, behind a write that fills the window. */
	for (uint64_t round = 0; round < 2; round++) {
		target->paused = true;
		if (round)
			POST(fi_write(origin->ep, large, 15 * MIB, NULL, to_target, MIB, key,
				      NULL));
		POST(fi_fetch_atomic(origin->ep, &one, 1, NULL, &fetched, NULL, to_target, 0, key,
				     FI_UINT64, FI_SUM, NULL));
		/* The second time, neither side makes a call. */
		origin->paused = round;
		for (int64_t end = clock_now() + 3 * TIMEOUT; clock_now() < end; usleep(100))
			fixture_progress();
		assert_int_equal(*word, round);
		target->paused = origin->paused = false;
		await_completions(origin, 1 + round);
		assert_int_equal(fetched, round);
	}
}

static size_t fill_queue(fi_addr_t peer, uint64_t key)
{
	size_t count = 0;
	ssize_t ret;

	while (!(ret = fi_atomic(origin->ep, &one, 1, NULL, peer, 0, key, FI_UINT64, FI_SUM, NULL)))
		count++;
	assert_int_equal(ret, -FI_EAGAIN);
	return count;
}

static void assert_times_out(bool has_met)
{
	struct remote victim = remote_start(8);
	fi_addr_t to_victim;
	size_t count;

	fixture_open_pair(&(struct node_options){.transmit_depth = 64});
	to_victim = node_add_name(origin, &victim.name);
	if (has_met)
		fetch_add(origin, to_victim, 0, victim.key, 1);
	process_stop(victim.child.pid);
	count = fill_queue(to_victim, victim.key);
	assert_int_equal(count, 64);
	assert_others_work();

	/* The progress thread notices by itself, and wakes a reader that sleeps. */
	assert_int_equal(fi_cntr_wait(origin->writes, 1, PATIENCE / MILLISECOND), -FI_EAVAIL);
	while (count--)
		await_error(origin, FI_ETIMEDOUT);
	assert_int_equal(fi_inject(origin->ep, "x", 1, to_victim), -FI_ETIMEDOUT);
	assert_others_work();
	child_finish(&victim.child, 0);
}

static void a_silent_peer_times_out_and_holds_up_no_other(void **state)
{
	assert_times_out(true);
}

static void so_does_one_that_never_answers_the_first_contact(void **state)
{
	assert_times_out(false);
}

/* On the local rail a peer cannot be cut off, so it never times out there. */
static void a_stopped_peer_is_awaited_if_there_is_no_timeout(void **state)
{
	struct remote peer;
	size_t count;

	if (is_on_network())
		setenv("FI_RATCHET_TIMEOUT", "0", 1);
	peer = remote_start(8);
	origin = node_open(NULL);
	to_target = node_add_name(origin, &peer.name);
	fetch_add(origin, to_target, 0, peer.key, 0);
	process_stop(peer.child.pid);
	count = fill_queue(to_target, peer.key);
	usleep(3 * TIMEOUT / 2 / MICROSECOND);
	assert_quiet(origin);
	assert_ok(kill(peer.child.pid, SIGCONT));
	await_completions(origin, count);
	assert_int_equal(fetch_add(origin, to_target, 0, peer.key, 0), count);
	child_finish(&peer.child, 0);
}

static _Noreturn void add_when_told(int parent, const struct remote *peer)
{
	fi_addr_t address;
	char order;

	origin = node_open(NULL);
	address = node_add_name(origin, &peer->name);
	fetch_add(origin, address, 0, peer->key, 1);
	TELL(parent, address);
	socket_receive(parent, &order, 1, NO_DEADLINE);
	POST(fi_atomic(origin->ep, &one, 1, NULL, address, 0, peer->key, FI_UINT64, FI_SUM, NULL));
	TELL(parent, address);
	await_completion(origin);
	TELL(parent, address);
	_exit(0);
}

/* As a batch system does to a whole job. */
static void a_suspended_job_goes_on(void **state)
{
	struct remote peer = remote_start(8);
	struct child adder = child_start();
	fi_addr_t address;

	if (!adder.pid)
		add_when_told(adder.socket, &peer);
	HEAR(adder.socket, address);
	process_stop(peer.child.pid);
	socket_send(adder.socket, "", 1);
	HEAR(adder.socket, address);
	process_stop(adder.pid);
	usleep(3 * TIMEOUT / 2 / MICROSECOND);
	assert_ok(kill(adder.pid, SIGCONT));
	usleep(50 * 1000);
	assert_ok(kill(peer.child.pid, SIGCONT));
	HEAR(adder.socket, address);
	child_finish(&adder, 0);
	child_finish(&peer.child, 0);
}

#define timed_test(function) cmocka_unit_test_setup_teardown(function, set_timeout, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_killed_target_fails_its_operations_and_no_others),
		bare_test(a_target_killed_in_mid_stream_fails_what_is_left),
		bare_test(a_killed_origin_harms_no_one),
		bare_test(a_process_killed_under_the_nodes_lock_blocks_no_one),
		timed_test(a_peer_that_computes_for_three_timeouts_is_not_lost),
		timed_test(a_killed_peer_is_lost_although_its_child_lives),
		timed_test(a_stopped_peer_is_awaited_if_there_is_no_timeout),
		timed_test(a_suspended_job_goes_on),
	};
	const struct CMUnitTest on_network[] = {
		timed_test(a_silent_peer_times_out_and_holds_up_no_other),
		timed_test(so_does_one_that_never_answers_the_first_contact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) +
	       (is_on_network() ? cmocka_run_group_tests(on_network, NULL, NULL) : 0);
}
