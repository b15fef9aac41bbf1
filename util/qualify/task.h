/* One node's part in a step. The leader has the target, and the follower the origins. */
#ifndef UTIL_QUALIFY_TASK_H
#define UTIL_QUALIFY_TASK_H

#include <stdbool.h>

#include "util/qualify/node.h"

enum {
	/* As many as a domain can have. */
	TASK_RAILS_MAX = 8,
	COMMAND_WORDS_MAX = 40,
};

enum tool {
	TOOL_CHECK,
	TOOL_BENCH,
};

/* The leader sends this as it is. It has no command line, so a follower runs only what it knows. */
struct task {
	uint32_t tool;
	/* The leader's, on which the tool's server listens. */
	uint32_t port;
	/* The most elements in a call, or 0. */
	uint64_t count;
	/* For a call, and for the whole step. */
	int64_t timeout;
	int64_t deadline;
	char rails[TASK_RAILS_MAX * NAME_SIZE];
	char domain[NAME_SIZE];
};

/* The follower sends this as it is. */
struct result {
	/* As from waitpid. */
	int32_t status;
	uint8_t is_late;
	/* By the provider's own statistics. */
	uint8_t has_used_rail;
	uint8_t has_used_nic;
};

/* Zero is empty. It owns its words. */
struct command {
	char *words[COMMAND_WORDS_MAX + 1];
	size_t count;
};

void command_add(struct command *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Begins the command with what the tool takes on both nodes. */
void task_begin_command(const struct task *task, struct command *command);

/*
 * Runs copies of the command, and frees it. They are ended once the other node speaks on `socket`,
 * which may be -1. Returns an account of them for the report, for free().
 */
char *task_run(const struct task *task, struct command *command, size_t copies, int socket,
	       struct result *result);

#endif
