/*
 * The run grows backwards from the last file. Cut i lies between traces i - 1 and i. A file that
 * stops short does not say when its endpoint ended, so there the run's peers, ranks and silences
 * decide.
 */
#include "util/trace/boundary.h"

#include "util/common/clock.h"
#include "util/trace/index.h"

/* The longest silences inside a run: while a launcher starts its ranks, and otherwise. */
#define LAUNCH_SILENCE (60 * SECOND)
#define SILENCE (250 * MILLISECOND)

struct cut {
	/* Of the traces before it: the last close, and the last sign of those that never closed. */
	uint64_t closed;
	uint64_t heard;
	/* A trace after it names a peer before it. */
	bool is_crossed;
};

struct search {
	const struct trace *traces;
	struct cut *cuts;
	/* Of every trace. */
	void *identities;

	/* The rest is of the run so far. */
	void *ranks;
	void *processes;
	/* The earliest trace that it names as a peer. */
	size_t reach;
	bool has_peers;
	bool has_closed;
};

static uint64_t later(uint64_t one, uint64_t other)
{
	return one > other ? one : other;
}

static void measure_cuts(struct search *search, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		const struct trace *trace = &search->traces[i - 1];
		struct cut *cut = &search->cuts[i];

		*cut = cut[-1];
		if (trace->end.closed)
			cut->closed = later(cut->closed, trace->end.closed);
		else
			cut->heard =
				later(cut->heard, later(trace->header.opened, trace->end.moment));
	}
}

/* Negative if an earlier endpoint was still alive. */
static int64_t silence_at(const struct search *search, size_t place)
{
	const struct cut *cut = &search->cuts[place];

	return (int64_t)(search->traces[place].header.opened - later(cut->closed, cut->heard));
}

static void note_peer(struct search *search, const struct trace *trace, uint64_t identity)
{
	static struct trace key;
	const struct trace *peer;

	key.header.identity = identity;
	peer = index_find(&search->identities, &key, by_identity);
	if (!peer || peer == trace)
		return;
	search->has_peers = true;
	if ((size_t)(peer - search->traces) < search->reach)
		search->reach = (size_t)(peer - search->traces);
}

static void join(struct search *search, const struct trace *trace)
{
	const struct rt_trace_entry *entries;

	search->has_closed |= trace->end.closed != 0;
	if (trace->state != TRACE_READABLE)
		return;
	index_add(&search->processes, trace, by_process);
	if (trace->header.rank >= 0)
		index_add(&search->ranks, trace, by_rank);

	if (trace_has_calls(trace))
		return;
	entries = trace_entries(trace);
	for (size_t i = 0; i < trace->step_count; i++)
		note_peer(search, trace, entries[i].span.peer);
	for (size_t i = 0; i < trace->address_count; i++)
		note_peer(search, trace, entries[trace->step_count + i].address.target);
}

/* Whether it is of one of the run's processes, or has a rank that the run lacks. */
static bool fits_run(const struct search *search, const struct trace *trace)
{
	if (trace->state != TRACE_READABLE)
		return false;
	return index_find(&search->processes, trace, by_process) ||
	       (trace->header.rank >= 0 && search->ranks &&
		!index_find(&search->ranks, trace, by_rank));
}

/* The longest silence after which an endpoint that never closed may still be the run's. */
static uint64_t patience_at(const struct search *search, size_t place)
{
	const struct trace *before = &search->traces[place - 1];

	if (before->end.closed)
		return SILENCE;
	if (fits_run(search, before))
		return LAUNCH_SILENCE;
	/* A job that was killed, and then one that ran to its end without it. */
	if (place > 1 && !before[-1].end.closed && search->has_peers && search->has_closed)
		return 0;
	return SILENCE;
}

static bool begins_run(const struct search *search, size_t place)
{
	const struct cut *cut = &search->cuts[place];
	uint64_t opened = search->traces[place].header.opened;

	return !cut->is_crossed && opened > later(cut->closed, cut->heard) &&
	       opened - cut->heard > patience_at(search, place);
}

/* Returns the run's trace that has this one's rank in another process, or NULL. */
static const struct trace *rival_of(const struct search *search, const struct trace *trace)
{
	const struct trace *rival = index_find(&search->ranks, trace, by_rank);

	return rival && by_process(rival, trace) ? rival : NULL;
}

/* Of the cuts from `first`, which no peer crosses, to `last`. */
static size_t quietest_cut(const struct search *search, size_t first, size_t last)
{
	size_t best = first;

	for (size_t place = first + 1; place <= last; place++)
		if (!search->cuts[place].is_crossed &&
		    silence_at(search, place) > silence_at(search, best))
			best = place;
	return best;
}

static size_t grow(struct search *search, size_t count)
{
	for (size_t place = count - 1; place; place--) {
		const struct trace *rival;

		join(search, &search->traces[place]);
		search->cuts[place].is_crossed = search->reach < place;
		rival = rival_of(search, &search->traces[place - 1]);
		if (rival && !search->cuts[place].is_crossed)
			return quietest_cut(search, place, (size_t)(rival - search->traces));
		if (begins_run(search, place))
			return place;
	}
	return 0;
}

size_t boundary_find(const struct trace *traces, size_t count)
{
	struct search search = {traces, allocate(count, sizeof(struct cut)), .reach = count};
	size_t first;

	for (size_t i = count; i--;)
		index_add(&search.identities, &traces[i], by_identity);
	measure_cuts(&search, count);
	first = grow(&search, count);

	index_free(search.identities);
	index_free(search.ranks);
	index_free(search.processes);
	free(search.cuts);
	return first;
}
