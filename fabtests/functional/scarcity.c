/* Running out of descriptors and of socket space. Each test chooses its own rail. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	INJECTS = 120,
	/* More than a rail has receives. */
	STREAMS = 24,
};

static fi_addr_t meet(const struct child *child)
{
	struct station_name name;

	assert_true(socket_receive(child->socket, &name, sizeof(name), clock_now() + PATIENCE));
	origin = node_open(NULL);
	return node_add_name(origin, &name);
}

static void use_up_descriptors(int parent)
{
	struct station_name name = node_name(node_open(NULL));

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256});
	while (dup(parent) >= 0)
		;
	socket_send(parent, &name, sizeof(name));
	pause();
}

static void a_peer_without_descriptors_refuses_local_links(void **state)
{
	struct child child;

	setenv("FI_RATCHET_RAILS", "local", 1);
	child = child_start();
	if (!child.pid)
		use_up_descriptors(child.socket);
	to_target = meet(&child);
	assert_unreachable(origin, to_target);
	child_finish(&child, 0);
}

static void receive_injects(int parent)
{
	struct node *node = node_open(NULL);
	struct station_name name = node_name(node);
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
	uint8_t *bytes = rig_memory(64 * MIB);
	struct node *nodes[STREAMS];

	for (size_t i = 0; i < STREAMS; i++)
		nodes[i] = node_open(NULL);
	for (size_t i = 0; i < STREAMS; i++)
		fetch_add(nodes[i], node_add_name(nodes[i], &peer->name), 0, peer->key, 0);
	for (size_t i = 0; i < STREAMS; i++)
		POST(fi_write(nodes[i]->ep, bytes, 63 * MIB, NULL, 0, MIB, peer->key, NULL));
	rig_progress_for(50 * MILLISECOND);
	socket_send(parent, "", 1);
	for (;;)
		rig_progress();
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
	struct fi_msg greeting = {0};
	char bytes[64] = "";
	struct child child;

	use_small_sockets();
	child = child_start();
	if (!child.pid)
		receive_injects(child.socket);
	greeting.addr = meet(&child);
	POST(fi_sendmsg(origin->ep, &greeting, FI_DELIVERY_COMPLETE));
	await_completion(origin);

	process_stop(child.pid);
	usleep(100 * 1000);
	for (int i = 0; i < INJECTS; i++)
		assert_ok(fi_inject(origin->ep, bytes, sizeof(bytes), greeting.addr));
	usleep(100 * 1000);
	assert_ok(kill(child.pid, SIGCONT));
	assert_true(socket_receive(child.socket, bytes, 1, clock_now() + PATIENCE));
	child_finish(&child, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		bare_test(a_peer_without_descriptors_refuses_local_links),
		bare_test(injects_into_a_full_socket_leave_while_the_sender_is_away),
		bare_test(peers_cut_off_inside_a_frame_starve_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
