/* The events that ranks' MPI calls offered, and what their barriers show of their clocks. */
#ifndef UTIL_TRACE_OFFERS_H
#define UTIL_TRACE_OFFERS_H

#include "util/trace/run.h"

struct offer {
	uint64_t event;
	uint64_t moment;
	const struct trace *trace;
	size_t step;
};

/* In the order of their events, and then of their moments. */
struct offers {
	struct offer *all;
	size_t count;
};

/* It first sets each trace's `shift`. */
struct offers offers_gather(struct run *run);

/* Returns the last that another trace made during this call of its, or NULL. */
const struct offer *offers_find(const struct offers *offers, const struct trace *trace,
				const struct rt_trace_call *call);

#endif
