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
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->fabric_attr->prov_name = name;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	return hints;
}

int station_find(struct station *station, const struct fi_info *hints, const char *source)
{
	*station = (struct station){.next_key = 1};
	return CALL(station, fi_getinfo, FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), source,
		    NULL, source ? FI_SOURCE : 0, hints, &station->info);
}

int station_open(struct station *station)
{
	struct fi_cq_attr cq_attr = {.size = CQ_SIZE, .format = FI_CQ_FORMAT_CONTEXT};
	struct fi_av_attr av_attr = {.type = station->info->domain_attr->av_type};
	struct fi_info *info = station->info;
	int ret = CALL(station, fi_fabric, info->fabric_attr, &station->fabric, NULL);

	if (!ret)
		ret = CALL(station, fi_domain, station->fabric, info, &station->domain, NULL);
	if (!ret)
		ret = CALL(station, fi_av_open, station->domain, &av_attr, &station->av, NULL);
	if (!ret)
		ret = CALL(station, fi_cq_open, station->domain, &cq_attr, &station->cq, NULL);
	if (!ret)
		ret = CALL(station, fi_endpoint, station->domain, info, &station->ep, NULL);
	if (!ret)
		ret = CALL(station, fi_ep_bind, station->ep, &station->av->fid, 0);
	if (!ret)
		ret = CALL(station, fi_ep_bind, station->ep, &station->cq->fid,
			   FI_TRANSMIT | FI_RECV);
	return ret ? ret : CALL(station, fi_enable, station->ep);
}

void station_close(struct station *station)
{
	CLOSE(station->ep);
	CLOSE(station->cq);
	CLOSE(station->av);
	CLOSE(station->domain);
	CLOSE(station->fabric);
	fi_freeinfo(station->info);
}

int station_name(struct station *station, struct station_name *name)
{
	size_t size = sizeof(name->bytes);

	memset(name, 0, sizeof(*name));
	return CALL(station, fi_getname, &station->ep->fid, name->bytes, &size);
}

int station_add_peer(struct station *station, const struct station_name *name, fi_addr_t *peer)
{
	int ret = CALL(station, fi_av_insert, station->av, name->bytes, 1, peer, 0, NULL);

	if (ret == 1)
		return 0;
	return ret < 0 ? ret : -FI_EADDRNOTAVAIL;
}

int station_register(struct station *station, void *memory, size_t size, uint64_t access,
		     struct registration *registration)
{
	int mode = station->info->domain_attr->mr_mode;
	struct fid_mr *mr;
	int ret = CALL(station, fi_mr_reg, station->domain, memory, size, access, 0,
		       station->next_key++, 0, &mr, NULL);

	if (ret)
		return ret;
	if (mode & FI_MR_ENDPOINT) {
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
		.remote = {mode & (FI_MR_VIRT_ADDR | FI_MR_BASIC) ? (uintptr_t)memory : 0,
			   fi_mr_key(mr)},
	};
	return 0;
}
