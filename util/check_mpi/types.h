/* MPI's predefined datatypes and operations, in the reference's terms. */
#ifndef UTIL_CHECK_MPI_TYPES_H
#define UTIL_CHECK_MPI_TYPES_H

#include "util/check_mpi/job.h"

struct mpi_type {
	MPI_Datatype handle;
	const char *name;
};

struct mpi_op {
	MPI_Op handle;
	const char *name;
};

/* Every pair that the standard defines, on the types that this library has: padded, or not. */
void types_make_offer(struct offer *offer, bool has_padding);

struct mpi_type types_of_kind(uint32_t kind);
struct mpi_op types_op(int datatype, int op);

#endif
