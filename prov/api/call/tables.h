/* The tables of data-transfer calls. */
#ifndef RT_API_CALL_TABLES_H
#define RT_API_CALL_TABLES_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_ratchet.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

extern struct fi_ops_msg rt_msg_ops;

extern struct fi_ops_tagged rt_tagged_ops;

extern struct fi_ops_rma rt_rma_ops;

extern struct fi_ops_atomic rt_atomic_ops;

extern struct fi_ops_collective rt_collective_ops;

int rt_query_collective(struct fid_domain *domain, enum fi_collective_op kind,
			struct fi_collective_attr *attr, uint64_t flags);

extern struct fi_ratchet_query_ops rt_query_ops;

extern struct fi_ratchet_request_ops rt_request_ops;

extern struct fi_ratchet_group_ops rt_group_ops;

extern struct fi_ratchet_strided_ops rt_strided_ops;

#endif
