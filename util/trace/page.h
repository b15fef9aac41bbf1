/* The report as one HTML file, with no script and nothing to fetch. */
#ifndef UTIL_TRACE_PAGE_H
#define UTIL_TRACE_PAGE_H

#include <stdio.h>

#include "util/trace/summary.h"

void page_write(const struct summary *summary, FILE *file);

#endif
