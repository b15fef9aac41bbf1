/* An error is returned as its class, since programs compare it with one. */
#include "util/mpi/abi/error.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
	LINE_SIZE = 512,
	RELAY_MICROSECONDS = 500000,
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

/* When a rank aborts, Hydra drops the output that it has not yet passed on. */
static void await_relay(void)
{
	usleep(RELAY_MICROSECONDS);
}

static bool has_world(void)
{
	int is_started = 0, is_over = 0;

	return mpi.abi && !mpi.Initialized(&is_started) && !mpi.Finalized(&is_over) && is_started &&
	       !is_over;
}

void error_abort(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	tell(format, arguments);
	va_end(arguments);
	/* Hydra does not end a job when a host's only rank exits, but does when one is killed. */
	if (has_world()) {
		await_relay();
		signal(SIGTERM, SIG_DFL);
		kill(getpid(), SIGTERM);
	}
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
	if (handler == HANDLE(ERRORS_ARE_FATAL)) {
		error_tell("%s: %s", call, cause);
		await_relay();
		/* The handle's window has only this process, and MPICH would end no other. */
		if (has_world())
			mpi.Abort(HANDLE(COMM_WORLD), class);
	}
	mpi.Errhandler_free(&handler);
	mpi.Win_call_errhandler(window, class);
	return class;
}

void error_raise_told(handle_t comm, int class)
{
	handle_t handler = 0;

	mpi.Comm_get_errhandler(comm, &handler);
	if (handler == HANDLE(ERRORS_ARE_FATAL))
		await_relay();
	mpi.Errhandler_free(&handler);
	mpi.Comm_call_errhandler(comm, class);
}
