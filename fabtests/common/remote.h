/* A node in a process of its own, which a test may stop or kill. */
#ifndef FABTESTS_COMMON_REMOTE_H
#define FABTESTS_COMMON_REMOTE_H

#include "fabtests/common/fixture.h"
#include "util/common/child.h"

struct remote {
	struct child child;
	struct endpoint_name name;
	/* Of `size` zeroed bytes. */
	uint64_t key;
};

/* It polls for ever. It must be started before this process opens a node. */
struct remote remote_start(size_t size);

/* As child_start, but a failed assertion ends the child, and does not return to cmocka. */
struct child process_start(void);

/* Returns once the process has stopped. */
void process_stop(pid_t pid);

/* The child's side of a message, and the parent's, which fails the test if none comes. */
#define TELL(socket, object) socket_send(socket, &(object), sizeof(object))
#define HEAR(socket, object) \
	assert_true(socket_receive(socket, &(object), sizeof(object), clock_now() + PATIENCE))

#endif
