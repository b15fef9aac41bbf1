/* One rank's part in one test. Rank 0 is the target, and the others are origins. */
#ifndef UTIL_CHECK_RANK_H
#define UTIL_CHECK_RANK_H

#include <pthread.h>
#include <rdma/fi_ext_ratchet.h>
#include <stdatomic.h>

#include "util/check/check.h"
#include "util/common/endpoint.h"
#include "util/common/reference.h"
#include "util/common/team.h"
#include "util/gpu/gpu.h"
#include "util/program/program.h"

enum {
	/* The target registers this much. */
	MEMORY_SIZE = 256 * 1024,
	/* The most calls in flight from one origin, and the most bytes in each. */
	WINDOW = 16,
	CALL_SIZE = 128 * 1024,
	/* One more call, beside the window. */
	CANARY_SLOT = WINDOW,
	ACTIVITY_SIZE = 128,
};

enum call_state {
	CALL_IDLE,
	CALL_IN_FLIGHT,
};

/* Set the fields from `kind` to `stride`, fill the buffers, and post it. */
struct call {
	struct fi_context2 context;
	enum call_state state;
	enum call_class kind;
	int datatype;
	int op;
	size_t count;
	size_t offset;
	/* In elements. More than 1 needs Ratchet's extensions. */
	size_t stride;
	void *operands;
	void *compares;
	void *results;
};

/* Where origins send their calls. */
struct target_address {
	struct endpoint_name name;
	struct remote_memory memory;
	/* If it is a mapped region: by its own key, and by an ordinary one. `memory` is either. */
	struct remote_memory mapped;
	struct remote_memory ordinary;
};

/* How an origin reaches a mapped region. Origins take these in turn. */
enum path {
	PATH_HANDLE,
	/* Through an ordinary registration of the same bytes, on one node. */
	PATH_FRAMES,
	PATH_NETWORK,
	/* Posted calls that the origin applies itself. */
	PATH_DIRECT,
	/* A handle, direct calls and frames, mixed. */
	PATH_CHANGING,
	PATH_COUNT,
};

struct origin {
	struct rank *owner;
	/* From 0, over all ranks and threads. */
	unsigned int number;
	struct endpoint *endpoint;
	struct endpoint own_endpoint;
	fi_addr_t target;
	struct target_address address;
	struct registration registration;
	struct call calls[CANARY_SLOT + 1];
	uint64_t posts;
	uint64_t canary_updates;
	enum path path;
	/* NULL unless it has mapped the target's memory. */
	struct fi_ratchet_handle *handle;
	bool uses_handle;
	/* When something last completed. */
	int64_t heard;
};

struct target {
	struct rank *owner;
	struct endpoint endpoint;
	struct registration memory;
	struct fid_mr *mapped;
	pthread_t thread;
};

struct rank {
	const struct options *options;
	const struct test *test;
	struct team team;
	int supervisor;
	/* Shared with the supervisor, which quotes it if this process crashes or hangs. */
	char *activity;
	/* At rank 0, shared with the supervisor too. */
	struct docket *docket;
	/* NULL unless this rank has memory on a device. */
	const struct gpu *gpu;
	/* NULL unless it has an endpoint, and for the tables, unless the test needs them. */
	struct fi_info *hints;
	struct fi_ratchet_query_ops *query;
	struct fi_ratchet_strided_ops *strided;
	struct fi_ratchet_mapped_ops *mapped;

	/* At rank 0. This thread's waits drive the first target, and the rest have threads. */
	uint8_t *memory;
	/* If set, this is what the target registers, and `memory` is a copy. */
	uint8_t *device_memory;
	struct target targets[TARGETS_MAX];
	size_t target_count;
	atomic_bool stopping;

	struct origin origins[THREADS_MAX];
	size_t origin_count;
	/* Over all ranks. */
	unsigned int total_origins;

	/* FI_DELIVERY_COMPLETE, or 0 if the provider lacks it. */
	uint64_t completion_level;
	/* What the target's endpoint advertises, and which orders every endpoint was granted. */
	enum fi_progress progress;
	bool orders[ORDER_COUNT];
	size_t order_sizes[ORDER_COUNT];
	/* Rank 0's is reported if no rank concludes otherwise. */
	struct verdict verdict;
};

/* True if the test has one origin and nothing that races it. */
static inline bool rank_is_alone(const struct rank *self)
{
	return self->test->needs.solo && !self->test->needs.rival;
}

/* Runs one test as one rank, and tells the supervisor how it went. */
_Noreturn void rank_main(const struct options *options, const struct test *test, struct team team,
			 int supervisor, char *activity, struct docket *docket);

/* These end the test, from any rank or thread. */
_Noreturn void rank_conclude(struct rank *self, const struct verdict *verdict);
_Noreturn void rank_skip(struct rank *self, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
_Noreturn void rank_violation(struct rank *self, const char *diagnosis, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For a rank that has lost another, whose end the supervisor will report. */
_Noreturn void rank_await_end(void);

void rank_announce(struct rank *self, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Skips the test if `ret` is the error of one of the endpoint's functions. */
void rank_require(struct rank *self, const struct endpoint *endpoint, int ret);

/* These bring a range of `memory` to the device and back, if the target's memory is on one. */
void rank_store(struct rank *self, ptrdiff_t offset, size_t size);
void rank_load(struct rank *self, ptrdiff_t offset, size_t size);

/* Zeroed. Skips the test if there is no device. */
void *rank_allocate_on_device(struct rank *self, size_t size);

/* Reads the queue of an endpoint that makes no calls, and ends the test if it has an entry. */
void rank_serve_queue(struct rank *self, struct fid_cq *cq);

/* Lets the first target make progress. */
void rank_serve(struct rank *self);

/* Collective: adds up a count at rank 0. */
uint64_t rank_total(struct rank *self, uint64_t count);

/* setup.c. Both are collective. */
void rank_open(struct rank *self);
void rank_close(struct rank *self);

/* In a forked child, gives its copy of an origin an endpoint of its own. */
void origin_reopen(struct origin *origin);

/* origin.c */

/* The most elements that one call may have, or 0 if the provider does not offer it. */
size_t origin_limit(struct origin *origin, enum call_class kind, int datatype, int op);

/* The same for 64-bit integers, but it skips the test in place of returning 0. */
size_t origin_require(struct origin *origin, enum call_class kind, int op);

/* Describes a call on 64-bit integers, and marks its results as unwritten. */
struct call *origin_prepare(struct origin *origin, size_t slot, enum call_class kind, int op,
			    size_t first_word, size_t count);

void origin_post(struct origin *origin, struct call *call);

/* For a call that the test makes itself: after each -FI_EAGAIN, and then with what it returned. */
void origin_back_off(struct origin *origin, const struct call *call);
void origin_note_post(struct origin *origin, struct call *call, ssize_t ret);

/* Completes some calls. Ends the test if one fails, completes twice, or takes too long. */
void origin_poll(struct origin *origin);
void origin_await(struct origin *origin, struct call *call);
void origin_run(struct origin *origin, struct call *call);

/* Polls a while longer, in case the provider has a completion too many. */
void origin_linger(struct origin *origin);

/* One result of a completed call. Ends the test if it was never written. */
uint64_t origin_result(struct origin *origin, const struct call *call, size_t index);

#endif
