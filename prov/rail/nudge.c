/* An abstract Unix socket for the node, and a UDP socket for the network. */
#include "prov/rail/nudge.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/base/own_files.h"
#include "prov/base/siphash.h"

enum {
	/* A flood must not keep the thread from its work. */
	TAKEN_AT_ONCE = 64
};

static const int families[RT_NUDGE_KINDS] = {AF_UNIX, AF_INET, AF_INET6};

void rt_nudge_sockets_init(struct rt_nudge_sockets *sockets)
{
	for (size_t i = 0; i < RT_NUDGE_KINDS; i++)
		sockets->listeners[i] = sockets->senders[i] = -1;
}

void rt_nudge_sockets_close(struct rt_nudge_sockets *sockets)
{
	for (size_t i = 0; i < RT_NUDGE_KINDS; i++) {
		if (sockets->listeners[i] >= 0) {
			rt_own_files_remove(sockets->listeners[i]);
			close(sockets->listeners[i]);
		}
		if (sockets->senders[i] >= 0)
			close(sockets->senders[i]);
	}
}

static int open_socket(enum rt_nudge_kind kind)
{
	return socket(families[kind], SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static socklen_t name_locally(uint64_t identity, struct sockaddr_un *name)
{
	int length;

	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
			  "ratchet-nudge-%016" PRIx64, identity);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static enum rt_nudge_kind kind_of(const union rt_sockaddr *host)
{
	return host->any.sa_family == AF_INET ? RT_NUDGE_IPV4 : RT_NUDGE_IPV6;
}

static bool listen_as(struct rt_nudge_sockets *sockets, enum rt_nudge_kind kind, const void *name,
		      socklen_t size)
{
	int fd = open_socket(kind);

	if (fd >= 0 && !bind(fd, name, size) && !rt_own_files_add(fd)) {
		sockets->listeners[kind] = fd;
		return true;
	}
	rt_info("cannot listen for nudges: %s\n", strerror(errno));
	if (fd >= 0)
		close(fd);
	return false;
}

void rt_nudge_listen_locally(struct rt_nudge_sockets *sockets, uint64_t identity)
{
	struct sockaddr_un name;

	listen_as(sockets, RT_NUDGE_LOCAL, &name, name_locally(identity, &name));
}

void rt_nudge_listen_at(struct rt_nudge_sockets *sockets, const union rt_sockaddr *host)
{
	union rt_sockaddr name = *host;
	socklen_t size = sizeof(name);

	/* The number of the rail's own port, so that one range in a firewall serves both. */
	if (!listen_as(sockets, kind_of(host), &name, size)) {
		name.v4.sin_port = 0;
		if (!listen_as(sockets, kind_of(host), &name, size))
			return;
	}
	if (!getsockname(sockets->listeners[kind_of(host)], &name.any, &size))
		sockets->port = ntohs(name.v4.sin_port);
}

/* It shows the secret without giving it away. */
static uint64_t proof_of(const struct rt_secret *secret)
{
	uint64_t digest[2];

	rt_siphash(secret->words, "nudge", sizeof("nudge"), digest);
	return digest[0];
}

static void send_as(struct rt_nudge_sockets *sockets, enum rt_nudge_kind kind, const void *name,
		    socklen_t size, uint64_t proof)
{
	if (sockets->senders[kind] < 0)
		sockets->senders[kind] = open_socket(kind);
	sendto(sockets->senders[kind], &proof, sizeof(proof), MSG_NOSIGNAL, name, size);
}

void rt_nudge_send_locally(struct rt_nudge_sockets *sockets, uint64_t identity,
			   const struct rt_secret *secret)
{
	struct sockaddr_un name;

	send_as(sockets, RT_NUDGE_LOCAL, &name, name_locally(identity, &name), proof_of(secret));
}

void rt_nudge_send_to(struct rt_nudge_sockets *sockets, const union rt_sockaddr *host,
		      uint16_t port, const struct rt_secret *secret)
{
	union rt_sockaddr name = *host;

	name.v4.sin_port = htons(port);
	send_as(sockets, kind_of(host), &name, sizeof(name), proof_of(secret));
}

bool rt_nudge_take(const struct rt_nudge_sockets *sockets, enum rt_nudge_kind kind,
		   const struct rt_secret *secret)
{
	bool is_genuine = false;
	uint64_t proof = 0;

	for (int i = 0;
	     i < TAKEN_AT_ONCE && recv(sockets->listeners[kind], &proof, sizeof(proof), 0) >= 0;
	     i++)
		is_genuine |= proof == proof_of(secret);
	return is_genuine;
}
