/* Memory regions: registration, and the checks of key, range and rights. */
#include "fabtests/mutants/provider/mutant.h"

#include <sys/uio.h>

static struct region *region_find(struct domain *domain, uint64_t key, uint64_t mask)
{
	for (struct region *region = LIST_FIRST(&domain->regions); region;
	     region = LIST_NEXT(region, link)) {
		if (!((region->fid.key ^ key) & mask))
			return region;
	}
	return NULL;
}

static struct region *region_lookup(struct domain *domain, uint64_t key)
{
	struct region *region =
		region_find(domain, key, variant(SHORT_KEYS) ? UINT32_MAX : UINT64_MAX);

	if (!variant(CLOSED_REGION_CACHED))
		return region;
	if (!region)
		return domain->last_region.fid.key == key ? &domain->last_region : NULL;
	domain->last_region = *region;
	domain->last_region.counter = NULL;
	return region;
}

static uint64_t rights_needed(const struct header *request)
{
	if (request->family == FAMILY_BASE)
		return FI_REMOTE_WRITE;
	if (request->op == FI_ATOMIC_READ || variant(FETCH_WRITES_READ_ONLY))
		return FI_REMOTE_READ;
	return variant(FETCH_READS_WRITE_ONLY) ? FI_REMOTE_WRITE : FI_REMOTE_READ | FI_REMOTE_WRITE;
}

static bool region_holds(const struct region *region, uint64_t offset, size_t length)
{
	return offset <= region->length && length <= region->length - offset;
}

/* The region of one of a request's ranges, or NULL if the access is not allowed. */
struct region *region_resolve(struct endpoint *endpoint, const struct header *request, size_t index)
{
	const struct fi_rma_ioc *range = &request->ranges[index];
	uint64_t key = variant(FIRST_KEY_ONLY) ? request->ranges[0].key : range->key;
	struct region *region = region_lookup(endpoint->domain, key);
	size_t count = variant(END_UNCHECKED) ? 1 : range->count;

	if (!region || !region->enabled || rights_needed(request) & ~region->access)
		return NULL;
	if (variant(ENDPOINT_REGIONS) && region->endpoint != endpoint)
		return NULL;
	if (!region_holds(region, range->addr - region->base,
			  count * datatype_size(request->datatype)))
		return NULL;
	return region;
}

bool region_covers(struct domain *domain, const void *descriptor, const void *memory, size_t length)
{
	for (struct region *region = LIST_FIRST(&domain->regions); region;
	     region = LIST_NEXT(region, link)) {
		if (region == descriptor)
			return region_holds(region, (uintptr_t)memory - (uintptr_t)region->memory,
					    length);
	}
	return false;
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;

	pthread_mutex_lock(&region->domain->lock);
	LIST_REMOVE(region, link);
	if (region->counter)
		region->counter->users--;
	region->domain->users--;
	pthread_mutex_unlock(&region->domain->lock);
	free(region);
	return 0;
}

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct region *region = (struct region *)fid;
	int ret = 0;

	pthread_mutex_lock(&region->domain->lock);
	if (other->fclass == FI_CLASS_EP) {
		region->endpoint = (struct endpoint *)other;
	} else if (other->fclass == FI_CLASS_CNTR && flags == FI_REMOTE_WRITE && !region->counter) {
		region->counter = (struct counter *)other;
		region->counter->users++;
	} else {
		ret = -FI_EINVAL;
	}
	pthread_mutex_unlock(&region->domain->lock);
	return ret;
}

static int region_control(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;

	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	pthread_mutex_lock(&region->domain->lock);
	region->enabled = true;
	pthread_mutex_unlock(&region->domain->lock);
	return 0;
}

static struct fi_ops region_fid_ops = FID_OPS(region_close, region_bind, region_control);

/* As a registration cache would, had it forgotten how far in the new region begins. */
static void region_share_base(struct domain *domain, struct region *region)
{
	for (struct region *outer = LIST_FIRST(&domain->regions); outer;
	     outer = LIST_NEXT(outer, link)) {
		if (region_holds(outer, (uintptr_t)region->memory - (uintptr_t)outer->memory,
				 region->length)) {
			region->memory = outer->memory;
			return;
		}
	}
}

static bool region_add(struct domain *domain, struct region *region)
{
	bool added = true;

	pthread_mutex_lock(&domain->lock);
	if (domain->mr_mode & FI_MR_PROV_KEY)
		region->fid.key = ++domain->keys_issued * 0x100000001;
	else if (region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE))
		added = !region_find(domain, region->fid.key, UINT64_MAX);
	else /* The requested key of a local region is ignored. */
		region->fid.key = FI_KEY_NOTAVAIL;
	if (variant(NESTED_REGION_SHARES_BASE) && !(domain->mr_mode & FI_MR_VIRT_ADDR))
		region_share_base(domain, region);
	if (added) {
		LIST_INSERT_HEAD(&domain->regions, region, link);
		domain->users++;
	}
	pthread_mutex_unlock(&domain->lock);
	return added;
}

static int region_register(struct fid *domain, const void *memory, size_t length, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **fid,
			   void *context)
{
	struct region *region;

	if (flags & ~FI_RMA_EVENT)
		return -FI_EBADFLAGS;
	if (offset)
		return -FI_EINVAL;
	region = calloc(1, sizeof(*region));
	if (!region)
		return -FI_ENOMEM;
	region->fid = (struct fid_mr){{FI_CLASS_MR, context, &region_fid_ops}, region, key};
	region->domain = (struct domain *)domain;
	region->memory = (unsigned char *)memory;
	region->length = length;
	region->base = region->domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)memory : 0;
	region->access = access;
	region->enabled = !variant(ENDPOINT_REGIONS);
	if (!region_add(region->domain, region)) {
		free(region);
		return -FI_ENOKEY;
	}
	*fid = &region->fid;
	return 0;
}

static int region_register_vector(struct fid *domain, const struct iovec *vector, size_t count,
				  uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
				  struct fid_mr **fid, void *context)
{
	if (count != 1)
		return -FI_EINVAL;
	return region_register(domain, vector->iov_base, vector->iov_len, access, offset, key,
			       flags, fid, context);
}

static int region_register_attributes(struct fid *domain, const struct fi_mr_attr *attr,
				      uint64_t flags, struct fid_mr **fid)
{
	return region_register_vector(domain, attr->mr_iov, attr->iov_count, attr->access,
				      attr->offset, attr->requested_key, flags, fid, attr->context);
}

struct fi_ops_mr region_calls = {
	.size = sizeof(region_calls),
	.reg = region_register,
	.regv = region_register_vector,
	.regattr = region_register_attributes,
};
