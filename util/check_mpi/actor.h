/*
 * One rank's part in a program. An actor either makes its MPI calls, or writes them as C, so the
 * standalone program cannot differ from the run.
 */
#ifndef UTIL_CHECK_MPI_ACTOR_H
#define UTIL_CHECK_MPI_ACTOR_H

#include "util/check_mpi/plan.h"
#include "util/program/source.h"

enum call_state {
	CALL_UNMADE,
	CALL_PENDING,
	/* Its buffers have been judged and reused. */
	CALL_LOCALLY_COMPLETE,
};

/* What a rank's actors share. */
struct performance {
	const struct library *library;
	const struct program *program;
	struct model model;
	/* Where each step's buffers start, and where the last one's end. */
	size_t starts[STEPS_MAX + 1];
	uint8_t *buffers;
	size_t buffers_size;
};

struct actor {
	struct performance *performance;
	const struct library *library;
	const struct program *program;
	int rank;
	uint32_t origin;
	/* NULL unless it writes. */
	FILE *file;
	int indent;

	/* Its first complaint. After one it goes on with its calls, for the other ranks' sake. */
	struct verdict verdict;
	uint64_t balance;
	uint64_t canary_updates;
	uint8_t states[STEPS_MAX];
	/* By window and rank: it has unflushed calls there, and it holds a lock. */
	bool is_dirty[WINDOWS_MAX][RANKS_MAX];
	bool is_locked[WINDOWS_MAX][RANKS_MAX];
	/* Its requests that have yet to be completed, and their steps. */
	int request_count;
	MPI_Request requests[STEPS_MAX + 1];
	uint16_t requesters[STEPS_MAX];
};

/* The rest is the call as a line of C, for printf. */
#define ACT(actor, call, ...) \
	((actor)->file ? source_write_line((actor)->file, (actor)->indent, __VA_ARGS__) \
		       : job_note_error(call, #call, &(actor)->verdict))

/* calls.c */
void performance_prepare(struct performance *performance, const struct library *library,
			 const struct program *program);
void call_fill_buffers(struct actor *actor, uint32_t index);
void call_make(struct actor *actor, uint32_t index);

/* It has completed locally: judges its results, and overwrites its buffers. */
void call_retire(struct actor *actor, uint32_t index);

/* Completes its requests by one of MPI's ways, and retires their calls. */
void call_await_requests(struct actor *actor, uint32_t choice);

/* script.c */
void actor_init(struct actor *actor, struct performance *performance, int rank, uint32_t thread);

/* The second actor is a second thread's. In C, that thread's part is written separately. */
void script_perform(struct actor *actors);
void script_perform_second_thread(struct actor *actor);

#endif
