/* Messages are datagrams between abstract Unix sockets. A lock is the name of another. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"
#include "util/common/random.h"

static struct sockaddr_un address_of(const struct name *name)
{
	struct sockaddr_un address = {AF_UNIX, ""};

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "mocknic-%u-%d-%" PRIu64,
		 name->nic, name->pid, name->serial);
	return address;
}

/* Waits for as long as the name is another socket's. */
int listen_at(const struct name *name)
{
	struct sockaddr_un address = address_of(name);
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	while (bind(fd, (struct sockaddr *)&address, sizeof(address))) {
		if (errno != EADDRINUSE)
			fatal(1, "mocknic: bind: %s", strerror(errno));
		sched_yield();
	}
	return fd;
}

int lock_nic(uint32_t nic)
{
	return listen_at(&(struct name){.nic = nic});
}

static ssize_t send_bytes(struct endpoint *endpoint, const void *bytes, size_t length,
			  fi_addr_t peer)
{
	struct sockaddr_un address = address_of(&endpoint->vector->names[peer]);

	if (length <= 1024 && memmem(bytes, length, "lose me!", 8))
		return 0;
	if (sendto(endpoint->socket, bytes, length, 0, (struct sockaddr *)&address,
		   sizeof(address)) >= 0)
		return 0;
	return errno == EAGAIN ? -FI_EAGAIN : -FI_ECONNRESET;
}

static ssize_t inject(struct fid_ep *ep, const void *bytes, size_t length, fi_addr_t peer)
{
	if (length > INJECT_SIZE)
		fatal(1, "mocknic: an inject is too long");
	return send_bytes((struct endpoint *)ep, bytes, length, peer);
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)ep;
	const struct iovec *iov = message->msg_iov;
	ssize_t ret;

	take_call(message->context, iov->iov_base, iov->iov_len, *message->desc);
	ret = send_bytes(endpoint, iov->iov_base, iov->iov_len, message->addr);
	if (ret == -FI_EAGAIN)
		return ret;
	complete(endpoint, message->context, 0, (int)-ret);
	return 0;
}

static ssize_t post_receive(struct fid_ep *ep, void *buffer, size_t length, void *descriptor,
			    fi_addr_t peer, void *context)
{
	struct endpoint *endpoint = (struct endpoint *)ep;

	/* Once traffic has begun, receives are refused now and then, as cxi refuses them. */
	if (endpoint->receive_count == RECEIVES_MAX ||
	    (endpoint->has_received && !random_below(&endpoint->seed, 8)))
		return -FI_EAGAIN;
	take_call(context, buffer, length, descriptor);
	endpoint->receives[endpoint->receive_count] = (struct iovec){buffer, length};
	endpoint->receive_contexts[endpoint->receive_count++] = context;
	return 0;
}

void receive_messages(struct endpoint *endpoint)
{
	while (endpoint->receive_count) {
		const struct iovec *iov = &endpoint->receives[endpoint->receive_count - 1];
		ssize_t length = recv(endpoint->socket, iov->iov_base, iov->iov_len, 0);

		if (length < 0)
			return;
		endpoint->has_received = true;
		complete(endpoint, endpoint->receive_contexts[--endpoint->receive_count],
			 (size_t)length, 0);
	}
}

struct fi_ops_msg message_ops = {sizeof(message_ops), .recv = post_receive, .sendmsg = send_message,
				 .inject = inject};
