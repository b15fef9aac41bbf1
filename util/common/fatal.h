/* Ending a command's process with a message. */
#ifndef UTIL_COMMON_FATAL_H
#define UTIL_COMMON_FATAL_H

#include <stddef.h>

enum {
	EXIT_MISUSE = 2,
	EXIT_NOTHING_RAN = 77,
};

_Noreturn void fatal(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed and page-aligned memory for free(). Ends the process if there is none. */
void *allocate(size_t count, size_t size);

/* The same, but not aligned, and pages that are never used cost nothing. */
void *allocate_lazily(size_t count, size_t size);

/* Returns an option's whole number, or ends the process with EXIT_MISUSE. */
unsigned long long parse_number(const char *option, const char *text, unsigned long long least,
				unsigned long long most);

/* The same for seconds, which may have a fraction, and a unit of s, m or h. Returns nanoseconds. */
long long parse_seconds(const char *option, const char *text);

#endif
