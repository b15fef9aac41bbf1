/* What rank 0 shares with its supervisor, so that a program outlives the crash that it causes. */
#ifndef UTIL_CHECK_PROGRAMS_DOCKET_H
#define UTIL_CHECK_PROGRAMS_DOCKET_H

#include <stdio.h>

#include "util/check/check.h"
#include "util/check/programs/terms.h"
#include "util/program/shrink.h"

enum docket_task {
	/* Run the test's own programs. */
	TASK_SEARCH,
	/* Run the shrinker's best until it fails. */
	TASK_CONFIRM,
	/* Run the shrinker's candidates until one fails. */
	TASK_SHRINK,
};

struct docket {
	/* From the supervisor. */
	enum docket_task task;
	int64_t deadline;

	/* From rank 0: a program that is under way, and how often it has been begun. */
	bool is_running;
	uint64_t runs;
	struct program program;
	struct terms terms;

	struct shrinker shrinker;
};

/* Writes the shrinker's best as a standalone program. */
void docket_write_source(FILE *file, const struct docket *docket, const struct options *options,
			 const struct verdict *verdict);

/* For a test that is in standalone/named.h. */
void source_write_named_test(FILE *file, const struct test *test, const struct options *options,
			     const struct verdict *verdict);

#endif
