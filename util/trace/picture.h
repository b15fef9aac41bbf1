/* The page's two pictures, in SVG. Their size does not grow with the run. */
#ifndef UTIL_TRACE_PICTURE_H
#define UTIL_TRACE_PICTURE_H

#include <stdio.h>

#include "util/trace/summary.h"

/* A row for each process, shaded by how much it waited, under the critical path. */
void picture_timeline(const struct summary *summary, FILE *file);

/* How long each process waited for each other. */
void picture_matrix(const struct summary *summary, FILE *file);

#endif
