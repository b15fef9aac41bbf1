/* An async op waits for room in a batch, then for the batch's turn, and then for the kernel. */
#include "prov/device/gpu_queue.h"

#include <assert.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/log.h"

enum {
	SETTLING_NAP_MICROSECONDS = 20
};

/* A batch that takes longer is waiting for the device, so those who poll for it may sleep. */
#define EXPECTED_RUN_TIME (200 * RT_MICROSECOND)

struct rt_gpu_queue {
	struct rt_gpu_actor actor;
	struct rt_list waiting;
	struct rt_list batched;
	struct rt_list running;
	uint64_t launched_at;
	uint64_t submitted;
	uint64_t finished;
};

int rt_gpu_queues_add(struct rt_engine *engine, const struct rt_gpu *gpu)
{
	struct rt_gpu_queue *queue = calloc(1, sizeof(*queue));
	int ret = queue ? rt_gpu_actor_open(&queue->actor, gpu) : -FI_ENOMEM;

	if (ret) {
		free(queue);
		return ret;
	}
	rt_list_init(&queue->waiting);
	rt_list_init(&queue->batched);
	rt_list_init(&queue->running);

	rt_lock(&engine->lock);
	engine->gpu_queues.by_place[engine->gpu_queues.count++] = queue;
	rt_unlock(&engine->lock);
	return 0;
}

void rt_gpu_queues_close(struct rt_gpu_queues *queues)
{
	for (size_t i = 0; i < queues->count; i++) {
		rt_gpu_actor_close(&queues->by_place[i]->actor);
		free(queues->by_place[i]);
	}
}

const struct rt_gpu *rt_gpu_queues_gpu(const struct rt_gpu_queues *queues, unsigned int place)
{
	return queues->by_place[place - 1]->actor.stream.gpu;
}

uint64_t rt_gpu_queues_launches(const struct rt_gpu_queues *queues)
{
	uint64_t total = 0;

	for (size_t i = 0; i < queues->count; i++)
		total += queues->by_place[i]->actor.launches;
	return total;
}

bool rt_gpu_queues_submit(struct rt_engine *engine, unsigned int place,
			  const struct rt_async_op *model)
{
	struct rt_gpu_queue *queue = engine->gpu_queues.by_place[place - 1];
	bool has_room = rt_list_empty(&queue->waiting) &&
			rt_gpu_actor_has_room(&queue->actor, &model->work);
	struct rt_async_op *async =
		queue->actor.batches
			? rt_async_begin(engine, model, !has_room && model->work.operand)
			: NULL;

	rt_assert_held(&engine->lock);
	assert(place >= 1 && place <= engine->gpu_queues.count);
	if (!async)
		return false;
	if (has_room)
		async->result = rt_gpu_actor_add(&queue->actor, &async->work);
	rt_list_append(has_room ? &queue->batched : &queue->waiting, &async->node);
	queue->submitted++;
	return true;
}

static void admit_waiting(struct rt_gpu_queue *queue)
{
	rt_list_each(node, &queue->waiting) {
		struct rt_async_op *async = rt_container(node, struct rt_async_op, node);

		async->result = rt_gpu_actor_add(&queue->actor, &async->work);
		if (!async->result)
			return;
		rt_list_move(&queue->batched, node);
	}
}

static void launch(struct rt_gpu_queue *queue)
{
	if (!rt_list_empty(&queue->running) || rt_list_empty(&queue->batched))
		return;
	rt_gpu_actor_launch(&queue->actor);
	queue->launched_at = rt_now();
	rt_list_each(node, &queue->batched)
		rt_list_move(&queue->running, node);
	admit_waiting(queue);
}

void rt_gpu_queues_launch(struct rt_engine *engine)
{
	for (size_t i = 0; i < engine->gpu_queues.count; i++)
		launch(engine->gpu_queues.by_place[i]);
}

static void finish_batch(struct rt_engine *engine, struct rt_gpu_queue *queue, int error)
{
	const struct rt_gpu *gpu = queue->actor.stream.gpu;

	if (error)
		rt_tell_user("operations on GPU %d failed: %s", gpu->context.device,
			     gpu->driver->explain(error));
	while (!rt_list_empty(&queue->running)) {
		struct rt_async_op *async =
			rt_container(rt_list_pop(&queue->running), struct rt_async_op, node);

		rt_async_end(engine, async, error ? NULL : async->result);
		queue->finished++;
	}
}

static bool advance(struct rt_engine *engine, struct rt_gpu_queue *queue)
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

size_t rt_gpu_queues_progress(struct rt_engine *engine)
{
	size_t events = 0;

	for (size_t i = 0; i < engine->gpu_queues.count; i++)
		events += advance(engine, engine->gpu_queues.by_place[i]);
	return events;
}

void rt_gpu_queues_settle(struct rt_engine *engine)
{
	rt_lock(&engine->lock);
	for (size_t i = 0; i < engine->gpu_queues.count; i++) {
		struct rt_gpu_queue *queue = engine->gpu_queues.by_place[i];

		for (uint64_t goal = queue->submitted; queue->finished < goal;) {
			if (advance(engine, queue))
				continue;
			rt_unlock(&engine->lock);
			usleep(SETTLING_NAP_MICROSECONDS);
			rt_lock(&engine->lock);
		}
	}
	/* Replies may be ready to leave. */
	if (engine->started && !rt_list_empty(&engine->pending.unflushed))
		rt_thread_alert(&engine->thread);
	rt_unlock(&engine->lock);
}
