/* The server gives its client a ticket, and ignores later connections that lack it. */
#include "util/common/meeting.h"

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

#define PATIENCE (60 * SECOND)
#define HELLO_TIME (2 * SECOND)

/* Opens every connection. The ticket is 0 from a client that is new. */
struct hello {
	uint64_t magic;
	uint64_t ticket;
};

void meeting_notice_launcher(struct meeting *meeting)
{
	struct launch launch;

	if (!launch_notice(INT_MAX, &launch))
		return;
	if (launch.ranks != 2)
		fatal(EXIT_MISUSE, "start two ranks, one on each node, and not %u", launch.ranks);
	meeting->is_server = !launch.rank;
	meeting->file = launch.meeting_file;
}

/* No delay, and an error within about a minute if the other host vanishes. */
static int tuned(int socket)
{
	struct timeval patience = {.tv_sec = 20};
	int on = 1, seconds = 6;

	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
	setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	return socket;
}

static int listen_on(uint16_t port)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		fatal(EXIT_MISUSE, "cannot listen on port %u: %s", port, strerror(errno));
	return listener;
}

static int accept_hello(const struct meeting *meeting, int64_t deadline)
{
	while (socket_is_readable(meeting->listener, deadline)) {
		int socket = accept4(meeting->listener, NULL, NULL, SOCK_CLOEXEC);
		struct hello hello;

		if (socket < 0)
			fatal(EXIT_MISUSE, "cannot accept a client: %s", strerror(errno));
		if (socket_receive(socket, &hello, sizeof(hello), clock_now() + HELLO_TIME) &&
		    hello.magic == meeting->magic && hello.ticket == meeting->ticket)
			return tuned(socket);
		close(socket);
	}
	return -1;
}

static int await_client(struct meeting *meeting, const char *file)
{
	uint16_t port = file ? 0 : (uint16_t)parse_number("--port", meeting->port, 1, UINT16_MAX);
	int socket;

	meeting->listener = listen_on(port);
	if (file)
		launch_publish(file, NULL, meeting->listener);
	else if (!meeting->file)
		fprintf(stderr, "waiting for the other host on port %u\n", port);
	socket = accept_hello(meeting, meeting->file ? clock_now() + PATIENCE : NO_DEADLINE);
	if (file)
		unlink(file);
	if (socket < 0)
		fatal(EXIT_MISUSE,
		      "rank 1 did not come. It needs a shared working directory, or rank 0's address");
	if (getentropy(&meeting->ticket, sizeof(meeting->ticket)))
		fatal(EXIT_MISUSE, "no random numbers: %s", strerror(errno));
	socket_send(socket, &meeting->ticket, sizeof(meeting->ticket));
	return socket;
}

static int say_hello(const struct meeting *meeting)
{
	struct hello hello = {meeting->magic, meeting->ticket};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	if (!connect(tuned(fd), (const struct sockaddr *)&meeting->address,
		     meeting->address_size) &&
	    socket_send(fd, &hello, sizeof(hello)))
		return fd;
	close(fd);
	return -1;
}

static int try_server(struct meeting *meeting, const char *host, const char *port)
{
	struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
	int ret = getaddrinfo(host, port, &hints, &found), socket = -1;

	if (ret)
		fatal(EXIT_MISUSE, "cannot find an IPv4 address for %s: %s", host,
		      gai_strerror(ret));
	for (struct addrinfo *entry = found; entry && socket < 0; entry = entry->ai_next) {
		memcpy(&meeting->address, entry->ai_addr, entry->ai_addrlen);
		meeting->address_size = entry->ai_addrlen;
		socket = say_hello(meeting);
	}
	freeaddrinfo(found);
	return socket;
}

static int try_file(struct meeting *meeting, const char *path)
{
	struct launch_address found;

	return launch_look_up(path, &found) ? try_server(meeting, found.host, found.port) : -1;
}

static int find_server(struct meeting *meeting, const char *file)
{
	int64_t deadline = clock_now() + PATIENCE;
	const char *place = file ? file : meeting->server;
	int socket;

	while ((socket = file ? try_file(meeting, file)
			      : try_server(meeting, meeting->server, meeting->port)) < 0) {
		if (clock_now() > deadline)
			fatal(EXIT_MISUSE, "no server answers at %s", place);
		usleep(50 * 1000);
	}
	if (!socket_receive(socket, &meeting->ticket, sizeof(meeting->ticket),
			    clock_now() + PATIENCE))
		fatal(EXIT_MISUSE, "the server at %s is busy, or is not this version of %s", place,
		      program_invocation_short_name);
	return socket;
}

int meeting_begin(struct meeting *meeting)
{
	const char *file = meeting->server ? NULL : meeting->file;

	return meeting->is_server ? await_client(meeting, file) : find_server(meeting, file);
}

int meeting_connect(struct meeting *meeting)
{
	return meeting->is_server ? accept_hello(meeting, clock_now() + PATIENCE)
				  : say_hello(meeting);
}
