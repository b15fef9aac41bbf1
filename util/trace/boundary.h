/* Where the last run begins, in a folder that has several. docs/tracing.md gives the rules. */
#ifndef UTIL_TRACE_BOUNDARY_H
#define UTIL_TRACE_BOUNDARY_H

#include "util/trace/trace.h"

/* Returns the place of its first trace. They are in order of opening, and the last is readable. */
size_t boundary_find(const struct trace *traces, size_t count);

#endif
