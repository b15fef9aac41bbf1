/* The provider's entry point and its objects. */
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"
#include "util/common/reference.h"

uint64_t next_serial(void)
{
	static _Atomic uint64_t last;

	return ++last;
}

static int free_object(struct fid *fid)
{
	free(fid);
	return 0;
}

static int no_control(struct fid *fid, int command, void *argument)
{
	return -FI_ENOSYS;
}

static struct fi_ops plain_ops = {sizeof(plain_ops), .close = free_object, .control = no_control};

static int insert(struct fid_av *av, const void *name, size_t count, fi_addr_t *address,
		  uint64_t flags, void *context)
{
	struct vector *vector = (struct vector *)av;
	struct name *names = reallocarray(vector->names, vector->count + 1, sizeof(*names));

	if (!names)
		return -FI_ENOMEM;
	vector->names = names;
	memcpy(&names[vector->count], name, sizeof(*names));
	*address = vector->count++;
	return 1;
}

static int close_vector(struct fid *fid)
{
	free(((struct vector *)fid)->names);
	return free_object(fid);
}

static int open_vector(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		       void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_vector};
	static struct fi_ops_av av_ops = {sizeof(av_ops), .insert = insert};

	*av = allocate(1, sizeof(struct vector));
	**av = (struct fid_av){{FI_CLASS_AV, context, &ops}, &av_ops};
	return 0;
}

static int close_endpoint(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (has_remote_region(endpoint))
		fatal(1, "mocknic: an endpoint is closed before a region that is open to peers");
	endpoint->queue->endpoint = NULL;
	close(endpoint->socket);
	return free_object(fid);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (other->fclass == FI_CLASS_AV)
		endpoint->vector = (struct vector *)other;
	else if (other->fclass == FI_CLASS_EQ)
		endpoint->has_event_queue = true;
	else
		bind_queue((struct queue *)other, endpoint);
	return 0;
}

static int enable_endpoint(struct fid *fid, int command, void *argument)
{
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	if (has_habit(NEEDS_EVENT_QUEUE) && !((struct endpoint *)fid)->has_event_queue)
		fatal(1, "mocknic: an endpoint has no event queue");
	return 0;
}

static int get_name(fid_t fid, void *name, size_t *size)
{
	*size = sizeof(struct name);
	memcpy(name, &((struct endpoint *)fid)->name, *size);
	return 0;
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_endpoint, .bind = bind_endpoint,
				    .control = enable_endpoint};
	static struct fi_ops_cm cm_ops = {sizeof(cm_ops), .getname = get_name};
	struct domain *domain = (struct domain *)fid;
	struct endpoint *endpoint;

	if (has_quirk("broken"))
		return -FI_EIO;
	if (info->ep_attr->type != FI_EP_RDM)
		return -FI_EINVAL;
	if (has_habit(NEEDS_API_1_18) && fi_version() >= FI_VERSION(1, 18) &&
	    info->fabric_attr->api_version < FI_VERSION(1, 18))
		fatal(1, "mocknic: the API's version is below 1.18");
	endpoint = allocate_lazily(1, sizeof(*endpoint));
	endpoint->fid = (struct fid_ep){{FI_CLASS_EP, context, &ops},
					.cm = &cm_ops,
					.msg = &message_ops,
					.rma = &rma_ops,
					.atomic = &atomic_ops};
	endpoint->name =
		(struct name){getpid(), domain->nic, next_serial(), (uintptr_t)domain->regions};
	endpoint->domain = domain;
	endpoint->op_flags = info->tx_attr->op_flags;
	endpoint->socket = listen_at(&endpoint->name);
	*ep = &endpoint->fid;
	return 0;
}

static int query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
			struct fi_atomic_attr *attr, uint64_t flags)
{
	*attr = (struct fi_atomic_attr){1, reference_size(datatype)};
	return is_offered(datatype, op, flags) ? 0 : -FI_EOPNOTSUPP;
}

static enum waiting waiting_of(const struct fi_info *info, uint32_t nic)
{
	if (has_habit(HAS_SHARED_MEMORY) && (info->caps & FI_LOCAL_COMM))
		return WAITING_REFUSED;
	if (personality->waiting == WAITING_DIFFERS)
		return nic ? WAITING_PRETENDED : WAITING_REFUSED;
	return personality->waiting;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		       void *context)
{
	static struct fi_ops_domain ops = {sizeof(ops), .av_open = open_vector,
					   .cq_open = open_queue, .endpoint = open_endpoint,
					   .query_atomic = query_atomic};
	struct domain *domain = allocate_lazily(1, sizeof(*domain));

	domain->fid =
		(struct fid_domain){{FI_CLASS_DOMAIN, context, &plain_ops}, &ops, &region_ops};
	domain->nic = strcmp(info->domain_attr->name, personality->domains[1]) == 0;
	domain->mr_mode = info->domain_attr->mr_mode;
	domain->waiting = waiting_of(info, domain->nic);
	*result = &domain->fid;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = {sizeof(ops), .domain = open_domain,
					   .eq_open = open_event_queue, .trywait = try_wait};

	*fabric = allocate(1, sizeof(**fabric));
	**fabric = (struct fid_fabric){{FI_CLASS_FABRIC, context, &plain_ops}, &ops, 0};
	return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
	/* Of two providers with one name, libfabric keeps the one with the higher version. */
	static struct fi_provider provider = {
		.version = FI_VERSION(INT16_MAX, 0), .getinfo = get_info, .fabric = open_fabric};

	choose_personality();
	provider.name = personality->name;
	provider.fi_version = fi_version();
	return &provider;
}
