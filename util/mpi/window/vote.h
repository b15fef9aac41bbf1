/* The ranks of a new window agree on who serves it, and learn each other's parts. */
#ifndef UTIL_MPI_WINDOW_VOTE_H
#define UTIL_MPI_WINDOW_VOTE_H

#include "util/mpi/window/tally.h"
#include "util/mpi/window/window.h"

/* What one rank tells all. */
struct ballot {
	struct name name;
	/* The same for processes that can share memory. */
	uint64_t host;
	uint64_t control_key;
	uint64_t data_key;
	uint64_t start;
	uint64_t size;
	int64_t unit;
	uint32_t datatypes;
	/* Enum objections: to any window, and to one with other hosts. */
	uint8_t objection;
	uint8_t remote_objection;
	bool requires;
};

struct verdict {
	enum objection objection;
	/* A rank that has it. */
	int rank;
	bool is_required;
};

uint64_t vote_host(void);

/*
 * Collective, and called without the layer's lock. If nobody objects, it fills in the window's
 * targets. `window` is NULL if this rank does.
 */
struct verdict vote(handle_t comm, int size, struct ballot *own, struct window *window);

#endif
