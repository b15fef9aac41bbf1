/* Adds up the path's legs, and merges the origins' counts of addresses. */
#include "util/trace/summary.h"

#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"

static void credit(struct table *table, const char *name, const struct leg *leg)
{
	struct row *row = table->rows;

	if (!name || !leg->communication)
		return;
	while (row < table->rows + table->count && strcmp(row->name, name) != 0)
		row++;
	if (row == table->rows + ROWS_MAX)
		return;
	table->count += row == table->rows + table->count;
	row->name = name;
	row->communication += leg->communication;
	row->waits++;
}

static void add_leg(struct summary *summary, const struct leg *leg)
{
	struct row *row =
		&summary->tables[BY_RANK].rows[leg->trace->process - summary->run->processes];

	row->computation += leg->computation;
	row->communication += leg->communication;
	row->waits += leg->communication != 0;
	credit(&summary->tables[BY_OPERATION], span_operation(leg->span), leg);
	credit(&summary->tables[BY_RAIL], span_rail(leg->trace, leg->span), leg);
	credit(&summary->tables[BY_ACTOR], span_actor(leg->span), leg);
}

static uint64_t time_of(const struct row *row)
{
	return row->computation + row->communication;
}

static int by_time(const void *first, const void *second)
{
	return (time_of(first) < time_of(second)) - (time_of(first) > time_of(second));
}

static void make_tables(struct summary *summary)
{
	const struct run *run = summary->run;
	struct table *ranks = &summary->tables[BY_RANK];
	struct walk walk = path_start(run);
	struct leg leg;

	for (size_t i = 0; i < TABLE_KINDS; i++)
		summary->tables[i].rows =
			allocate(i == BY_RANK ? run->process_count : ROWS_MAX, sizeof(struct row));
	for (; ranks->count < run->process_count; ranks->count++)
		ranks->rows[ranks->count] = (struct row){.name = run->processes[ranks->count].name,
							 .process = &run->processes[ranks->count]};
	while (path_step(&walk, &leg))
		add_leg(summary, &leg);
	summary->totals = walk.totals;
	summary->unrecorded = walk.unrecorded;

	for (size_t i = 0; i < TABLE_KINDS; i++)
		qsort(summary->tables[i].rows, summary->tables[i].count, sizeof(struct row),
		      by_time);
	while (ranks->count && !time_of(&ranks->rows[ranks->count - 1]))
		ranks->count--;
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
			counts[count++] = trace_entries(trace)[trace->span_count + i].address;
	qsort(counts, count, sizeof(*counts), by_place);

	for (size_t i = 0; i < count;) {
		struct hot_address address;

		i += merge(counts + i, count - i, &address);
		offer(summary, &address);
	}
	free(counts);
}

void summary_make(struct summary *summary, const struct run *run)
{
	*summary = (struct summary){.run = run};
	make_tables(summary);
	find_hot_addresses(summary);
	summary->is_partial = summary->unrecorded || run->headless_count;
	for (size_t i = 0; i < run->trace_count; i++)
		summary->is_partial |= run->traces[i].flaw != NULL;
}
