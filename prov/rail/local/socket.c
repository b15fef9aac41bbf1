/* Abstract sockets, which leave nothing behind when a process dies. */
#include "prov/rail/local/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "prov/rail/rejection.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(RT_SOCKET_FDS_MAX * sizeof(int))];
};

static int close_with_errno(int fd)
{
	int ret = -errno;

	close(fd);
	return ret;
}

static socklen_t name_of(uint64_t identity, struct sockaddr_un *name)
{
	int length;

	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "ratchet-%016" PRIx64,
			  identity);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int keep_if_same_user(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return close_with_errno(fd);
	if (peer.uid == geteuid())
		return fd;
	close(fd);
	return -EACCES;
}

int rt_socket_listen(uint64_t identity)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
	struct sockaddr_un name;
	socklen_t size = name_of(identity, &name);

	if (fd < 0)
		return -errno;
	if (bind(fd, (struct sockaddr *)&name, size) || listen(fd, SOMAXCONN))
		return close_with_errno(fd);
	return fd;
}

int rt_socket_connect(uint64_t identity)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0);
	struct sockaddr_un name;
	socklen_t size = name_of(identity, &name);

	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&name, size))
		return close_with_errno(fd);
	return keep_if_same_user(fd);
}

int rt_socket_accept(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);

	return fd < 0 ? -errno : keep_if_same_user(fd);
}

void rt_socket_reject(int socket, int32_t rejection)
{
	send(socket, &rejection, sizeof(rejection), MSG_NOSIGNAL);
}

int rt_socket_send(int socket, const void *message, size_t size, const int *fds, size_t fd_count)
{
	struct iovec iov = {(void *)message, size};
	union control control = {.bytes = {0}};
	struct msghdr header = {.msg_iov = &iov, .msg_iovlen = 1};

	if (fd_count) {
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
	}
	return sendmsg(socket, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int rt_socket_receive(int socket, void *message, size_t size, int *fds, size_t fd_count)
{
	struct iovec iov = {message, size};
	union control control = {.bytes = {0}};
	struct msghdr header = {.msg_iov = &iov,
				.msg_iovlen = 1,
				.msg_control = &control,
				.msg_controllen = sizeof(control)};
	ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	/* The padding may hold one more. */
	int passed[RT_SOCKET_FDS_MAX + 1], ret = 0;
	size_t count = 0;

	/* The news that the other side left a message unread comes before what it had sent. */
	if (received < 0 && errno == ECONNRESET)
		received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	if (received < 0)
		return -errno;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(passed, control.bytes + CMSG_LEN(0), count * sizeof(int));

	if (!received)
		ret = -ECONNRESET;
	else if ((header.msg_flags & MSG_CTRUNC) && count < fd_count)
		ret = -EMFILE;
	else if (received == sizeof(int32_t) && !count)
		ret = rt_rejection_read(message, sizeof(int32_t), -EPROTO);
	else if ((size_t)received != size || count != fd_count ||
		 (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		ret = -EPROTO;
	while (count--) {
		if (ret)
			close(passed[count]);
		else
			fds[count] = passed[count];
	}
	return ret;
}
