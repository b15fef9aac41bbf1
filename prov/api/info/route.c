/* A NIC is tested only when the answer matters, since that takes milliseconds. */
#include "prov/api/info/route.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <strings.h>

#include "atomics/gpu/driver.h"
#include "prov/api/caller.h"
#include "prov/base/compat.h"
#include "prov/device/nic.h"

#define SAY(route, ...) snprintf((route)->reason, sizeof((route)->reason), __VA_ARGS__)

/* Returns NULL unless it is a NIC's domain. */
static const char *device_of(const char *domain)
{
	return domain && strncasecmp(domain, RT_NIC_PREFIX, strlen(RT_NIC_PREFIX)) == 0
		       ? domain + strlen(RT_NIC_PREFIX)
		       : NULL;
}

/* The one that the calling thread is using, or the only one. */
static bool find_own_gpu(struct rt_gpu_device *device)
{
	const struct rt_gpu_driver *driver = rt_gpu_driver_if_running();
	int ordinal = driver ? driver->current_device() : -1;

	if (driver && driver->device_count == 1)
		ordinal = 0;
	return ordinal >= 0 && !driver->describe(ordinal, device);
}

int rt_route_plan(const struct rt_settings *settings, const char *domain, bool has_hmem,
		  const struct rt_address *source, struct rt_plan **plan)
{
	struct rt_plan_request request = {.choice = &settings->rails, .nic = device_of(domain)};
	struct rt_rail_contact contact;
	struct rt_gpu_device gpu;

	if (has_hmem && find_own_gpu(&gpu))
		request.gpu = gpu.bus_id;
	if (source && rt_address_contact(source, 0, &contact))
		request.source = contact.name.ip;
	return rt_plan_make(&request, plan);
}

void rt_route_name(const struct rt_candidate *nic, char name[RT_DOMAIN_NAME_SIZE])
{
	snprintf(name, RT_DOMAIN_NAME_SIZE, "%s%s", nic ? RT_NIC_PREFIX : RT_DOMAIN_NAME,
		 nic ? nic->info->domain_attr->name : "");
}

int rt_route_find(const struct rt_plan *plan, const char *domain, struct rt_route *route)
{
	const char *device = device_of(domain);

	route->nic = NULL;
	SAY(route, "the application names it");
	if (strcasecmp(domain, RT_DOMAIN_NAME) == 0)
		return 0;

	for (size_t i = 0; device && i < plan->rail_count; i++) {
		const struct rt_candidate *one = &plan->candidates[i];

		if (strcasecmp(device, one->info->domain_attr->name) != 0)
			continue;
		if (rt_nic_test(one)->datatypes) {
			route->nic = one;
			return 0;
		}
		SAY(route, "%s is not fit: %s", device, rt_nic_test(one)->verdict);
		return -FI_ENODATA;
	}
	SAY(route, "there is no domain named %.80s", domain);
	return -FI_ENODATA;
}

/* Returns false, with the reason, if no rail has a NIC that is fit. */
static bool choose_nic(const struct rt_plan *plan, struct rt_route *route)
{
	SAY(route, "no rail has atomics in hardware");
	for (size_t i = 0; i < plan->rail_count && !route->nic; i++) {
		const struct rt_candidate *one = &plan->candidates[i];

		if (rt_nic_test(one)->datatypes)
			route->nic = one;
		else if (one->has_atomics)
			SAY(route, "%s is not fit: %s", one->info->domain_attr->name,
			    rt_nic_test(one)->verdict);
	}
	return route->nic;
}

int rt_route_choose(const struct rt_plan *plan, const struct rt_settings *settings,
		    const struct fi_info *hints, struct rt_route *route)
{
	const struct fi_domain_attr *attr = hints ? hints->domain_attr : NULL;

	if (attr && attr->name)
		return rt_route_find(plan, attr->name, route);
	route->nic = NULL;
	if (settings->route == RT_ROUTE_CPU) {
		SAY(route, "FI_RATCHET_ROUTE is cpu");
	} else if (settings->route == RT_ROUTE_NIC) {
		if (!choose_nic(plan, route))
			return -FI_ENODATA;
		SAY(route,
		    "FI_RATCHET_ROUTE is nic, and it is the first rail to pass its self-test");
	} else if (!attr || attr->data_progress != FI_PROGRESS_AUTO) {
		SAY(route, "the hints do not ask for FI_PROGRESS_AUTO");
	} else if (rt_caller_of(hints) != RT_CALLER_OTHER) {
		SAY(route,
		    "the hints are an MPI library's, whose own stores would race with a NIC");
	} else if (!(attr->mr_mode & (FI_MR_ALLOCATED | RT_MR_BASIC))) {
		SAY(route, "a NIC pins pages, and the hints' mr_mode lacks FI_MR_ALLOCATED");
	} else if (choose_nic(plan, route)) {
		SAY(route,
		    "the hints ask for FI_PROGRESS_AUTO, and it is the first rail to pass its self-test");
	}
	return 0;
}
