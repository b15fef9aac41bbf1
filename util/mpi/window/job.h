/* The layer's part in the start and the end of a job. Called without the layer's lock. */
#ifndef UTIL_MPI_WINDOW_JOB_H
#define UTIL_MPI_WINDOW_JOB_H

#include "util/mpi/abi/library.h"

/* job_prepare sets `is_required`, and job_start the rest. */
struct job {
	/* MPI_Init was called, where a program with sessions has no world. */
	bool has_world;
	handle_t world_group;
	/* A window that is declined is an error. */
	bool is_required;
};

extern struct job job;

/* Finds the library and reads the settings. Thread-safe. */
void job_prepare(void);

/* After MPI_Init. */
void job_start(void);

/* Without a world, it is known only now whether the ranks of a new window all have the layer. */
void job_check_ranks(handle_t comm, handle_t group);

/* Before and after MPI_Finalize. */
void job_wind_down(void);
void job_end(void);

/* After MPI_Session_finalize: prints the counts, unless MPI_Finalize will. */
void job_leave_session(void);

#endif
