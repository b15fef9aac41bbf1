/* A generated program in MPI's terms. A zone's memory is its window, and its target a rank. */
#ifndef UTIL_CHECK_MPI_PLAN_H
#define UTIL_CHECK_MPI_PLAN_H

#include "util/check_mpi/window.h"

enum form {
	/* MPI_Accumulate, MPI_Get_accumulate or MPI_Compare_and_swap. */
	FORM_USUAL,
	FORM_FETCH_AND_OP,
	FORM_REQUEST,
	/* MPI_Put or MPI_Get, and their request forms. */
	FORM_TRANSFER,
	FORM_REQUESTED_TRANSFER,
	FORM_COUNT,
};

/* A step's layouts choose the datatypes of its operands, its target and its results. */
#define LIST_TARGET LIST_COMPARES

enum {
	/* After it, its origin completes all its calls locally, and reuses their buffers. */
	STEP_LOCAL = STEP_FIRST_OF_SUBJECT,
	/* MPI_NO_OP is given no operand. */
	STEP_BARE = STEP_LOCAL << 1,
	/*
	 * The plan sets these. Before it, its origin's calls to its target complete; or all calls
	 * do.
	 */
	STEP_FLUSHES = STEP_BARE << 1,
	STEP_OPENS_PHASE = STEP_FLUSHES << 1,
};

/* A step's `wrong`: the call is valid, and must change nothing at either end. */
enum void_call {
	VOID_TARGET = 1,
	VOID_COUNT,
};

/* Beside an enum epoch. With none it is EPOCH_LOCK_ALL. */
enum manner {
	/* Its fences have assertions. */
	MANNER_ASSERTS = EPOCH_GROUPS << 1,
	/* One rank is late, to its stores or to its calls. */
	MANNER_STRAGGLER = MANNER_ASSERTS << 1,
	/* The targets look at their memory after each phase, and not only after the last. */
	MANNER_WATCHFUL = MANNER_STRAGGLER << 1,
	MANNER_CANARY = MANNER_WATCHFUL << 1,
	MANNER_NO_CHECK = MANNER_CANARY << 1,
	/* No barrier keeps a rank from posting for a later phase than the others are in. */
	MANNER_RUNS_AHEAD = MANNER_NO_CHECK << 1,
	/* A second thread leaves the flush of its last calls to the first. */
	MANNER_HANDS_OVER = MANNER_RUNS_AHEAD << 1,
};

struct library {
	struct subject subject;
	struct offer offer;
	const struct job *job;
	const struct mpi_test *test;
	struct window windows[WINDOWS_MAX];
};

/* The windows are open. */
void library_init(struct library *library, uint32_t window_count);

/* As program_generate. */
bool library_generate(const struct library *library, struct program *program, uint64_t seed,
		      uint32_t number);

enum epoch program_epoch(const struct program *program);
int library_rank_of(const struct library *library, uint32_t origin);
const char *step_function(const struct step *step);

static inline bool step_has_request(const struct step *step)
{
	return step->form == FORM_REQUEST || step->form == FORM_REQUESTED_TRANSFER;
}

/* The offset in its window of the lowest byte of a step's first element. */
size_t step_offset(const struct program *program, const struct step *step);

#endif
