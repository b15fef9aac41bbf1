/* fi_open_ops. */
#include "prov/api/call/tables.h"
#include "prov/api/object/open.h"

int rt_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	static const struct {
		const char *name;
		void *ops;
	} tables[] = {
		{FI_RATCHET_QUERY_OPS, &rt_query_ops},
		{FI_RATCHET_REQUEST_OPS, &rt_request_ops},
		{FI_RATCHET_GROUP_OPS, &rt_group_ops},
	};

	for (size_t i = 0; i < RT_COUNT(tables); i++) {
		if (strcmp(name, tables[i].name) != 0)
			continue;
		if (flags)
			return -FI_EBADFLAGS;
		*ops = tables[i].ops;
		return 0;
	}
	return -FI_ENOSYS;
}
