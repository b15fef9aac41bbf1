/* Shows verdicts: as they come, as a table, and as JSON or JUnit XML. */
#ifndef UTIL_CONSISTENCY_REPORT_H
#define UTIL_CONSISTENCY_REPORT_H

#include "util/common/output.h"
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
	struct output json;
	struct output junit;
	struct report_row rows[REPORT_ROWS_MAX];
	size_t row_count;
	int64_t started;
};

/* Each is NULL for none. */
struct report_paths {
	/* "-" is standard output. */
	const char *json;
	const char *junit;
	/* The history that is judged, and the folder that gets those of the tests. */
	const char *history;
	const char *save_folder;
};

/*
 * Opens the files and makes the folder before any test runs, so a bad path costs nothing. Ends the
 * process if it cannot, or if a report would overwrite a history or another report.
 */
void report_open(struct report *report, const struct report_paths *paths);

/* These show progress on stderr. */
void report_begin_test(struct report *report, const char *test, size_t planned);
void report_end_test(struct report *report, const struct verdict *verdict);

/* Writes all that it can, closes standard output, and returns the exit status. */
int report_close(struct report *report);

/* Names and checks a history. If `folder` is not NULL, saves it there as TEST.history. */
void report_judge(struct history *history, const char *subject, const char *test,
		  const char *folder, struct verdict *verdict);

#endif
