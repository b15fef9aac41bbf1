/* The only native wait object is a file descriptor. Blocking calls work with or without it. */
#include "prov/api/wait_object.h"

#include <rdma/fi_errno.h>

bool rt_wait_object_has_fd(enum fi_wait_obj kind)
{
	return kind == FI_WAIT_FD || kind == FI_WAIT_UNSPEC;
}

bool rt_wait_object_supported(enum fi_wait_obj kind)
{
	return rt_wait_object_has_fd(kind) || kind == FI_WAIT_NONE || kind == FI_WAIT_YIELD;
}

int rt_wait_object_control(const struct rt_waitset *waitset, enum fi_wait_obj kind, int command,
			   void *argument)
{
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)argument = rt_wait_object_has_fd(kind) ? FI_WAIT_FD : kind;
		return 0;
	}
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	if (waitset->fd < 0)
		return -FI_ENODATA;
	*(int *)argument = waitset->fd;
	return 0;
}
