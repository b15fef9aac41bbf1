/* Both nodes are taken to have one byte order, which the magic number checks. */
#include "util/qualify/talk.h"

#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"
#include "util/common/socket.h"
#include "util/qualify/stop.h"

/* The other node's processes get less than this to end in. */
#define PATIENCE (30 * SECOND)

enum {
	TEXT_SIZE_MAX = 4 << 20
};

bool talk_await(int socket, int64_t deadline)
{
	while (!stop_signal() && clock_now() < deadline)
		if (socket_is_readable(socket, clock_now() + STOP_INTERVAL))
			return true;
	return false;
}

bool talk_send(int socket, const void *head, size_t size, const char *text)
{
	uint64_t length = strnlen(text, TEXT_SIZE_MAX);

	return socket_send(socket, head, size) && socket_send(socket, &length, sizeof(length)) &&
	       socket_send(socket, text, length);
}

char *talk_receive(int socket, void *head, size_t size)
{
	int64_t deadline = clock_now() + PATIENCE;
	uint64_t length;
	char *text;

	if (!socket_receive(socket, head, size, deadline) ||
	    !socket_receive(socket, &length, sizeof(length), deadline) || length > TEXT_SIZE_MAX)
		return NULL;
	text = allocate(length + 1, 1);
	if (socket_receive(socket, text, length, deadline))
		return text;
	free(text);
	return NULL;
}
