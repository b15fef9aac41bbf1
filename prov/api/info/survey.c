/* fi_ext_ratchet.h's account of a domain's rails and route. */
#include "prov/api/info/survey.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "prov/api/extensions.h"
#include "prov/api/info/route.h"
#include "prov/api/objects.h"
#include "prov/device/nic.h"
#include "prov/rail/ofi/open.h"

/* A provider lists a NIC without trying it. */
static void try_to_open(const struct rt_candidate *one, struct fi_ratchet_rail *rail)
{
	struct rt_rail *opened;
	int ret = rt_ofi_open(one, NULL, &opened);

	if (!ret) {
		opened->ops->close(opened);
		return;
	}
	rail->role = FI_RATCHET_ROLE_UNUSED;
	RT_PRINT(rail->reason, "it cannot be opened: %s", fi_strerror(-ret));
}

static void describe_idle_nic(const struct rt_idle_nic *nic, struct fi_ratchet_rail *rail)
{
	rail->role = FI_RATCHET_ROLE_UNUSED;
	rail->numa_node = -1;
	RT_PRINT(rail->name, "%s", nic->name);
	RT_PRINT(rail->reason, "%s", nic->reason);
}

static void describe_rail(const struct rt_candidate *one, bool wants_test,
			  struct fi_ratchet_rail *rail)
{
	static const char *const distances[] = {
		[RT_DISTANCE_SAME_SWITCH] = "same PCI switch",
		[RT_DISTANCE_SAME_NODE] = "same NUMA node",
		[RT_DISTANCE_SAME_PACKAGE] = "same package",
		[RT_DISTANCE_FAR] = "another package",
		[RT_DISTANCE_UNKNOWN] = "unknown",
	};
	static const enum fi_ratchet_role roles[] = {[RT_ROLE_UNUSED] = FI_RATCHET_ROLE_UNUSED,
						     [RT_ROLE_STANDBY] = FI_RATCHET_ROLE_STANDBY,
						     [RT_ROLE_ACTIVE] = FI_RATCHET_ROLE_ACTIVE};
	const struct fi_info *info = one->info;
	const union rt_sockaddr *ip = &one->ip;

	RT_PRINT(rail->name, "%s%s:%s", info->fabric_attr->prov_name,
		 info->ep_attr->type == FI_EP_RDM && !one->is_hardware ? "/rdm" : "",
		 info->domain_attr->name);
	rail->role = roles[one->role];
	rail->numa_node = one->locality.home ? one->locality.numa_node : -1;
	rail->speed = one->speed;
	if (ip->any.sa_family)
		inet_ntop(ip->any.sa_family,
			  ip->any.sa_family == AF_INET ? (const void *)&ip->v4.sin_addr
						       : &ip->v6.sin6_addr,
			  rail->address, sizeof(rail->address));
	RT_PRINT(rail->bus_id, "%s", one->locality.bus_id);
	RT_PRINT(rail->distance, "%s", distances[one->locality.distance]);
	RT_PRINT(rail->reason, "%s", one->reason);
	if (one->is_hardware && one->role == RT_ROLE_ACTIVE)
		try_to_open(one, rail);
	if (one->has_atomics && wants_test)
		RT_PRINT(rail->self_test, "%s", rt_nic_test(one)->verdict);
}

int rt_query_rail(struct fid_domain *fid, size_t index, struct fi_ratchet_rail *given)
{
	const struct rt_plan *plan = rt_object(domain, fid)->plan;
	struct fi_ratchet_rail rail = {0};

	if (given->size < RT_FIRST_SIZE(fi_ratchet_rail, reason))
		return -FI_EINVAL;
	if (index >= plan->local + plan->count + plan->idle_count)
		return -FI_ENODATA;
	if (index < plan->local)
		rail = (struct fi_ratchet_rail){.name = "local",
						.role = FI_RATCHET_ROLE_ACTIVE,
						.numa_node = -1,
						.reason = "it reaches this node's processes"};
	else if (index < plan->local + plan->count)
		describe_rail(&plan->candidates[index - plan->local],
			      given->size >= RT_FIRST_SIZE(fi_ratchet_rail, self_test), &rail);
	else
		describe_idle_nic(&plan->idle[index - plan->local - plan->count], &rail);
	rail.size = rt_min(given->size, sizeof(rail));
	memcpy(given, &rail, rail.size);
	return 0;
}

int rt_explain_route(const struct fi_info *hints, char *text, size_t size)
{
	const char *named = hints && hints->domain_attr ? hints->domain_attr->name : NULL;
	struct rt_settings settings;
	struct rt_route route;
	struct rt_plan *plan;
	int ret = rt_settings_read(&settings);

	if (!ret)
		ret = rt_route_plan(&settings, named, hints && (hints->caps & FI_HMEM), NULL,
				    &plan);
	if (ret)
		return ret;
	rt_route_choose(plan, &settings, hints, &route);
	rt_plan_free(plan);
	return snprintf(text, size, "%s", route.reason);
}
