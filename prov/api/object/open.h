/* What each object gives the others: its constructor, and a few calls. */
#ifndef RT_API_OBJECT_OPEN_H
#define RT_API_OBJECT_OPEN_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "prov/api/objects.h"

int rt_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context);

/* NULL for another provider's domain. */
char *rt_domain_name(struct fid_domain *fid);

int rt_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		   void *context);

int rt_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
	       void *context);

int rt_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
	       void *context);

int rt_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **set,
		   void *context);

int rt_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context);

int rt_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
		 void *context);

int rt_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		     void *context);

int rt_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		     void *context);

int rt_tx_context_open(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		       void *context);

int rt_rx_context_open(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		       void *context);

int rt_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
		void *context);

int rt_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
		void *context);

int rt_join(struct fid_ep *ep, const void *target, uint64_t flags, struct fid_mc **mc,
	    void *context);

int rt_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);

/* Reports an asynchronous call on `fid`. `error` is a positive FI_E* number, or 0. */
int rt_eq_report(struct rt_eq *eq, uint32_t event, struct fid *fid, void *context, uint64_t data,
		 int error);

/* These return true if the application may sleep on the object's descriptor. */
bool rt_eq_arm(struct rt_eq *eq);

bool rt_cq_arm(struct rt_cq *cq);

bool rt_cntr_arm(struct rt_cntr *cntr);

extern struct fi_ops_mr rt_mr_ops;

int rt_mr_allocate(struct fid_domain *domain, size_t length, uint64_t access, uint64_t flags,
		   void **memory, struct fid_mr **result, void *context);

#endif
