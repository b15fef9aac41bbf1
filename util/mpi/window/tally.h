/* What the layer has done, for its report. The layer's lock guards it. */
#ifndef UTIL_MPI_WINDOW_TALLY_H
#define UTIL_MPI_WINDOW_TALLY_H

#include "util/mpi/data/element.h"
#include "util/mpi/transport/target.h"

/* What changes or reads the target's memory. */
enum actor {
	/* A put or a get, which needs none. */
	ACTOR_NONE,
	ACTOR_CPU,
	ACTOR_NIC,
	/* The origin, under the layer's lock on the target. */
	ACTOR_LOCK,
	ACTOR_END,
};

/* Why a window is left to the MPI library. Of several, the last is given. */
enum objection {
	OBJECTION_NONE,
	OBJECTION_UNREACHABLE,
	OBJECTION_SLOW_RAIL,
	OBJECTION_MEMORY,
	OBJECTION_NIC_DYNAMIC,
	OBJECTION_MANUAL,
	OBJECTION_PROVIDER,
	OBJECTION_GPU,
	OBJECTION_SIZE,
	OBJECTION_OTHER_JOB,
	OBJECTION_SHARED,
	OBJECTION_END,
};

/* Only numbers that add up over the ranks. */
struct tally {
	struct {
		uint64_t operations;
		uint64_t bytes;
	} moved[PATH_END][ACTOR_END];
	/* Those whose rank 0 this is. */
	uint64_t windows[OBJECTION_END];
	/* Communication calls on windows that the MPI library serves. */
	_Atomic uint64_t calls_declined;
	uint64_t waited;
};

extern struct tally tally;
extern bool tally_is_wanted;

void tally_count(const struct target *target, size_t length, const struct element *element);

/* `element` is NULL for a put or a get. */
static inline void tally_operation(const struct target *target, size_t length,
				   const struct element *element)
{
	if (tally_is_wanted)
		tally_count(target, length, element);
}

const char *objection_text(enum objection objection);

/* This rank's line for FI_RATCHET_STATS, and the job's summary for --report. */
void tally_print_line(int rank);
void tally_print_summary(const struct tally *total, int ranks);

#endif
