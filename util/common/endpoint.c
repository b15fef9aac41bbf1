/* The usual libfabric set-up. */
#include "util/common/endpoint.h"

#include <string.h>

#include "util/common/fatal.h"

#define CALL(endpoint, function, ...) ((endpoint)->failed_call = #function, function(__VA_ARGS__))
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

struct fi_info *endpoint_hints(const char *provider, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();
	char *name = strdup(provider);

	if (!hints || !name)
		fatal(EXIT_MISUSE, "no memory for hints");
	hints->caps = caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->fabric_attr->prov_name = name;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	return hints;
}

void endpoint_ask_for_hmem(struct fi_info *hints)
{
	hints->caps |= FI_HMEM;
	hints->domain_attr->mr_mode |= FI_MR_HMEM;
}

int endpoint_find(struct endpoint *endpoint, const struct fi_info *hints, const char *source)
{
	*endpoint = (struct endpoint){.next_key = 1};
	return CALL(endpoint, fi_getinfo, FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), source,
		    NULL, source ? FI_SOURCE : 0, hints, &endpoint->info);
}

int endpoint_fit_hints(struct fi_info *hints, enum fi_ep_type type, const char *source)
{
	struct endpoint endpoint;
	int ret = -FI_ENODATA;

	for (int attempt = 0; attempt < 4 && ret; attempt++) {
		hints->tx_attr->op_flags = attempt < 2 ? FI_DELIVERY_COMPLETE : 0;
		hints->ep_attr->type = type ? type : attempt % 2 ? FI_EP_MSG : FI_EP_RDM;
		ret = endpoint_find(&endpoint, hints, source);
	}
	if (!ret)
		fi_freeinfo(endpoint.info);
	return ret;
}

static int open_domain(struct endpoint *endpoint)
{
	int ret;

	if (endpoint->host) {
		endpoint->fabric = endpoint->host->fabric;
		endpoint->domain = endpoint->host->domain;
		return 0;
	}
	ret = CALL(endpoint, fi_fabric, endpoint->info->fabric_attr, &endpoint->fabric, NULL);
	return ret ? ret
		   : CALL(endpoint, fi_domain, endpoint->fabric, endpoint->info, &endpoint->domain,
			  NULL);
}

static int open_queues(struct endpoint *endpoint)
{
	const struct endpoint_queues *queues = &endpoint->queues;
	struct fi_cq_attr cq_attr = {.size = queues->size ? queues->size : ENDPOINT_QUEUE_SIZE,
				     .format =
					     queues->format ? queues->format : FI_CQ_FORMAT_CONTEXT,
				     .wait_obj = queues->wait};
	struct fi_av_attr av_attr = {.type = endpoint->info->domain_attr->av_type};
	struct fi_cntr_attr counter_attr = {.events = FI_CNTR_EVENTS_COMP,
					    .wait_obj = queues->wait};
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_UNSPEC};
	int ret = CALL(endpoint, fi_cq_open, endpoint->domain, &cq_attr, &endpoint->cq, NULL);

	if (!ret && queues->binding)
		ret = CALL(endpoint, fi_cq_open, endpoint->domain, &cq_attr, &endpoint->receives,
			   NULL);
	if (!ret && (queues->counting == COUNT_APART || queues->counting == COUNT_ARRIVALS))
		ret = CALL(endpoint, fi_cntr_open, endpoint->domain, &counter_attr,
			   &endpoint->reads, NULL);
	if (!ret && queues->counting)
		ret = CALL(endpoint, fi_cntr_open, endpoint->domain, &counter_attr,
			   &endpoint->writes, NULL);
	if (ret)
		return ret;
	if (endpoint_is_connected(endpoint))
		return CALL(endpoint, fi_eq_open, endpoint->fabric, &eq_attr, &endpoint->eq, NULL);
	return CALL(endpoint, fi_av_open, endpoint->domain, &av_attr, &endpoint->av, NULL);
}

static int bind_queues(struct endpoint *endpoint, struct fid_ep *ep)
{
	uint64_t selective = endpoint->queues.is_selective ? FI_SELECTIVE_COMPLETION : 0;
	uint64_t receiving = FI_RECV | (selective ^ FI_SELECTIVE_COMPLETION);
	enum endpoint_binding binding = endpoint->queues.binding;
	int ret = binding == BIND_RECEIVES_FIRST
			  ? CALL(endpoint, fi_ep_bind, ep, &endpoint->receives->fid, receiving)
			  : 0;

	if (!ret)
		ret = CALL(endpoint, fi_ep_bind, ep, &endpoint->cq->fid,
			   FI_TRANSMIT | selective | (binding ? 0 : FI_RECV));
	if (!ret && binding == BIND_RECEIVES_LAST)
		ret = CALL(endpoint, fi_ep_bind, ep, &endpoint->receives->fid, receiving);
	return ret;
}

static int borrow_queues(struct endpoint *endpoint)
{
	const struct endpoint *host = endpoint->host;

	endpoint->cq = host->cq;
	endpoint->reads = host->reads;
	endpoint->writes = host->writes;
	endpoint->av = host->av;
	return 0;
}

static int open_endpoint(struct endpoint *endpoint, struct fi_info *info, struct fid_ep **ep)
{
	struct fid *peers = endpoint->eq ? &endpoint->eq->fid : &endpoint->av->fid;
	bool counts_arrivals = endpoint->queues.counting == COUNT_ARRIVALS;
	int ret = CALL(endpoint, fi_endpoint, endpoint->domain, info, ep, NULL);

	if (!ret)
		ret = CALL(endpoint, fi_ep_bind, *ep, peers, 0);
	if (!ret)
		ret = bind_queues(endpoint, *ep);
	if (!ret && endpoint->reads)
		ret = CALL(endpoint, fi_ep_bind, *ep, &endpoint->reads->fid,
			   counts_arrivals ? FI_REMOTE_READ : FI_READ);
	if (!ret && endpoint->writes)
		ret = CALL(endpoint, fi_ep_bind, *ep, &endpoint->writes->fid,
			   counts_arrivals ? FI_REMOTE_WRITE
					   : FI_WRITE | (endpoint->queues.counting == COUNT_TOGETHER
								 ? FI_READ
								 : 0));
	return ret ? ret : CALL(endpoint, fi_enable, *ep);
}

static int open_listener(struct endpoint *endpoint)
{
	int ret = CALL(endpoint, fi_passive_ep, endpoint->fabric, endpoint->info,
		       &endpoint->listener, NULL);

	if (!ret)
		ret = CALL(endpoint, fi_pep_bind, endpoint->listener, &endpoint->eq->fid, 0);
	return ret ? ret : CALL(endpoint, fi_listen, endpoint->listener);
}

int endpoint_open(struct endpoint *endpoint)
{
	int ret = open_domain(endpoint);

	if (!ret)
		ret = endpoint->queues.are_shared ? borrow_queues(endpoint) : open_queues(endpoint);
	if (ret)
		return ret;
	if (endpoint_is_connected(endpoint))
		return endpoint->listens ? open_listener(endpoint) : 0;
	return open_endpoint(endpoint, endpoint->info, &endpoint->ep);
}

void endpoint_close(struct endpoint *endpoint)
{
	for (size_t i = 0; i < endpoint->accepted_count; i++)
		CLOSE(endpoint->accepted[i]);
	CLOSE(endpoint->ep);
	CLOSE(endpoint->listener);
	if (!endpoint->queues.are_shared) {
		CLOSE(endpoint->reads);
		CLOSE(endpoint->writes);
		CLOSE(endpoint->cq);
		CLOSE(endpoint->receives);
		CLOSE(endpoint->av);
	}
	CLOSE(endpoint->eq);
	if (!endpoint->host) {
		CLOSE(endpoint->domain);
		CLOSE(endpoint->fabric);
	}
	fi_freeinfo(endpoint->info);
}

static int accept_peer(struct endpoint *endpoint, struct fi_info *request)
{
	struct fid_ep **ep = &endpoint->accepted[endpoint->accepted_count];
	int ret = -FI_ENOSPC;

	if (endpoint->accepted_count < ENDPOINT_CONNECTIONS_MAX) {
		endpoint->accepted_count++;
		ret = open_endpoint(endpoint, request, ep);
	}
	fi_freeinfo(request);
	return ret ? ret : CALL(endpoint, fi_accept, *ep, NULL, 0);
}

int endpoint_poll_connections(struct endpoint *endpoint)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t with_data[sizeof(struct fi_eq_cm_entry) + 256];
	} event;
	struct fi_eq_err_entry error = {0};
	uint32_t kind;
	ssize_t ret = CALL(endpoint, fi_eq_read, endpoint->eq, &kind, &event, sizeof(event), 0);

	if (ret == -FI_EAVAIL && fi_eq_readerr(endpoint->eq, &error, 0) > 0)
		return -error.err;
	if (ret < 0)
		return ret == -FI_EAGAIN ? 0 : (int)ret;
	endpoint->connected_count += kind == FI_CONNECTED;
	return kind == FI_CONNREQ ? accept_peer(endpoint, event.entry.info) : 0;
}

int endpoint_name(struct endpoint *endpoint, struct endpoint_name *name)
{
	size_t size = sizeof(name->bytes);

	memset(name, 0, sizeof(*name));
	if (!endpoint->listener && !endpoint->ep)
		return 0;
	return CALL(endpoint, fi_getname,
		    endpoint->listener ? &endpoint->listener->fid : &endpoint->ep->fid, name->bytes,
		    &size);
}

/* verbs needs the destination when the endpoint opens. */
static int connect_to(struct endpoint *endpoint, struct endpoint_name name)
{
	struct fi_info info = *endpoint->info;
	int ret;

	info.dest_addr = name.bytes;
	info.dest_addrlen = info.src_addrlen;
	ret = open_endpoint(endpoint, &info, &endpoint->ep);
	return ret ? ret : CALL(endpoint, fi_connect, endpoint->ep, name.bytes, NULL, 0);
}

int endpoint_add_peer(struct endpoint *endpoint, const struct endpoint_name *name, fi_addr_t *peer)
{
	int ret;

	*peer = 0;
	if (endpoint_is_connected(endpoint))
		return connect_to(endpoint, *name);
	ret = CALL(endpoint, fi_av_insert, endpoint->av, name->bytes, 1, peer, 0, NULL);
	if (ret == 1)
		return 0;
	return ret < 0 ? ret : -FI_EADDRNOTAVAIL;
}

int endpoint_count_datatypes(void)
{
	return fi_version() >= FI_VERSION(2, 0) ? REFERENCE_DATATYPES : REFERENCE_FLOAT16;
}

int endpoint_count_ops(void)
{
	return fi_version() >= FI_VERSION(2, 0) ? REFERENCE_OPS : REFERENCE_DIFF;
}

size_t endpoint_atomic_limit(const struct endpoint *endpoint, enum call_class kind, int datatype,
			     int op)
{
	size_t count = 0;
	int ret = kind == CALL_PLAIN   ? fi_atomicvalid(endpoint->ep, datatype, op, &count)
		  : kind == CALL_FETCH ? fi_fetch_atomicvalid(endpoint->ep, datatype, op, &count)
				       : fi_compare_atomicvalid(endpoint->ep, datatype, op, &count);

	return ret ? 0 : count;
}

int endpoint_register(struct endpoint *endpoint, void *memory, size_t size,
		      enum fi_hmem_iface iface, uint64_t access, struct registration *registration)
{
	int mode = endpoint->info->domain_attr->mr_mode;
	uint64_t key = (endpoint->host ? endpoint->host : endpoint)->next_key++;
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){memory, size},
				  .iov_count = 1,
				  .access = access,
				  .requested_key = key,
				  .iface = iface};
	struct fid_mr *mr;
	int ret = iface == FI_HMEM_SYSTEM && !endpoint->uses_regattr
			  ? CALL(endpoint, fi_mr_reg, endpoint->domain, memory, size, access, 0,
				 key, 0, &mr, NULL)
			  : CALL(endpoint, fi_mr_regattr, endpoint->domain, &attr, 0, &mr);

	if (ret)
		return ret;
	if ((mode & FI_MR_ENDPOINT) && endpoint->ep) {
		ret = CALL(endpoint, fi_mr_bind, mr, &endpoint->ep->fid, 0);
		if (!ret)
			ret = CALL(endpoint, fi_mr_enable, mr);
	}
	if (ret) {
		fi_close(&mr->fid);
		return ret;
	}
	*registration = (struct registration){
		.mr = mr,
		.descriptor = fi_mr_desc(mr),
		.remote = {mode & (FI_MR_VIRT_ADDR | OLD_MR_BASIC) ? (uintptr_t)memory : 0,
			   fi_mr_key(mr)},
	};
	return 0;
}
