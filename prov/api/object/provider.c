/* The library's one entry point. */
#include "prov/api/info/info.h"
#include "prov/api/object/open.h"
#include "prov/base/log.h"
#include "prov/engine/thread.h"

static int getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **info)
{
	struct fid_domain *domain = hints && hints->domain_attr ? hints->domain_attr->domain : NULL;

	return rt_getinfo(version, node, service, flags, hints,
			  domain ? rt_domain_name(domain) : NULL, info);
}

/* Whoever loaded the provider has said that libfabric will not clean it up at exit. */
static bool is_on_its_own;

/*
 * libfabric calls this at exit, after all its users and before it unloads the core providers that
 * the threads poll. An earlier call is from libfabric turning the provider down, or from the MPI
 * layer.
 */
static void clean_up(void)
{
	if (rt_process_finish_exit())
		rt_thread_halt_all();
	else
		is_on_its_own = true;
}

/* After the library's other destructors, and before libfabric's. */
static __attribute__((destructor(101))) void clean_up_alone(void)
{
	if (is_on_its_own)
		clean_up();
}

FI_EXT_INI;

FI_EXT_INI
{
	rt_provider.version = RT_PROVIDER_VERSION;
	/*
	 * libfabric skips a provider that is older than the caller's API, and this one serves all.
	 */
	rt_provider.fi_version = fi_version();
	rt_provider.getinfo = getinfo;
	rt_provider.fabric = rt_fabric_open;
	rt_provider.cleanup = clean_up;
	rt_settings_define();
	return &rt_provider;
}
