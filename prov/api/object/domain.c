/* The domain. */
#include "prov/api/auth_key.h"
#include "prov/api/call/tables.h"
#include "prov/api/caller.h"
#include "prov/api/hmem.h"
#include "prov/api/info/info.h"
#include "prov/api/info/route.h"
#include "prov/api/object/open.h"
#include "prov/api/pairs.h"
#include "prov/api/unsupported.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/engine/regions.h"
#include "prov/mapped/arena.h"

static int domain_close(struct fid *fid)
{
	struct rt_domain *domain = rt_object(domain, fid);

	if (atomic_load(&domain->users))
		return -FI_EBUSY;
	if (domain->eq)
		rt_unuse(&domain->eq->users);
	rt_unuse(&domain->fabric->users);
	rt_regions_close(&domain->regions);
	rt_plan_free(domain->plan);
	free(domain);
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rt_domain *domain = rt_object(domain, fid);

	if (other->fclass != FI_CLASS_EQ || domain->eq)
		return -FI_EINVAL;
	if (flags & ~RT_REG_MR)
		return -FI_EBADFLAGS;
	domain->eq = rt_object(eq, other);
	domain->reports_registrations = flags & RT_REG_MR;
	rt_use(&domain->eq->users);
	return 0;
}

static int domain_query_atomic(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
			       struct fi_atomic_attr *attr, uint64_t flags)
{
	struct rt_domain *domain = rt_object(domain, fid);
	enum rt_call call;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (!rt_call_of(flags, &call))
		return -FI_EBADFLAGS;
	return rt_pair_query(domain, domain->pairs, call, datatype, op, attr);
}

/* A raw key is the key's own bytes. */
static int domain_control(struct fid *fid, int command, void *argument)
{
	const struct fi_mr_map_raw *raw = argument;

	if (command != FI_MAP_RAW_MR)
		return command == FI_UNMAP_KEY ? 0 : -FI_ENOSYS;
	if (raw->key_size != sizeof(*raw->key))
		return -FI_EINVAL;
	memcpy(raw->key, raw->raw_key, sizeof(*raw->key));
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = domain_close,
	.bind = domain_bind,
	.control = domain_control,
	.ops_open = rt_ops_open,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(struct fi_ops_domain),
	.av_open = rt_av_open,
	.cq_open = rt_cq_open,
	.endpoint = rt_endpoint_open,
	.scalable_ep = rt_scalable_open,
	.cntr_open = rt_cntr_open,
	.poll_open = rt_no_poll_open,
	.stx_ctx = rt_stx_open,
	.srx_ctx = rt_srx_open,
	.query_atomic = domain_query_atomic,
	.query_collective = rt_query_collective,
};

char *rt_domain_name(struct fid_domain *fid)
{
	return fid->ops == &domain_ops ? rt_object(domain, fid)->name : NULL;
}

static int find_route(struct rt_domain *domain, const char *name)
{
	struct rt_route route;
	int ret = rt_route_plan(&domain->settings, name, domain->has_hmem, NULL, &domain->plan);

	if (ret)
		return ret;
	if (rt_route_find(domain->plan, name, &route)) {
		rt_warn("%s\n", route.reason);
		rt_plan_free(domain->plan);
		return -FI_ENODEV;
	}
	domain->nic = route.nic;
	domain->regions.has_nic = route.nic;
	rt_route_name(route.nic, domain->name);
	return 0;
}

/*
 * MPICH applies some accumulates with plain loads and stores. Those from a rank's own node never
 * pass through the provider, so nothing tells a thread when it could safely apply an atomic.
 */
static enum rt_apply_mode background_for(const struct rt_domain *domain, enum fi_progress asked)
{
	const struct rt_settings *settings = &domain->settings;
	/* A handover moves atomics into frames, and they must still need no call. */
	enum rt_apply_mode least = domain->nic ? RT_APPLY_AS_NIC : RT_APPLY_NOTHING;

	if (rt_progress_is_automatic(settings, domain->serves_mpich ? FI_PROGRESS_MANUAL : asked))
		return RT_APPLY_ALL;
	if (settings->progress == RT_PROGRESS_MANUAL)
		return least;
	return settings->profile == RT_PROFILE_MPICH || asked == FI_PROGRESS_AUTO
		       ? RT_APPLY_ALL_BUT_ATOMICS
		       : least;
}

int rt_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		   void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	struct rt_settings settings;
	struct rt_secret auth_key = {0};
	struct rt_domain *domain;
	int ret;

	if (!attr || rt_settings_read(&settings))
		return -FI_EINVAL;
	if (rt_auth_key_read(attr->auth_key, attr->auth_key_size, &auth_key))
		return -FI_EINVAL;
	if ((info->caps & FI_HMEM) && !rt_hmem_is_possible())
		return -FI_EOPNOTSUPP;
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->settings = settings;
	domain->has_hmem = info->caps & FI_HMEM;
	ret = rt_arena_open(&domain->regions.arena);
	if (!ret)
		ret = find_route(domain, attr->name ? attr->name : RT_DOMAIN_NAME);
	if (ret) {
		rt_regions_close(&domain->regions);
		free(domain);
		return ret;
	}

	domain->fid.fid = (struct fid){FI_CLASS_DOMAIN, context, &fid_ops};
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &rt_mr_ops;
	domain->fabric = rt_object(fabric, fabric);
	domain->serves_mpich = info->mode == RT_MPICH_MODE;
	domain->background = background_for(domain, attr->data_progress);
	domain->auth_key = auth_key;
	domain->serialised = attr->threading == FI_THREAD_DOMAIN;
	domain->virtual_addresses = attr->mr_mode & (RT_MR_BASIC | FI_MR_VIRT_ADDR);
	domain->provider_keys = attr->mr_mode & (RT_MR_BASIC | FI_MR_PROV_KEY);
	domain->pairs = rt_pairs_choose(domain, domain->has_hmem);
	rt_use(&domain->fabric->users);
	*result = &domain->fid;
	return 0;
}
