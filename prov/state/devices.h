/*
 * What an engine and its peers hold for NICs and GPUs. Only device/ and proto/offload.c change it.
 */
#ifndef RT_STATE_DEVICES_H
#define RT_STATE_DEVICES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "atomics/types.h"
#include "prov/base/cursor.h"
#include "prov/base/table.h"
#include "prov/rail/rail.h"
#include "prov/state/retry.h"

struct rt_engine;

enum {
	RT_GPUS_MAX = 64,
	/* Memory's place is this, or 1 + the index of its context among the domain's. */
	RT_PLACE_HOST = 0,
	/* Where else work on host memory can be. */
	RT_PLACE_NIC = RT_GPUS_MAX + 1,
	RT_PLACE_RDMA,
};

/* The lock of the domain's engine set guards it. Entries stay until the domain closes. */
struct rt_gpus {
	struct rt_gpu *contexts[RT_GPUS_MAX];
	size_t count;
};

struct rt_gpu_queues {
	/* By place, less 1. They are added under both the engine set's lock and the engine's. */
	struct rt_gpu_queue *by_place[RT_GPUS_MAX];
	size_t count;
};

enum {
	/* Elements of one atomic that are in flight at once. */
	RT_NIC_WINDOW = 16,
	/* Lone native atomics in flight to one peer, on a NIC that keeps their order. */
	RT_NIC_DEPTH = 64,
};

/* What a NIC was seen to do. Constant, and it lasts as long as the process. */
struct rt_nic {
	/* Its domain's, in its own provider. */
	char name[RT_RAIL_NAME_SIZE];
	/* One bit for each datatype of which it can be the actor. None if it is unfit. */
	uint32_t datatypes;
	/* For each of those, one bit for each operation that it does by itself. */
	uint32_t native_ops[RT_DATATYPE_COUNT];
	bool values_as_pointers;
	bool swaps_results;
	/* What the test found, for people. */
	char verdict[160];
};

struct rt_nic_task {
	/* As the NIC names the first element, which is aligned. */
	uint64_t address;
	uint64_t key;
	size_t count;
	unsigned int datatype;
	unsigned int op;
	bool is_native;
	/* NULL if the atomic has none. */
	struct rt_cursor *operands;
	struct rt_cursor *compares;
	struct rt_cursor *results;
};

enum rt_element_state {
	RT_ELEMENT_TO_POST,
	RT_ELEMENT_POSTED,
	RT_ELEMENT_DONE,
};

struct rt_nic_element {
	struct rt_rail_work work;
	struct rt_nic_run *run;
	enum rt_element_state state;
	struct rt_rail_atomic step;
	uint64_t operand;
	uint64_t compare;
	uint64_t old;
};

/*
 * Runs one task at a time, since a NIC need not keep order and a loop cannot. The owner sets the
 * first four fields. Results are stored in any pass of progress, as a NIC would store them.
 */
struct rt_nic_run {
	struct rt_engine *engine;
	const struct rt_nic *nic;
	/* Up while a task starts. NULL once it has ended. */
	struct rt_link *link;
	/* `error` is a negative FI_E* number, after which any of the elements may have changed. */
	void (*finish)(struct rt_nic_run *run, int error);

	struct rt_nic_task task;
	bool is_busy;
	int error;
	size_t element_count;
	struct rt_retry retry;
	/* The owner has asked it to finish after this window, with `task.count` elements left. */
	bool is_cut_short;
	struct rt_nic_element elements[RT_NIC_WINDOW];
};

/* An engine's. `datatypes` is 0 and `rail` is NULL in domain cpu. */
struct rt_loopback {
	uint32_t datatypes;
	struct rt_rail *rail;
	/* Shows that a link comes from this engine itself. */
	uint64_t nonce;
	/* The run's link, before it is up too, and the links at its other end. */
	struct rt_link *link;
	struct rt_list accepted;
	struct rt_retry connecting;
	struct rt_nic_run run;
	/* Async ops, the first of which may be running. */
	struct rt_list async_ops;
	struct rt_cursor operands, compares, results;
	/* Each is a struct rt_nic_region, by its region's key. */
	struct rt_table regions;
};

/* An engine's (device/tester.c). All zeros has tested nothing. */
struct rt_tester {
	const struct rt_nic *nics[RT_RAILS_MAX];
	/* The one that `thread` is testing, or NULL. That thread sets only `result`. */
	const struct rt_rail *rail;
	pthread_t thread;
	const struct rt_nic *_Atomic result;
};

/* A peer's, once it has said which NIC it has. */
struct rt_offload {
	struct rt_peer *peer;
	struct rt_rail_contact contact;
	char name[RT_RAIL_NAME_SIZE];
	uint32_t native_ops[RT_DATATYPE_COUNT];
	/* No rail of this engine reaches the NIC, so atomics go in frames. */
	bool is_unreachable;
	/* Before it is up too. Atomics wait for that until the deadline. */
	struct rt_link *link;
	uint64_t deadline;
	/* For how long the NIC has owed an answer. */
	uint64_t silence;
	/* In flight: the one that the run has, or up to `depth` lone native atomics. */
	struct rt_list operations;
	size_t count;
	size_t depth;
	/* Atomics that have failed, and so may yet reach the NIC. */
	uint32_t failures;
	/*
	 * The region of the last atomic to go this way, while `run.link` is set and it is not
	 * invalidated.
	 */
	const struct rt_region_facts *recent_facts;
	uint64_t recent_key;
	struct rt_nic_run run;
};

static inline bool rt_offload_is_busy(const struct rt_offload *offload)
{
	return offload && offload->count;
}

/* The place of each of a cursor's segments. */
union rt_places {
	uint8_t of[RT_IOV_LIMIT];
	/* Zero if all are the host's. */
	uint32_t any_gpu;
};

_Static_assert(sizeof(union rt_places) == sizeof(uint32_t), "any_gpu covers every place");

/* The copies that are under way for one operation or receive. */
struct rt_copies {
	size_t pending;
	bool failed;
	/* Called when `pending` falls to 0. */
	void (*settled)(struct rt_engine *engine, struct rt_copies *copies);
};

#endif
