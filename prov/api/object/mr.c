/* Memory regions. Only those open to peers have a key; local host buffers need no region. */
#include "prov/api/auth_key.h"
#include "prov/api/hmem.h"
#include "prov/api/object/open.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/engine/regions.h"

#define ACCESS \
	(FI_SEND | FI_RECV | FI_COLLECTIVE | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static int mr_close(struct fid *fid)
{
	struct rt_mr *mr = rt_object(mr, fid);

	if (mr->region.rights)
		rt_regions_remove(&mr->domain->regions, &mr->region);
	if (mr->claim.length)
		rt_claim_remove(&mr->claim);
	if (mr->cntr)
		rt_unuse(&mr->cntr->users);
	rt_unuse(&mr->domain->users);
	free(mr);
	return 0;
}

static int bind_cntr(struct rt_mr *mr, struct rt_cntr *cntr, uint64_t flags)
{
	int ret;

	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	/* No peer can reach a region without rights, and its key may be another's. */
	ret = mr->cntr ? -FI_EBUSY
	      : mr->region.rights
		      ? rt_regions_bind(&mr->domain->regions, &mr->region, &cntr->counter)
		      : 0;
	if (ret)
		return ret;
	mr->cntr = cntr;
	rt_use(&cntr->users);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	switch (other ? other->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CNTR:
		return bind_cntr(rt_object(mr, fid), rt_object(cntr, other), flags);
	/* A region serves every endpoint of its domain from the start. */
	case FI_CLASS_EP:
	case FI_CLASS_SEP:
	case FI_CLASS_TX_CTX:
	case FI_CLASS_RX_CTX:
		return 0;
	default:
		return -FI_EINVAL;
	}
}

static int get_raw_key(const struct rt_region *region, struct fi_mr_raw_attr *raw)
{
	size_t room = *raw->key_size;

	*raw->key_size = sizeof(region->key);
	if (room < sizeof(region->key))
		return -FI_ETOOSMALL;
	*raw->base_addr = region->base;
	memcpy(raw->raw_key, &region->key, sizeof(region->key));
	return 0;
}

static int mr_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_GET_RAW_MR)
		return get_raw_key(&rt_object(mr, fid)->region, argument);
	/* The pages behind the range have changed. A NIC keeps the old. */
	if (command == FI_REFRESH && rt_object(mr, fid)->domain->nic)
		return -FI_EOPNOTSUPP;
	return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = mr_close,
	.bind = mr_bind,
	.control = mr_control,
	.ops_open = rt_ops_open,
};

/* Peers are let in by endpoint, and then reach all of its domain's regions. */
static bool has_own_auth_key(const struct rt_domain *domain, const struct fi_mr_attr *attr)
{
	struct rt_secret key = domain->auth_key;

	return rt_api_has_mr_auth_key(domain->fabric->fid.api_version) &&
	       (rt_auth_key_read(attr->auth_key, attr->auth_key_size, &key) ||
		memcmp(&key, &domain->auth_key, sizeof(key)) != 0);
}

static int check(const struct rt_domain *domain, const struct fi_mr_attr *attr, uint64_t flags)
{
	if (has_own_auth_key(domain, attr)) {
		rt_warn("a region cannot have another auth_key than its domain\n");
		return -FI_EOPNOTSUPP;
	}
	if (flags & ~(FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC | FI_RMA_EVENT))
		return -FI_EBADFLAGS;
	if (attr->iov_count != 1 || attr->offset || attr->access & ~ACCESS)
		return -FI_EINVAL;
	return attr->mr_iov->iov_len > UINTPTR_MAX - (uintptr_t)attr->mr_iov->iov_base ? -FI_EINVAL
										       : 0;
}

static void describe(struct rt_region *region, struct rt_domain *domain,
		     const struct fi_mr_attr *attr)
{
	region->key = domain->provider_keys ? atomic_fetch_add(&domain->next_key, 1) + 1
					    : attr->requested_key;
	region->start = (uintptr_t)attr->mr_iov->iov_base;
	region->length = attr->mr_iov->iov_len;
	region->base = domain->virtual_addresses ? region->start : 0;
	region->rights = (attr->access & FI_REMOTE_READ ? RT_RECORD_READS : 0) |
			 (attr->access & FI_REMOTE_WRITE ? RT_RECORD_WRITES : 0);
}

static int open_to_peers(struct rt_mr *mr)
{
	int ret;

	if (!mr->region.rights)
		return 0;
	if (mr->region.key == FI_KEY_NOTAVAIL)
		return -FI_EKEYREJECTED;
	if (!mr->region.place && (mr->region.rights & RT_RECORD_WRITES))
		mr->claim =
			(struct rt_claim){.start = mr->region.start, .length = mr->region.length};
	ret = mr->claim.length ? rt_claim_add(&mr->claim, mr->domain->name) : 0;
	if (ret)
		return ret;
	ret = rt_regions_add(&mr->domain->regions, &mr->region);
	if (ret && mr->claim.length)
		rt_claim_remove(&mr->claim);
	return ret;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	struct rt_domain *domain = rt_object(domain, fid);
	int ret = check(domain, attr, flags);
	struct rt_mr *mr;

	if (!ret)
		ret = rt_hmem_place(domain, attr);
	if (ret < 0)
		return ret;
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return -FI_ENOMEM;
	mr->domain = domain;
	mr->region.place = (uint8_t)ret;
	describe(&mr->region, domain, attr);
	mr->fid = (struct fid_mr){
		{FI_CLASS_MR, attr->context, &fid_ops}, &mr->region, mr->region.key};
	ret = open_to_peers(mr);
	if (ret) {
		free(mr);
		return ret;
	}

	rt_use(&domain->users);
	/* Before the event, which another thread may read at once. */
	*result = &mr->fid;
	if (domain->reports_registrations)
		ret = rt_eq_report(domain->eq, FI_MR_COMPLETE, &mr->fid.fid, attr->context, 0, 0);
	if (ret) {
		*result = NULL;
		mr_close(&mr->fid.fid);
	}
	return ret;
}

static int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		   uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **mr,
		   void *context)
{
	struct fi_mr_attr attr = {.mr_iov = iov,
				  .iov_count = count,
				  .access = access,
				  .offset = offset,
				  .requested_key = requested_key,
				  .context = context};

	return mr_regattr(fid, &attr, flags, mr);
}

static int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access,
		  uint64_t offset, uint64_t requested_key, uint64_t flags, struct fid_mr **mr,
		  void *context)
{
	struct iovec iov = {(void *)buffer, length};

	return mr_regv(fid, &iov, 1, access, offset, requested_key, flags, mr, context);
}

struct fi_ops_mr rt_mr_ops = {
	.size = sizeof(struct fi_ops_mr),
	.reg = mr_reg,
	.regv = mr_regv,
	.regattr = mr_regattr,
};
