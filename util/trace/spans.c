/*
 * The view of endpoints' files. Each span has the totals of the path before it, so a missing one
 * leaves a gap of known length.
 */
#include "util/trace/view.h"

struct walk {
	struct path path;
	/* Of the part that is yet to be walked. */
	struct rt_path_totals left;
	/* The next span. `trace` is NULL at the path's start. */
	const struct trace *trace;
	size_t span;
	/* So that a damaged file cannot lead in a circle. */
	size_t steps_left;
};

static const char *operation_of(const struct rt_trace_span *span)
{
	static const char *const names[RT_TRACE_OPERATION_END] = {"poll",  "send",	 "receive",
								  "write", "read",	 "atomic",
								  "fetch", "collective", "poll"};

	return span->operation < RT_TRACE_OPERATION_END ? names[span->operation] : "unknown";
}

static const char *actor_of(const struct rt_trace_span *span)
{
	static const char *const names[RT_TRACE_ACTOR_END] = {NULL, "cpu", "nic", "gpu"};

	return span->actor < RT_TRACE_ACTOR_END ? names[span->actor] : "unknown";
}

static struct leg leg_of(const struct run *run, const struct trace *trace,
			 const struct rt_trace_span *span)
{
	const struct trace *peer = span_is_poll(span) ? NULL : run_find(run, span->peer);

	return (struct leg){
		.trace = trace,
		.resumed = span->resumed,
		.communication = span->wait,
		.computation = span->work,
		.bytes = span->bytes,
		.peer = peer ? peer->process : NULL,
		.peer_time = span->wait,
		.is_unexplained = span_is_poll(span),
		.is_paused = span->operation == RT_TRACE_PAUSED_POLL,
		.operation = operation_of(span),
		.rail = span->rail < RT_TRACE_RAILS ? trace->header.rails[span->rail] : NULL,
		.actor = actor_of(span),
	};
}

static struct walk start(const struct run *run)
{
	struct walk walk = {0};

	for (size_t i = 0; i < run->trace_count; i++) {
		const struct trace *trace = &run->traces[i];

		walk.steps_left += trace->step_count;
		if (trace->end.moment > (walk.trace ? walk.trace->end.moment : 0))
			walk.trace = trace;
	}
	if (walk.trace) {
		walk.path.totals = walk.left = walk.trace->end.path;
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
	walk->path.unrecorded += lower(&walk->left.computation, totals.computation);
	walk->path.unrecorded += lower(&walk->left.communication, totals.communication);
}

static struct leg step(const struct run *run, struct walk *walk)
{
	const struct rt_trace_span *span;
	struct leg leg;

	if (walk->span >= walk->trace->step_count)
		walk->span = walk->trace->step_count - 1;
	span = &trace_entries(walk->trace)[walk->span].span;
	skip_to(walk, span_totals(span));
	leg = leg_of(run, walk->trace, span);
	leg.computation = lower(&walk->left.computation, span->before.computation);
	leg.communication = lower(&walk->left.communication, span->before.communication);

	walk->steps_left--;
	if (span->follows_peer) {
		walk->trace = run_find(run, span->peer);
		walk->span = span->peer_span;
	} else if (walk->span) {
		walk->span--;
	} else {
		walk->trace = NULL;
	}
	return leg;
}

static struct path walk_path(const struct run *run, leg_taker *take, void *context)
{
	struct walk walk = start(run);

	while (walk.trace && walk.trace->step_count && walk.steps_left) {
		struct leg leg = step(run, &walk);

		take(context, &leg);
	}
	skip_to(&walk, (struct rt_path_totals){0});
	return walk.path;
}

static void walk_trace(const struct run *run, const struct trace *trace, leg_taker *take,
		       void *context)
{
	for (size_t i = trace->step_count; i--;) {
		struct leg leg = leg_of(run, trace, &trace_entries(trace)[i].span);

		take(context, &leg);
	}
}

static struct place_names name_place(const struct run *run, const struct rt_trace_address *place)
{
	const struct trace *trace = run_find(run, place->target);

	return (struct place_names){trace ? trace->process->name : "untraced", NULL};
}

const struct view view_of_spans = {walk_path, walk_trace, name_place};
