/* Asks an installed Open MPI for its version, and for what its parameter files say. */
#ifndef UTIL_INFO_OMPI_INFO_H
#define UTIL_INFO_OMPI_INFO_H

#include <stdbool.h>

struct ompi_info {
	/* The one that was asked for, if none was found. */
	int major;
	/* It was found, and has no btl/ofi. */
	bool lacks_libfabric;
	/* For free(), or NULL if not set. The list is the files', whatever the environment's. */
	char *env_list;
	char *env_list_delimiter;
};

/* Takes the Open MPI of the first mpirun in PATH that has that major version, or any for 0. */
struct ompi_info ompi_info_ask(int major);

#endif
