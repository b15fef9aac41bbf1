/* The fabric. */
#include <strings.h>

#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/base/log.h"

static int fabric_close(struct fid *fid)
{
	if (atomic_load(&rt_object(fabric, fid)->users))
		return -FI_EBUSY;
	free(fid);
	return 0;
}

static int arm(struct fid *fid)
{
	int fd;

	if (fid->fclass != FI_CLASS_CQ && fid->fclass != FI_CLASS_CNTR &&
	    fid->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	if (fi_control(fid, FI_GETWAIT, &fd))
		return -FI_EINVAL;

	if (fid->fclass == FI_CLASS_CQ)
		return rt_cq_arm(rt_object(cq, fid)) ? 0 : -FI_EAGAIN;
	if (fid->fclass == FI_CLASS_CNTR)
		return rt_cntr_arm(rt_object(cntr, fid)) ? 0 : -FI_EAGAIN;
	return rt_eq_arm(rt_object(eq, fid)) ? 0 : -FI_EAGAIN;
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int ret = 0;

	for (int i = 0; i < count && !ret; i++)
		ret = arm(fids[i]);
	return ret;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = fabric_close,
	.bind = rt_no_bind,
	.control = rt_no_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(struct fi_ops_fabric),
	.domain = rt_domain_open,
	.passive_ep = rt_no_passive_ep,
	.eq_open = rt_eq_open,
	.wait_open = rt_no_wait_open,
	.trywait = fabric_trywait,
};

int rt_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct rt_fabric *fabric;

	rt_log_read_level();
	if (attr->name && strcasecmp(attr->name, RT_FABRIC_NAME) != 0)
		return -FI_ENODATA;
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){FI_CLASS_FABRIC, context, &fid_ops};
	fabric->fid.ops = &fabric_ops;
	*result = &fabric->fid;
	return 0;
}
