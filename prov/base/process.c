/* The process's list of hooks. */
#include "prov/base/process.h"

#include <pthread.h>
#include <unistd.h>

#include "prov/base/lock.h"

_Thread_local bool rt_on_progress_thread;

static struct rt_lock lock;
static struct rt_list hooks = {&hooks, &hooks};
/* A child that clone has made runs no fork handler, but may run destructors. */
static pid_t owner;
static bool is_exiting;

static struct rt_process_hook *hook_of(struct rt_list *node)
{
	return rt_container(node, struct rt_process_hook, node);
}

static void hold(void)
{
	rt_lock(&lock);
}

static void release(void)
{
	rt_unlock(&lock);
}

static void run_in_child(void)
{
	owner = getpid();
	rt_list_each(node, &hooks)
		hook_of(node)->ops->in_child(hook_of(node));
	release();
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	owner = getpid();
	pthread_atfork(hold, release, run_in_child);
}

static __attribute__((destructor)) void run_at_exit(void)
{
	is_exiting = true;
	if (getpid() != owner)
		return;
	hold();
	rt_list_each(node, &hooks)
		if (hook_of(node)->ops->before_exit)
			hook_of(node)->ops->before_exit(hook_of(node));
	rt_list_each(node, &hooks)
		if (hook_of(node)->ops->at_exit)
			hook_of(node)->ops->at_exit(hook_of(node));
	release();
}

bool rt_process_finish_exit(void)
{
	if (is_exiting)
		run_at_exit();
	return is_exiting;
}

void rt_process_add(struct rt_process_hook *hook, const struct rt_process_ops *ops)
{
	hook->ops = ops;
	hold();
	rt_list_append(&hooks, &hook->node);
	release();
}

void rt_process_remove(struct rt_process_hook *hook)
{
	hold();
	rt_list_remove(&hook->node);
	release();
}
