/* Entry points for what the provider lacks. libfabric calls through its tables without looking. */
#ifndef RT_API_UNSUPPORTED_H
#define RT_API_UNSUPPORTED_H

#include <rdma/fi_collective.h>

int rt_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int rt_no_control(struct fid *fid, int command, void *argument);
int rt_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

int rt_no_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		     void *context);
int rt_no_wait_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **wait);

int rt_no_poll_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **poll);

ssize_t rt_no_size_left(struct fid_ep *ep);

int rt_no_setname(fid_t fid, void *address, size_t size);
int rt_no_getpeer(struct fid_ep *ep, void *address, size_t *size);
int rt_no_connect(struct fid_ep *ep, const void *address, const void *data, size_t size);
int rt_no_listen(struct fid_pep *pep);
int rt_no_accept(struct fid_ep *ep, const void *data, size_t size);
int rt_no_reject(struct fid_pep *pep, fid_t handle, const void *data, size_t size);
int rt_no_shutdown(struct fid_ep *ep, uint64_t flags);

ssize_t rt_no_reduce_scatter(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
			     void *result, void *result_desc, fi_addr_t group,
			     enum fi_datatype datatype, enum fi_op op, uint64_t flags,
			     void *context);
ssize_t rt_no_reduce(struct fid_ep *ep, const void *buffer, size_t count, void *desc, void *result,
		     void *result_desc, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		     enum fi_op op, uint64_t flags, void *context);
ssize_t rt_no_scatter_or_gather(struct fid_ep *ep, const void *buffer, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t group, fi_addr_t root,
				enum fi_datatype datatype, uint64_t flags, void *context);

#endif
