/*
 * The view of ranks' MPI calls. A call has waited for the last rank that offered its event while it
 * lasted, and the path goes on from that offer. Without one, it has waited for its target.
 */
#include <ctype.h>
#include <inttypes.h>

#include "prov/common/trace_time.h"
#include "util/common/text.h"
#include "util/trace/index.h"
#include "util/trace/offers.h"
#include "util/trace/view.h"

struct window_name {
	uint64_t window;
	const char *text;
};

/* A place on the path: within the work before this step, or after the last. */
struct cursor {
	const struct trace *trace;
	size_t step;
	uint64_t moment;
	/* Of that work. */
	uint64_t brief;
};

static struct offers offers;
/* Trees. */
static void *window_names, *texts;

static int by_text(const void *first, const void *second)
{
	return strcmp(first, second);
}

/* Takes a string for free(), and returns a lasting one that is equal. */
static const char *intern(char *text)
{
	const char *kept = index_add(&texts, text, by_text);

	if (kept != text)
		free(text);
	return kept;
}

static int by_window(const void *first, const void *second)
{
	return COMPARE(((const struct window_name *)first)->window,
		       ((const struct window_name *)second)->window);
}

/* The program's name takes the place of a number. */
static void learn_name(const struct rt_trace_name *entry)
{
	struct window_name *name = allocate_lazily(1, sizeof(*name)), *kept;

	name->window = entry->window;
	kept = index_add(&window_names, name, by_window);
	if (kept != name)
		free(name);
	if (*entry->text)
		kept->text = intern(text_format("%.*s", (int)sizeof(entry->text), entry->text));
	else if (!kept->text)
		kept->text = intern(text_format("window %" PRIu64, entry->number));
}

static const char *name_of_window(uint64_t window)
{
	const struct window_name *name =
		index_find(&window_names, &(struct window_name){.window = window}, by_window);

	return name ? name->text : NULL;
}

static const char *name_of_call(const struct rt_trace_call *call)
{
	int length = 0;

	while (length < (int)sizeof(call->name) &&
	       (isalnum((unsigned char)call->name[length]) || call->name[length] == '_'))
		length++;
	return intern(text_format("MPI_%.*s", length, call->name));
}

static int against_rank(const void *rank, const void *process)
{
	return COMPARE(*(const int64_t *)rank, ((const struct process *)process)->rank);
}

static const struct process *process_of_rank(const struct run *run, int64_t rank)
{
	return rank < 0 ? NULL
			: bsearch(&rank, run->processes, run->process_count,
				  sizeof(*run->processes), against_rank);
}

/* `next` is where its work ends, and `offer` is what it waited for, or NULL. */
static struct leg leg_of(const struct run *run, const struct cursor *next,
			 const struct rt_trace_call *call, const struct offer *offer)
{
	uint64_t work = rt_trace_since(call->left, next->moment),
		 brief = next->brief < work ? next->brief : work;
	uint64_t waited_until = offer && offer->moment < call->left ? offer->moment : call->left;
	bool is_served = call->flags & RT_TRACE_SERVED;

	return (struct leg){
		.trace = next->trace,
		.resumed = call->left,
		.communication = rt_trace_since(call->entered, call->left),
		.computation = work - brief,
		.brief = brief,
		.peer = offer ? offer->trace->process : process_of_rank(run, call->target),
		.peer_time = rt_trace_since(call->entered, waited_until),
		/* In a collective to which it came last, the time is the library's own. */
		.is_unexplained =
			!offer && !is_served && call->awaits && call->awaits != call->offers,
		.is_paused = call->flags & RT_TRACE_PAUSED,
		.operation = name_of_call(call),
		.server = is_served ? "Ratchet" : "the MPI library",
		.window = name_of_window(call->window),
	};
}

static struct cursor before(const struct trace *trace, size_t step)
{
	struct rt_trace_call call;

	trace_call(trace, step, &call);
	return (struct cursor){trace, step, call.entered, call.brief};
}

static struct cursor after_all(const struct trace *trace)
{
	return (struct cursor){trace, trace->step_count, trace->end.moment + trace->shift, 0};
}

/* Moves the step to the call before it. Returns false if there is none. */
static bool step_back(struct cursor *cursor, struct rt_trace_call *call)
{
	while (cursor->step)
		if (trace_call(cursor->trace, --cursor->step, call))
			return true;
	return false;
}

/* What the ranks whose files are full went on to do. */
static uint64_t time_after(const struct run *run, uint64_t moment)
{
	uint64_t end = moment;

	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++)
		if (trace->end.spans_dropped && trace->end.closed + trace->shift > end)
			end = trace->end.closed + trace->shift;
	return end - moment;
}

/* One that came in a pause ends the wait too, unless the pause had outlasted the polls by then. */
static const struct offer *offer_for(const struct cursor *next, struct rt_trace_call call)
{
	uint64_t length = rt_trace_since(call.entered, call.left),
		 pause = rt_trace_since(call.left, next->moment);

	if (call.flags & RT_TRACE_PAUSED)
		call.left += pause < length ? pause : length;
	return offers_find(&offers, next->trace, &call);
}

static struct path walk_path(const struct run *run, leg_taker *take, void *context)
{
	struct cursor cursor = after_all(run->traces);
	struct rt_trace_call call;
	struct path path = {0};
	/* So that a damaged file cannot lead in a circle. */
	size_t steps_left = 0;

	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++) {
		steps_left += trace->step_count;
		if (after_all(trace).moment > cursor.moment)
			cursor = after_all(trace);
	}
	path.totals.computation = path.unrecorded = time_after(run, cursor.moment);
	while (steps_left-- && step_back(&cursor, &call)) {
		const struct offer *offer = offer_for(&cursor, call);
		struct leg leg;

		if (offer && offer->moment > call.left)
			call.left = offer->moment;
		leg = leg_of(run, &cursor, &call, offer);
		leg.communication -= offer ? leg.peer_time : 0;
		path.totals.computation += leg.computation;
		path.totals.communication += leg.communication + leg.brief;
		path.totals.messages += offer != NULL;
		take(context, &leg);
		cursor = offer ? before(offer->trace, offer->step)
			       : before(cursor.trace, cursor.step);
	}
	return path;
}

static void walk_trace(const struct run *run, const struct trace *trace, leg_taker *take,
		       void *context)
{
	struct cursor cursor = after_all(trace);
	struct rt_trace_call call;

	while (step_back(&cursor, &call)) {
		struct leg leg = leg_of(run, &cursor, &call, offer_for(&cursor, call));

		take(context, &leg);
		cursor = before(trace, cursor.step);
	}
}

static struct place_names name_place(const struct run *run, const struct rt_trace_address *place)
{
	const struct process *target = process_of_rank(run, (int64_t)place->target);

	return (struct place_names){target ? target->name : "untraced",
				    name_of_window(place->key) ?: "unknown"};
}

const struct view *view_of_calls(struct run *run)
{
	static const struct view view = {walk_path, walk_trace, name_place};

	offers = offers_gather(run);
	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++)
		for (size_t step = 0; step < trace->step_count; step++)
			if (trace_entries(trace)[step].kind == RT_TRACE_NAME)
				learn_name(&trace_entries(trace)[step].name);
	return &view;
}
