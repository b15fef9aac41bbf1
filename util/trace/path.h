/* The critical path: the one that ends with the run's last operation, followed backwards. */
#ifndef UTIL_TRACE_PATH_H
#define UTIL_TRACE_PATH_H

#include "util/trace/run.h"

/* A span's share of the path. `span` lasts as trace_entries says. */
struct leg {
	const struct trace *trace;
	const struct rt_trace_span *span;
	uint64_t computation;
	uint64_t communication;
};

struct walk {
	const struct run *run;
	/* Of the whole path, and of the part that is yet to be walked. */
	struct rt_path_totals totals;
	struct rt_path_totals left;
	/* Time on the path whose spans no file has. */
	uint64_t unrecorded;
	/* The next span. `trace` is NULL at the path's start. */
	const struct trace *trace;
	size_t span;
	/* So that a damaged file cannot lead in a circle. */
	size_t steps_left;
};

struct walk path_start(const struct run *run);

/* Returns false when it has reached the start. */
bool path_step(struct walk *walk, struct leg *leg);

#endif
