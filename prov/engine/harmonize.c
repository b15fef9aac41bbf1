/* Carries the 64-bit words of common/harmony.c, each as a task of one step. */
#include "prov/engine/harmonize.h"

#include <rdma/fi_errno.h>
#include <sched.h>

#include "prov/coll/group.h"
#include "prov/common/harmony.h"
#include "prov/engine/progress.h"
#include "prov/engine/wait.h"

struct call {
	struct rt_engine *engine;
	struct rt_group *group;
	struct rt_task *task;
	struct rt_step step;
	/* After a failure, words are neither sent nor awaited. */
	int error;
};

static void note_end(struct rt_task *task)
{
	((struct call *)task->context)->error = task->error;
}

static void transfer(struct call *call, struct rt_step step)
{
	struct rt_engine *engine = call->engine;

	rt_lock(&engine->lock);
	call->step = step;
	call->error = call->group->error;
	if (!call->error)
		rt_task_launch(call->task);
	while (call->task->state != RT_TASK_INACTIVE) {
		size_t events = rt_progress_locked(engine);

		rt_unlock(&engine->lock);
		rt_waitset_pace(events);
		rt_lock(&engine->lock);
	}
	rt_unlock(&engine->lock);
}

static void send_word(void *call, unsigned int to, int64_t word)
{
	transfer(call, (struct rt_step){RT_STEP_SEND, to, NULL, &word, sizeof(word)});
}

static int64_t receive_word(void *call, unsigned int from)
{
	int64_t word = 0;

	transfer(call, (struct rt_step){RT_STEP_RECEIVE, from, &word, NULL, sizeof(word)});
	return word;
}

static int64_t read_clock(void *call)
{
	(void)call;
	return (int64_t)rt_now();
}

static void idle(void *call)
{
	(void)call;
	sched_yield();
}

static int begin(struct call *call, fi_addr_t address)
{
	static const struct rt_harmony_ops ops = {send_word, receive_word, read_clock, idle,
						  .fan_out = 2};
	struct rt_group *group = rt_group_find(call->engine, address);
	struct rt_task *task;

	if (!group)
		return -FI_EINVAL;
	if (group->error || group->is_harmonizing)
		return group->error ? -group->error : -FI_EBUSY;
	if (!group->harmony) {
		group->harmony = malloc(sizeof(*group->harmony));
		if (!group->harmony)
			return -FI_ENOMEM;
		rt_harmony_init(group->harmony, &ops, NULL, group->rank, group->size);
	}
	task = rt_task_new(call->engine, FI_COLLECTIVE, call);
	if (!task)
		return -FI_ENOMEM;
	task->is_persistent = true;
	task->report = note_end;
	task->group = rt_group_hold(group);
	task->tag = rt_group_harmony_tag(group);
	task->schedule = (struct rt_schedule){.steps = &call->step, .count = 1};
	group->harmony->context = call;
	group->is_harmonizing = true;
	rt_group_count_start(group);
	call->group = group;
	call->task = task;
	return 0;
}

int rt_harmonize(struct rt_engine *engine, fi_addr_t group, bool *in_time)
{
	struct call call = {.engine = engine};
	int64_t deadline;
	int ret;

	rt_lock(&engine->lock);
	ret = begin(&call, group);
	rt_unlock(&engine->lock);
	if (!call.task)
		return ret;

	deadline = rt_harmony_agree(call.group->harmony);
	*in_time = !call.error && rt_harmony_wait(call.group->harmony, deadline);

	rt_lock(&engine->lock);
	call.group->is_harmonizing = false;
	call.task->schedule.steps = NULL;
	rt_task_free(call.task);
	rt_unlock(&engine->lock);
	return -call.error;
}
