/* The usual libfabric set-up. */
#include "util/common/station.h"

#include <stdlib.h>
#include <string.h>

#include "util/common/fatal.h"

enum {
	CQ_SIZE = 4096
};

#define CALL(station, function, ...) ((station)->failed_call = #function, function(__VA_ARGS__))
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

struct fi_info *station_hints(const char *provider, uint64_t caps)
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

void station_ask_for_hmem(struct fi_info *hints)
{
	hints->caps |= FI_HMEM;
	hints->domain_attr->mr_mode |= FI_MR_HMEM;
}

int station_find(struct station *station, const struct fi_info *hints, const char *source)
{
	*station = (struct station){.next_key = 1};
	return CALL(station, fi_getinfo, FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), source,
		    NULL, source ? FI_SOURCE : 0, hints, &station->info);
}

int station_fit_hints(struct fi_info *hints, enum fi_ep_type type, const char *source)
{
	struct station station;
	int ret = -FI_ENODATA;

	for (int attempt = 0; attempt < 4 && ret; attempt++) {
		hints->tx_attr->op_flags = attempt < 2 ? FI_DELIVERY_COMPLETE : 0;
		hints->ep_attr->type = type ? type : attempt % 2 ? FI_EP_MSG : FI_EP_RDM;
		ret = station_find(&station, hints, source);
	}
	if (!ret)
		fi_freeinfo(station.info);
	return ret;
}

static int open_domain(struct station *station)
{
	int ret;

	if (station->host) {
		station->fabric = station->host->fabric;
		station->domain = station->host->domain;
		return 0;
	}
	ret = CALL(station, fi_fabric, station->info->fabric_attr, &station->fabric, NULL);
	return ret ? ret
		   : CALL(station, fi_domain, station->fabric, station->info, &station->domain,
			  NULL);
}

static int open_queues(struct station *station)
{
	struct fi_cq_attr cq_attr = {.size = CQ_SIZE, .format = FI_CQ_FORMAT_CONTEXT};
	struct fi_av_attr av_attr = {.type = station->info->domain_attr->av_type};
	struct fi_cntr_attr counter_attr = {.events = FI_CNTR_EVENTS_COMP};
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_UNSPEC};
	int ret = CALL(station, fi_cq_open, station->domain, &cq_attr, &station->cq, NULL);

	if (!ret && station->counts)
		ret = CALL(station, fi_cntr_open, station->domain, &counter_attr, &station->reads,
			   NULL);
	if (!ret && station->counts)
		ret = CALL(station, fi_cntr_open, station->domain, &counter_attr, &station->writes,
			   NULL);
	if (ret)
		return ret;
	if (station_is_connected(station))
		return CALL(station, fi_eq_open, station->fabric, &eq_attr, &station->eq, NULL);
	return CALL(station, fi_av_open, station->domain, &av_attr, &station->av, NULL);
}

static int open_endpoint(struct station *station, struct fi_info *info, struct fid_ep **ep)
{
	struct fid *peers = station->eq ? &station->eq->fid : &station->av->fid;
	int ret = CALL(station, fi_endpoint, station->domain, info, ep, NULL);

	if (!ret)
		ret = CALL(station, fi_ep_bind, *ep, peers, 0);
	if (!ret)
		ret = CALL(station, fi_ep_bind, *ep, &station->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret && station->counts)
		ret = CALL(station, fi_ep_bind, *ep, &station->reads->fid, FI_READ);
	if (!ret && station->counts)
		ret = CALL(station, fi_ep_bind, *ep, &station->writes->fid, FI_WRITE);
	return ret ? ret : CALL(station, fi_enable, *ep);
}

static int open_listener(struct station *station)
{
	int ret = CALL(station, fi_passive_ep, station->fabric, station->info, &station->listener,
		       NULL);

	if (!ret)
		ret = CALL(station, fi_pep_bind, station->listener, &station->eq->fid, 0);
	return ret ? ret : CALL(station, fi_listen, station->listener);
}

int station_open(struct station *station)
{
	int ret = open_domain(station);

	if (!ret)
		ret = open_queues(station);
	if (ret)
		return ret;
	if (station_is_connected(station))
		return station->listens ? open_listener(station) : 0;
	return open_endpoint(station, station->info, &station->ep);
}

void station_close(struct station *station)
{
	for (size_t i = 0; i < station->accepted_count; i++)
		CLOSE(station->accepted[i]);
	CLOSE(station->ep);
	CLOSE(station->listener);
	CLOSE(station->reads);
	CLOSE(station->writes);
	CLOSE(station->cq);
	CLOSE(station->av);
	CLOSE(station->eq);
	if (!station->host) {
		CLOSE(station->domain);
		CLOSE(station->fabric);
	}
	fi_freeinfo(station->info);
}

static int accept_peer(struct station *station, struct fi_info *request)
{
	struct fid_ep **ep = &station->accepted[station->accepted_count];
	int ret = -FI_ENOSPC;

	if (station->accepted_count < STATION_CONNECTIONS_MAX) {
		station->accepted_count++;
		ret = open_endpoint(station, request, ep);
	}
	fi_freeinfo(request);
	return ret ? ret : CALL(station, fi_accept, *ep, NULL, 0);
}

int station_tend(struct station *station)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t with_data[sizeof(struct fi_eq_cm_entry) + 256];
	} event;
	struct fi_eq_err_entry error = {0};
	uint32_t kind;
	ssize_t ret = CALL(station, fi_eq_read, station->eq, &kind, &event, sizeof(event), 0);

	if (ret == -FI_EAVAIL && fi_eq_readerr(station->eq, &error, 0) > 0)
		return -error.err;
	if (ret < 0)
		return ret == -FI_EAGAIN ? 0 : (int)ret;
	station->connected_count += kind == FI_CONNECTED;
	return kind == FI_CONNREQ ? accept_peer(station, event.entry.info) : 0;
}

int station_name(struct station *station, struct station_name *name)
{
	size_t size = sizeof(name->bytes);

	memset(name, 0, sizeof(*name));
	if (!station->listener && !station->ep)
		return 0;
	return CALL(station, fi_getname,
		    station->listener ? &station->listener->fid : &station->ep->fid, name->bytes,
		    &size);
}

/* verbs needs the destination when the endpoint opens. */
static int connect_to(struct station *station, struct station_name name)
{
	struct fi_info info = *station->info;
	int ret;

	info.dest_addr = name.bytes;
	info.dest_addrlen = info.src_addrlen;
	ret = open_endpoint(station, &info, &station->ep);
	return ret ? ret : CALL(station, fi_connect, station->ep, name.bytes, NULL, 0);
}

int station_add_peer(struct station *station, const struct station_name *name, fi_addr_t *peer)
{
	int ret;

	*peer = 0;
	if (station_is_connected(station))
		return connect_to(station, *name);
	ret = CALL(station, fi_av_insert, station->av, name->bytes, 1, peer, 0, NULL);
	if (ret == 1)
		return 0;
	return ret < 0 ? ret : -FI_EADDRNOTAVAIL;
}

int station_register(struct station *station, void *memory, size_t size, enum fi_hmem_iface iface,
		     uint64_t access, struct registration *registration)
{
	int mode = station->info->domain_attr->mr_mode;
	uint64_t key = (station->host ? station->host : station)->next_key++;
	struct fi_mr_attr attr = {.mr_iov = &(struct iovec){memory, size},
				  .iov_count = 1,
				  .access = access,
				  .requested_key = key,
				  .iface = iface};
	struct fid_mr *mr;
	int ret = iface == FI_HMEM_SYSTEM
			  ? CALL(station, fi_mr_reg, station->domain, memory, size, access, 0, key,
				 0, &mr, NULL)
			  : CALL(station, fi_mr_regattr, station->domain, &attr, 0, &mr);

	if (ret)
		return ret;
	if ((mode & FI_MR_ENDPOINT) && station->ep) {
		ret = CALL(station, fi_mr_bind, mr, &station->ep->fid, 0);
		if (!ret)
			ret = CALL(station, fi_mr_enable, mr);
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
