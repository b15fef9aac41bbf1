/* fi_ratchet_info --mpi: the environment in which an MPI library uses Ratchet. */
#ifndef UTIL_INFO_MPI_H
#define UTIL_INFO_MPI_H

#include "util/info/syntax.h"

/* Prints the variables to set and to unset, in that syntax. Failure ends the process. */
void mpi_print_settings(const char *name, const struct syntax *syntax);

#endif
