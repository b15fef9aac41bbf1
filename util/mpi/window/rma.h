/* MPI's communication calls. Handles have been masked. Called under the layer's lock. */
#ifndef UTIL_MPI_WINDOW_RMA_H
#define UTIL_MPI_WINDOW_RMA_H

#include "util/mpi/window/window.h"

struct buffer {
	const void *address;
	int64_t count;
	handle_t type;
};

/* The part of a target's window that a call names. */
struct place {
	int rank;
	int64_t displacement;
	int64_t count;
	handle_t type;
};

int rma_put(struct window *window, struct buffer origin, struct place place);
int rma_get(struct window *window, struct buffer result, struct place place);
int rma_accumulate(struct window *window, struct buffer origin, struct place place, handle_t op);
int rma_get_accumulate(struct window *window, struct buffer origin, struct buffer result,
		       struct place place, handle_t op);
int rma_compare_and_swap(struct window *window, const void *origin, const void *compare,
			 void *result, struct place place);

#endif
