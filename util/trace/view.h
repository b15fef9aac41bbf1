/* A run as waits and work, from its endpoints' spans or from its ranks' MPI calls. */
#ifndef UTIL_TRACE_VIEW_H
#define UTIL_TRACE_VIEW_H

#include "util/trace/run.h"

#define BRIEF_CALLS "brief MPI calls"

/* A wait and the work after it, or their share of the critical path. Its strings last. */
struct leg {
	const struct trace *trace;
	/* When the wait ended. */
	uint64_t resumed;
	uint64_t communication;
	uint64_t computation;
	/* Time in MPI calls that are too brief to be legs, which is spread over the work. */
	uint64_t brief;
	uint64_t bytes;

	/* Whom it waited for, or NULL, and for how long. */
	const struct process *peer;
	uint64_t peer_time;
	/* No file says what ended the wait. */
	bool is_unexplained;
	/* After the work, the wait went on in the next leg. */
	bool is_paused;

	/* All but the first may be NULL. */
	const char *operation;
	const char *rail;
	const char *actor;
	const char *server;
	const char *window;
};

struct path {
	struct rt_path_totals totals;
	/* Time on it whose legs no file has. */
	uint64_t unrecorded;
};

struct place_names {
	const char *target;
	/* NULL if the key is a region's. */
	const char *window;
};

typedef void leg_taker(void *context, const struct leg *leg);

struct view {
	/* From the run's last operation, backwards. */
	struct path (*walk_path)(const struct run *run, leg_taker *take, void *context);
	/* On the path or not, and backwards too. */
	void (*walk_trace)(const struct run *run, const struct trace *trace, leg_taker *take,
			   void *context);
	struct place_names (*name_place)(const struct run *run,
					 const struct rt_trace_address *place);
};

extern const struct view view_of_spans;

/* It sets the run's clocks right. There is one such view in a process. */
const struct view *view_of_calls(struct run *run);

static inline uint64_t leg_length(const struct leg *leg)
{
	return leg->communication + leg->computation + leg->brief;
}

#endif
