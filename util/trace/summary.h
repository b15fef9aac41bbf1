/* The critical path's time in tables, who waited for whom, and the most contended addresses. */
#ifndef UTIL_TRACE_SUMMARY_H
#define UTIL_TRACE_SUMMARY_H

#include "util/trace/view.h"

enum {
	ADDRESSES_SHOWN = 10,
	ROWS_SHOWN = 20,
};

struct row {
	const char *name;
	/* NULL but in the table of ranks. */
	const struct process *process;
	uint64_t computation;
	uint64_t communication;
	uint64_t waits;
};

/* Longest first. */
struct table {
	struct row *rows;
	size_t count;
};

enum table_kind {
	BY_RANK,
	BY_OPERATION,
	BY_SERVER,
	BY_WINDOW,
	BY_RAIL,
	BY_ACTOR,
	TABLE_KINDS,
};

extern const char *const table_names[TABLE_KINDS];

struct pair {
	const struct process *waiter;
	const struct process *peer;
	uint64_t time;
	uint64_t waits;
};

struct hot_address {
	/* `calls` is the sum over the origins. */
	struct rt_trace_address place;
	struct place_names names;
	uint64_t origins;
	/* The calls of all but the busiest origin. */
	uint64_t rival_calls;
};

struct summary {
	const struct run *run;
	const struct view *view;
	struct path path;
	/* With what is unrecorded. */
	uint64_t unexplained;
	bool is_partial;
	struct table tables[TABLE_KINDS];
	/* Longest first. */
	struct pair *pairs;
	size_t pair_count;
	struct hot_address addresses[ADDRESSES_SHOWN];
	size_t address_count;
};

void summary_make(struct summary *summary, const struct run *run, const struct view *view);
void summary_print(const struct summary *summary);
void summary_print_json(const struct summary *summary);

static inline double seconds(uint64_t time)
{
	return (double)time / 1e9;
}

static inline uint64_t row_time(const struct row *row)
{
	return row->computation + row->communication;
}

static inline uint64_t summary_elapsed(const struct summary *summary)
{
	return summary->path.totals.computation + summary->path.totals.communication;
}

/* Of the path. */
static inline double summary_percent(const struct summary *summary, uint64_t time)
{
	return summary_elapsed(summary) ? 100 * seconds(time) / seconds(summary_elapsed(summary))
					: 0;
}

#endif
