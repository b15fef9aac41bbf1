/*
 * Preloaded in the Soft-RoCE guest, to turn retransmission off. The guest's link loses nothing, yet
 * Linux 6.1's timer fires every 2 s under steady traffic, and now and then that stalls a queue pair
 * with an atomic in flight for good.
 */
#include <dlfcn.h>

#pragma GCC visibility push(default)
#include <infiniband/verbs.h>
#pragma GCC visibility pop

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	__typeof__(ibv_modify_qp) *real = dlsym(RTLD_NEXT, "ibv_modify_qp");

	if (attr_mask & IBV_QP_TIMEOUT)
		attr->timeout = 0;
	return real(qp, attr, attr_mask);
}
