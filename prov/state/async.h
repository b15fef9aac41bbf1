/*
 * Work for a GPU or a NIC, which finishes in a later pass of progress. Called under the engine's
 * lock.
 */
#ifndef RT_STATE_ASYNC_H
#define RT_STATE_ASYNC_H

#include "atomics/gpu/actor.h"
#include "prov/base/pool.h"
#include "prov/wire/wire.h"

struct rt_copies;
struct rt_engine;
struct rt_peer;
struct rt_region;

struct rt_async_op {
	struct rt_device_work work;
	/* The peer that it is done for, or NULL. A peer is not given up while it has async ops. */
	struct rt_peer *peer;
	/* The region that it touches, or NULL. That does not close before the async op ends. */
	struct rt_region *region;
	/* It carries out a record from that peer, which is not acknowledged until it has. */
	bool from_record;
	/* Before its caller returns, so the progress thread need not know. */
	bool ends_at_once;
	/* `result` holds the old values until this returns. It is NULL if the async op failed. */
	void (*finish)(struct rt_engine *engine, const struct rt_async_op *async,
		       const void *result);
	/* For `finish`. */
	union {
		struct {
			struct rt_record_head head;
			uint64_t cq_data;
			unsigned int place;
		} request;
		struct {
			struct rt_copies *copies;
			void *to;
		} copy;
	};

	/* The rest is for the device that has it. */
	struct rt_list node;
	struct rt_list peer_node;
	uint32_t sequence;
	void *saved;
	const void *result;
};

/* An engine's async ops. */
struct rt_async_ops {
	size_t count;
	struct rt_pool pool;
};

/* A peer's async ops. */
struct rt_peer_async_ops {
	size_t count;
	/* Those from its records, oldest first, and about how much memory they hold. */
	struct rt_list from_records;
	size_t from_record_count;
	size_t bytes;
};

void rt_async_init(struct rt_async_ops *async_ops);
void rt_async_close(struct rt_async_ops *async_ops);

/*
 * Copies an async op and counts it. With `saves`, its `saved` has room for its results, and holds
 * its operands and then its compare values. Returns NULL if there is no memory.
 */
struct rt_async_op *rt_async_begin(struct rt_engine *engine, const struct rt_async_op *async,
				   bool saves);

/* Calls `finish`, and frees the async op. */
void rt_async_end(struct rt_engine *engine, struct rt_async_op *async, const void *result);

#endif
