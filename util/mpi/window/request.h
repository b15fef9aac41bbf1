/*
 * The requests of MPI_Rput and its kin, which are the library's generalized requests. Called under
 * the layer's lock.
 */
#ifndef UTIL_MPI_WINDOW_REQUEST_H
#define UTIL_MPI_WINDOW_REQUEST_H

#include "util/mpi/window/window.h"

/* Stores a request that completes when the operations so far on this rank are locally complete. */
int request_start(struct window *window, int rank, void *request);

/* Completes those that are due. */
void requests_advance(void);

/* The same, without the lock, after a poll of its own. For progress_hook. */
void requests_poll(void);

#endif
