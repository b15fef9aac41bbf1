/* The table of core providers. One that needs no entry in any column needs no row. */
#include "prov/rail/providers.h"

#include <stddef.h>
#include <strings.h>

const struct rt_core_provider rt_core_providers[] = {
	{"cxi", .use = RT_USE_FOR_RDMA, .needs_own_keys = true},
	{"efa", .use = RT_USE_FOR_RDMA, .emulates_atomics = true},
	{"opx", .use = RT_USE_FOR_RDMA, .emulates_atomics = true},
	{"verbs", .use = RT_USE_FOR_RDMA, .keeps_atomic_order = true, .caches_registrations = true},
	{"tcp", .use = RT_USE_AS_FALLBACK, .is_software = true, .hides_accepted_sockets = true},
	{"net", .is_software = true, .hides_accepted_sockets = true},
	{"sockets", .is_software = true, .hides_accepted_sockets = true},
	{"udp", .is_software = true},
	{"shm", .is_software = true},
	{"sm2", .is_software = true},
	{"psm", .is_software = true},
	{"psm2", .is_software = true},
	{"psm3", .is_software = true},
	{0},
};

const struct rt_core_provider *rt_core_provider_find(const char *name)
{
	const struct rt_core_provider *provider = rt_core_providers;

	while (provider->name && strcasecmp(provider->name, name) != 0)
		provider++;
	return provider;
}
