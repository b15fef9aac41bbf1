/* The entry point and the fabric of a provider that exists to have faults planted in it. */
#include "fabtests/mutants/provider/mutant.h"

#include <rdma/providers/fi_prov.h>

ssize_t provider_unsupported(void)
{
	return -FI_ENOSYS;
}

static int fabric_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_fabric fabric_calls = {
	.size = sizeof(fabric_calls),
	.domain = domain_open,
	.passive_ep = UNSUPPORTED,
	.eq_open = UNSUPPORTED,
	.wait_open = UNSUPPORTED,
	.trywait = UNSUPPORTED,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context)
{
	struct fid_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid){FI_CLASS_FABRIC, context, &fabric_fid_ops};
	fabric->ops = &fabric_calls;
	*fid = fabric;
	return 0;
}

struct fi_provider *fi_prov_ini(void);

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	static struct fi_provider provider = {
		.version = FI_VERSION(1, 0),
		.name = PROVIDER_NAME,
		.getinfo = info_get,
		.fabric = fabric_open,
	};

	variant_choose();
	provider.fi_version = fi_version();
	return &provider;
}
