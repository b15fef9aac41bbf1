/* An error is returned as its class, since programs compare it with one. */
#include "util/mpi/abi/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
	LINE_SIZE = 512
};

static _Thread_local char cause[LINE_SIZE / 2];

/* One write, so that the lines of several ranks do not mix. */
static __attribute__((format(printf, 1, 0))) void tell(const char *format, va_list arguments)
{
	char line[LINE_SIZE];

	vsnprintf(line, sizeof(line), format, arguments);
	fprintf(stderr, "fi_ratchet_run: %s\n", line);
}

void error_tell(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	tell(format, arguments);
	va_end(arguments);
}

void error_abort(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	tell(format, arguments);
	va_end(arguments);
	_exit(1);
}

void error_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
}

int error_raise(handle_t window, const char *call, int class)
{
	handle_t handler = 0;

	mpi.Win_get_errhandler(window, &handler);
	if (handler == HANDLE(ERRORS_ARE_FATAL))
		error_tell("%s: %s", call, cause);
	mpi.Errhandler_free(&handler);
	mpi.Win_call_errhandler(window, class);
	return class;
}
