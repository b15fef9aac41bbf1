/* Opens Ratchet's objects, and puts this provider's functions in their tables. */
#include <pthread.h>
#include <rdma/providers/fi_prov.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "fabtests/mock/faulty.h"

enum {
	PORTS_MAX = 64
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct port ports[PORTS_MAX];
static size_t port_count;

static struct fi_ops_fabric real_fabric, fabric_ops;
static struct fi_ops_domain real_domain, domain_ops;
static struct fi_ops_av real_av, av_ops;
static struct fi_ops_atomic atomic_ops;

/* The checker opens a queue, an address vector and an endpoint in that order, in one thread. */
static struct port *newest;

bool faulty_mode_is(const char *name)
{
	const char *mode = getenv("FAULTY_MODE");

	return mode && strcmp(mode, name) == 0;
}

struct port *port_of(const void *object)
{
	struct port *port = ports;

	pthread_mutex_lock(&lock);
	while (object != port->cq && object != port->ep)
		port++;
	pthread_mutex_unlock(&lock);
	return port;
}

void port_drive(struct port *port)
{
	port->real_cq->read(port->cq, NULL, 0);
	sched_yield();
}

static ssize_t post_really(struct port *port, const struct call *call)
{
	const struct fi_ops_atomic *real = port->real_atomic;

	if (!call->results)
		return real->write(port->ep, call->operands, call->count, NULL, call->destination,
				   call->address, call->key, call->datatype, call->op, NULL);
	if (!call->compares)
		return real->readwrite(port->ep, call->operands, call->count, NULL, call->results,
				       NULL, call->destination, call->address, call->key,
				       call->datatype, call->op, NULL);
	return real->compwrite(port->ep, call->operands, call->count, NULL, call->compares, NULL,
			       call->results, NULL, call->destination, call->address, call->key,
			       call->datatype, call->op, NULL);
}

int port_await(struct port *port, ssize_t ret)
{
	struct fi_cq_err_entry entry = {0};

	if (ret)
		return (int)-ret;
	while ((ret = port->real_cq->read(port->cq, &entry, 1)) == -FI_EAGAIN)
		sched_yield();
	if (ret == -FI_EAVAIL)
		port->real_cq->readerr(port->cq, &entry, 0);
	return entry.err;
}

int port_run(struct port *port, const struct call *call)
{
	return port_await(port, post_really(port, call));
}

void port_finish(struct port *port, void *context, int error)
{
	port->finished[port->finished_count++] =
		(struct fi_cq_err_entry){.op_context = context, .err = error};
}

static void drop_first(struct port *port)
{
	memmove(port->finished, port->finished + 1,
		--port->finished_count * sizeof(*port->finished));
}

static ssize_t cq_read(struct fid_cq *cq, void *entries, size_t count)
{
	struct port *port = port_of(cq);

	if (!port->finished_count)
		faults_poll(port);
	port->real_cq->read(cq, NULL, 0);
	if (!port->finished_count || !count)
		return -FI_EAGAIN;
	if (port->finished[0].err)
		return -FI_EAVAIL;
	((struct fi_cq_entry *)entries)->op_context = port->finished[0].op_context;
	drop_first(port);
	return 1;
}

static ssize_t cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct port *port = port_of(cq);

	*entry = port->finished[0];
	drop_first(port);
	return 1;
}

static ssize_t compare(struct fid_ep *ep, const struct fi_msg_atomic *message,
		       const struct fi_ioc *compares, void **compare_desc, size_t compare_count,
		       struct fi_ioc *results, void **result_desc, size_t result_count,
		       uint64_t flags)
{
	struct call call = {
		.operands = message->msg_iov->addr,
		.compares = compares ? compares->addr : NULL,
		.results = results ? results->addr : NULL,
		.count = message->rma_iov->count,
		.destination = message->addr,
		.address = message->rma_iov->addr,
		.key = message->rma_iov->key,
		.datatype = message->datatype,
		.op = message->op,
		.flags = flags,
		.context = message->context,
	};

	faults_post(port_of(ep), &call);
	return 0;
}

static ssize_t fetch(struct fid_ep *ep, const struct fi_msg_atomic *message, struct fi_ioc *results,
		     void **result_desc, size_t result_count, uint64_t flags)
{
	return compare(ep, message, NULL, NULL, 0, results, result_desc, result_count, flags);
}

static ssize_t plain(struct fid_ep *ep, const struct fi_msg_atomic *message, uint64_t flags)
{
	return fetch(ep, message, NULL, NULL, 0, flags);
}

static ssize_t simple_compare(struct fid_ep *ep, const void *operands, size_t count, void *desc,
			      const void *compares, void *compare_desc, void *results,
			      void *result_desc, fi_addr_t destination, uint64_t address,
			      uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct call call = {(void *)operands,
			    (void *)compares,
			    results,
			    count,
			    destination,
			    address,
			    key,
			    datatype,
			    op,
			    0,
			    context};

	faults_post(port_of(ep), &call);
	return 0;
}

static ssize_t simple_fetch(struct fid_ep *ep, const void *operands, size_t count, void *desc,
			    void *results, void *result_desc, fi_addr_t destination,
			    uint64_t address, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return simple_compare(ep, operands, count, NULL, NULL, NULL, results, NULL, destination,
			      address, key, datatype, op, context);
}

static ssize_t simple_plain(struct fid_ep *ep, const void *operands, size_t count, void *desc,
			    fi_addr_t destination, uint64_t address, uint64_t key,
			    enum fi_datatype datatype, enum fi_op op, void *context)
{
	return simple_fetch(ep, operands, count, NULL, NULL, NULL, destination, address, key,
			    datatype, op, context);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			 void *context)
{
	int ret = real_domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	pthread_mutex_lock(&lock);
	newest->ep = *ep;
	pthread_mutex_unlock(&lock);
	newest->real_atomic = (*ep)->atomic;
	atomic_ops = *(*ep)->atomic;
	atomic_ops.write = simple_plain;
	atomic_ops.readwrite = simple_fetch;
	atomic_ops.compwrite = simple_compare;
	atomic_ops.writemsg = plain;
	atomic_ops.readwritemsg = fetch;
	atomic_ops.compwritemsg = compare;
	(*ep)->atomic = &atomic_ops;
	return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		   void *context)
{
	int ret = port_count < PORTS_MAX ? real_domain.cq_open(domain, attr, cq, context)
					 : -FI_ENOSPC;

	if (ret)
		return ret;
	pthread_mutex_lock(&lock);
	newest = &ports[port_count++];
	*newest = (struct port){.cq = *cq, .cq_ops = *(*cq)->ops, .real_cq = (*cq)->ops};
	pthread_mutex_unlock(&lock);
	newest->cq_ops.read = cq_read;
	newest->cq_ops.readerr = cq_readerr;
	(*cq)->ops = &newest->cq_ops;
	return 0;
}

static int insert(struct fid_av *av, const void *address, size_t count, fi_addr_t *indices,
		  uint64_t flags, void *context)
{
	/* The identity is the second word of a Ratchet address. */
	memcpy(&newest->peer, (const char *)address + sizeof(uint64_t), sizeof(uint64_t));
	return real_av.insert(av, address, count, indices, flags, context);
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		   void *context)
{
	int ret = real_domain.av_open(domain, attr, av, context);

	if (ret)
		return ret;
	av_ops = real_av = *(*av)->ops;
	av_ops.insert = insert;
	(*av)->ops = &av_ops;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	enum fi_progress advertised = info->domain_attr->data_progress;
	int ret;

	if (faulty_mode_is("no-progress"))
		info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	ret = real_fabric.domain(fabric, info, domain, context);
	info->domain_attr->data_progress = advertised;
	if (ret || faulty_mode_is("no-progress"))
		return ret;
	domain_ops = real_domain = *(*domain)->ops;
	domain_ops.av_open = open_av;
	domain_ops.cq_open = open_cq;
	domain_ops.endpoint = open_endpoint;
	(*domain)->ops = &domain_ops;
	extensions_replace(*domain);
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	struct fi_fabric_attr real_attr = *attr;
	int ret;

	real_attr.prov_name = "ratchet";
	ret = fi_fabric(&real_attr, fabric, context);
	if (ret)
		return ret;
	fabric_ops = real_fabric = *(*fabric)->ops;
	fabric_ops.domain = open_domain;
	(*fabric)->ops = &fabric_ops;
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	bool unordered = faulty_mode_is("legal-unordered");
	struct fi_info *real_hints;
	int ret;

	/* Other flags mean that a utility provider wants to layer itself on top. */
	if (!hints || (flags & ~FI_SOURCE) || (unordered && hints->tx_attr->msg_order))
		return -FI_ENODATA;
	real_hints = fi_dupinfo(hints);
	free(real_hints->fabric_attr->prov_name);
	real_hints->fabric_attr->prov_name = strdup("ratchet");
	ret = fi_getinfo(version, node, service, flags, real_hints, info);
	fi_freeinfo(real_hints);
	if (ret)
		return ret;

	free((*info)->fabric_attr->prov_name);
	(*info)->fabric_attr->prov_name = NULL;
	if (unordered)
		(*info)->tx_attr->msg_order = (*info)->rx_attr->msg_order = 0;
	return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
	static struct fi_provider provider = {
		.name = "faulty", .getinfo = get_info, .fabric = open_fabric};

	provider.fi_version = fi_version();
	return &provider;
}
