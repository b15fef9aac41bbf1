/* The log, the statistics and errors name what happened, and not something like it. */
#include <unistd.h>

#include "fabtests/common/remote.h"

#define TWO_RAILS "tcp:lo,tcp:ratchet0"

/* Returns what the origin has logged by the time that it knows its peer to be gone. */
static const char *log_of_a_departure(const char *rails, bool is_killed)
{
	struct child child = process_start();
	struct remote peer = {0};
	fi_addr_t address;

	if (!child.pid) {
		target = node_open(
			&(struct node_options){.rails = rails, .progress = FI_PROGRESS_AUTO});
		peer.name = node_name(target);
		peer.key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
		TELL(child.socket, peer);
		if (is_killed)
			pause();
		HEAR(child.socket, is_killed);
		fixture_close(NULL);
		_exit(0);
	}
	HEAR(child.socket, peer);
	origin = node_open(&(struct node_options){.rails = rails, .stats = true});
	address = node_add_name(origin, &peer.name);
	fetch_add(origin, address, 0, peer.key, 1);
	/* Further links follow the first. */
	fixture_progress_for(300 * MILLISECOND);

	capture_begin();
	if (!is_killed)
		TELL(child.socket, is_killed);
	child_finish(&child, is_killed ? 0 : PATIENCE);
	fixture_progress_for(100 * MILLISECOND);
	assert_unreachable(origin, address);
	node_close_endpoint(origin);
	return capture_end();
}

static void a_peer_that_closes_has_lost_no_link(void **state)
{
	const char *const rails[] = {getenv("FI_RATCHET_RAILS"), TWO_RAILS};

	for (size_t i = 0; i < COUNT(rails); i++) {
		const char *log = log_of_a_departure(rails[i], false);

		if (strstr(log, "link ended") || strstr(log, "is lost") ||
		    stat_of(log, "links_lost"))
			give_up("expected no lost link, got \"%s\"", log);
		fixture_close(state);
	}
}

static void one_that_is_killed_has(void **state)
{
	const char *log = log_of_a_departure(TWO_RAILS, true);

	assert_non_null(strstr(log, "link ended"));
	assert_int_equal(stat_of(log, "links_lost"), 1);
}

/* A shorter message would be copied within fi_recv. */
#define LONG (4 * MIB)

static _Noreturn void send_and_stay(int parent)
{
	struct fi_msg message = {&(struct iovec){fixture_memory(LONG), LONG}, NULL, 1, 0, NULL, 0};
	struct remote peer;

	HEAR(parent, peer);
	origin = node_open(&(struct node_options){.rails = "local"});
	message.addr = node_add_name(origin, &peer.name);
	fetch_add(origin, message.addr, 0, peer.key, 0);
	POST(fi_sendmsg(origin->ep, &message, FI_DELIVERY_COMPLETE));
	POST(fi_inject_write(origin->ep, "\1", 1, message.addr, 0, peer.key));
	for (;;)
		fixture_progress();
}

static void a_copy_from_a_dead_sender_is_no_failure_of_a_nic(void **state)
{
	struct child sender = process_start();
	volatile uint8_t *has_offered = fixture_memory(8);
	struct fi_cq_err_entry error;
	struct remote self = {0};

	if (!sender.pid)
		send_and_stay(sender.socket);
	target = node_open(&(struct node_options){.rails = "local"});
	self.name = node_name(target);
	self.key = node_register(target, (void *)has_offered, 8, REMOTE_ACCESS);
	TELL(sender.socket, self);
	for (int64_t start = clock_now(); !*has_offered; fixture_progress())
		assert_in_time(start);

	/* The sender names its buffer, which under manual progress is not copied until a poll. */
	POST(fi_recv(target->ep, fixture_memory(LONG), LONG, NULL, FI_ADDR_UNSPEC, NULL));
	usleep(300000);
	child_finish(&sender, 0);
	error = await_error(target, FI_ECONNRESET);
	assert_null(strstr(fi_cq_strerror(target->cq, error.prov_errno, NULL, NULL, 0), "NIC"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_peer_that_closes_has_lost_no_link),
		bare_test(one_that_is_killed_has),
		bare_test(a_copy_from_a_dead_sender_is_no_failure_of_a_nic),
	};

	setenv("FI_LOG_LEVEL", "info", 1);
	setenv("FI_LOG_PROV", "ratchet", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
