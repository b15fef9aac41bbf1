/* One file, an endpoint's or a rank's. Nothing in it is trusted. */
#ifndef UTIL_TRACE_TRACE_H
#define UTIL_TRACE_TRACE_H

#include <stdbool.h>
#include <stddef.h>

#include "prov/common/trace_format.h"

enum trace_state {
	TRACE_READABLE,
	/* In the rest, the header has only the identity and the opening, and there is no entry. */
	TRACE_HEADLESS,
	TRACE_OTHER_FORMAT,
	TRACE_FOREIGN,
	TRACE_UNREADABLE,
};

struct trace {
	const char *path;
	enum trace_state state;
	/* Why it is unreadable. */
	int error;
	/* With its strings terminated. */
	struct rt_trace_header header;
	struct process *process;
	size_t size;
	/* Its spans, or its calls and names. */
	size_t step_count;
	size_t address_count;
	/* If the file stops short of its last operation, this is made up from its last span. */
	struct rt_trace_end end;
	/* What is added to the moments of its calls, to set its clock right. It may wrap. */
	uint64_t shift;
	/* NULL, or why it is not whole. */
	const char *flaw;
	/* Where its mapping is kept, while it has one. */
	size_t slot;
};

/* Returns false for a stray file: neither its name nor its bytes are a trace's. Keeps `path`. */
bool trace_load(struct trace *trace, const char *path);

/* Says why a file's state is not TRACE_READABLE, in a string for free(). */
char *trace_problem(const struct trace *trace);

/* The steps, and after them the addresses. They last until the next call for another trace. */
const struct rt_trace_entry *trace_entries(const struct trace *trace);

/* The path at the end of a span's work. */
struct rt_path_totals span_totals(const struct rt_trace_span *span);

/* No operation ended its wait. */
bool span_is_poll(const struct rt_trace_span *span);

static inline bool trace_has_calls(const struct trace *trace)
{
	return trace->header.version == RT_TRACE_OF_CALLS;
}

/* Copies a step, with its moments shifted. Returns false if it is no call. */
bool trace_call(const struct trace *trace, size_t step, struct rt_trace_call *call);

#endif
