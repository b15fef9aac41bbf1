/*
 * Shared contexts. A transmit queue here is only memory that an operation takes while it is in
 * flight, so endpoints have nothing to gain from sharing one, and each keeps its own and its lock.
 */
#include "prov/api/object/endpoint.h"

#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/engine/shared_receives.h"
#include "prov/state/operation.h"

static int stx_close(struct fid *fid)
{
	struct rt_stx *stx = rt_object(stx, fid);

	if (atomic_load(&stx->users))
		return -FI_EBUSY;
	if (stx->holds_domain)
		rt_unuse(&stx->domain->users);
	free(stx);
	return 0;
}

static struct fi_ops stx_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = stx_close,
	.bind = rt_no_bind,
	.control = rt_no_control,
	.ops_open = rt_no_ops_open,
};

int rt_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **result,
		void *context)
{
	struct rt_stx *stx;

	if (attr && (attr->size > RT_DEPTH_MAX || attr->inject_size > RT_INJECT_SIZE ||
		     attr->iov_limit > RT_IOV_LIMIT || attr->rma_iov_limit > RT_IOV_LIMIT))
		return -FI_EINVAL;
	stx = calloc(1, sizeof(*stx));
	if (!stx)
		return -FI_ENOMEM;
	stx->fid.fid = (struct fid){FI_CLASS_STX_CTX, context, &stx_fid_ops};
	stx->domain = rt_object(domain, domain);
	/* MPICH closes its domain first, and aborts if that is refused. */
	stx->holds_domain = !stx->domain->serves_mpich;
	if (stx->holds_domain)
		rt_use(&stx->domain->users);
	*result = &stx->fid;
	return 0;
}

static int srx_close(struct fid *fid)
{
	struct rt_srx *srx = rt_object(srx, fid);

	if (atomic_load(&srx->base.users))
		return -FI_EBUSY;
	rt_shared_receives_close(&srx->receives);
	rt_unuse(&srx->base.domain->users);
	free(srx);
	return 0;
}

static int srx_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE ? 0 : rt_endpoint_control(fid, command, argument);
}

static struct fi_ops srx_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = srx_close,
	.bind = rt_no_bind,
	.control = srx_control,
	.ops_open = rt_no_ops_open,
};

int rt_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **result,
		void *context)
{
	struct fi_info info = {.tx_attr = &(struct fi_tx_attr){0},
			       .rx_attr = attr ? attr : &(struct fi_rx_attr){0}};
	struct rt_srx *srx;

	if (info.rx_attr->op_flags & ~FI_COMPLETION)
		return -FI_EBADFLAGS;
	if (info.rx_attr->iov_limit > RT_IOV_LIMIT)
		return -FI_EINVAL;
	srx = calloc(1, sizeof(*srx));
	if (!srx)
		return -FI_ENOMEM;
	rt_endpoint_init(&srx->base, rt_object(domain, domain), &info,
			 (struct fid){FI_CLASS_SRX_CTX, context, &srx_fid_ops});
	rt_shared_receives_open(&srx->receives);
	srx->base.srx = srx;
	*result = &srx->base.fid;
	return 0;
}
