/*
 * What a traced call offers to other ranks, and what it awaits from them. Each of these describes
 * log_call, after it has succeeded. Handles need not be masked.
 */
#ifndef UTIL_MPI_TRACE_EVENTS_H
#define UTIL_MPI_TRACE_EVENTS_H

#include "util/mpi/abi/library.h"
#include "util/mpi/trace/log.h"

/* These two are no part of a call. All ranks have met in MPI_Init, after `since`. */
void events_start(int rank, uint64_t since);
void events_finish(void);

void event_collective(handle_t comm);
void event_barrier(handle_t comm);

/* A send to that rank, or a receive from it, which it may be waiting for. */
void event_message(handle_t comm, int rank);
void event_await_message(void);

void event_window_made(handle_t comm, handle_t win, bool is_served);
void event_window_named(handle_t win, const char *name);

/* `rank` is negative for a call with no one target. */
void event_access(handle_t win, int rank);
void event_atomic(handle_t win, int rank, int64_t displacement);
void event_fence(handle_t win);
void event_lock(handle_t win, int rank);
void event_unlock(handle_t win, int rank);

/* Post and complete give a signal, and the other calls of their epochs await one. */
void event_signal(handle_t win);
void event_await_signal(handle_t win);

#endif
