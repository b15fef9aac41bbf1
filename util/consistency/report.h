/* A run of tests: which comes next, what has been found, and the files that say so. */
#ifndef UTIL_CONSISTENCY_REPORT_H
#define UTIL_CONSISTENCY_REPORT_H

#include "util/common/output.h"
#include "util/consistency/history.h"
#include "util/consistency/settings.h"

enum {
	REPORT_FACTS_MAX = 32,
	KNOWN_SIZE = 256,
};

struct report_row {
	char test[HISTORY_NAME_SIZE];
	/* Its place in the checker's list. */
	size_t index;
	/* How often it has run, and the seed of the run that decided its verdict. */
	uint32_t rounds;
	uint64_t seed;
	double seconds;
	struct verdict verdict;
	/* It is in the file of known failures, with these diagnoses, or "*" for any. */
	bool is_listed;
	char known[KNOWN_SIZE];
};

/* A version, a setting, or something that the subject granted. */
struct report_fact {
	const char *name;
	char *value;
};

/* Set the first three fields, and zero the rest. */
struct report {
	/* The provider or MPI library that is judged. */
	const char *subject;
	uint64_t seed;
	/* The subject runs in this process, so a run that ends in a test is that test's crash. */
	bool shares_fate;

	const struct report_settings *settings;
	struct output json;
	struct output junit;
	struct report_fact facts[REPORT_FACTS_MAX];
	size_t fact_count;
	struct report_row rows[TESTS_MAX];
	size_t row_count;
	/* NULL between tests. */
	struct report_row *running;
	size_t next_row;
	uint64_t round;
	int64_t opened;
	int64_t started;
};

/*
 * Plans the chosen tests of a table whose entries start with their names. Reads the known failures,
 * and opens files and folders before any test runs, so a bad path costs nothing. Ends the process
 * if it cannot, or if a report would overwrite an input or another report.
 */
void report_open(struct report *report, const struct report_settings *settings, const void *table,
		 size_t entry_size, size_t count);

void report_add_fact(struct report *report, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The checker's version, the command line, and the variables that steer libfabric or MPI. */
void report_add_common_facts(struct report *report, char *const argv[]);

/*
 * Begins the next test, and gives its place in the table and its seed. Returns false at the end.
 * From here on the files are whole, and say that the run ended in this test.
 */
bool report_begin_test(struct report *report, size_t *test, uint64_t *seed);
void report_end_test(struct report *report, const struct verdict *verdict);

/* Writes all that it can, closes standard output, and returns the exit status. */
int report_close(struct report *report);

/* Names and checks a history, and saves it as TEST.history if the settings say so. */
void report_judge(struct history *history, const char *subject, const char *test,
		  const struct report_settings *settings, struct verdict *verdict);

/* Saves TEST.c through `write`, and notes that in the verdict. */
void report_save_program(const struct report_settings *settings, const char *test,
			 void (*write)(FILE *file, const void *context), const void *context,
			 struct verdict *verdict);

#endif
