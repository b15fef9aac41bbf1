/*
 * FI_RATCHET_TRACE: a file of the MPI calls of the thread that called MPI_Init. Only that thread
 * gets past log_enter, so there is no lock.
 */
#ifndef UTIL_MPI_TRACE_LOG_H
#define UTIL_MPI_TRACE_LOG_H

#include "prov/common/trace_file.h"

/* It changes only in MPI_Init and MPI_Finalize. */
extern bool log_is_open;

/* The call that is under way, for events.h to describe. */
extern struct rt_trace_call log_call;

/* Nanoseconds, on the clock of the file. */
uint64_t log_now(void);

/* If FI_RATCHET_TRACE names a folder. Ends the process if that cannot take a file. */
void log_open(int rank, uint64_t since);
void log_close(void);

/* Returns false on another thread, and within another call. Otherwise the next two must follow. */
bool log_enter(const char *name);
void log_return(void);
void log_leave(void);

bool log_is_in_call(void);

/* The call was a poll. A row of those that found nothing, with no work between, is one wait. */
void log_poll(bool has_found);

/* A shorter call gets no entry, unless it offers an event. This grows as the file fills. */
uint64_t log_brief_time(void);

/* `text` is NULL for a window that is known by its number. */
void log_name(uint64_t window, uint64_t number, const char *text);
void log_count(int target, uint64_t window, uint64_t displacement);

#endif
