/* The variables that load the MPI layer into a program. */
#ifndef UTIL_COMMON_LAYER_H
#define UTIL_COMMON_LAYER_H

#define LAYER_FILE "libratchet-mpi.so"

/* For free(). */
struct layer_variables {
	char *preload;
	/* NULL if LD_LIBRARY_PATH needs no change. */
	char *library_path;
};

/* Ends the process if this command came without the layer. */
struct layer_variables layer_variables(void);

/* Returns LD_PRELOAD less any copy of the layer, for free(). */
char *layer_other_preloads(void);

#endif
