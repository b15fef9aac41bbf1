/* A report as a table, as JSON and as JUnit XML. A test that is running is shown as cut short. */
#ifndef UTIL_CONSISTENCY_FORMATS_H
#define UTIL_CONSISTENCY_FORMATS_H

#include "util/consistency/report.h"

extern const char *const outcome_names[OUTCOME_END];

int format_exit_status(const struct report *report);

void format_table(FILE *file, const struct report *report);
void format_json(FILE *file, const struct report *report);
void format_junit(FILE *file, const struct report *report);

#endif
