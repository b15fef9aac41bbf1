/* Running out of descriptors, buffers, address space and socket space. Each test chooses its own
 * rail. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	INJECTS = 120,
	/* More than a rail has receives. */
	STREAMS = 24,
	/* They could hold all of an endpoint's slots for large frames, twice over. */
	STOPPED_PEERS = 17,
};

static fi_addr_t meet(const struct child *child)
{
	struct endpoint_name name;

	assert_true(socket_receive(child->socket, &name, sizeof(name), clock_now() + PATIENCE));
	origin = node_open(NULL);
	return node_add_name(origin, &name);
}

static int64_t processor_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* It sleeps without descriptors until it is told, and then frees them. */
static _Noreturn void use_up_descriptors(int parent)
{
	struct node *node = node_open(NULL);
	struct endpoint_name name = node_name(node);
	int first, last = 0;
	int64_t start, used;
	char order;

	capture_begin();
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}));
	first = dup(parent);
	for (int fd = first; fd >= 0; fd = dup(parent))
		last = fd;
	start = clock_now();
	used = processor_time();
	TELL(parent, name);
	HEAR(parent, order);
	used = processor_time() - used;
	for (int fd = last; fd > first && fd > last - 32; fd--)
		close(fd);
	assert_non_null(strstr(capture_end(), "Too many open files"));
	assert_true(used < (clock_now() - start) / 4);
	TELL(parent, order);
	POST(fi_recv(node->ep, &order, 1, NULL, FI_ADDR_UNSPEC, NULL));
	await_completion(node);
	_exit(0);
}

static void assert_outlives_lack_of_descriptors(const char *rails)
{
	struct child child;
	char order = 0;

	setenv("FI_RATCHET_RAILS", rails, 1);
	child = process_start();
	if (!child.pid)
		use_up_descriptors(child.socket);
	setenv("FI_RATCHET_TIMEOUT", "8", 1);
	to_target = meet(&child);
	unsetenv("FI_RATCHET_TIMEOUT");
	POST(fi_send(origin->ep, "x", 1, NULL, to_target, NULL));
	if (!strcmp(rails, "local"))
		await_error(origin, FI_EMFILE);
	else
		fixture_progress_for(SECOND);
	TELL(child.socket, order);
	HEAR(child.socket, order);
	if (!strcmp(rails, "local"))
		POST(fi_send(origin->ep, "x", 1, NULL, to_target, NULL));
	await_completion(origin);
	assert_ok(child_finish(&child, PATIENCE));
}

static void a_local_peer_without_descriptors_fails_one_call_and_names_the_cause(void **state)
{
	assert_outlives_lack_of_descriptors("local");
}

static void a_tcp_peer_without_descriptors_sleeps_and_names_the_cause(void **state)
{
	assert_outlives_lack_of_descriptors("tcp");
}

static void *end_the_shortage(void *child)
{
	usleep(1500 * 1000);
	socket_send(((struct child *)child)->socket, "", 1);
	return NULL;
}

/* An endpoint that is open would report the shortage after an eighth of the timeout. */
static void a_closing_endpoint_waits_out_a_peer_s_lack_of_descriptors(void **state)
{
	struct child child;
	pthread_t thread;

	setenv("FI_RATCHET_RAILS", "local", 1);
	child = process_start();
	if (!child.pid)
		use_up_descriptors(child.socket);
	setenv("FI_RATCHET_TIMEOUT", "8", 1);
	to_target = meet(&child);
	unsetenv("FI_RATCHET_TIMEOUT");
	POST(fi_inject(origin->ep, "x", 1, to_target));
	assert_ok(pthread_create(&thread, NULL, end_the_shortage, &child));
	node_close_endpoint(origin);
	assert_ok(pthread_join(thread, NULL));
	assert_true(child_await(&child, PATIENCE, NULL));
	assert_ok(child_finish(&child, 0));
}

/* The default size of a thread's stack is `ulimit -s`. No address space could hold this one. */
static void the_progress_thread_ignores_the_limit_on_stacks(void **state)
{
	pthread_attr_t usual, huge;

	assert_ok(pthread_getattr_default_np(&usual));
	assert_ok(pthread_attr_init(&huge));
	assert_ok(pthread_attr_setstacksize(&huge, (size_t)1 << 60));
	assert_ok(pthread_setattr_default_np(&huge));
	fixture_open_pair(&(struct node_options){.rails = "local", .progress = FI_PROGRESS_AUTO});
	assert_ok(pthread_setattr_default_np(&usual));
	pthread_attr_destroy(&usual);
	target->paused = true;
	fetch_add(origin, to_target, 0, node_register(target, fixture_memory(8), 8, REMOTE_ACCESS),
		  1);
}

static void assert_stopped_peers_hold_up_no_other(const char *rails)
{
	const size_t count = MIB / sizeof(uint64_t);
	uint64_t *ones = fixture_memory(MIB), *sums = fixture_memory(MIB), key;
	struct remote peers[STOPPED_PEERS];

	setenv("FI_RATCHET_RAILS", rails, 1);
	for (size_t i = 0; i < count; i++)
		ones[i] = 1;
	for (size_t i = 0; i < STOPPED_PEERS; i++) {
		peers[i] = remote_start(MIB);
		process_stop(peers[i].child.pid);
	}
	origin = node_open(NULL);
	for (size_t i = 0; i < STOPPED_PEERS; i++) {
		assert_ok(kill(peers[i].child.pid, SIGCONT));
		fetch_add(origin, node_add_name(origin, &peers[i].name), 0, peers[i].key, 0);
		process_stop(peers[i].child.pid);
		POST(fi_atomic(origin->ep, ones, count, NULL, i, 0, peers[i].key, FI_UINT64, FI_SUM,
			       NULL));
	}

	target = node_open(NULL);
	key = node_register(target, sums, MIB, REMOTE_ACCESS);
	POST(fi_atomic(origin->ep, ones, count, NULL, node_add(origin, target), 0, key, FI_UINT64,
		       FI_SUM, sums));
	assert_ptr_equal(await_completion(origin).op_context, sums);
	assert_memory_equal(sums, ones, MIB);
	for (size_t i = 0; i < STOPPED_PEERS; i++) {
		assert_ok(kill(peers[i].child.pid, SIGCONT));
		await_completion(origin);
		assert_int_equal(fetch_add(origin, i, MIB - 8, peers[i].key, 0), 1);
		child_finish(&peers[i].child, 0);
	}
}

static void stopped_local_peers_hold_up_no_other(void **state)
{
	assert_stopped_peers_hold_up_no_other("local");
}

static void stopped_tcp_peers_hold_up_no_other(void **state)
{
	assert_stopped_peers_hold_up_no_other("tcp");
}

static void receive_injects(int parent)
{
	struct node *node = node_open(NULL);
	struct endpoint_name name = node_name(node);
	char bytes[64];

	socket_send(parent, &name, sizeof(name));
	for (int i = 0; i <= INJECTS; i++) {
		POST(fi_recv(node->ep, bytes, sizeof(bytes), NULL, FI_ADDR_UNSPEC, NULL));
		await_completion(node);
	}
	socket_send(parent, "", 1);
	pause();
}

static void set_socket_space(const char *path)
{
	static const char sizes[] = "4096 4096 4096";
	int file = open(path, O_WRONLY);

	assert_int_equal(write(file, sizes, strlen(sizes)), strlen(sizes));
	close(file);
}

static void use_small_sockets(void)
{
	/* The runner gives this program a network namespace, so the small sockets are its alone. */
	if (!getenv("RATCHET_OWN_NETWORK"))
		skip();
	set_socket_space("/proc/sys/net/ipv4/tcp_wmem");
	set_socket_space("/proc/sys/net/ipv4/tcp_rmem");
	setenv("FI_RATCHET_RAILS", "tcp", 1);
}

static _Noreturn void stream_to(const struct remote *peer, int parent)
{
	uint8_t *bytes = fixture_memory(64 * MIB);
	struct node *nodes[STREAMS];

	for (size_t i = 0; i < STREAMS; i++)
		nodes[i] = node_open(NULL);
	for (size_t i = 0; i < STREAMS; i++)
		fetch_add(nodes[i], node_add_name(nodes[i], &peer->name), 0, peer->key, 0);
	for (size_t i = 0; i < STREAMS; i++)
		POST(fi_write(nodes[i]->ep, bytes, 63 * MIB, NULL, 0, MIB, peer->key, NULL));
	fixture_progress_for(50 * MILLISECOND);
	socket_send(parent, "", 1);
	for (;;)
		fixture_progress();
}

/* A frame is larger than these sockets, so each stream stops inside one, and keeps a receive. */
static void peers_cut_off_inside_a_frame_starve_no_other(void **state)
{
	struct child streams;
	struct remote peer;
	char byte;

	use_small_sockets();
	peer = remote_start(64 * MIB);
	streams = child_start();
	if (!streams.pid)
		stream_to(&peer, streams.socket);
	HEAR(streams.socket, byte);
	process_stop(streams.pid);
	usleep(100 * 1000);
	origin = node_open(NULL);
	assert_int_equal(fetch_add(origin, node_add_name(origin, &peer.name), 0, peer.key, 1), 0);
	child_finish(&streams, 0);
	child_finish(&peer.child, 0);
}

static void injects_into_a_full_socket_leave_while_the_sender_is_away(void **state)
{
	struct fi_msg hello = {0};
	char bytes[64] = "";
	struct child child;

	use_small_sockets();
	child = child_start();
	if (!child.pid)
		receive_injects(child.socket);
	hello.addr = meet(&child);
	POST(fi_sendmsg(origin->ep, &hello, FI_DELIVERY_COMPLETE));
	await_completion(origin);

	process_stop(child.pid);
	usleep(100 * 1000);
	for (int i = 0; i < INJECTS; i++)
		assert_ok(fi_inject(origin->ep, bytes, sizeof(bytes), hello.addr));
	usleep(100 * 1000);
	assert_ok(kill(child.pid, SIGCONT));
	assert_true(socket_receive(child.socket, bytes, 1, clock_now() + PATIENCE));
	child_finish(&child, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_local_peer_without_descriptors_fails_one_call_and_names_the_cause),
		bare_test(a_tcp_peer_without_descriptors_sleeps_and_names_the_cause),
		bare_test(a_closing_endpoint_waits_out_a_peer_s_lack_of_descriptors),
		bare_test(the_progress_thread_ignores_the_limit_on_stacks),
		bare_test(stopped_local_peers_hold_up_no_other),
		bare_test(stopped_tcp_peers_hold_up_no_other),
		bare_test(injects_into_a_full_socket_leave_while_the_sender_is_away),
		bare_test(peers_cut_off_inside_a_frame_starve_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
