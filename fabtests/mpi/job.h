/* What the MPI test programs share. They use nothing but MPI, and know nothing of Ratchet. */
#ifndef FABTESTS_MPI_JOB_H
#define FABTESTS_MPI_JOB_H

#include <mpi.h>
#include <stddef.h>

struct job_case {
	const char *name;
	void (*run)(void);
};

/* Each program has its own, which ends with zeros. */
extern const struct job_case job_cases[];

extern int rank, ranks;

/* The window info given on the command line as KEY=VALUE words. */
extern MPI_Info window_info;

/* The path by which this program was started. */
extern const char *job_program;

_Noreturn void job_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define expect(condition, ...) ((condition) ? (void)0 : job_fail(__VA_ARGS__))

/* Prints how long the job has run, for the runner to compare with its trace. Collective. */
void job_report_times(void);

/* Zeroed, or the job fails. */
void *job_allocate(size_t count, size_t size);

/* A zeroed window, locked for all. */
MPI_Win job_open_window(size_t count, int size, void *base_pointer);

/* After this, each rank may read its own part with plain loads. */
void job_settle(MPI_Win window);
void job_close_window(MPI_Win *window);

/*
 * Prints the job's totals for the runner to compare with the provider's statistics: the calls
 * that may become atomics, and their elements of the named datatype. Collective.
 */
void job_report(const char *datatype, long calls, long elements);

void case_tickets(void);
void case_lock(void);
void case_overlap(void);
void case_order(void);
void case_dynamic(void);
void case_messages(void);
void case_quad(void);
void case_absent_fetch(void);
void case_absent_put(void);
void case_barrier_put(void);
void case_mixed(void);
void case_winners(void);
void case_late_origin(void);
void case_late_sender(void);
void case_late_target(void);
void case_paused_receiver(void);
void case_operations(void);
void case_strides(void);
void case_sequence(void);
void case_swaps(void);
void case_windows(void);
void case_host_windows(void);
void case_own_windows(void);
void case_flush_all(void);
void case_long_sums(void);
void case_threads(void);
void case_busy_target(void);
void case_eager(void);
void case_cancel(void);
void case_flood(void);
void case_spawn(void);

#endif
