/* A step as one libfabric call, and its buffers before and after. */
#ifndef UTIL_CHECK_PROGRAMS_CALLS_H
#define UTIL_CHECK_PROGRAMS_CALLS_H

#include "util/check/programs/stage.h"

void call_fill_buffers(struct stage *stage, uint32_t index, const struct buffers *buffers);

/* Returns what the function did. Its lists are overwritten before this returns. */
ssize_t call_post(struct stage *stage, uint32_t index, const struct buffers *buffers,
		  void *context);

/* Overwrites the operands and compare values, as an application may once they are its own again. */
void call_reclaim_operands(struct stage *stage, uint32_t index, const struct buffers *buffers);

/* Ends the test if a completed call has left anything wrong. All its buffers are then guard. */
void call_judge_buffers(struct stage *stage, uint32_t index, const struct buffers *buffers,
			uint64_t *balance);

/* Ends the test if they have not stayed so. */
void call_judge_afterwards(struct stage *stage, uint32_t index, const struct buffers *buffers);

_Noreturn void call_accuse(struct stage *stage, uint32_t index, const char *diagnosis,
			   const char *format, ...) __attribute__((format(printf, 4, 5)));

#endif
