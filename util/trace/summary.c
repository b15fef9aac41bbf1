/* Adds up the legs, and merges the origins' counts of addresses. */
#include "util/trace/summary.h"

#include "util/trace/index.h"

const char *const table_names[TABLE_KINDS] = {"rank",	"operation", "server",
					      "window", "rail",	     "actor"};

/* Items of one size, which are found by their keys while they are added up. */
struct tally {
	size_t item_size;
	comparison_fn_t compare;
	void *index;
	size_t count;
};

/* The later pieces of a wait that has pauses. */
struct pieces {
	/* NULL if no peer ended it. */
	const struct process *peer;
	uint64_t waiting;
	uint64_t pauses;
	bool is_counted;
};

struct tallies {
	struct summary *summary;
	struct tally rows[TABLE_KINDS];
	struct tally pairs;
	struct pieces pieces;
};

static void *find_or_add(struct tally *tally, const void *key)
{
	void *item = index_find(&tally->index, key, tally->compare);

	if (item)
		return item;
	tally->count++;
	return index_add(&tally->index,
			 memcpy(allocate_lazily(1, tally->item_size), key, tally->item_size),
			 tally->compare);
}

/* Returns its items as a sorted array. */
static void *finish(struct tally *tally, comparison_fn_t order)
{
	char *items = allocate(tally->count, tally->item_size);

	for (size_t i = 0; tally->index; i++) {
		void *item = *(void **)tally->index;

		memcpy(items + i * tally->item_size, item, tally->item_size);
		tdelete(item, &tally->index, tally->compare);
		free(item);
	}
	qsort(items, tally->count, tally->item_size, order);
	return items;
}

static int by_name(const void *first, const void *second)
{
	const struct row *one = first, *other = second;

	return COMPARE(one->process, other->process) ?: strcmp(one->name, other->name);
}

static int by_time(const void *first, const void *second)
{
	return COMPARE(row_time(second), row_time(first)) ?: by_name(first, second);
}

static int by_processes(const void *first, const void *second)
{
	const struct pair *one = first, *other = second;

	return COMPARE(one->waiter, other->waiter) ?: COMPARE(one->peer, other->peer);
}

static int by_waiting(const void *first, const void *second)
{
	const struct pair *one = first, *other = second;

	return COMPARE(other->time, one->time) ?: by_processes(one, other);
}

static void credit(struct tally *tally, const char *name, uint64_t time)
{
	struct row *row = name && time ? find_or_add(tally, &(struct row){.name = name}) : NULL;

	if (row) {
		row->communication += time;
		row->waits++;
	}
}

static void add_leg(void *context, const struct leg *leg)
{
	const struct process *process = leg->trace->process;
	struct tallies *tallies = context;
	struct row *row;

	if (!leg_length(leg))
		return;
	row = find_or_add(&tallies->rows[BY_RANK],
			  &(struct row){.name = process->name, .process = process});
	row->computation += leg->computation;
	row->communication += leg->communication + leg->brief;
	row->waits += leg->communication != 0;
	tallies->summary->unexplained += leg->is_unexplained ? leg->communication : 0;
	credit(&tallies->rows[BY_OPERATION], BRIEF_CALLS, leg->brief);
	credit(&tallies->rows[BY_OPERATION], leg->operation, leg->communication);
	credit(&tallies->rows[BY_SERVER], leg->server, leg->communication);
	credit(&tallies->rows[BY_WINDOW], leg->window, leg->communication);
	credit(&tallies->rows[BY_RAIL], leg->rail, leg->communication);
	credit(&tallies->rows[BY_ACTOR], leg->actor, leg->communication);
}

/* A rank that has computed for longer than it polled was not just waiting for that peer. */
static const struct process *peer_of(struct pieces *pieces, const struct leg *leg)
{
	if (!leg->is_paused) {
		*pieces = (struct pieces){.peer = leg->peer, .waiting = leg->peer_time};
		return leg->peer;
	}
	pieces->peer = pieces->peer ?: leg->peer;
	pieces->waiting += leg->peer_time;
	pieces->pauses += leg->computation;
	return pieces->pauses < pieces->waiting ? pieces->peer : NULL;
}

static void add_wait(void *context, const struct leg *leg)
{
	struct tallies *tallies = context;
	const struct process *peer = peer_of(&tallies->pieces, leg);
	struct pair *pair;

	if (!peer || peer == leg->trace->process || !leg->peer_time)
		return;
	pair = find_or_add(&tallies->pairs,
			   &(struct pair){.waiter = leg->trace->process, .peer = peer});
	pair->time += leg->peer_time;
	pair->waits += !tallies->pieces.is_counted;
	tallies->pieces.is_counted = true;
}

static void add_up(struct summary *summary)
{
	struct tallies tallies = {
		summary, .pairs = {.item_size = sizeof(struct pair), .compare = by_processes}};
	const struct run *run = summary->run;

	for (size_t i = 0; i < TABLE_KINDS; i++)
		tallies.rows[i] =
			(struct tally){.item_size = sizeof(struct row), .compare = by_name};
	summary->path = summary->view->walk_path(run, add_leg, &tallies);
	summary->unexplained += summary->path.unrecorded;
	for (size_t i = 0; i < TABLE_KINDS; i++)
		summary->tables[i] =
			(struct table){finish(&tallies.rows[i], by_time), tallies.rows[i].count};

	for (size_t i = 0; i < run->trace_count; i++) {
		tallies.pieces = (struct pieces){0};
		summary->view->walk_trace(run, &run->traces[i], add_wait, &tallies);
	}
	summary->pairs = finish(&tallies.pairs, by_waiting);
	summary->pair_count = tallies.pairs.count;
}

static int by_place(const void *first, const void *second)
{
	return memcmp(first, second, offsetof(struct rt_trace_address, calls));
}

static bool is_hotter(const struct hot_address *one, const struct hot_address *other)
{
	return one->rival_calls != other->rival_calls ? one->rival_calls > other->rival_calls
						      : one->place.calls > other->place.calls;
}

static void offer(struct summary *summary, const struct hot_address *address)
{
	size_t place = summary->address_count;

	for (; place && is_hotter(address, &summary->addresses[place - 1]); place--)
		if (place < ADDRESSES_SHOWN)
			summary->addresses[place] = summary->addresses[place - 1];
	if (place < ADDRESSES_SHOWN)
		summary->addresses[place] = *address;
	summary->address_count += summary->address_count < ADDRESSES_SHOWN;
}

/* Returns how many of these counts are for the first one's address. */
static size_t merge(const struct rt_trace_address *counts, size_t limit,
		    struct hot_address *address)
{
	uint64_t most = 0;

	*address = (struct hot_address){.place = {counts->target, counts->key, counts->address, 0}};
	for (; address->origins < limit && !by_place(counts, &address->place); counts++) {
		address->origins++;
		address->place.calls += counts->calls;
		most = counts->calls > most ? counts->calls : most;
	}
	address->rival_calls = address->place.calls - most;
	return address->origins;
}

static void find_hot_addresses(struct summary *summary)
{
	const struct run *run = summary->run;
	struct rt_trace_address *counts;
	size_t count = 0;

	for (size_t i = 0; i < run->trace_count; i++)
		count += run->traces[i].address_count;
	counts = allocate(count, sizeof(*counts));
	count = 0;
	for (const struct trace *trace = run->traces; trace < run->traces + run->trace_count;
	     trace++)
		for (size_t i = 0; i < trace->address_count; i++)
			counts[count++] = trace_entries(trace)[trace->step_count + i].address;
	qsort(counts, count, sizeof(*counts), by_place);

	for (size_t i = 0; i < count;) {
		struct hot_address address;

		i += merge(counts + i, count - i, &address);
		offer(summary, &address);
	}
	for (size_t i = 0; i < summary->address_count; i++)
		summary->addresses[i].names =
			summary->view->name_place(run, &summary->addresses[i].place);
	free(counts);
}

void summary_make(struct summary *summary, const struct run *run, const struct view *view)
{
	*summary = (struct summary){.run = run, .view = view};
	add_up(summary);
	find_hot_addresses(summary);
	summary->is_partial = summary->path.unrecorded || run->headless_count;
	for (size_t i = 0; i < run->trace_count; i++)
		summary->is_partial |= run->traces[i].flaw != NULL;
}
