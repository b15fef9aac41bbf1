/* The variables that load the MPI layer into a program. */
#ifndef UTIL_COMMON_LAYER_H
#define UTIL_COMMON_LAYER_H

#define LAYER_FILE "libratchet-mpi.so"

/* Gives `set` each variable's new value. Ends the process if this command came without the layer.
 */
void layer_preload(void (*set)(const char *name, const char *value));

/* Returns LD_PRELOAD less any copy of the layer, for free(). */
char *layer_other_preloads(void);

#endif
