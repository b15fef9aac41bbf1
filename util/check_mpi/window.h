/* A test's window on all ranks. Its errors are returned. */
#ifndef UTIL_CHECK_MPI_WINDOW_H
#define UTIL_CHECK_MPI_WINDOW_H

#include <stdio.h>

#include "util/check_mpi/job.h"

struct window {
	/* With those that the user's info adds. */
	uint32_t traits;
	int ranks;
	size_t size;
	MPI_Comm comm;
	MPI_Info info;
	/* The C that makes that info. */
	char *info_text;
	MPI_Win win;
	uint8_t *memory;
	/* By rank in MPI_COMM_WORLD. 0 unless it is dynamic. */
	MPI_Aint bases[RANKS_MAX];
};

/* Collective. Returns false, with a skip, if the library cannot make it. Zeroes its first page. */
bool window_open(struct window *window, const struct job *job, uint32_t traits, uint32_t epochs,
		 size_t size, struct verdict *verdict);
void window_close(struct window *window);

/* For a rank in MPI_COMM_WORLD. */
int window_rank(const struct window *window, int rank);
int window_unit(const struct window *window, int rank);

/*
 * Starts one call on a canary at rank 0: a read into `seen`, or with `next` a write. Under same_op
 * both are compare-swaps, and a write that comes too late is lost all the same.
 */
int window_touch_canary(const struct window *window, size_t offset, const uint64_t *next,
			uint64_t *seen, uint64_t *scratch);

/* Of this rank's memory, outside any epoch. */
uint64_t window_read_word(const struct window *window, int rank, size_t offset);

/* Writes the C that makes it, as windows[index] on memories[index]. */
void window_write(FILE *file, const struct window *window, int index);

#endif
