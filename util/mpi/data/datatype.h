/* Reads datatypes through MPI's own decoding calls. Called under the layer's lock. */
#ifndef UTIL_MPI_DATA_DATATYPE_H
#define UTIL_MPI_DATA_DATATYPE_H

#include "util/mpi/data/shape.h"

/*
 * Fills an empty shape with `count` of a datatype. It may borrow from the datatype, so it lasts
 * only until the application's call returns.
 */
int datatype_describe(handle_t type, int64_t count, struct shape *shape);

/* MPI is about to be finalized. */
void datatype_finish(void);

#endif
