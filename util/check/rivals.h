/* The racer that a test's `needs.rival` names. It runs at rank 0. */
#ifndef UTIL_CHECK_RIVALS_H
#define UTIL_CHECK_RIVALS_H

#include "util/check/rank.h"
#include "util/consistency/workload.h"

/* Set the first two fields. */
struct rival {
	struct rank *owner;
	struct workload workload;

	pthread_t thread;
	struct racer_script script;
	struct racer_step *steps;
};

/* Does what takes long, ahead of the race. Skips the test if this rival cannot reach the memory. */
void rival_prepare(struct rival *rival);
void rival_start(struct rival *rival);

/* Waits for it to end, and completes the workload's record. */
void rival_finish(struct rival *rival);

#endif
