/* The critical path's time in tables, and the most contended addresses. */
#ifndef UTIL_TRACE_SUMMARY_H
#define UTIL_TRACE_SUMMARY_H

#include "util/trace/path.h"

enum {
	ADDRESSES_SHOWN = 10,
	/* In each table but that of ranks. */
	ROWS_MAX = 64,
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
	BY_RAIL,
	BY_ACTOR,
	TABLE_KINDS,
};

struct hot_address {
	/* `calls` is the sum over the origins. */
	struct rt_trace_address place;
	uint64_t origins;
	/* The calls of all but the busiest origin. */
	uint64_t rival_calls;
};

struct summary {
	const struct run *run;
	struct rt_path_totals totals;
	uint64_t unrecorded;
	bool is_partial;
	struct table tables[TABLE_KINDS];
	struct hot_address addresses[ADDRESSES_SHOWN];
	size_t address_count;
};

void summary_make(struct summary *summary, const struct run *run);
void summary_print(const struct summary *summary);
void summary_print_json(const struct summary *summary);

#endif
