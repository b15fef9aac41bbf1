/* The layer's part in the start and the end of a job. Called without the layer's lock. */
#ifndef UTIL_MPI_WINDOW_JOB_H
#define UTIL_MPI_WINDOW_JOB_H

#include "util/mpi/abi/library.h"

/* job_prepare sets `is_required`, job_start the world's fields, and create.c `self`. */
struct job {
	/* There is one from MPI_Init on, where a program with only sessions has none. */
	bool has_world;
	handle_t world_group;
	/* A communicator of this process alone, while there are windows. */
	handle_t self;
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

/* After MPI_Session_init. */
void job_enter_session(void);

/* Before and after MPI_Finalize or MPI_Session_finalize. */
void job_wind_down(void);
void job_end(void);

#endif
