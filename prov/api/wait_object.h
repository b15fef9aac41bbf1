/* The wait objects of completion queues, counters and event queues. */
#ifndef RT_API_WAIT_OBJECT_H
#define RT_API_WAIT_OBJECT_H

#include <rdma/fi_eq.h>

#include "prov/state/waitset.h"

bool rt_wait_object_supported(enum fi_wait_obj kind);
bool rt_wait_object_has_fd(enum fi_wait_obj kind);

/* Answers FI_GETWAIT and FI_GETWAITOBJ, for an object that was opened with this kind. */
int rt_wait_object_control(const struct rt_waitset *waitset, enum fi_wait_obj kind, int command,
			   void *argument);

#endif
