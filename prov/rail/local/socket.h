/* The Unix sockets that pass shared memory between one user's processes. */
#ifndef RT_RAIL_LOCAL_SOCKET_H
#define RT_RAIL_LOCAL_SOCKET_H

#include <stddef.h>
#include <stdint.h>

enum {
	RT_SOCKET_FDS_MAX = 3
};

/* These return a non-blocking socket or a negative error. They refuse other users. */
int rt_socket_listen(uint64_t identity);
int rt_socket_connect(uint64_t identity);
int rt_socket_accept(int listener);

void rt_socket_reject(int socket, int32_t rejection);
int rt_socket_send(int socket, const void *message, size_t size, const int *fds, size_t fd_count);

/*
 * Succeeds only for a message of exactly `size` bytes with exactly `fd_count` descriptors. If the
 * other side has sent a rejection in its place, this returns that.
 */
int rt_socket_receive(int socket, void *message, size_t size, int *fds, size_t fd_count);

#endif
