/* What ordinary and persistent collectives share. */
#ifndef RT_API_CALL_COLLECTIVE_H
#define RT_API_CALL_COLLECTIVE_H

#include <rdma/fi_ext_ratchet.h>

#include "prov/api/objects.h"
#include "prov/coll/task.h"

/* Sets a task's flags from those of its call. Returns false if those are not for a task. */
bool rt_task_flags(const struct rt_endpoint *endpoint, uint64_t given, uint64_t *flags);

/* Checks the call and makes its inactive task, under the engine's lock. */
int rt_collective_prepare(struct rt_endpoint *endpoint, const struct fi_ratchet_collective *call,
			  uint64_t flags, void *context, struct rt_task **task);

#endif
