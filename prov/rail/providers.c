/*
 * The table of core providers. One that needs no entry in any column needs no row.
 * docs/hardware.md gives the reason for each entry.
 */
#include "prov/rail/providers.h"

#include <string.h>
#include <strings.h>

#include "prov/base/compat.h"
#include "prov/base/number.h"

const struct rt_core_provider rt_core_providers[] = {
	{"cxi", .use = RT_USE_FOR_RDMA, .device_class = "cxi", .needs_own_keys = true},
	{"efa", .use = RT_USE_FOR_RDMA, .device_class = "infiniband", .driver = "efa",
	 .emulates_atomics = true, .registers_anew = true, .has_own_shared_memory = true},
	{"opx", .use = RT_USE_FOR_RDMA, .device_class = "infiniband", .driver = "hfi1",
	 .emulates_atomics = true, .emulates_rdma = true},
	{"verbs", .use = RT_USE_FOR_RDMA, .device_class = "infiniband", .needs_ip = true,
	 .caches_registrations = true, .keeps_atomic_order = true},
	{"psm3", .use = RT_USE_FOR_RDMA, .nic_fabrics = {"IB/OPA-", "RoCE-"},
	 .alias_prefix = "autoselect_one:", .emulates_atomics = true, .emulates_rdma = true,
	 .has_mute_descriptor = true},
	{"tcp", .use = RT_USE_AS_FALLBACK, .is_software = true, .hides_accepted_sockets = true},
	{"net", .is_software = true, .hides_accepted_sockets = true},
	{"sockets", .is_software = true, .hides_accepted_sockets = true},
	{"udp", .is_software = true},
	{"shm", .is_software = true},
	{"sm2", .is_software = true},
	{"psm", .is_software = true, .has_mute_descriptor = true},
	{"psm2", .is_software = true, .has_mute_descriptor = true},
	{0},
};

const struct rt_core_provider *rt_core_provider_find(const char *name)
{
	const struct rt_core_provider *provider = rt_core_providers;

	while (provider->name && strcasecmp(provider->name, name) != 0)
		provider++;
	return provider;
}

bool rt_core_provider_has_nic(const struct rt_core_provider *provider, const char *fabric)
{
	if (!provider->nic_fabrics[0])
		return !provider->is_software;
	for (size_t i = 0; i < RT_COUNT(provider->nic_fabrics); i++)
		if (fabric && provider->nic_fabrics[i] && strstr(fabric, provider->nic_fabrics[i]))
			return true;
	return false;
}

bool rt_core_provider_is_soft_iwarp(const struct fi_info *info)
{
	static const char soft_iwarp[] = "0x626d74";
	const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;

	return device && device->vendor_id && !strcmp(device->vendor_id, soft_iwarp);
}

bool rt_core_provider_pins_each_time(const struct rt_core_provider *provider)
{
	return provider->registers_anew ||
	       (provider->caches_registrations && !rt_library_has_safe_mr_cache());
}
