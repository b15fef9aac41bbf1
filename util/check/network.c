/* The talk between a server and its clients. */
#include "util/check/network.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/launch.h"
#include "util/common/socket.h"

/* "RTCHECK" and a version. */
#define MAGIC UINT64_C(0x024b434548435452)
#define PATIENCE (60 * SECOND)
#define HELLO_TIME (2 * SECOND)

/* Opens every connection. The ticket is 0 from a client that is new. */
struct hello {
	uint64_t magic;
	uint64_t ticket;
	uint64_t rank;
	char host[HOST_NAME_MAX];
};

struct welcome {
	struct hello hello;
	struct plan plan;
};

enum command {
	COMMAND_TEST,
	COMMAND_END_TEST,
	COMMAND_DISMISS
};

struct order {
	uint32_t command;
	uint32_t number;
	/* For a test, since its seed and its times may be its own. */
	struct plan plan;
};

static void receive(int socket, void *bytes, size_t size, int64_t deadline, const char *whom)
{
	if (!socket_receive(socket, bytes, size, deadline))
		fatal(EXIT_MISUSE, "lost contact with %s", whom);
}

/* No delay, and an error within about a minute if the other host vanishes. */
static int tuned(int socket)
{
	int on = 1, seconds = 6;

	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
	return socket;
}

static bool meets_by_file(const struct options *options)
{
	return options->meeting_file && !options->server;
}

static int listen_on(const char *node, const char *port)
{
	struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, *found;
	int ret = getaddrinfo(node, port, &hints, &found), listener, on = 1;

	if (ret)
		fatal(EXIT_MISUSE, "cannot resolve %s: %s", node ? node : port, gai_strerror(ret));
	listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, found->ai_addr, found->ai_addrlen) || listen(listener, SOMAXCONN))
		fatal(EXIT_MISUSE, "cannot listen on port %s: %s", port, strerror(errno));
	freeaddrinfo(found);
	return listener;
}

/* Ignores connections that do not come with this ticket. Returns -1 at the deadline. */
static int accept_hello(int listener, uint64_t ticket, int64_t deadline, struct hello *hello)
{
	while (socket_is_readable(listener, deadline)) {
		int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket < 0)
			fatal(EXIT_MISUSE, "cannot accept a client: %s", strerror(errno));
		if (socket_receive(socket, hello, sizeof(*hello), clock_now() + HELLO_TIME) &&
		    hello->magic == MAGIC && hello->ticket == ticket)
			return tuned(socket);
		close(socket);
	}
	return -1;
}

void network_gather(const struct options *options, struct network *network)
{
	int64_t deadline = options->meeting_file ? clock_now() + PATIENCE : NO_DEADLINE;
	unsigned int rank;

	network->ranks = options->plan.ranks;
	network->listener =
		listen_on(options->source, meets_by_file(options) ? "0" : options->port);
	if (getentropy(&network->ticket, sizeof(network->ticket)))
		fatal(EXIT_MISUSE, "no random numbers: %s", strerror(errno));
	if (meets_by_file(options))
		launch_publish(options->meeting_file, options->source, network->listener);
	else if (!options->meeting_file)
		fprintf(stderr, "waiting for %u clients on port %s\n", network->ranks - 1,
			options->port);

	for (rank = 1; rank < network->ranks; rank++) {
		struct welcome welcome = {.plan = options->plan};

		network->clients[rank] =
			accept_hello(network->listener, 0, deadline, &welcome.hello);
		if (network->clients[rank] < 0)
			break;
		sprintf(strchr(network->hosts, 0), " %.*s", HOST_NAME_MAX, welcome.hello.host);
		welcome.hello = (struct hello){MAGIC, network->ticket, rank, ""};
		socket_send(network->clients[rank], &welcome, sizeof(welcome));
	}
	if (meets_by_file(options))
		unlink(options->meeting_file);
	if (rank < network->ranks)
		fatal(EXIT_MISUSE,
		      "only %u of %u ranks came. They need a shared working directory, or rank 0's address",
		      rank, network->ranks);
}

static void order_all(struct network *network, struct order order)
{
	for (unsigned int rank = 1; rank < network->ranks; rank++)
		socket_send(network->clients[rank], &order, sizeof(order));
}

void network_begin_test(struct network *network, size_t test, const struct plan *plan,
			struct team *team)
{
	*team = (struct team){.size = network->ranks};
	order_all(network, (struct order){COMMAND_TEST, (uint32_t)test, *plan});
	for (unsigned int i = 1; i < network->ranks; i++) {
		struct hello hello;
		int socket = accept_hello(network->listener, network->ticket,
					  clock_now() + PATIENCE, &hello);

		if (socket < 0 || !hello.rank || hello.rank >= network->ranks)
			fatal(EXIT_MISUSE, "lost contact with a client");
		team->sockets[hello.rank] = socket;
	}
}

void network_hear_client(struct network *network, unsigned int rank, struct verdict *verdict)
{
	if (socket_receive(network->clients[rank], verdict, sizeof(*verdict),
			   clock_now() + PATIENCE)) {
		verdict_sanitize(verdict);
		return;
	}
	*verdict = (struct verdict){0};
	verdict_say(verdict, OUTCOME_CRASH, "Contact with rank %u was lost. No later test can run.",
		    rank);
	network->broken = true;
}

void network_end_test(struct network *network, struct team *team, unsigned int heard,
		      struct verdict *verdict)
{
	struct verdict late;

	order_all(network, (struct order){.command = COMMAND_END_TEST});
	for (unsigned int rank = 1; rank < network->ranks; rank++) {
		close(team->sockets[rank]);
		if (rank == heard)
			continue;
		network_hear_client(network, rank, &late);
		if (network->broken && late.outcome == OUTCOME_CRASH &&
		    verdict->outcome < OUTCOME_VIOLATION)
			*verdict = late;
	}
}

void network_dismiss(struct network *network, int status)
{
	order_all(network, (struct order){.command = COMMAND_DISMISS, .number = (uint32_t)status});
}

static int connect_and_say_hello(const struct membership *membership)
{
	struct hello hello = {MAGIC, membership->ticket, membership->rank, ""};
	int fd = socket(membership->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	gethostname(hello.host, sizeof(hello.host));
	if (!connect(fd, (const struct sockaddr *)&membership->address, membership->address_size) &&
	    socket_send(fd, &hello, sizeof(hello)))
		return tuned(fd);
	close(fd);
	return -1;
}

static bool try_server(const char *host, const char *port, struct membership *membership)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
	int ret = getaddrinfo(host, port, &hints, &found);

	if (ret)
		fatal(EXIT_MISUSE, "cannot resolve %s: %s", host, gai_strerror(ret));
	for (struct addrinfo *entry = found; entry && membership->server < 0;
	     entry = entry->ai_next) {
		memcpy(&membership->address, entry->ai_addr, entry->ai_addrlen);
		membership->address_size = entry->ai_addrlen;
		membership->server = connect_and_say_hello(membership);
	}
	freeaddrinfo(found);
	return membership->server >= 0;
}

static bool try_meeting_file(const struct options *options, struct membership *membership)
{
	struct launch_address found;

	return launch_look_up(options->meeting_file, &found) &&
	       try_server(found.host, found.port, membership);
}

static bool is_sound(const struct welcome *welcome)
{
	const struct plan *plan = &welcome->plan;

	return welcome->hello.magic == MAGIC && welcome->hello.rank &&
	       welcome->hello.rank < plan->ranks && plan->ranks <= TEAM_MAX &&
	       plan->threads <= THREADS_MAX && plan->domains && plan->domains <= TARGETS_MAX;
}

void network_join(struct options *options, struct membership *membership)
{
	int64_t deadline =
		clock_now() + (options->meeting_file ? PATIENCE : 2 * options->plan.timeout);
	struct welcome welcome;

	*membership = (struct membership){.server = -1};
	while (!(meets_by_file(options) ? try_meeting_file(options, membership)
					: try_server(options->server, options->port, membership))) {
		if (clock_now() > deadline)
			fatal(EXIT_MISUSE, "no server answers at %s",
			      options->server ? options->server : options->meeting_file);
		usleep(50 * 1000);
	}
	receive(membership->server, &welcome, sizeof(welcome), NO_DEADLINE, "the server");
	if (!is_sound(&welcome))
		fatal(EXIT_MISUSE, "the server is not this version of fi_ratchet_check");
	membership->ticket = welcome.hello.ticket;
	membership->rank = (unsigned int)welcome.hello.rank;
	membership->ranks = welcome.plan.ranks;
	options->plan = welcome.plan;
}

bool network_next_test(struct membership *membership, struct plan *plan, size_t *test, int *status)
{
	struct order order;

	receive(membership->server, &order, sizeof(order), NO_DEADLINE, "the server");
	plan->seed = order.plan.seed;
	plan->duration = order.plan.duration;
	plan->timeout = order.plan.timeout;
	*test = order.number;
	*status = (int)order.number;
	return order.command == COMMAND_TEST && order.number < test_count;
}

struct team network_team(struct membership *membership)
{
	struct team team = {.rank = membership->rank, .size = membership->ranks};

	team.sockets[0] = connect_and_say_hello(membership);
	if (team.sockets[0] < 0)
		fatal(EXIT_MISUSE, "lost contact with the server");
	return team;
}

void network_report(struct membership *membership, const struct verdict *verdict)
{
	struct order order;

	socket_send(membership->server, verdict, sizeof(*verdict));
	receive(membership->server, &order, sizeof(order), NO_DEADLINE, "the server");
}
