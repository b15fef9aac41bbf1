/* Nameless shared memory, and the Unix sockets that pass it between one user's processes. */
#ifndef RT_RAIL_SEGMENT_H
#define RT_RAIL_SEGMENT_H

#include <stddef.h>
#include <stdint.h>

enum {
	RT_SEGMENT_FDS_MAX = 2
};

/* Returns the descriptor of a zeroed segment whose size cannot change, or a negative error. */
int rt_segment_create(size_t size);

/* Returns NULL unless `fd` is such a segment, of exactly this size. */
void *rt_segment_map(int fd, size_t size);
void rt_segment_unmap(void *segment, size_t size);

/* These return a non-blocking socket or a negative error. They refuse other users. */
int rt_socket_listen(uint64_t identity);
int rt_socket_connect(uint64_t identity);
int rt_socket_accept(int listener);

int rt_socket_send(int socket, const void *message, size_t size, const int *fds, size_t fd_count);

/* Succeeds only for a message of exactly `size` bytes with exactly `fd_count` descriptors. */
int rt_socket_receive(int socket, void *message, size_t size, int *fds, size_t fd_count);

#endif
