/* What becomes of an open object when its process forks or exits. */
#ifndef RT_BASE_PROCESS_H
#define RT_BASE_PROCESS_H

#include "prov/base/list.h"

struct rt_process_hook;

struct rt_process_ops {
	/*
	 * A child has copies of its parent's objects, but not the threads that held their locks,
	 * and it shares their descriptors. Called before fork returns there, and may unlink the
	 * hook.
	 */
	void (*in_child)(struct rt_process_hook *hook);
	/*
	 * Both or neither. They are called after the application's exit handlers, and before
	 * libfabric unloads its providers: the first for every hook, and then the second.
	 */
	void (*before_exit)(struct rt_process_hook *hook);
	void (*at_exit)(struct rt_process_hook *hook);
};

struct rt_process_hook {
	struct rt_list node;
	const struct rt_process_ops *ops;
};

/* Set by each progress thread. */
extern _Thread_local bool rt_on_progress_thread;

void rt_process_add(struct rt_process_hook *hook, const struct rt_process_ops *ops);
void rt_process_remove(struct rt_process_hook *hook);

/*
 * Runs the exit hooks again, for the sake of libraries whose destructors came after this one's.
 * Returns false, having done nothing, unless the process is exiting.
 */
bool rt_process_finish_exit(void);

#endif
