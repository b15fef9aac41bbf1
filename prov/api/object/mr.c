/* Memory regions. Only those open to peers have a key; local host buffers need no region. */
#include "prov/api/auth_key.h"
#include "prov/api/hmem.h"
#include "prov/api/object/open.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/engine/regions.h"
#include "prov/mapped/arena.h"

#define ACCESS \
	(FI_SEND | FI_RECV | FI_COLLECTIVE | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

static void close_region(struct rt_mr *mr)
{
	if (mr->region.rights)
		rt_regions_remove(&mr->domain->regions, &mr->region);
	if (mr->claim.length)
		rt_claim_remove(&mr->claim);
	if (mr->cntr)
		rt_unuse(&mr->cntr->users);
	rt_unuse(&mr->domain->users);
	free(mr);
}

static int mr_close(struct fid *fid)
{
	struct rt_mr *mr = rt_object(mr, fid);
	const struct rt_mapped_region *mapped = mr->region.mapped;
	struct rt_arena *arena = mr->domain->regions.arena;

	close_region(mr);
	if (mapped)
		rt_arena_free(arena, mapped);
	return 0;
}

static int bind_cntr(struct rt_mr *mr, struct rt_cntr *cntr, uint64_t flags)
{
	int ret;

	if (flags != FI_REMOTE_WRITE)
		return -FI_EBADFLAGS;
	if (cntr->domain != mr->domain)
		return -FI_EDOMAIN;
	/* Its owner never learns of most writes. */
	if (mr->region.mapped)
		return -FI_EOPNOTSUPP;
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
	if (flags & ~(FI_HMEM_DEVICE_ONLY | FI_HMEM_HOST_ALLOC | FI_RMA_EVENT | RT_MR_SINGLE_USE))
		return -FI_EBADFLAGS;
	if (attr->iov_count != 1 || attr->offset || attr->access & ~ACCESS)
		return -FI_EINVAL;
	return attr->mr_iov->iov_len > UINTPTR_MAX - (uintptr_t)attr->mr_iov->iov_base ? -FI_EINVAL
										       : 0;
}

static unsigned int rights_of(uint64_t access)
{
	return (access & FI_REMOTE_READ ? RT_RECORD_READS : 0) |
	       (access & FI_REMOTE_WRITE ? RT_RECORD_WRITES : 0);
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

/* It takes over a mapped region's memory only if it succeeds. */
static int open_region(struct rt_domain *domain, const struct rt_region *region, void *context,
		       struct fid_mr **result)
{
	struct rt_mr *mr = calloc(1, sizeof(*mr));
	int ret;

	if (!mr)
		return -FI_ENOMEM;
	mr->domain = domain;
	mr->region = *region;
	mr->region.base = domain->virtual_addresses ? region->start : 0;
	mr->fid = (struct fid_mr){{FI_CLASS_MR, context, &fid_ops}, &mr->region, region->key};
	if (!region->mapped && region->rights)
		rt_arena_note_key(domain->regions.arena, region->key);
	ret = open_to_peers(mr);
	if (ret) {
		free(mr);
		return ret;
	}
	if (region->mapped)
		rt_arena_publish(region->mapped);

	rt_use(&domain->users);
	/* Before the event, which another thread may read at once. */
	*result = &mr->fid;
	if (domain->reports_registrations)
		ret = rt_eq_report(domain->eq, FI_MR_COMPLETE, &mr->fid.fid, context, 0, 0);
	if (ret) {
		*result = NULL;
		close_region(mr);
	}
	return ret;
}

static int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		      struct fid_mr **result)
{
	struct rt_domain *domain = rt_object(domain, fid);
	int ret = check(domain, attr, flags);
	struct rt_region region;

	if (!ret)
		ret = rt_hmem_place(domain, attr);
	if (ret < 0)
		return ret;
	region = (struct rt_region){
		.key = domain->provider_keys ? atomic_fetch_add(&domain->next_key, 1) + 1
					     : attr->requested_key,
		.start = (uintptr_t)attr->mr_iov->iov_base,
		.length = attr->mr_iov->iov_len,
		.rights = rights_of(attr->access),
		.place = (uint8_t)ret,
		.is_single_use = flags & RT_MR_SINGLE_USE,
	};
	return open_region(domain, &region, attr->context, result);
}

int rt_mr_allocate(struct fid_domain *fid, size_t length, uint64_t access, uint64_t flags,
		   void **memory, struct fid_mr **result, void *context)
{
	struct rt_domain *domain = rt_object(domain, fid);
	const struct rt_mapped_region *mapped;
	int ret = -FI_ENOKEY;

	if (flags)
		return -FI_EBADFLAGS;
	if (!length || (access & ~ACCESS) || !rights_of(access))
		return -FI_EINVAL;
	/* The application may have chosen the same key, and the next try has another. */
	while (ret == -FI_ENOKEY) {
		ret = rt_arena_allocate(domain->regions.arena, length, rights_of(access),
					domain->virtual_addresses, &mapped);
		if (ret)
			return ret;
		*memory = (void *)mapped->start;
		ret = open_region(domain,
				  &(struct rt_region){.key = mapped->key,
						      .start = mapped->start,
						      .length = length,
						      .rights = mapped->rights,
						      .mapped = mapped},
				  context, result);
		if (ret)
			rt_arena_free(domain->regions.arena, mapped);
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
