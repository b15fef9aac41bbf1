/* fi_open_ops. */
#include "prov/api/call/handle.h"
#include "prov/api/call/tables.h"
#include "prov/api/object/open.h"

static struct fi_ratchet_mapped_ops mapped_ops = {
	.size = sizeof(struct fi_ratchet_mapped_ops),
	.allocate = rt_mr_allocate,
	.open = rt_handle_open,
	.close = rt_handle_close,
	.atomic = rt_handle_atomic,
	.write = rt_handle_write,
	.read = rt_handle_read,
	.atomic_strided = rt_handle_atomic_strided,
	.write_strided = rt_handle_write_strided,
	.read_strided = rt_handle_read_strided,
};

int rt_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	static const struct {
		const char *name;
		void *ops;
	} tables[] = {
		{FI_RATCHET_QUERY_OPS, &rt_query_ops}, {FI_RATCHET_REQUEST_OPS, &rt_request_ops},
		{FI_RATCHET_GROUP_OPS, &rt_group_ops}, {FI_RATCHET_STRIDED_OPS, &rt_strided_ops},
		{FI_RATCHET_MAPPED_OPS, &mapped_ops},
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
