/* A window's info. The layer keeps every promise whatever these say, and only reports them back. */
#ifndef UTIL_MPI_WINDOW_HINTS_H
#define UTIL_MPI_WINDOW_HINTS_H

#include "util/mpi/abi/library.h"

enum {
	HINT_COUNT = 6,
	HINT_SIZE = 24,
};

/* An empty value stands for the default. */
struct hints {
	char values[HINT_COUNT][HINT_SIZE];
};

/* Ignores the keys and values that it does not know. */
void hints_read(struct hints *hints, handle_t info);

/* Stores a new info object. */
int hints_write(const struct hints *hints, void *info);

/* What mpi_minimum_memory_alignment asks for, or 1. */
size_t hints_alignment(handle_t info);

#endif
