/* Operations that a window holds back, and their release. */
#ifndef MUTANT_QUEUE_H
#define MUTANT_QUEUE_H

#include "fabtests/mutants/mpi/operation.h"

#pragma GCC visibility push(hidden)

enum {
	QUEUE_CAPACITY = 256
};

/* Why held operations are being sent. */
enum cause {
	CAUSE_ORDER,
	CAUSE_FULL,
	CAUSE_FLUSH_LOCAL,
	CAUSE_FLUSH,
	CAUSE_UNLOCK,
	CAUSE_FENCE,
	CAUSE_COMPLETE
};

struct release {
	enum cause cause;
	/* A rank, or EVERY_RANK. */
	int rank;
	int assertions;
};

void list_free(struct operation_list *list);

/* Holds the operation back. It takes over the copy, and references to the datatypes. */
int queue_hold(const struct operation *operation);
/* Sends the operation now, and keeps its copy for as long as the real library may read it. */
int queue_bypass(const struct operation *operation);
int queue_release(struct window *window, struct release release);
/* Releases what is held and makes the real synchronization call. A NULL window holds nothing. */
int queue_synchronize(struct window *window, MPI_Win handle, struct release release);

/* The variant's decisions, in holding.c. Both run under the window's mutex. */
bool holding_keeps(struct operation *operation, struct release release);
bool holding_reverses(const struct window *window, const struct operation_list *batch);

#pragma GCC visibility pop

#endif
