/* A standalone C file that needs only MPI, for a bug report. None of this calls MPI. */
#ifndef UTIL_CHECK_MPI_SOURCE_H
#define UTIL_CHECK_MPI_SOURCE_H

#include "util/check_mpi/actor.h"

void source_write_program(FILE *file, const struct library *library, const struct program *program,
			  const struct verdict *verdict);

/* Its parts, for a test with no program: the opening, and main before and after its rounds. */
void source_write_opening(FILE *file, const struct job *job, const struct program *program,
			  const struct verdict *verdict);
void source_write_main(FILE *file, const struct window windows[], uint32_t count);
void source_write_end(FILE *file, const char *balance);

#endif
