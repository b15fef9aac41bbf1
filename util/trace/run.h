/* The traces of one run of a job. Nothing in their files is trusted. */
#ifndef UTIL_TRACE_RUN_H
#define UTIL_TRACE_RUN_H

#include <stdbool.h>
#include <stddef.h>

#include "prov/base/trace_format.h"

struct process {
	/* "rank 3", or "pid 1234" if no launcher gave it one. */
	char name[32];
	const struct rt_trace_header *header;
};

struct trace {
	char *path;
	/* With its strings terminated. */
	struct rt_trace_header header;
	struct process *process;
	const struct rt_trace_entry *spans;
	size_t span_count;
	const struct rt_trace_entry *addresses;
	size_t address_count;
	/* If the file stops short of its last operation, this is made up from its last span. */
	struct rt_trace_end end;
	/* NULL, or why it is not whole. */
	const char *flaw;
};

struct run {
	/* In the order of their identities. */
	struct trace *traces;
	size_t trace_count;
	struct process *processes;
	size_t process_count;
	uint64_t start;
	/* Files that are left out: those of earlier runs, and those too short to say whose they
	 * are. */
	size_t earlier_count;
	size_t headless_count;
};

/* Loads the last run in the folder, or ends the process. */
void run_load(struct run *run, const char *folder);

/* Returns NULL if that endpoint left no trace. */
const struct trace *run_find(const struct run *run, uint64_t identity);

/* The path at the end of a span's work. */
struct rt_path_totals span_totals(const struct rt_trace_span *span);

/* A span may have no actor and no rail, and then those are NULL. */
const char *span_operation(const struct rt_trace_span *span);
const char *span_actor(const struct rt_trace_span *span);
const char *span_rail(const struct trace *trace, const struct rt_trace_span *span);

#endif
