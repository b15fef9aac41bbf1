/* Who gets in, and what the others can do. Offsets and layouts are from docs/protocol.md. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "fabtests/common/remote.h"

enum {
	PORT_OFFSET = 2,
	IDENTITY_OFFSET = 8,
	SECRET_OFFSET = 16,
	HOST_OFFSET = 32,
	CLIENTS = 200,
	UNIDENTIFIED_MAX = 128,
	NOBODY = 65534,
};

/* What libfabric's tcp providers put before connection data, and then Ratchet's. */
struct request {
	uint8_t version, type;
	uint16_t size;
	uint8_t rest[28];
	uint64_t token;
	struct {
		char magic[4];
		uint16_t version, digits;
		uint64_t features, from, to, session_id;
		uint8_t secret[16], rest[40];
	} hello;
};

static uint64_t key, added;

static bool is_local(void)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return !rails || strstr(rails, "local");
}

static void assert_undisturbed(void)
{
	assert_int_equal(fetch_add(origin, to_target, 0, key, 1), added++);
}

static int open_fixture(void **state)
{
	fixture_open_pair(NULL);
	key = node_register(target, fixture_memory(8), 8, REMOTE_ACCESS);
	added = 0;
	assert_undisturbed();
	return 0;
}

static int connect_raw(const struct endpoint_name *name)
{
	struct sockaddr_un local = {AF_UNIX, ""};
	struct sockaddr_in network = {.sin_family = AF_INET};
	int fd = socket(is_local() ? AF_UNIX : AF_INET, is_local() ? SOCK_SEQPACKET : SOCK_STREAM,
			0);
	uint64_t identity;
	int length;

	memcpy(&identity, name->bytes + IDENTITY_OFFSET, sizeof(identity));
	length = snprintf(local.sun_path + 1, sizeof(local.sun_path) - 1, "ratchet-%016" PRIx64,
			  identity);
	memcpy(&network.sin_port, name->bytes + PORT_OFFSET, sizeof(network.sin_port));
	network.sin_port = htons(network.sin_port);
	memcpy(&network.sin_addr, name->bytes + HOST_OFFSET, sizeof(network.sin_addr));
	if (is_local())
		assert_ok(connect(fd, (struct sockaddr *)&local,
				  offsetof(struct sockaddr_un, sun_path) + 1 + length));
	else
		assert_ok(connect(fd, (struct sockaddr *)&network, sizeof(network)));
	return fd;
}

static int connect_and_send(const void *bytes, size_t size)
{
	struct endpoint_name name = node_name(target);
	int fd = connect_raw(&name);

	if (size)
		send(fd, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
	return fd;
}

/* Returns false if the answer has a hello in it. */
static bool is_rejected(int fd)
{
	char answer[4096];
	ssize_t size;

	for (int64_t start = clock_now();; fixture_progress()) {
		size = recv(fd, answer, sizeof(answer), MSG_DONTWAIT);
		if (size > 0 && memmem(answer, (size_t)size, "RTCH", 4))
			return false;
		if (!size || (size < 0 && errno != EAGAIN))
			return !close(fd);
		assert_in_time(start);
		usleep(100);
	}
}

static struct request good_request(void)
{
	struct endpoint_name name = node_name(target);
	struct request request = {
		3, 0, htons(sizeof(request) - offsetof(struct request, token)), .token = 1,
		.hello = {{'R', 'T', 'C', 'H'}, 2, .from = 12345, .session_id = 1}};

	memcpy(&request.hello.to, name.bytes + IDENTITY_OFFSET, sizeof(request.hello.to));
	memcpy(request.hello.secret, name.bytes + SECRET_OFFSET, sizeof(request.hello.secret));
	return request;
}

static void a_wrong_secret_is_refused(void **state)
{
	struct node *client = node_open(NULL);
	struct endpoint_name name = node_name(target);

	name.bytes[SECRET_OFFSET] ^= 1;
	assert_unreachable(client, node_add_name(client, &name));
	assert_undisturbed();
}

/* The last request is the control: it shows that the others differ from a good one in one field. */
static void another_wire_version_is_refused(void **state)
{
	struct request request = good_request();
	int fd;

	request.hello.version = 1;
	assert_true(is_rejected(connect_and_send(&request, sizeof(request))));
	request.hello.version = 2;
	fd = connect_and_send(&request, sizeof(request));
	assert_false(is_rejected(fd));
	close(fd);
	assert_undisturbed();
}

static void noise_from_one_who_got_in_ends_only_that_link(void **state)
{
	uint8_t *noise = fixture_memory(MIB);

	for (uint64_t seed = 0; seed < 20; seed++) {
		struct request request = good_request();
		int fd;

		request.hello.from += seed;
		fd = connect_and_send(&request, sizeof(request));
		assert_false(is_rejected(fd));
		/* The tcp providers' header of a message, whose size is little-endian here. */
		fill_randomly(noise, MIB, seed);
		memcpy(noise, (uint8_t[8]){3, 0, 0, 0, 0, 0, 16, 0}, 8);
		memcpy(noise + 8, &(uint64_t){16 + (seed % 2 ? 70000 + seed * 10000 : seed)}, 8);
		send(fd, noise, 100000, MSG_NOSIGNAL | MSG_DONTWAIT);
		fixture_progress_for(2 * MILLISECOND);
		close(fd);
		assert_undisturbed();
	}
}

static void noise_half_requests_and_silence_are_turned_away(void **state)
{
	struct request request = good_request();
	struct node *newcomer;
	int fds[CLIENTS];
	uint8_t noise[3000];

	for (size_t i = 0; i < CLIENTS; i++) {
		fill_randomly(noise, sizeof(noise), i);
		if (i % 4 == 0)
			fds[i] = connect_and_send(noise, 1 + i * 14);
		else
			fds[i] = connect_and_send(&request, i % 4 == 1 ? i % sizeof(request) : 0);
		assert_undisturbed();
	}
	newcomer = node_open(NULL);
	assert_int_equal(fetch_add(newcomer, node_add(newcomer, target), 0, key, 1), added++);

	/* The progress thread does it alone. */
	target->paused = true;
	for (size_t i = 0; i < CLIENTS; i++)
		assert_true(is_rejected(fds[i]));
	target->paused = false;
	assert_undisturbed();
}

static size_t count_open(const int fds[], size_t count)
{
	size_t open = 0;

	for (size_t i = 0; i < count; i++)
		open += !socket_is_readable(fds[i], 0);
	return open;
}

/* A silent client has 5 s to speak, so only the limit can close these sockets so soon. */
static void silent_connections_are_limited(void **state)
{
	int64_t start = clock_now();
	int fds[3 * UNIDENTIFIED_MAX];

	for (size_t i = 0; i < COUNT(fds); i++) {
		fds[i] = connect_and_send(NULL, 0);
		assert_undisturbed();
	}
	while (count_open(fds, COUNT(fds)) > UNIDENTIFIED_MAX) {
		assert_true(clock_now() < start + 5 * SECOND);
		fixture_progress_for(10 * MILLISECOND);
	}
	origin = node_open(NULL);
	to_target = node_add(origin, target);
	assert_undisturbed();
	for (size_t i = 0; i < COUNT(fds); i++)
		close(fds[i]);
}

static void assert_admits(const char *target_key, const char *origin_key, bool is_admitted)
{
	struct node *server = node_open(&(struct node_options){.auth_key = target_key});
	struct node *client = node_open(&(struct node_options){.domain_auth_key = origin_key});
	uint64_t *word = fixture_memory(8),
		 word_key = node_register(server, word, 8, REMOTE_ACCESS);

	if (is_admitted)
		assert_int_equal(fetch_add(client, node_add(client, server), 0, word_key, 1), 0);
	else
		assert_unreachable(client, node_add(client, server));
	assert_int_equal(*word, is_admitted);
}

static void an_auth_key_must_be_the_same_on_both_sides(void **state)
{
	char longest[257], other[257];

	memset(longest, 'k', 256);
	longest[256] = '\0';
	memcpy(other, longest, sizeof(other));
	other[255] = 'K';
	assert_admits("k", "k", true);
	assert_admits(longest, longest, true);
	assert_admits(longest, other, false);
	assert_admits("k", "kk", false);
	assert_admits("k", NULL, false);
	assert_admits(NULL, "k", false);
}

static void an_auth_key_closes_an_explicit_service(void **state)
{
	struct node *server = node_open(&(struct node_options){
		.host = "127.0.0.1", .service = "27613", .auth_key = "sesame"});
	struct node *friend = node_open(&(struct node_options){.auth_key = "sesame"});
	struct node *client = node_open(NULL);
	fi_addr_t address;

	key = node_register(server, fixture_memory(8), 8, REMOTE_ACCESS);
	assert_int_equal(fi_av_insertsvc(client->av, "127.0.0.1", "27613", &address, 0, NULL), 1);
	assert_unreachable(client, address);
	assert_int_equal(fi_av_insertsvc(friend->av, "127.0.0.1", "27613", &address, 0, NULL), 1);
	assert_int_equal(fetch_add(friend, address, 0, key, 1), 0);
}

/* Whatever holds the port answers with the caller's own request. */
static void an_echo_is_no_proof_of_the_key(void **state)
{
	struct sockaddr_in place = {AF_INET, htons(27614), {htonl(INADDR_LOOPBACK)}, {0}};
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd;
	struct request request;

	assert_ok(bind(listener, (struct sockaddr *)&place, sizeof(place)));
	assert_ok(listen(listener, 1));
	origin = node_open(&(struct node_options){.auth_key = "sesame"});
	assert_int_equal(fi_av_insertsvc(origin->av, "127.0.0.1", "27614", &to_target, 0, NULL), 1);
	POST(fi_send(origin->ep, "x", 1, NULL, to_target, NULL));
	assert_true(socket_is_readable(listener, clock_now() + PATIENCE));
	fd = accept(listener, NULL, NULL);
	HEAR(fd, request);
	request.type = 1;
	TELL(fd, request);
	await_error(origin, FI_ECONNREFUSED);
	close(fd);
	close(listener);
}

static void keys_that_cannot_be_honoured_are_refused(void **state)
{
	struct fi_info *hints = fixture_hints(), *info;
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){&added, sizeof(added)},
				  .iov_count = 1,
				  .access = REMOTE_ACCESS,
				  .requested_key = 99,
				  .auth_key_size = 3,
				  .auth_key = (uint8_t *)"own"};
	struct fid_mr *mr;

	hints->ep_attr->auth_key_size = 257;
	hints->ep_attr->auth_key = calloc(1, 257);
	assert_int_equal(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), -FI_ENODATA);
	fi_freeinfo(hints);
	assert_int_equal(fi_mr_regattr(target->domain, &attr, 0, &mr), -FI_EOPNOTSUPP);
}

static void another_user_is_refused_on_the_local_rail(void **state)
{
	struct endpoint_name name = node_name(target);
	struct child child;
	char byte;

	/* Only the real root can become another user. */
	if (seteuid(NOBODY))
		skip();
	assert_ok(seteuid(0));
	child = child_start();
	if (!child.pid) {
		int fd = setuid(NOBODY) ? -1 : connect_raw(&name);

		/* A client of the same user would be given seconds to speak. */
		_exit(!socket_is_readable(fd, clock_now() + 3 * SECOND) || recv(fd, &byte, 1, 0));
	}
	assert_ok(child_finish(&child, PATIENCE));
	assert_undisturbed();
}

#define guarded_test(function) \
	cmocka_unit_test_setup_teardown(function, open_fixture, fixture_close)

int main(void)
{
	const struct CMUnitTest tests[] = {
		guarded_test(a_wrong_secret_is_refused),
		guarded_test(noise_half_requests_and_silence_are_turned_away),
		guarded_test(silent_connections_are_limited),
		bare_test(an_auth_key_must_be_the_same_on_both_sides),
		bare_test(an_auth_key_closes_an_explicit_service),
		guarded_test(keys_that_cannot_be_honoured_are_refused),
	};
	const struct CMUnitTest local[] = {guarded_test(another_user_is_refused_on_the_local_rail)};
	const struct CMUnitTest on_tcp[] = {
		guarded_test(another_wire_version_is_refused),
		bare_test(an_echo_is_no_proof_of_the_key),
		guarded_test(noise_from_one_who_got_in_ends_only_that_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) +
	       (is_local() ? cmocka_run_group_tests(local, NULL, NULL)
			   : cmocka_run_group_tests(on_tcp, NULL, NULL));
}
