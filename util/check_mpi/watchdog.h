/*
 * All tests share one job, so a hang or a crash ends the run. A thread that makes no MPI call then
 * finishes the report, and writes the program that was running.
 */
#ifndef UTIL_CHECK_MPI_WATCHDOG_H
#define UTIL_CHECK_MPI_WATCHDOG_H

#include "util/check_mpi/job.h"
#include "util/consistency/report.h"

typedef void source_function(FILE *file, const void *context, const struct verdict *verdict);

/* The report is rank 0's, and NULL elsewhere. */
void watchdog_start(const struct job *job, struct report *report);

/* Between these two calls, the report is the watchdog's. */
void watchdog_begin_test(const struct mpi_test *test);
void watchdog_end_test(void);

/* The test is moving, and gets its timeout anew. */
void watchdog_feed(void);

/* There is no timeout until the next feeding. */
void watchdog_rest(void);

/* This failure stands, whatever then happens while it is shrunk. */
void watchdog_note_failure(const struct verdict *verdict);

/* How the test's standalone program is written, until watchdog_save_source. */
void watchdog_note_source(source_function *write, const void *context);

/* Saves it at rank 0, if the verdict is a failure and --reproduce was given. */
void watchdog_save_source(struct verdict *verdict);

#endif
