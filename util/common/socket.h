/* Whole messages over stream sockets, with deadlines. */
#ifndef UTIL_COMMON_SOCKET_H
#define UTIL_COMMON_SOCKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These return false if the other end has gone, or the deadline (of clock_now) has passed. */
bool socket_send(int socket, const void *bytes, size_t size);
bool socket_receive(int socket, void *bytes, size_t size, int64_t deadline);

/* True if a read would not block. */
bool socket_is_readable(int socket, int64_t deadline);

#define NO_DEADLINE INT64_MAX

#endif
