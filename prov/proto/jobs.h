/* Work for GPUs, which finishes in a later pass of progress. Each GPU keeps its jobs in order. */
#ifndef RT_PROTO_JOBS_H
#define RT_PROTO_JOBS_H

#include "atomics/gpu/actor.h"
#include "prov/base/pool.h"
#include "prov/proto/gpus.h"
#include "prov/proto/wire.h"

struct rt_copies;
struct rt_peer;

struct rt_job {
	struct rt_gpu_work work;
	/* The peer that it is done for, or NULL. A peer is not given up while it has jobs. */
	struct rt_peer *peer;
	/* It carries out a record from that peer, which is not acknowledged until it has. */
	bool from_record;
	/* `result` holds the old values until this returns. It is NULL if the job failed. */
	void (*finish)(struct rt_engine *engine, const struct rt_job *job, const void *result);
	/* For `finish`. */
	union {
		struct {
			struct rt_record_head head;
			uint64_t cq_data;
		} request;
		struct {
			struct rt_copies *copies;
			void *to;
		} copy;
	};

	/* The rest is jobs.c's. */
	struct rt_list node;
	struct rt_list peer_node;
	uint32_t sequence;
	void *saved;
	const void *result;
};

/* An engine's. */
struct rt_jobs {
	/* By place, less 1. They are added under both the roster's lock and the engine's. */
	struct rt_job_queue *queues[RT_GPUS_MAX];
	size_t queue_count;
	size_t count;
	struct rt_pool pool;
};

/* A peer's. */
struct rt_peer_jobs {
	size_t count;
	/* Those from its records, oldest first, and about how much memory they hold. */
	struct rt_list from_records;
	size_t bytes;
};

/* Takes the engine's lock. Returns as rt_gpu_actor_open. */
int rt_jobs_add_queue(struct rt_engine *engine, const struct rt_gpu *gpu);

/* Takes the lock too, and waits for the jobs that the engine has now. */
void rt_jobs_settle(struct rt_engine *engine);

/* No job is left. */
void rt_jobs_close(struct rt_jobs *jobs);

/* The rest are called under the engine's lock. */

const struct rt_gpu *rt_jobs_gpu(const struct rt_jobs *jobs, unsigned int place);
uint64_t rt_jobs_launches(const struct rt_jobs *jobs);

/* Copies the job and its operands. Returns false if there is no memory. */
bool rt_jobs_submit(struct rt_engine *engine, unsigned int place, const struct rt_job *job);

/* Starts what has been submitted, on each GPU that is idle. */
void rt_jobs_launch(struct rt_engine *engine);

/* Also finishes jobs. Returns 0 unless some did, or some will soon enough to poll for. */
size_t rt_jobs_progress(struct rt_engine *engine);

#endif
