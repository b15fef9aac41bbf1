/* A task goes a window of elements at a time. Each element is a short series of steps. */
#include "prov/device/nic.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/state/engine.h"

static size_t size_of(const struct rt_nic_run *run)
{
	return rt_datatypes[run->task.datatype].size;
}

static void note_step(struct rt_nic_run *run)
{
	run->engine->stats.nic_steps++;
	rt_engine_used_rail(run->engine, run->link->rail);
}

static void post_elements(struct rt_nic_run *run)
{
	struct rt_link *link = run->link;

	for (size_t i = 0; i < run->element_count; i++) {
		struct rt_nic_element *element = &run->elements[i];
		int ret;

		if (element->state != RT_ELEMENT_TO_POST)
			continue;
		if (!link && !run->error)
			run->error = -FI_ECONNRESET;
		ret = run->error ? run->error
				 : link->rail->ops->atomic(link, &element->step, &element->work);
		if (ret == -FI_EAGAIN) {
			rt_retry_later(run->engine, &run->retry);
			return;
		}
		run->error = ret;
		element->state = ret ? RT_ELEMENT_DONE : RT_ELEMENT_POSTED;
		if (!ret)
			note_step(run);
	}
}

static void prepare_element(struct rt_nic_run *run, struct rt_nic_element *element)
{
	struct rt_nic_task *task = &run->task;
	size_t size = size_of(run);

	element->operand = element->compare = 0;
	if (task->operands)
		rt_cursor_gather(task->operands, &element->operand, size);
	if (task->compares)
		rt_cursor_gather(task->compares, &element->compare, size);
	element->state = RT_ELEMENT_TO_POST;
	element->step = (struct rt_rail_atomic){.address = task->address,
						.key = task->key,
						.datatype = rt_unsigned_datatype(size),
						.op = FI_SUM,
						.values_as_pointers = run->nic->values_as_pointers};
	if (task->is_native && task->op != FI_ATOMIC_READ) {
		element->step.datatype = task->datatype;
		element->step.op = task->op;
		element->step.operand = element->operand;
		element->step.compare = element->compare;
	}
	task->address += size;
	task->count--;
}

static void start_window(struct rt_nic_run *run)
{
	run->element_count = rt_min(run->task.count, RT_NIC_WINDOW);
	for (size_t i = 0; i < run->element_count; i++)
		prepare_element(run, &run->elements[i]);
	post_elements(run);
	/* Only a completion carries the task on, and none will come if nothing was posted. */
	if (run->error)
		rt_retry_later(run->engine, &run->retry);
}

static void finish(struct rt_nic_run *run)
{
	run->is_busy = false;
	rt_list_remove(&run->retry.node);
	run->finish(run, run->error);
}

static void close_window(struct rt_nic_run *run)
{
	struct rt_cursor *results = run->error ? NULL : run->task.results;

	for (size_t i = 0; i < run->element_count; i++)
		if (run->elements[i].state != RT_ELEMENT_DONE)
			return;
	for (size_t i = 0; results && i < run->element_count; i++)
		rt_cursor_scatter(results, &run->elements[i].old, size_of(run));
	if (run->task.count && !run->error && !run->is_cut_short)
		start_window(run);
	else
		finish(run);
}

/* Returns true if the element needs another compare-and-swap. */
static bool plan_swap(const struct rt_nic_run *run, struct rt_nic_element *element)
{
	const struct rt_nic_task *task = &run->task;
	uint64_t next = element->old;

	if (task->is_native ||
	    (element->step.op == FI_CSWAP && element->step.compare == element->old))
		return false;
	rt_kernels_portable.kernels[task->datatype][task->op](&next, &element->operand,
							      &element->compare, 1);
	element->step.op = FI_CSWAP;
	element->step.compare = element->old;
	element->step.operand = next;
	/* An operation that changes nothing took effect when the value was read. */
	return next != element->old;
}

static void step_done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct rt_nic_element *element = rt_container(work, struct rt_nic_element, work);
	struct rt_nic_run *run = element->run;

	if (error && !run->error)
		run->error = error;
	if (!error && run->link)
		run->link->health.was_heard = true;
	element->old = rt_nic_fetched(run->nic, fetched, size_of(run));
	element->state = !error && plan_swap(run, element) ? RT_ELEMENT_TO_POST : RT_ELEMENT_DONE;
	if (element->state == RT_ELEMENT_TO_POST)
		post_elements(run);
	close_window(run);
}

static void try_again(struct rt_retry *retry)
{
	struct rt_nic_run *run = rt_container(retry, struct rt_nic_run, retry);

	post_elements(run);
	close_window(run);
}

void rt_nic_init(struct rt_nic_run *run)
{
	rt_list_init(&run->retry.node);
	run->retry.attempt = try_again;
	for (size_t i = 0; i < RT_NIC_WINDOW; i++) {
		run->elements[i].work.done = step_done;
		run->elements[i].run = run;
	}
}

void rt_nic_start(struct rt_nic_run *run, const struct rt_nic_task *task)
{
	assert(!run->is_busy && run->link);
	run->task = *task;
	run->is_busy = true;
	run->is_cut_short = false;
	run->error = 0;
	start_window(run);
}

void rt_nic_cancel(struct rt_nic_run *run, int error)
{
	if (!run->is_busy)
		return;
	run->error = error;
	finish(run);
}
