/* The server gives its client a ticket, and ignores later connections that lack it. */
#include "util/common/meeting.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "util/common/clock.h"
#include "util/common/fatal.h"
#include "util/common/socket.h"
#include "util/common/text.h"

#define PATIENCE (60 * SECOND)
#define HELLO_TIME (2 * SECOND)

/* Opens every connection. The ticket is 0 from a client that is new. */
struct hello {
	uint64_t magic;
	uint64_t ticket;
};

/* mpiexec comes first, since it may itself run inside a Slurm step. */
static const struct launcher {
	const char *rank;
	const char *size;
	const char *job;
} launchers[] = {
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
	{"PMI_RANK", "PMI_SIZE", "PMI_JOBID"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"},
	{0},
};

static const char *value_of(const char *variable)
{
	const char *value = getenv(variable);

	return value ? value : "";
}

void meeting_notice_launcher(struct meeting *meeting)
{
	const struct launcher *launcher = launchers;
	unsigned long long size;

	while (launcher->rank && !(getenv(launcher->rank) && getenv(launcher->size)))
		launcher++;
	if (!launcher->rank)
		return;
	size = parse_number(launcher->size, value_of(launcher->size), 1, INT_MAX);
	if (size == 1)
		return;
	if (size != 2)
		fatal(EXIT_MISUSE, "start two ranks, one on each node, and not %llu", size);
	meeting->is_server = !parse_number(launcher->rank, value_of(launcher->rank), 0, 1);
	meeting->job = text_format("%.60s.%.20s.%.20s", value_of(launcher->job),
				   value_of("SLURM_JOB_ID"), value_of("SLURM_STEP_ID"));
}

void meeting_forget_launcher(void)
{
	for (const struct launcher *launcher = launchers; launcher->rank; launcher++)
		unsetenv(launcher->size);
}

/* Returns NULL if the two have an address to meet at. */
static char *meeting_file(const struct meeting *meeting)
{
	char *path;

	if (!meeting->job || meeting->server)
		return NULL;
	path = text_format(".%s.%s", program_invocation_short_name, meeting->job);
	for (char *slash; (slash = strchr(path, '/'));)
		*slash = '_';
	return path;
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

static int listen_on(uint16_t *port)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(*port)};
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
	socklen_t size = sizeof(address);

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&address, size) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)&address, &size))
		fatal(EXIT_MISUSE, "cannot listen on port %u: %s", *port, strerror(errno));
	*port = ntohs(address.sin_port);
	return listener;
}

static void publish(const char *path, uint16_t port)
{
	char host[HOST_NAME_MAX + 1] = "";
	FILE *file = fopen(path, "we");

	gethostname(host, sizeof(host) - 1);
	if (!file || fprintf(file, "%s %u end\n", host, port) < 0 || fclose(file))
		fatal(EXIT_MISUSE,
		      "cannot write %s: %s. Run in a folder that both hosts share, or give rank 0's address",
		      path, strerror(errno));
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

	meeting->listener = listen_on(&port);
	if (file)
		publish(file, port);
	else if (!meeting->job)
		fprintf(stderr, "waiting for the other host on port %u\n", port);
	socket = accept_hello(meeting, meeting->job ? clock_now() + PATIENCE : NO_DEADLINE);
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
	FILE *file = fopen(path, "re");
	char host[256], port[16], end[4];
	bool is_whole = file && fscanf(file, "%255s %15s %3s", host, port, end) == 3;

	if (file)
		fclose(file);
	return is_whole ? try_server(meeting, host, port) : -1;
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
	char *file = meeting_file(meeting);
	int socket = meeting->is_server ? await_client(meeting, file) : find_server(meeting, file);

	free(file);
	return socket;
}

int meeting_connect(struct meeting *meeting)
{
	return meeting->is_server ? accept_hello(meeting, clock_now() + PATIENCE)
				  : say_hello(meeting);
}
