/* Interrupted calls are made again. */
#include "util/common/socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "util/common/clock.h"

bool socket_send(int socket, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			return false;
		done += sent > 0 ? (size_t)sent : 0;
	}
	return true;
}

bool socket_is_readable(int socket, int64_t deadline)
{
	struct pollfd wanted = {socket, POLLIN, 0};
	int ready;

	do {
		int64_t now = clock_now(), left = deadline > now ? deadline - now : 0;
		struct timespec timeout = {left / SECOND, left % SECOND};

		ready = ppoll(&wanted, 1, &timeout, NULL);
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

bool socket_receive(int socket, void *bytes, size_t size, int64_t deadline)
{
	for (size_t done = 0; done < size;) {
		ssize_t received;

		if (!socket_is_readable(socket, deadline))
			return false;
		received = recv(socket, (char *)bytes + done, size - done, 0);
		if (received <= 0)
			return false;
		done += (size_t)received;
	}
	return true;
}
