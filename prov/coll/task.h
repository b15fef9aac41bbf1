/*
 * A task is many operations with one completion: a collective's schedule, or a list of atomics.
 * Their ends only mark it as due, and a pass of progress then takes it further, so nothing
 * recurses. The engine's lock guards tasks, and every function here is called under it.
 */
#ifndef RT_COLL_TASK_H
#define RT_COLL_TASK_H

#include "prov/coll/schedule.h"
#include "prov/state/engine.h"
#include "prov/state/operation.h"

struct rt_group;

enum rt_task_state {
	RT_TASK_INACTIVE,
	RT_TASK_ACTIVE,
	/* Its operations have ended, and it becomes inactive as it is reported. */
	RT_TASK_COMPLETE,
};

struct rt_task {
	/* First, so that the task itself can be its operations' context. */
	struct rt_parent parent;
	struct rt_engine *engine;
	enum rt_task_state state;
	/* Otherwise it is freed when it has been reported. */
	bool is_persistent;
	/* Those of its completion, and FI_COMPLETION if success is reported. */
	uint64_t flags;
	void *context;
	/* If set, it takes the place of the completion and the count. */
	void (*report)(struct rt_task *task);

	/* Of this start: operations in flight, and the first failure, as a positive number. */
	size_t pending;
	int error;
	uint8_t nak;

	/* A collective's. */
	uint8_t datatype;
	uint8_t op;
	struct rt_group *group;
	uint64_t tag;
	struct rt_schedule schedule;
	size_t next_step;

	/* A list's. The task frees it. */
	struct rt_listed_atomic *atomics;
	size_t atomic_count;

	struct rt_list node;
	struct rt_list due_node;
};

void rt_tasks_init(struct rt_tasks *tasks);

/* At the end, when no operation is left. */
void rt_tasks_discard(struct rt_engine *engine);

/* Returns an inactive task with nothing to do, or NULL. */
struct rt_task *rt_task_new(struct rt_engine *engine, uint64_t flags, void *context);

/* Makes it the group's next collective. Members must do this in the same order. */
int rt_task_plan(struct rt_task *task, struct rt_group *group,
		 const struct rt_collective *collective);

/* It must not be active. */
void rt_task_free(struct rt_task *task);

/* Whether the queues can take so many more tasks, which have so many atomics. */
bool rt_tasks_have_room(const struct rt_engine *engine, size_t task_count, size_t atomic_count);

/* Starts all of these inactive tasks of one engine, or none. */
int rt_task_start(struct rt_task *const *tasks, size_t count);

/* Ignores the queues' limits. Its group must not have failed. */
void rt_task_launch(struct rt_task *task);

/* One of its operations has ended, with a positive FI_E* number or 0. Safe anywhere. */
void rt_task_take_end(struct rt_task *task, int error, uint8_t nak);

/* Takes the due tasks as far as they can go, and returns how many things happened. */
size_t rt_tasks_advance(struct rt_engine *engine);

/* Only reports those that are complete. */
void rt_tasks_report_complete(struct rt_engine *engine);

#endif
