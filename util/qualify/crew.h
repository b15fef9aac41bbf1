/* The processes of Ratchet's other commands that one node runs for a step. */
#ifndef UTIL_QUALIFY_CREW_H
#define UTIL_QUALIFY_CREW_H

#include "util/common/child.h"
#include "util/qualify/transcript.h"

enum {
	CREW_MAX = 2
};

/* Zero is empty. */
struct crew {
	struct member {
		struct child child;
		bool is_silent;
		struct transcript_line line;
	} members[CREW_MAX];
	size_t count;
	struct transcript transcript;
};

/*
 * Runs the command of that name that was installed with this one. Its standard output goes to
 * `output`, or to the transcript if that is -1.
 */
void crew_start(struct crew *crew, const char *const argv[], int output);

/*
 * Waits until a member ends, `socket` is readable, or a signal says to stop. Returns false at the
 * deadline. The socket may be -1.
 */
bool crew_await(struct crew *crew, int socket, int64_t deadline);

/* Gives the members `grace` to end by themselves. Returns the first one's wait status. */
int crew_finish(struct crew *crew, int64_t grace);

#endif
