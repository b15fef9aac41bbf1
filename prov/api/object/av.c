/* Address vectors. Maps and tables are the same thing here: an fi_addr_t is an index. */
#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>

#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/base/log.h"

/* The rest of an fi_addr_t is the index. */
enum {
	CONTEXT_BITS_MAX = 32
};

/* Gives the address at an index of one insertion call, or fails. */
typedef int address_source(const void *source, size_t index, struct rt_address *address);

struct symmetric {
	const char *node;
	const char *service;
	size_t service_count;
};

static int from_array(const void *source, size_t index, struct rt_address *address)
{
	memcpy(address, (const char *)source + index * sizeof(*address), sizeof(*address));
	if (rt_address_valid(address) && address->identity)
		return 0;
	rt_warn("address %zu of an insertion is not a Ratchet address\n", index);
	return -FI_EINVAL;
}

/* Adds to the number that ends a name, keeping its width: node09 is followed by node10. */
static bool step_name(const char *name, size_t step, char *result, size_t size)
{
	int length = (int)strnlen(name, size), stem = length;

	if (!step)
		return (size_t)snprintf(result, size, "%s", name) < size;
	while (stem && isdigit((unsigned char)name[stem - 1]))
		stem--;
	return stem < length &&
	       (size_t)snprintf(result, size, "%.*s%0*llu", stem, name, length - stem,
				strtoull(name + stem, NULL, 10) + step) < size;
}

static bool step_node(const char *node, size_t step, char *result, size_t size)
{
	struct in_addr ip;

	if (inet_pton(AF_INET, node, &ip) != 1)
		return step_name(node, step, result, size);
	ip.s_addr = htonl(ntohl(ip.s_addr) + (uint32_t)step);
	return inet_ntop(AF_INET, &ip, result, (socklen_t)size);
}

static int from_names(const void *source, size_t index, struct rt_address *address)
{
	const struct symmetric *names = source;
	char node[NI_MAXHOST], service[NI_MAXSERV];
	int ret;

	if (!step_node(names->node, index / names->service_count, node, sizeof(node)) ||
	    !step_name(names->service, index % names->service_count, service, sizeof(service)))
		return -FI_EINVAL;
	ret = rt_address_resolve(node, service, 0, address);
	return ret || address->identity ? ret : -FI_EINVAL;
}

static int insert_all(struct rt_av *av, address_source *get, const void *source, size_t count,
		      fi_addr_t *indices, uint64_t flags, void *context)
{
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if (av->reports_insertions && !av->eq)
		return -FI_ENOEQ;

	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = FI_ADDR_NOTAVAIL;
		struct rt_address address;
		int ret = get(source, i, &address);

		if (!ret)
			ret = rt_av_table_insert(&av->av_table, &address, &index);
		inserted += !ret;
		if (indices)
			indices[i] = index;
		if ((flags & FI_SYNC_ERR) && context)
			((int *)context)[i] = -ret;
		if (ret && av->reports_insertions)
			rt_eq_report(av->eq, FI_AV_COMPLETE, &av->fid.fid, context, i, -ret);
	}
	if (!av->reports_insertions)
		return inserted;
	return rt_eq_report(av->eq, FI_AV_COMPLETE, &av->fid.fid, context, (uint64_t)inserted, 0);
}

static int av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indices,
		     uint64_t flags, void *context)
{
	if (!addresses && count)
		return -FI_EINVAL;
	return insert_all(rt_object(av, fid), from_array, addresses, count, indices, flags,
			  context);
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t node_count,
			const char *service, size_t service_count, fi_addr_t *indices,
			uint64_t flags, void *context)
{
	struct symmetric names = {node, service, service_count};

	if (!node || !service)
		return -FI_EINVAL;
	return insert_all(rt_object(av, fid), from_names, &names, node_count * service_count,
			  indices, flags, context);
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
			uint64_t flags, void *context)
{
	return av_insertsym(fid, node, 1, service, 1, index, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
	int ret = 0;

	if (flags)
		return -FI_EBADFLAGS;
	for (size_t i = 0; i < count; i++)
		if (rt_av_table_remove(&rt_object(av, fid)->av_table, indices[i]))
			ret = -FI_EINVAL;
	return ret;
}

static int av_lookup(struct fid_av *fid, fi_addr_t index, void *buffer, size_t *size)
{
	struct rt_av_table_entry entry;

	if (rt_av_table_get(&rt_object(av, fid)->av_table, index, &entry))
		return -FI_EINVAL;
	if (*size)
		memcpy(buffer, &entry.address, rt_min(*size, sizeof(entry.address)));
	*size = sizeof(entry.address);
	return 0;
}

static const char *av_straddr(struct fid_av *fid, const void *bytes, char *text, size_t *size)
{
	struct rt_address address;

	memcpy(&address, bytes, sizeof(address));
	*size = (size_t)rt_address_format(&address, text, *size) + 1;
	return text;
}

static int av_close(struct fid *fid)
{
	struct rt_av *av = rt_object(av, fid);

	if (atomic_load(&av->users))
		return -FI_EBUSY;
	if (av->eq)
		rt_unuse(&av->eq->users);
	rt_unuse(&av->domain->users);
	rt_av_table_close(&av->av_table);
	free(av);
	return 0;
}

static int av_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rt_av *av = rt_object(av, fid);

	if (other->fclass != FI_CLASS_EQ || av->eq)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	av->eq = rt_object(eq, other);
	rt_use(&av->eq->users);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = av_close,
	.bind = av_bind,
	.control = rt_no_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_av av_ops = {
	.size = sizeof(struct fi_ops_av),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	.av_set = rt_av_set_open,
};

int rt_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
	       void *context)
{
	struct rt_av *av;

	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->rx_ctx_bits < 0 || attr->rx_ctx_bits > CONTEXT_BITS_MAX)
		return -FI_EINVAL;
	if (attr->name)
		return -FI_ENOSYS;
	if (attr->flags & ~(FI_EVENT | FI_SYMMETRIC))
		return -FI_EBADFLAGS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;

	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid = (struct fid_av){{FI_CLASS_AV, context, &fid_ops}, &av_ops};
	av->domain = rt_object(domain, domain);
	av->av_table.context_bits = (unsigned int)attr->rx_ctx_bits;
	av->reports_insertions = attr->flags & FI_EVENT;
	rt_use(&av->domain->users);
	*result = &av->fid;
	return 0;
}
