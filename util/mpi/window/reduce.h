/*
 * Accumulates on datatypes that Ratchet lacks, such as the pairs of MPI_MAXLOC. Called under the
 * layer's lock.
 */
#ifndef UTIL_MPI_WINDOW_REDUCE_H
#define UTIL_MPI_WINDOW_REDUCE_H

#include "util/mpi/window/plan.h"

/* It is complete when it returns. With `compare` it is a compare-and-swap. */
int reduce_under_lock(const struct access_plan *plan, enum op op, const void *compare,
		      bool fetches);

#endif
