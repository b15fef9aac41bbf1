/* The file of known failures. docs/checking.md gives its form. */
#ifndef UTIL_CONSISTENCY_KNOWN_H
#define UTIL_CONSISTENCY_KNOWN_H

#include "util/consistency/report.h"

/* Marks the report's rows. Ends the process if a line names none of the table's tests. */
void known_read(struct report *report, const void *table, size_t entry_size, size_t count);

/* Whether the row's test failed in a way that the file lists. */
bool known_covers(const struct report_row *row);

#endif
