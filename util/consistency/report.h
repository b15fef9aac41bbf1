/* Shows verdicts: as they come, as a table, and as JSON or JUnit XML. */
#ifndef UTIL_CONSISTENCY_REPORT_H
#define UTIL_CONSISTENCY_REPORT_H

#include <stdio.h>

#include "util/consistency/history.h"

enum {
	REPORT_ROWS_MAX = 64
};

struct report_row {
	char test[HISTORY_NAME_SIZE];
	double seconds;
	struct verdict verdict;
};

struct report {
	/* The provider or MPI library that is judged. */
	const char *subject;
	uint64_t seed;
	FILE *json;
	FILE *junit;
	struct report_row rows[REPORT_ROWS_MAX];
	size_t row_count;
	int64_t started;
};

/* Opens the files before any test runs, so a bad path costs nothing. NULL is none, "-" stdout. */
void report_open(struct report *report, const char *json_path, const char *junit_path);

/* These show progress on stderr. */
void report_begin_test(struct report *report, const char *test, size_t planned);
void report_end_test(struct report *report, const struct verdict *verdict);

/* Writes everything, and returns the exit status. */
int report_close(struct report *report);

/* Makes the folder for saved histories, or ends the process. */
void report_make_folder(const char *folder);

/* Names and checks a history. If `folder` is not NULL, saves it there as TEST.history. */
void report_judge(struct history *history, const char *subject, const char *test,
		  const char *folder, struct verdict *verdict);

#endif
