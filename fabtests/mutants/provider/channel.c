/* The abstract Unix sockets between endpoints. No call here blocks. */
#include "fabtests/mutants/provider/mutant.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

/* Packets taken from one socket before the others get their turn. */
enum {
	PACKET_BATCH = 4
};

static struct sockaddr_un socket_name(const struct address *address)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = "\0" PROVIDER_NAME};

	memcpy(name.sun_path + sizeof(PROVIDER_NAME), address, sizeof(*address));
	return name;
}

/* Owns the socket, even when it fails. */
static struct channel *channel_add(struct endpoint *endpoint, int descriptor, enum role role)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = channel};

	if (!channel || epoll_ctl(endpoint->domain->poller, EPOLL_CTL_ADD, descriptor, &event)) {
		close(descriptor);
		free(channel);
		return NULL;
	}
	channel->endpoint = endpoint;
	channel->role = role;
	channel->socket = descriptor;
	TAILQ_INIT(&channel->operations);
	STAILQ_INIT(&channel->replies);
	LIST_INSERT_HEAD(&endpoint->channels, channel, link);
	return channel;
}

void channel_close(struct channel *channel)
{
	initiator_abandon(channel);
	target_abandon(channel);
	epoll_ctl(channel->endpoint->domain->poller, EPOLL_CTL_DEL, channel->socket, NULL);
	close(channel->socket);
	LIST_REMOVE(channel, link);
	free(channel);
}

int channel_listen(struct endpoint *endpoint)
{
	struct sockaddr_un name = socket_name(&endpoint->address);
	int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

	if (descriptor < 0)
		return -FI_EMFILE;
	if (bind(descriptor, (struct sockaddr *)&name, sizeof(name)) ||
	    listen(descriptor, SOMAXCONN)) {
		close(descriptor);
		return -FI_EADDRNOTAVAIL;
	}
	return channel_add(endpoint, descriptor, ROLE_LISTENER) ? 0 : -FI_ENOMEM;
}

static int channel_connect(struct endpoint *endpoint, const struct address *peer,
			   struct channel **found)
{
	struct sockaddr_un name = socket_name(peer);
	int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);

	if (descriptor < 0)
		return -FI_EMFILE;
	if (connect(descriptor, (struct sockaddr *)&name, sizeof(name))) {
		int ret = errno == EAGAIN ? -FI_EAGAIN : -FI_EHOSTUNREACH;

		close(descriptor);
		return ret;
	}
	*found = channel_add(endpoint, descriptor, ROLE_INITIATOR);
	if (!*found)
		return -FI_ENOMEM;
	(*found)->peer = *peer;
	return 0;
}

int channel_find(struct endpoint *endpoint, const struct address *peer, struct channel **found)
{
	for (struct channel *channel = LIST_FIRST(&endpoint->channels); channel;
	     channel = LIST_NEXT(channel, link)) {
		if (channel->role == ROLE_INITIATOR &&
		    !memcmp(&channel->peer, peer, sizeof(*peer))) {
			*found = channel;
			return 0;
		}
	}
	return channel_connect(endpoint, peer, found);
}

/* A broken connection looks like a full one here; the receiving side then closes it. */
bool channel_send(struct channel *channel, const void *packet, size_t length)
{
	return send(channel->socket, packet, length, MSG_NOSIGNAL) >= 0;
}

/* While room is wanted, progress flushes the channel whenever its socket can take a packet. */
void channel_want_room(struct channel *channel, bool wanted)
{
	struct epoll_event event = {.events = EPOLLIN | (wanted ? EPOLLOUT : 0),
				    .data.ptr = channel};

	if (channel->wants_room != wanted)
		epoll_ctl(channel->endpoint->domain->poller, EPOLL_CTL_MOD, channel->socket,
			  &event);
	channel->wants_room = wanted;
}

/* Returns false once the peer has gone and all that it sent has been read. */
static bool channel_receive(struct channel *channel)
{
	struct packet packet;

	for (int i = 0; i < PACKET_BATCH; i++) {
		ssize_t length = recv(channel->socket, &packet, sizeof(packet), 0);

		if (length < 0)
			return errno == EAGAIN || errno == EINTR || errno == ECONNRESET;
		if ((size_t)length < sizeof(packet.header))
			return false;
		if (channel->role == ROLE_TARGET)
			target_receive(channel, &packet);
		else
			initiator_receive(channel, &packet);
	}
	return true;
}

void channel_serve(struct channel *channel, uint32_t events)
{
	if (channel->role == ROLE_LISTENER) {
		int descriptor = accept4(channel->socket, NULL, NULL, SOCKET_FLAGS);

		channel = descriptor < 0 ? NULL
					 : channel_add(channel->endpoint, descriptor, ROLE_TARGET);
		if (!channel)
			return;
	}
	if (events & ~EPOLLOUT && !channel_receive(channel))
		channel_close(channel);
	else if (channel->role == ROLE_TARGET)
		target_flush(channel);
	else if (!variant(MORE_STRANDED) || channel->wants_room ||
		 (channel->unsent && channel->unsent->flags & FI_FENCE))
		initiator_flush(channel);
}
