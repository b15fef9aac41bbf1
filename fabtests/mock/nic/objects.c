/* The provider's entry point and its objects. */
#include <pthread.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"
#include "util/common/reference.h"

#define CAPS \
	(FI_MSG | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | \
	 FI_REMOTE_WRITE | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define MR_MODE (FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

struct region regions[REGIONS_MAX];
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t last_serial;

bool has_quirk(const char *name)
{
	const char *quirks = getenv("MOCKNIC_QUIRKS");

	return quirks && strstr(quirks, name);
}

void take_call(void *context, const void *buffer, size_t length, const void *descriptor)
{
	const struct region *region = descriptor;

	if (!context)
		fatal(1, "mocknic: a call has no context");
	memset(context, 0xdd, sizeof(struct fi_context2));
	if (buffer && (!region || !region->serial || (uintptr_t)buffer < region->start ||
		       (uintptr_t)buffer + length > region->start + region->length))
		fatal(1, "mocknic: a buffer is not inside an enabled region");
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

static int close_region(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	int lock = lock_nic(region->nic);

	pthread_mutex_lock(&regions_lock);
	*region = (struct region){0};
	pthread_mutex_unlock(&regions_lock);
	return close(lock);
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
	pthread_mutex_lock(&regions_lock);
	((struct region *)fid)->bound_serial = ((struct endpoint *)endpoint)->name.serial;
	pthread_mutex_unlock(&regions_lock);
	return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
	struct region *region = (struct region *)fid;

	pthread_mutex_lock(&regions_lock);
	region->serial = region->bound_serial;
	pthread_mutex_unlock(&regions_lock);
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static bool can_pin(const void *buffer, size_t length, uint64_t access)
{
	size_t offset = (uintptr_t)buffer % (size_t)getpagesize();
	bool writes = access & (FI_RECV | FI_READ | FI_REMOTE_WRITE);

	return !madvise((char *)buffer - offset, offset + length,
			writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

static int register_region(struct fid *domain, const void *buffer, size_t length, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
			   void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_region, .bind = bind_region,
				    .control = enable_region};
	const char *limit = getenv("MOCKNIC_REGION_MAX");
	size_t index = 0;

	if (flags)
		return -FI_EBADFLAGS;
	if (limit && length > strtoull(limit, NULL, 10))
		return -FI_ENOMEM;
	if (!can_pin(buffer, length, access))
		return -FI_EFAULT;
	pthread_mutex_lock(&regions_lock);
	while (index < REGIONS_MAX && regions[index].is_taken)
		index++;
	if (index == REGIONS_MAX)
		fatal(1, "mocknic: regions have leaked");
	regions[index] = (struct region){
		.fid = {{FI_CLASS_MR, context, &ops},
			&regions[index],
			++last_serial * REGIONS_MAX + index},
		.is_taken = true,
		.nic = ((struct domain *)domain)->nic,
		.access = access,
		.start = (uintptr_t)buffer,
		.length = length,
	};
	pthread_mutex_unlock(&regions_lock);
	*result = &regions[index].fid;
	return 0;
}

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

void complete(struct endpoint *endpoint, void *context, size_t length, int error)
{
	struct queue *queue = endpoint->queue;

	if (queue->count == COMPLETIONS_MAX)
		fatal(1, "mocknic: a completion queue has overrun");
	queue->entries[queue->count++] =
		(struct fi_cq_err_entry){.op_context = context, .len = length, .err = error};
}

static ssize_t take_entry(struct queue *queue, void *entry, size_t size)
{
	memcpy(entry, queue->entries, size);
	memmove(queue->entries, queue->entries + 1, --queue->count * sizeof(*queue->entries));
	return 1;
}

static ssize_t read_queue(struct fid_cq *cq, void *entry, size_t count)
{
	struct queue *queue = (struct queue *)cq;

	if (queue->endpoint && !queue->count) {
		receive_messages(queue->endpoint);
		run_a_transfer(queue->endpoint);
	}
	if (!queue->count || !count)
		return -FI_EAGAIN;
	if (queue->entries[0].err)
		return -FI_EAVAIL;
	return take_entry(queue, entry,
			  queue->format == FI_CQ_FORMAT_MSG ? sizeof(struct fi_cq_msg_entry)
							    : sizeof(struct fi_cq_entry));
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	return take_entry((struct queue *)cq, entry, offsetof(struct fi_cq_err_entry, err_data));
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		      void *context)
{
	static struct fi_ops_cq ops = {sizeof(ops), .read = read_queue, .readerr = read_error};
	struct queue *queue;

	/* The second NIC pretends to have one, as opx does. */
	if (attr->wait_obj != FI_WAIT_NONE && ((struct domain *)domain)->nic == 0)
		return -FI_ENOSYS;
	queue = allocate(1, sizeof(*queue));
	queue->fid = (struct fid_cq){{FI_CLASS_CQ, context, &plain_ops}, &ops};
	queue->format = attr->format;
	*cq = &queue->fid;
	return 0;
}

static int close_endpoint(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	pthread_mutex_lock(&regions_lock);
	for (size_t i = 0; i < REGIONS_MAX; i++)
		if (regions[i].serial == endpoint->name.serial &&
		    (regions[i].access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
			fatal(1,
			      "mocknic: an endpoint is closed before a region that is open to peers");
	pthread_mutex_unlock(&regions_lock);
	endpoint->queue->endpoint = NULL;
	close(endpoint->socket);
	return free_object(fid);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (other->fclass == FI_CLASS_AV) {
		endpoint->vector = (struct vector *)other;
	} else {
		endpoint->queue = (struct queue *)other;
		endpoint->queue->endpoint = endpoint;
	}
	return 0;
}

static int enable_endpoint(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static int get_name(fid_t fid, void *name, size_t *size)
{
	*size = sizeof(struct name);
	memcpy(name, &((struct endpoint *)fid)->name, *size);
	return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_endpoint, .bind = bind_endpoint,
				    .control = enable_endpoint};
	static struct fi_ops_cm cm_ops = {sizeof(cm_ops), .getname = get_name};
	struct endpoint *endpoint = allocate(1, sizeof(*endpoint));

	endpoint->fid = (struct fid_ep){{FI_CLASS_EP, context, &ops},
					.cm = &cm_ops,
					.msg = &message_ops,
					.rma = &rma_ops,
					.atomic = &atomic_ops};
	endpoint->name = (struct name){getpid(), ((struct domain *)domain)->nic, ++last_serial,
				       (uintptr_t)regions};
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

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
		       void *context)
{
	static struct fi_ops_domain ops = {sizeof(ops), .av_open = open_vector,
					   .cq_open = open_queue, .endpoint = open_endpoint,
					   .query_atomic = query_atomic};
	static struct fi_ops_mr mr_ops = {sizeof(mr_ops), .reg = register_region};
	struct domain *domain = allocate(1, sizeof(*domain));

	domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &plain_ops}, &ops, &mr_ops};
	domain->nic = (uint32_t)(info->domain_attr->name[strlen("mock")] - '0');
	*result = &domain->fid;
	return 0;
}

static int open_no_eq(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		      void *context)
{
	return -FI_ENOSYS;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = {sizeof(ops), .domain = open_domain,
					   .eq_open = open_no_eq};

	*fabric = allocate(1, sizeof(**fabric));
	**fabric = (struct fid_fabric){{FI_CLASS_FABRIC, context, &plain_ops}, &ops, 0};
	return 0;
}

static bool fits(const struct fi_info *hints)
{
	return hints && hints->ep_attr && hints->ep_attr->type == FI_EP_RDM &&
	       !(hints->caps & ~CAPS) && (hints->mode & FI_CONTEXT2) &&
	       !(hints->tx_attr->msg_order & ~FI_ORDER_SAS) &&
	       hints->domain_attr->threading == FI_THREAD_DOMAIN &&
	       (hints->domain_attr->mr_mode & MR_MODE) == MR_MODE;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **result)
{
	*result = NULL;
	for (int nic = NIC_COUNT - 1; nic >= 0 && fits(hints); nic--) {
		const char *asked = hints->domain_attr->name;
		char name[] = {'m', 'o', 'c', 'k', (char)('0' + nic), '\0'};
		struct fi_info *info;

		if (asked && strcmp(asked, name) != 0)
			continue;
		info = fi_allocinfo();
		info->caps = CAPS;
		info->mode = FI_CONTEXT2;
		info->tx_attr->msg_order = info->rx_attr->msg_order = FI_ORDER_SAS;
		info->tx_attr->inject_size = INJECT_SIZE;
		info->ep_attr->type = FI_EP_RDM;
		info->ep_attr->max_msg_size = MESSAGE_MAX;
		info->domain_attr->name = strdup(name);
		info->domain_attr->mr_mode = MR_MODE;
		info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
		info->fabric_attr->name = strdup("mock");
		info->next = *result;
		*result = info;
	}
	return *result ? 0 : -FI_ENODATA;
}

FI_EXT_INI;

FI_EXT_INI
{
	static struct fi_provider provider = {
		.name = "mocknic", .getinfo = get_info, .fabric = open_fabric};

	provider.fi_version = fi_version();
	return &provider;
}
