/* Errors that a command cannot go on from. */
#include "util/common/fatal.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	ALIGNMENT = 4096
};

void fatal(int status, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s: ", program_invocation_short_name);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	exit(status);
}

void *allocate(size_t count, size_t size)
{
	size_t bytes;
	void *memory;

	if (__builtin_mul_overflow(count, size, &bytes) ||
	    posix_memalign(&memory, ALIGNMENT, bytes ? bytes : 1))
		fatal(EXIT_MISUSE, "no memory for %zu items of %zu bytes", count, size);
	return memset(memory, 0, bytes);
}

void *allocate_lazily(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		fatal(EXIT_MISUSE, "no memory for %zu items of %zu bytes", count, size);
	return memory;
}

long long parse_seconds(const char *option, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	while (isspace((unsigned char)*end))
		end++;
	if (*end && strchr("smh", tolower((unsigned char)*end))) {
		int unit = tolower((unsigned char)*end++);

		seconds *= unit == 'h' ? 3600 : unit == 'm' ? 60 : 1;
	}
	end += strspn(end, " \t");
	if (*end || !(seconds >= 0.001 && seconds <= 604800))
		fatal(EXIT_MISUSE,
		      "%s needs seconds from 0.001 to 604800, or a time such as 90m or 8h, not \"%.40s\"",
		      option, text);
	return (long long)(seconds * 1e9);
}

unsigned long long parse_number(const char *option, const char *text, unsigned long long least,
				unsigned long long most)
{
	unsigned long long value;
	char *end;
	int valid;

	errno = 0;
	value = strtoull(text, &end, 10);
	valid = !errno && end != text && !strchr(text, '-') && value >= least && value <= most;
	while (isspace((unsigned char)*end))
		end++;
	if (!valid || *end)
		fatal(EXIT_MISUSE, "%s needs a whole number from %llu to %llu, not \"%.40s\"",
		      option, least, most, text);
	return value;
}
