/* Formatting into allocated strings. */
#include "util/info/compose.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/common/fatal.h"

__attribute__((format(printf, 1, 0))) static char *compose_list(const char *format,
								va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0)
		fatal(1, "no memory for a setting");
	return text;
}

char *compose(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = compose_list(format, arguments);
	va_end(arguments);
	return text;
}

void compose_more(char **text, const char *format, ...)
{
	char *start = *text, *end;
	va_list arguments;

	va_start(arguments, format);
	end = compose_list(format, arguments);
	va_end(arguments);
	*text = compose("%s%s", start ? start : "", end);
	free(start);
	free(end);
}
