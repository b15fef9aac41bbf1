/* Each span has the totals of the path before it, so a missing one leaves a gap of known length. */
#include "util/trace/path.h"

struct walk path_start(const struct run *run)
{
	struct walk walk = {.run = run};

	for (size_t i = 0; i < run->trace_count; i++) {
		const struct trace *trace = &run->traces[i];

		walk.steps_left += trace->span_count;
		if (trace->end.moment > (walk.trace ? walk.trace->end.moment : 0))
			walk.trace = trace;
	}
	if (walk.trace) {
		walk.totals = walk.left = walk.trace->end.path;
		walk.span = walk.trace->end.span;
	}
	return walk;
}

/* Lowers `*left` to `floor`, and returns by how much. */
static uint64_t lower(uint64_t *left, uint64_t floor)
{
	uint64_t excess = *left > floor ? *left - floor : 0;

	*left -= excess;
	return excess;
}

static void skip_to(struct walk *walk, struct rt_path_totals totals)
{
	walk->unrecorded += lower(&walk->left.computation, totals.computation);
	walk->unrecorded += lower(&walk->left.communication, totals.communication);
}

bool path_step(struct walk *walk, struct leg *leg)
{
	const struct rt_trace_span *span;

	if (!walk->trace || !walk->trace->span_count || !walk->steps_left) {
		skip_to(walk, (struct rt_path_totals){0});
		return false;
	}
	if (walk->span >= walk->trace->span_count)
		walk->span = walk->trace->span_count - 1;
	span = &trace_entries(walk->trace)[walk->span].span;
	skip_to(walk, span_totals(span));
	*leg = (struct leg){walk->trace, span,
			    lower(&walk->left.computation, span->before.computation),
			    lower(&walk->left.communication, span->before.communication)};

	walk->steps_left--;
	if (span->follows_peer) {
		walk->trace = run_find(walk->run, span->peer);
		walk->span = span->peer_span;
	} else if (walk->span) {
		walk->span--;
	} else {
		walk->trace = NULL;
	}
	return true;
}
