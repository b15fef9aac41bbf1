/* The two processes that run one case on one provider, and what they tell their parent. */
#ifndef UTIL_BENCH_WORKER_H
#define UTIL_BENCH_WORKER_H

#include <rdma/fi_ext_ratchet.h>

#include "util/bench/bench.h"
#include "util/common/endpoint.h"
#include "util/common/team.h"
#include "util/gpu/gpu.h"

/* These are also the ranks in the workers' team. */
enum role {
	ROLE_ORIGIN,
	ROLE_TARGET,
	ROLE_COUNT,
};

/* The matrix of a case that has rows, in doubles. */
enum {
	ROW_LENGTH = 16,
	MATRIX_WIDTH = 100,
};

/* A worker's first note introduces it, and each later one ends a round. */
struct note {
	enum outcome outcome;
	char problem[PROBLEM_SIZE];
	struct endpoint_name name;
	struct remote_memory memory;
	uint64_t operations;
	int64_t elapsed;
	int64_t processor_time;
};

/* A call in flight. */
struct slot {
	struct fi_context2 context;
	uint64_t fetched;
};

struct worker {
	const struct bench_case *bench_case;
	const struct options *options;
	const struct contender *contender;
	int parent;
	struct team team;
	struct rt_harmony harmony;
	struct endpoint endpoint;
	struct fid_ep *ep;
	fi_addr_t peer;
	struct remote_memory peer_memory;

	/* One registration covers these three. */
	uint8_t *data;
	struct slot *slots;
	uint64_t *control;
	struct registration registration;

	/* If set, operations use this in place of `data`, which is then a copy. */
	uint8_t *device_data;
	struct registration device_registration;
	const struct gpu *gpu;
	/* It is the baseline, which has no endpoint, and whose origin does all the work. */
	bool copies_back;

	/* Ratchet's extensions, where the contender or the case needs them. */
	struct fi_ratchet_mapped_ops *mapped_ops;
	struct fi_ratchet_handle *handle;
	struct fi_ratchet_strided_ops *strided_ops;
	bool has_rows;
	struct fi_ratchet_layout rows;
	struct fi_ratchet_strided rows_call;

	struct slot **free_slots;
	size_t free_count;
	size_t slot_count;
	/* The most bytes in one call. */
	size_t call_size;
	/* Operations of all rounds so far, and what their fetches add up to. */
	uint64_t operations;
	uint64_t fetched_total;
	uint64_t receives_posted;
	/* The target's receive for the message that ends a round, until it completes. */
	struct slot *end;
};

/*
 * The parent passes each worker the other's introduction. For each round it sends a byte to
 * start, takes both notes, and sends a byte to stop polling.
 */
_Noreturn void worker_main(const struct options *options, const struct contender *contender,
			   const struct bench_case *bench_case, struct team team, int parent);

/* From the first word of an operation to past its last. */
static inline size_t worker_span(const struct worker *worker)
{
	return worker->has_rows ? worker->bench_case->size / ROW_LENGTH * MATRIX_WIDTH
				: worker->bench_case->size;
}

_Noreturn void worker_give_up(struct worker *worker, enum outcome outcome, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* traffic.c */
void traffic_prepare(struct worker *worker, enum role role);
void traffic_originate(struct worker *worker, struct note *note);
void traffic_serve(struct worker *worker, struct note *note);
void traffic_poll(struct worker *worker);

/* at_once.c */
void at_once_prepare(struct worker *worker);
void at_once_operate(struct worker *worker, size_t count);

/* copy_back.c */
void copy_back_operate(struct worker *worker);

#endif
