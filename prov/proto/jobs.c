/* A job waits for room in a batch, then for the batch's turn, and then for the kernel. */
#include "prov/proto/jobs.h"

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/clock.h"
#include "prov/base/log.h"
#include "prov/proto/inbound.h"

enum {
	SETTLING_NAP_MICROSECONDS = 20
};

/* A batch that takes longer is waiting for the device, so those who poll for it may sleep. */
#define EXPECTED_RUN_TIME (200 * RT_MICROSECOND)

struct rt_job_queue {
	struct rt_gpu_actor actor;
	struct rt_list waiting;
	struct rt_list batched;
	struct rt_list running;
	uint64_t launched_at;
	uint64_t submitted;
	uint64_t finished;
};

int rt_jobs_add_queue(struct rt_engine *engine, const struct rt_gpu *gpu)
{
	struct rt_job_queue *queue = calloc(1, sizeof(*queue));
	int ret = queue ? rt_gpu_actor_open(&queue->actor, gpu) : -FI_ENOMEM;

	if (ret) {
		free(queue);
		return ret;
	}
	rt_list_init(&queue->waiting);
	rt_list_init(&queue->batched);
	rt_list_init(&queue->running);

	rt_lock(&engine->lock);
	engine->jobs.queues[engine->jobs.queue_count++] = queue;
	rt_unlock(&engine->lock);
	return 0;
}

void rt_jobs_close(struct rt_jobs *jobs)
{
	for (size_t i = 0; i < jobs->queue_count; i++) {
		rt_gpu_actor_close(&jobs->queues[i]->actor);
		free(jobs->queues[i]);
	}
	rt_pool_drain(&jobs->pool);
}

const struct rt_gpu *rt_jobs_gpu(const struct rt_jobs *jobs, unsigned int place)
{
	return jobs->queues[place - 1]->actor.stream.gpu;
}

uint64_t rt_jobs_launches(const struct rt_jobs *jobs)
{
	uint64_t total = 0;

	for (size_t i = 0; i < jobs->queue_count; i++)
		total += jobs->queues[i]->actor.launches;
	return total;
}

static size_t weight_of(const struct rt_job *job)
{
	return sizeof(*job) + job->work.length;
}

/* The operands are in a frame that will be gone when there is room. */
static bool save_operands(struct rt_job *job)
{
	struct rt_gpu_work *work = &job->work;

	if (!work->operand)
		return true;
	job->saved = malloc(work->compare ? 2 * work->length : work->length);
	if (!job->saved)
		return false;
	work->operand = memcpy(job->saved, work->operand, work->length);
	if (work->compare)
		work->compare =
			memcpy((char *)job->saved + work->length, work->compare, work->length);
	return true;
}

static void charge(struct rt_peer *peer, struct rt_job *job)
{
	peer->jobs.count++;
	if (!job->from_record)
		return;
	job->sequence = peer->inbound.sequence;
	peer->jobs.bytes += weight_of(job);
	rt_list_append(&peer->jobs.from_records, &job->peer_node);
}

static void discharge(struct rt_peer *peer, struct rt_job *job)
{
	peer->jobs.count--;
	if (job->from_record) {
		peer->jobs.bytes -= weight_of(job);
		rt_list_remove(&job->peer_node);
		rt_inbound_resume(peer);
	}
	rt_peer_needs_flush(peer);
}

bool rt_jobs_submit(struct rt_engine *engine, unsigned int place, const struct rt_job *model)
{
	struct rt_job_queue *queue = engine->jobs.queues[place - 1];
	struct rt_job *job = rt_pool_get(&engine->jobs.pool);

	if (!job)
		return false;
	*job = *model;
	job->saved = NULL;
	job->result =
		rt_list_empty(&queue->waiting) ? rt_gpu_actor_add(&queue->actor, &job->work) : NULL;
	if (!job->result && !save_operands(job)) {
		rt_pool_put(&engine->jobs.pool, job);
		return false;
	}

	rt_list_append(job->result ? &queue->batched : &queue->waiting, &job->node);
	if (job->peer)
		charge(job->peer, job);
	queue->submitted++;
	engine->jobs.count++;
	rt_keeper_alert(&engine->keeper);
	return true;
}

static void admit_waiting(struct rt_job_queue *queue)
{
	rt_list_each(node, &queue->waiting) {
		struct rt_job *job = rt_container(node, struct rt_job, node);

		job->result = rt_gpu_actor_add(&queue->actor, &job->work);
		if (!job->result)
			return;
		free(job->saved);
		rt_list_move(&queue->batched, node);
	}
}

static void launch(struct rt_job_queue *queue)
{
	if (!rt_list_empty(&queue->running) || rt_list_empty(&queue->batched))
		return;
	rt_gpu_actor_launch(&queue->actor);
	queue->launched_at = rt_now();
	rt_list_each(node, &queue->batched)
		rt_list_move(&queue->running, node);
	admit_waiting(queue);
}

void rt_jobs_launch(struct rt_engine *engine)
{
	for (size_t i = 0; i < engine->jobs.queue_count; i++)
		launch(engine->jobs.queues[i]);
}

static void finish_batch(struct rt_engine *engine, struct rt_job_queue *queue, int error)
{
	const struct rt_gpu *gpu = queue->actor.stream.gpu;

	if (error)
		rt_tell_user("operations on GPU %d failed: %s", gpu->context.device,
			     gpu->driver->explain(error));
	while (!rt_list_empty(&queue->running)) {
		struct rt_job *job =
			rt_container(rt_list_pop(&queue->running), struct rt_job, node);

		job->finish(engine, job, error ? NULL : job->result);
		if (job->peer)
			discharge(job->peer, job);
		queue->finished++;
		engine->jobs.count--;
		rt_pool_put(&engine->jobs.pool, job);
	}
}

static bool advance(struct rt_engine *engine, struct rt_job_queue *queue)
{
	int error;

	if (!rt_list_empty(&queue->running)) {
		if (!rt_gpu_actor_has_finished(&queue->actor, &error))
			return rt_now() - queue->launched_at < EXPECTED_RUN_TIME;
		finish_batch(engine, queue, error);
	} else if (rt_list_empty(&queue->batched)) {
		return false;
	}
	launch(queue);
	return true;
}

size_t rt_jobs_progress(struct rt_engine *engine)
{
	size_t events = 0;

	for (size_t i = 0; i < engine->jobs.queue_count; i++)
		events += advance(engine, engine->jobs.queues[i]);
	return events;
}

void rt_jobs_settle(struct rt_engine *engine)
{
	rt_lock(&engine->lock);
	for (size_t i = 0; i < engine->jobs.queue_count; i++) {
		struct rt_job_queue *queue = engine->jobs.queues[i];

		for (uint64_t goal = queue->submitted; queue->finished < goal;) {
			if (advance(engine, queue))
				continue;
			rt_unlock(&engine->lock);
			usleep(SETTLING_NAP_MICROSECONDS);
			rt_lock(&engine->lock);
		}
	}
	/* Replies may be ready to leave. */
	if (engine->started && !rt_list_empty(&engine->unflushed))
		rt_keeper_alert(&engine->keeper);
	rt_unlock(&engine->lock);
}
