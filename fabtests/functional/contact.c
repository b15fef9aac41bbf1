/* First contact through outages, pauses and restarts. Each test chooses its own rail. */
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	/* Longer than a connection may stay silent before it is taken for an unidentified one. */
	PAUSE_SECONDS = 6,
	CALLERS = 6,
};

static const uint64_t one = 1;

static void set_loopback(bool is_up)
{
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = is_up ? IFF_UP : 0};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	assert_ok(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
}

static int use_tcp(void **state)
{
	unsetenv("FI_RATCHET_TIMEOUT");
	return setenv("FI_RATCHET_RAILS", "tcp:lo", 1);
}

static void post_sum(fi_addr_t peer, uint64_t key)
{
	POST(fi_atomic(origin->ep, &one, 1, NULL, peer, 0, key, FI_UINT64, FI_SUM, NULL));
}

/* The runner gives this program a network namespace, so the loopback is its alone. */
static void require_own_network(void)
{
	if (!getenv("RATCHET_OWN_NETWORK"))
		skip();
}

static void an_outage_at_first_contact_is_outlived(void **state)
{
	uint64_t *word = fixture_memory(8);

	require_own_network();
	fixture_open_pair(NULL);
	set_loopback(false);
	post_sum(to_target, node_register(target, word, 8, REMOTE_ACCESS));
	fixture_progress_for(SECOND);
	assert_quiet(origin);
	set_loopback(true);
	await_completion(origin);
	assert_int_equal(*word, 1);
}

static void an_outage_that_lasts_ends_at_the_timeout(void **state)
{
	require_own_network();
	setenv("FI_RATCHET_TIMEOUT", "1", 1);
	fixture_open_pair(NULL);
	set_loopback(false);
	post_sum(to_target, 1);
	await_error(origin, FI_ETIMEDOUT);
	set_loopback(true);
}

/* The idle target has not noticed that the first session is over. */
static void the_first_retry_after_a_long_outage_succeeds(void **state)
{
	uint64_t key;

	require_own_network();
	setenv("FI_RATCHET_TIMEOUT", "2", 1);
	fixture_open_pair(NULL);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	fetch_add(origin, to_target, 0, key, 1);
	fixture_progress_for(SECOND);
	set_loopback(false);
	post_sum(to_target, key);
	await_error(origin, FI_ETIMEDOUT);
	set_loopback(true);
	assert_ok(fi_av_remove(origin->av, &to_target, 1, 0));
	assert_in_range(fetch_add(origin, node_add(origin, target), 0, key, 1), 1, 2);
}

static void a_service_may_start_after_its_client(void **state)
{
	char byte = 0;

	origin = node_open(NULL);
	assert_int_equal(fi_av_insertsvc(origin->av, "127.0.0.1", "27621", &to_target, 0, NULL), 1);
	POST(fi_send(origin->ep, "c", 1, NULL, to_target, NULL));
	fixture_progress_for(300 * MILLISECOND);
	target = node_open(&(struct node_options){.host = "127.0.0.1", .service = "27621"});
	POST(fi_recv(target->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, NULL));
	await_completion(target);
	await_completion(origin);
	assert_int_equal(byte, 'c');
}

/* Its first life's request still waits for the target's next call. */
static void a_client_restarts_at_its_service_while_the_target_computes(void **state)
{
	const struct node_options place = {.host = "127.0.0.1", .service = "27622"};
	uint64_t key;

	target = node_open(NULL);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	origin = node_open(&place);
	to_target = node_add(origin, target);
	fetch_add(origin, to_target, 0, key, 1);
	target->paused = true;
	post_sum(to_target, key);
	node_close_endpoint(origin);

	origin = node_open(&place);
	to_target = node_add(origin, target);
	post_sum(to_target, key);
	fixture_progress_for(500 * MILLISECOND);
	assert_quiet(origin);
	target->paused = false;
	await_completion(origin);
	assert_int_equal(fetch_add(origin, to_target, 0, key, 0), 3);
}

static _Noreturn void call(const struct remote *peer, const char *rails, bool stops)
{
	origin = node_open(&(struct node_options){.rails = rails});
	post_sum(node_add_name(origin, &peer->name), peer->key);
	if (stops)
		raise(SIGSTOP);
	await_completion(origin);
	_exit(0);
}

static void either_side_may_pause_at_first_contact(void **state)
{
	struct child callers[2 * CALLERS];
	struct remote running, stopped;

	setenv("FI_RATCHET_RAILS", "local,tcp:lo", 1);
	running = remote_start(8);
	stopped = remote_start(8);
	process_stop(stopped.child.pid);
	for (size_t i = 0; i < COUNT(callers); i++) {
		callers[i] = process_start();
		if (!callers[i].pid)
			call(i < CALLERS ? &running : &stopped, i % 3 ? "tcp:lo" : "local",
			     i < CALLERS);
	}
	for (size_t i = 0; i < CALLERS; i++)
		assert_ok(waitid(P_PID, (id_t)callers[i].pid, &(siginfo_t){0}, WSTOPPED));
	sleep(PAUSE_SECONDS);
	assert_ok(kill(stopped.child.pid, SIGCONT));
	for (size_t i = 0; i < COUNT(callers); i++) {
		assert_ok(kill(callers[i].pid, SIGCONT));
		assert_ok(child_finish(&callers[i], PATIENCE));
	}
	origin = node_open(NULL);
	assert_int_equal(fetch_add(origin, node_add_name(origin, &running.name), 0, running.key, 0),
			 CALLERS);
	assert_int_equal(fetch_add(origin, node_add_name(origin, &stopped.name), 0, stopped.key, 0),
			 CALLERS);
	child_finish(&running.child, 0);
	child_finish(&stopped.child, 0);
}

#define tcp_test(function) cmocka_unit_test_setup_teardown(function, use_tcp, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		tcp_test(either_side_may_pause_at_first_contact),
		tcp_test(a_service_may_start_after_its_client),
		tcp_test(a_client_restarts_at_its_service_while_the_target_computes),
		tcp_test(an_outage_at_first_contact_is_outlived),
		tcp_test(an_outage_that_lasts_ends_at_the_timeout),
		tcp_test(the_first_retry_after_a_long_outage_succeeds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
