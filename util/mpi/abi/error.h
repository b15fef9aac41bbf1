/* Messages for the user. Functions of the layer return 0 or the error class of the library. */
#ifndef UTIL_MPI_ABI_ERROR_H
#define UTIL_MPI_ABI_ERROR_H

#include "util/mpi/abi/library.h"

#define PRINTF_LIKE(index) __attribute__((cold, format(printf, index, index + 1)))

/* One line on stderr. */
void error_tell(const char *format, ...) PRINTF_LIKE(1);

/* The launcher then ends the other ranks. */
_Noreturn void error_abort(const char *format, ...) PRINTF_LIKE(1);

/* Keeps the cause for this thread's error_raise. */
void error_note(const char *format, ...) PRINTF_LIKE(1);

/* No error class is 0, which this lets the compiler see. */
static inline int error_class(int class)
{
	if (!class)
		__builtin_unreachable();
	return class;
}

#define FAIL(class, ...) (error_note(__VA_ARGS__), error_class(MPI(ERR_##class)))
#define FAIL_FOR_MEMORY() FAIL(NO_MEM, "there is no memory")

/* Calls the window's error handler, and first prints the cause if that will end the program. */
int error_raise(handle_t window, const char *call, int class);

/* Calls the communicator's error handler, for a cause that one of its ranks has printed. */
void error_raise_told(handle_t comm, int class);

#endif
