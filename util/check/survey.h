/* Whether the provider that was named is there, and what it grants. */
#ifndef UTIL_CHECK_SURVEY_H
#define UTIL_CHECK_SURVEY_H

#include "util/check/check.h"
#include "util/consistency/report.h"

/* Adds facts to the report, if there is one. Returns false, after a message, if it is missing. */
bool survey_provider(const struct options *options, struct report *report);

#endif
