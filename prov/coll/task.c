/* Starting tasks, running their steps, and reporting them. */
#include "prov/coll/task.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/coll/atomic_list.h"
#include "prov/coll/group.h"
#include "prov/device/gpu_queue.h"
#include "prov/proto/flush.h"
#include "prov/proto/operation.h"
#include "prov/state/trace.h"

static void take_end(struct rt_parent *parent, int error, uint8_t nak)
{
	rt_task_take_end(rt_container(parent, struct rt_task, parent), error, nak);
}

struct rt_task *rt_task_new(struct rt_engine *engine, uint64_t flags, void *context)
{
	struct rt_task *task = malloc(sizeof(*task));

	rt_assert_held(&engine->lock);
	if (!task)
		return NULL;
	*task = (struct rt_task){
		.parent.take_end = take_end, .engine = engine, .flags = flags, .context = context};
	rt_list_init(&task->due_node);
	rt_list_append(&engine->tasks.all, &task->node);
	return task;
}

int rt_task_plan(struct rt_task *task, struct rt_group *group,
		 const struct rt_collective *collective)
{
	int ret = rt_schedule_build(&task->schedule, collective, group->rank, group->size);

	if (ret)
		return ret;
	task->group = rt_group_hold(group);
	task->tag = rt_group_next_tag(group);
	task->datatype = collective->datatype;
	task->op = collective->op;
	return 0;
}

void rt_task_free(struct rt_task *task)
{
	if (task->group)
		rt_group_release(task->group);
	rt_list_remove(&task->node);
	rt_schedule_free(&task->schedule);
	free(task->atomics);
	free(task);
}

static void note_error(struct rt_task *task, int error, uint8_t nak)
{
	if (task->error)
		return;
	task->error = error;
	task->nak = nak;
	if (task->group)
		rt_group_fail(task->group, error);
}

static bool has_steps_left(const struct rt_task *task)
{
	return task->next_step < task->schedule.count && !task->group->error;
}

void rt_task_take_end(struct rt_task *task, int error, uint8_t nak)
{
	rt_assert_held(&task->engine->lock);
	assert(task->state == RT_TASK_ACTIVE && task->pending);
	if (error)
		note_error(task, error, nak);
	if (--task->pending)
		return;
	if (!has_steps_left(task))
		task->state = RT_TASK_COMPLETE;
	rt_list_append(&task->engine->tasks.due, &task->due_node);
	rt_engine_note_work(task->engine);
}

static void run_step(struct rt_task *task, const struct rt_step *step)
{
	int ret;

	if (step->kind == RT_STEP_COPY) {
		memcpy(step->to, step->from, step->length);
	} else if (step->kind == RT_STEP_REDUCE) {
		task->engine->target.cpu.set->kernels[task->datatype][task->op](
			step->to, step->from, NULL,
			step->length / rt_datatypes[task->datatype].size);
	} else {
		task->pending++;
		ret = rt_group_transfer(task, step);
		if (ret)
			rt_task_take_end(task, -ret, RT_NAK_NONE);
	}
}

/* It counts as pending itself, since operations may end before the last has been posted. */
static void run_rounds(struct rt_task *task)
{
	task->pending = 1;
	while (has_steps_left(task)) {
		const struct rt_step *step = &task->schedule.steps[task->next_step++];

		if (step->kind != RT_STEP_WAIT)
			run_step(task, step);
		else if (task->pending > 1)
			break;
	}
	rt_task_take_end(task, 0, RT_NAK_NONE);
}

static void activate(struct rt_task *task)
{
	assert(task->state == RT_TASK_INACTIVE);
	task->state = RT_TASK_ACTIVE;
	task->error = 0;
	task->nak = RT_NAK_NONE;
	task->next_step = 0;
	task->engine->tasks.active_count++;
	if (!task->group)
		return;
	task->group->active_count++;
	/* A harmonize counts once, whatever number of words this member has in it. */
	if (task->tag != rt_group_harmony_tag(task->group))
		rt_group_count_start(task->group);
}

static void run(struct rt_task *task)
{
	if (task->group)
		run_rounds(task);
	else
		rt_atomic_list_post(task);
}

static void report(struct rt_task *task)
{
	struct rt_engine *engine = task->engine;

	assert(task->state == RT_TASK_COMPLETE && !task->pending);
	if (task->group) {
		task->group->active_count--;
		if (task->next_step < task->schedule.count || task->error)
			task->error = task->group->error;
	}
	engine->tasks.active_count--;
	task->state = RT_TASK_INACTIVE;
	if (task->report)
		task->report(task);
	else
		rt_operation_report(engine, task->flags, task->context, task->error, task->nak);
	if (!task->is_persistent)
		rt_task_free(task);
}

void rt_tasks_report_complete(struct rt_engine *engine)
{
	rt_list_each(node, &engine->tasks.due) {
		struct rt_task *task = rt_container(node, struct rt_task, due_node);

		if (task->state == RT_TASK_COMPLETE) {
			rt_list_remove(node);
			report(task);
		}
	}
}

static void launch_all(struct rt_task *const *tasks, size_t count)
{
	struct rt_engine *engine = tasks[0]->engine;

	rt_assert_held(&engine->lock);
	if (engine->trace)
		rt_trace_enter_post(engine->trace);
	for (size_t i = 0; i < count; i++)
		activate(tasks[i]);
	for (size_t i = 0; i < count; i++)
		run(tasks[i]);

	engine->tx.more_promised = false;
	rt_groups_revoke_failed(engine);
	rt_flush_all(engine);
	if (engine->gpu_queues.count)
		rt_gpu_queues_launch(engine);
	rt_tasks_report_complete(engine);
	if (engine->trace)
		rt_trace_leave(engine->trace, true);
}

void rt_task_launch(struct rt_task *task)
{
	launch_all(&task, 1);
}

static bool can_report(const struct rt_engine *engine)
{
	return !engine->reports.transmit || !rt_completions_is_full(engine->reports.transmit);
}

bool rt_tasks_have_room(const struct rt_engine *engine, size_t task_count, size_t atomic_count)
{
	size_t depth = engine->options.transmit_depth;

	if (!can_report(engine))
		return false;
	if (engine->tasks.active_count && engine->tasks.active_count + task_count > depth)
		return false;
	return !atomic_count || !engine->tx.count || engine->tx.count + atomic_count <= depth;
}

/* It marks each task as it goes, so that one that is named twice is found too. */
static int check_start(struct rt_task *const *tasks, size_t count, size_t *atomic_count)
{
	size_t marked = 0;
	int ret = 0;

	for (; marked < count; marked++) {
		struct rt_task *task = tasks[marked];

		ret = task->state != RT_TASK_INACTIVE ? -FI_EBUSY
		      : task->group		      ? -task->group->error
						      : 0;
		if (ret)
			break;
		task->state = RT_TASK_ACTIVE;
		*atomic_count += task->atomic_count;
	}
	while (marked--)
		tasks[marked]->state = RT_TASK_INACTIVE;
	return ret;
}

/* Stopped peers can fill the queue, and lists for peers with nothing in it may pass them. */
static bool are_for_idle_peers(struct rt_task *const *tasks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (tasks[i]->group || !rt_atomic_list_is_for_idle_peers(tasks[i]))
			return false;
	return can_report(tasks[0]->engine);
}

int rt_task_start(struct rt_task *const *tasks, size_t count)
{
	struct rt_engine *engine = tasks[0]->engine;
	size_t atomic_count = 0;
	int ret = engine->started ? check_start(tasks, count, &atomic_count) : -FI_EOPBADSTATE;

	if (ret)
		return ret;
	if (!rt_tasks_have_room(engine, count, atomic_count) && !are_for_idle_peers(tasks, count))
		return -FI_EAGAIN;
	launch_all(tasks, count);
	return 0;
}

RT_NOINLINE size_t rt_tasks_advance(struct rt_engine *engine)
{
	struct rt_list *due = &engine->tasks.due;
	size_t events = rt_groups_revoke_failed(engine);

	/* Steps write to the application's buffers. */
	while (engine->progress.apply_mode && !rt_list_empty(due)) {
		struct rt_task *task = rt_container(rt_list_pop(due), struct rt_task, due_node);

		if (task->state == RT_TASK_COMPLETE)
			report(task);
		else
			run_rounds(task);
		events += 1 + rt_groups_revoke_failed(engine);
	}
	rt_flush_all(engine);
	rt_tasks_report_complete(engine);
	return events;
}

void rt_tasks_init(struct rt_tasks *tasks)
{
	rt_list_init(&tasks->all);
	rt_list_init(&tasks->due);
	rt_list_init(&tasks->failed_groups);
	rt_list_init(&tasks->messages);
}

void rt_tasks_discard(struct rt_engine *engine)
{
	rt_list_each(node, &engine->tasks.all)
		rt_task_free(rt_container(node, struct rt_task, node));
}
