/* A nested fi_getinfo, and what its answers say about each interface. */
#include "prov/rail/discovery.h"

#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <strings.h>

#include "prov/base/compat.h"
#include "prov/base/number.h"

static bool is_for_containers(const char *interface)
{
	static const char *const names[] = {"docker", "br-",  "virbr",	 "podman", "lxc",  "lxd",
					    "cni",    "cali", "flannel", "cilium", "kube", "vmnet"};

	for (size_t i = 0; i < RT_COUNT(names); i++)
		if (strncasecmp(interface, names[i], strlen(names[i])) == 0)
			return true;
	return false;
}

bool rt_discover_guard_forks(void)
{
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	int (*initialise)(void) = library ? dlsym(library, "ibv_fork_init") : NULL;
	bool is_safe = !initialise || !initialise();

	if (library)
		dlclose(library);
	return is_safe;
}

/* Only a frame's vector lasts until its completion. */
static uint64_t modes_for(uint64_t caps)
{
	return FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA | (caps & FI_RMA ? 0 : FI_ASYNC_IOV);
}

static int ask(const char *name, enum fi_ep_type type, uint64_t caps, struct fi_info **entries)
{
	const struct rt_core_provider *provider = rt_core_provider_find(name);
	struct fi_info *hints = fi_allocinfo();
	int ret = -FI_ENOMEM;

	if (!hints)
		return ret;
	/* verbs makes queues as it lists its devices. */
	if (provider->device_class)
		rt_discover_guard_forks();
	hints->caps = caps | (provider->has_own_shared_memory ? FI_REMOTE_COMM : 0);
	hints->mode = modes_for(caps);
	hints->ep_attr->type = type;
	hints->ep_attr->rx_ctx_cnt = type == FI_EP_MSG ? FI_SHARED_CONTEXT : 0;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	/* Otherwise cxi answers from the NIC's cache, before the update is in memory. */
	if (type == FI_EP_RDM && (caps & FI_ATOMIC))
		hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      (type == FI_EP_RDM ? FI_MR_ENDPOINT : 0) |
				      (provider->needs_own_keys ? 0 : FI_MR_PROV_KEY);

	/* Without a provider's name, the call would come back to Ratchet. */
	hints->fabric_attr->prov_name = strdup(name);
	if (hints->fabric_attr->prov_name)
		ret = fi_getinfo(rt_library_core_version(), NULL, NULL,
				 RT_GETINFO_SHOW_HIDDEN | RT_GETINFO_FOR_LAYERING, hints, entries);
	fi_freeinfo(hints);
	return ret;
}

static bool is_alias(const struct rt_core_provider *provider, const char *domain)
{
	return provider->alias_prefix &&
	       strncmp(domain, provider->alias_prefix, strlen(provider->alias_prefix)) == 0;
}

static enum rt_scope scope_of(const struct rt_candidate *candidate, const union rt_sockaddr *source)
{
	const struct fi_info *info = candidate->info;
	const union rt_sockaddr *ip = &candidate->ip;

	if (rt_sockaddr_same_host(ip, source))
		return RT_SCOPE_SOURCE;
	if (info->nic && info->nic->link_attr && info->nic->link_attr->state == FI_LINK_DOWN)
		return RT_SCOPE_DOWN;
	if (ip->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&ip->v6.sin6_addr))
		return RT_SCOPE_LINK_LOCAL;
	if (ip->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&ip->v6.sin6_addr))
		return RT_SCOPE_LOOPBACK_V6;
	if (ip->any.sa_family == AF_INET &&
	    ntohl(ip->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
		return RT_SCOPE_LOOPBACK;
	if (is_for_containers(info->domain_attr->name))
		return RT_SCOPE_CONTAINERS;
	return ip->any.sa_family == AF_INET6 ? RT_SCOPE_ROUTED_V6 : RT_SCOPE_ROUTED;
}

/* Returns false if the entry cannot be this rail. */
static bool describe(struct fi_info *entry, const struct rt_rail_name *name,
		     const union rt_sockaddr *source, struct rt_candidate *candidate)
{
	const struct rt_core_provider *provider = rt_core_provider_find(name->provider);
	bool is_ip = entry->addr_format == FI_SOCKADDR_IN || entry->addr_format == FI_SOCKADDR_IN6;

	*candidate = (struct rt_candidate){
		.info = entry,
		.provider = provider,
		.is_hardware = rt_core_provider_has_nic(provider, entry->fabric_attr->name)};
	if (strcasecmp(entry->fabric_attr->prov_name, name->provider) != 0 ||
	    (name->domain[0] && strcasecmp(entry->domain_attr->name, name->domain) != 0) ||
	    is_alias(provider, entry->domain_attr->name) ||
	    entry->ep_attr->protocol == FI_PROTO_RDMA_CM_IB_XRC ||
	    entry->ep_attr->max_msg_size < RT_FRAME_MAX + sizeof(uint64_t) ||
	    (is_ip ? !entry->src_addr : entry->ep_attr->type == FI_EP_MSG))
		return false;
	if (is_ip)
		memcpy(&candidate->ip, entry->src_addr,
		       rt_min(entry->src_addrlen, sizeof(candidate->ip)));
	if (entry->nic && entry->nic->link_attr)
		candidate->speed = entry->nic->link_attr->speed;
	/* verbs claims atomics for iWARP too, and then asks for ever to have them posted again. */
	candidate->has_atomics = candidate->is_hardware && (entry->caps & FI_ATOMIC) &&
				 !provider->emulates_atomics &&
				 entry->ep_attr->protocol != FI_PROTO_IWARP;
	candidate->scope = scope_of(candidate, source);
	return !is_ip || !source->any.sa_family ||
	       source->any.sa_family == candidate->ip.any.sa_family;
}

/* A domain has an entry for each of its addresses, and only the best is kept. */
static int keep(struct rt_plan *plan, size_t first, struct rt_candidate candidate)
{
	struct rt_candidate *place = &plan->candidates[first],
			    *end = &plan->candidates[plan->count];

	while (place < end &&
	       strcmp(place->info->domain_attr->name, candidate.info->domain_attr->name) != 0)
		place++;
	if (place < end ? place->scope >= candidate.scope : plan->count == RT_CANDIDATES_MAX)
		return 0;
	candidate.info = fi_dupinfo(candidate.info);
	if (!candidate.info)
		return -FI_ENOMEM;
	if (place < end)
		fi_freeinfo(place->info);
	else
		plan->count++;
	*place = candidate;
	return 0;
}

static int add_candidates(const struct rt_rail_name *name, enum fi_ep_type type, uint64_t caps,
			  const struct rt_plan_request *request, struct rt_plan *plan)
{
	size_t first = plan->count;
	struct fi_info *entries;
	int ret = ask(name->provider, type, caps, &entries);

	if (ret)
		return ret == -FI_ENOMEM ? ret : 0;
	for (struct fi_info *entry = entries; entry && !ret; entry = entry->next) {
		struct rt_candidate candidate;

		if (describe(entry, name, &request->source, &candidate))
			ret = keep(plan, first, candidate);
	}
	fi_freeinfo(entries);
	return ret;
}

/*
 * Connections report a lost peer, so they come first. Then, the more that a NIC can do the better.
 * An answer alone settles nothing: opx lists whatever type of endpoint it is asked for.
 */
static int add_best_kind(const struct rt_rail_name *name, const struct rt_plan_request *request,
			 struct rt_plan *plan)
{
	static const uint64_t caps[] = {FI_MSG | FI_RMA | FI_ATOMIC, FI_MSG | FI_RMA, FI_MSG};
	static const enum fi_ep_type types[] = {FI_EP_MSG, FI_EP_RDM};
	const struct rt_core_provider *provider = rt_core_provider_find(name->provider);
	size_t first_caps =
		provider->is_software || provider->emulates_rdma ? 2 : provider->emulates_atomics;
	size_t first = plan->count;

	for (size_t i = name->connectionless; i < RT_COUNT(types); i++) {
		for (size_t j = first_caps; j < RT_COUNT(caps); j++) {
			int ret = add_candidates(name, types[i], caps[j], request, plan);

			if (ret || plan->count > first)
				return ret;
		}
	}
	return 0;
}

bool rt_discover_provider(const char *name)
{
	struct fi_info *entries;
	bool found = false;

	if (fi_getinfo(RT_HEADERS_VERSION, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &entries))
		return false;
	for (const struct fi_info *entry = entries; entry; entry = entry->next)
		found |= strcasecmp(entry->fabric_attr->prov_name, name) == 0;
	fi_freeinfo(entries);
	return found;
}

int rt_discover(const struct rt_rail_name *name, const struct rt_plan_request *request,
		struct rt_plan *plan)
{
	size_t first = plan->count;
	int ret = add_best_kind(name, request, plan);

	for (struct rt_candidate *one = &plan->candidates[first];
	     one < &plan->candidates[plan->count]; one++) {
		one->locality.distance = RT_DISTANCE_UNKNOWN;
		if (one->scope >= RT_SCOPE_ROUTED_V6)
			rt_locality_find(one->info, request->gpu, &one->locality);
	}
	return ret;
}
