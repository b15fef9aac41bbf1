/* A run in the Trace Event format: a track for each file, and one for the critical path. */
#ifndef UTIL_TRACE_TIMELINE_H
#define UTIL_TRACE_TIMELINE_H

#include <stdio.h>

#include "util/trace/view.h"

/* Returns the length below which slices were left out to bound the file. */
uint64_t timeline_write(const struct run *run, const struct view *view, FILE *file);

#endif
