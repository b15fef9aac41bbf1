/* The traces of one run of a job. */
#ifndef UTIL_TRACE_RUN_H
#define UTIL_TRACE_RUN_H

#include "util/trace/trace.h"

struct process {
	/* "rank 3", or "pid 1234" if no launcher gave it one. */
	char name[32];
	int32_t rank;
	uint64_t pid;
	char host[RT_TRACE_NAME_SIZE];
};

struct run {
	/* In the order of their identities. */
	struct trace *traces;
	size_t trace_count;
	/* In the order of their ranks. */
	struct process *processes;
	size_t process_count;
	uint64_t start;
	/* The traces are all of MPI calls, or else all endpoints'. */
	bool has_calls;
	/* Files that are left out: those of earlier runs, and those that stop inside a header. */
	size_t earlier_count;
	size_t headless_count;
	/* Every name in the folder that ends as a trace's does, whatever it holds. */
	char **paths;
	size_t path_count;
};

/* Loads the last run in the folder, or ends the process. By default, calls hide endpoints. */
void run_load(struct run *run, const char *folder, bool wants_endpoints);

/* Returns NULL if that endpoint left no trace. */
const struct trace *run_find(const struct run *run, uint64_t identity);

#endif
