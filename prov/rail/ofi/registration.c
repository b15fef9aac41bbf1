/* Registers memory with an OFI rail's core provider. */
#include "prov/rail/ofi/ofi.h"

#include "prov/base/compat.h"

/* A region's key must stop working when it closes. */
static uint64_t flags_for(const struct rt_ofi *ofi, uint64_t access)
{
	bool is_region = access == (FI_REMOTE_READ | FI_REMOTE_WRITE);

	if (!ofi->provider->caches_registrations)
		return 0;
	return is_region || !rt_library_has_safe_mr_cache() ? RT_MR_NO_CACHE : 0;
}

/*
 * The flush that follows a write is a read. An efa adapter that has no RDMA write takes one by
 * reading into the buffer, which some versions allow only if that is registered for receives.
 */
static uint64_t rights_for(uint64_t access)
{
	return access | (access & FI_REMOTE_WRITE ? FI_REMOTE_READ | FI_RECV : 0);
}

/* cxi's keys have 32 bits. If one is still in use when they wrap, only that registration fails. */
static uint64_t next_key(struct rt_ofi *ofi)
{
	size_t size = ofi->info->domain_attr->mr_key_size;

	ofi->next_key++;
	return size && size < sizeof(uint64_t) ? ofi->next_key % (UINT64_C(1) << 8 * size)
					       : ofi->next_key;
}

int rt_ofi_register(struct rt_rail *rail, void *memory, size_t size, uint64_t access,
		    struct rt_registration *registration)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	int mode = ofi->info->domain_attr->mr_mode;
	struct fid_mr *mr;
	int ret;

	/*
	 * cxi will not close an endpoint that has regions, and so could not stop an RDMA read or
	 * write.
	 */
	if (!(mode & FI_MR_LOCAL) && !(access & (FI_REMOTE_READ | FI_REMOTE_WRITE))) {
		*registration = (struct rt_registration){0};
		return 0;
	}
	ret = fi_mr_reg(ofi->domain, memory, size, rights_for(access), 0, next_key(ofi),
			flags_for(ofi, access), &mr, NULL);
	if (ret)
		return ret;
	if (mode & FI_MR_ENDPOINT) {
		ret = fi_mr_bind(mr, &ofi->receiver->fid, 0);
		if (!ret)
			ret = fi_mr_enable(mr);
	}
	if (ret) {
		fi_close(&mr->fid);
		return ret;
	}
	*registration = (struct rt_registration){mr, fi_mr_desc(mr), fi_mr_key(mr),
						 mode & FI_MR_VIRT_ADDR ? (uintptr_t)memory : 0};
	return 0;
}
