/* Making and freeing windows. Called without the layer's lock. */
#ifndef UTIL_MPI_WINDOW_CREATE_H
#define UTIL_MPI_WINDOW_CREATE_H

#include "util/mpi/window/window.h"

enum flavor {
	FLAVOR_CREATE,
	FLAVOR_ALLOCATE,
	FLAVOR_DYNAMIC,
	FLAVOR_SHARED,
};

struct window_call {
	enum flavor flavor;
	/* The memory, or where to store its address. */
	void *base;
	int64_t size;
	int64_t unit;
	handle_t info;
	handle_t comm;
	void *window;
};

/* Returns false if the MPI library is to make it, and otherwise sets `*ret`. */
bool window_create(struct window_call call, int *ret);

/* No rank will touch it again. `handle` is the application's variable. */
int window_free(struct window *window, void *handle);

#endif
