/*
 * What the two nodes say. The follower first sends its node and description. For each step, the
 * leader orders a start and then a finish, and the follower sends a result and an account, as soon
 * as its processes have ended. Either of those last two may come first.
 */
#ifndef UTIL_QUALIFY_TALK_H
#define UTIL_QUALIFY_TALK_H

#include "util/qualify/task.h"

/* "RTQUALI" and a version. */
#define TALK_MAGIC UINT64_C(0x01494c4155515452)

enum order_kind {
	ORDER_START,
	ORDER_FINISH,
	ORDER_DISMISS,
};

struct order {
	uint32_t kind;
	/* With ORDER_DISMISS, the run's exit status. */
	uint32_t status;
	struct task task;
};

/* Returns false at the deadline, or once a signal says to stop. */
bool talk_await(int socket, int64_t deadline);

/* A structure and a text. The text is for free(), and NULL if the other node has gone. */
bool talk_send(int socket, const void *head, size_t size, const char *text);
char *talk_receive(int socket, void *head, size_t size);

#endif
