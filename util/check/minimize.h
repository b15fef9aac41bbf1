/* Shrinks the program that a test failed on, in fresh processes, and writes it out. */
#ifndef UTIL_CHECK_MINIMIZE_H
#define UTIL_CHECK_MINIMIZE_H

#include "util/check/supervisor.h"

/* Runs a test, and makes a failure as small and as easy to repeat as its time allows. */
void minimize_test(const struct options *options, struct network *network, size_t test,
		   struct verdict *verdict);

#endif
