/* Worker processes, each with a socket to its parent. None outlives the parent. */
#ifndef UTIL_COMMON_CHILD_H
#define UTIL_COMMON_CHILD_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/common/socket.h"

struct child {
	pid_t pid;
	int socket;
};

/* Returns twice, as fork does. In the child, `pid` is 0. */
struct child child_start(void);

/* Returns true if the child ends in time, and says how. It stays to be reaped by child_finish. */
bool child_await(const struct child *child, int64_t time, siginfo_t *end);

/* Gives the child `grace` nanoseconds to end, then kills it. Returns its wait status. */
int child_finish(struct child *child, int64_t grace);

/* Binds the caller to the processor at this place among those it may use, wrapping around. */
void child_bind_processor(unsigned int place);

#endif
