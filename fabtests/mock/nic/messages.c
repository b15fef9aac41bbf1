/* Messages are datagrams between abstract Unix sockets. */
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

enum {
	/* More bytes than the frames of a call's nearest callers. */
	CALLERS_FRAMES = 2048
};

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
	if (length > personality->inject_size)
		fatal(1, "mocknic: an inject is too long");
	return send_bytes((struct endpoint *)ep, bytes, length, peer);
}

/* Such a vector is gone before its completion can be read. */
static bool is_on_stack(const void *vector)
{
	return (uintptr_t)vector - (uintptr_t)__builtin_frame_address(0) < CALLERS_FRAMES;
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)ep;
	const struct iovec *iov = message->msg_iov;
	ssize_t ret;

	if (message->iov_count != 1)
		fatal(1, "mocknic: a message is in several pieces");
	if ((personality->mode & FI_ASYNC_IOV) && is_on_stack(iov))
		fatal(1, "mocknic: a vector is on the stack, in spite of FI_ASYNC_IOV");
	take_call(endpoint, message->context, iov->iov_base, iov->iov_len,
		  message->desc ? *message->desc : NULL);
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

	if (is_full(endpoint->receive_count, personality->receive_size) ||
	    (has_habit(HAS_FLOW_CONTROL) && endpoint->has_received &&
	     !random_below(&endpoint->seed, 8)))
		return -FI_EAGAIN;
	take_call(endpoint, context, buffer, length, descriptor);
	endpoint->receives[endpoint->receive_count++] = (struct receive){buffer, length, context};
	return 0;
}

static void complete_late_receive(struct endpoint *endpoint)
{
	if (endpoint->late.context)
		complete(endpoint, endpoint->late.context, endpoint->late.length, 0);
	endpoint->late.context = NULL;
}

/* FI_ORDER_SAS orders the matching of messages, and a rendezvous takes longer to complete. */
void receive_messages(struct endpoint *endpoint)
{
	bool is_overdue = endpoint->late.context;

	while (endpoint->receive_count) {
		struct receive receive = endpoint->receives[endpoint->receive_count - 1];
		ssize_t length = recv(endpoint->socket, receive.buffer, receive.length, 0);

		if (length < 0)
			break;
		endpoint->has_received = true;
		endpoint->receive_count--;
		receive.length = (size_t)length;
		if (personality->eager_max && receive.length > personality->eager_max) {
			complete_late_receive(endpoint);
			endpoint->late = receive;
			is_overdue = false;
		} else {
			complete(endpoint, receive.context, receive.length, 0);
		}
	}
	if (is_overdue)
		complete_late_receive(endpoint);
}

struct fi_ops_msg message_ops = {sizeof(message_ops), .recv = post_receive, .sendmsg = send_message,
				 .inject = inject};
