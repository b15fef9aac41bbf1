/* Links over a core provider's one connectionless endpoint. Each is only a pair of tokens. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

/* efa aborts the process if it has nowhere to report an error. Others may have no such queue. */
static void bind_event_queue(struct rt_ofi *ofi)
{
	struct fid_eq *eq;

	if (fi_eq_open(ofi->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &eq, NULL))
		return;
	ofi->eq = eq;
	fi_ep_bind(ofi->receiver, &eq->fid, 0);
}

/* Such an error names no link. The peer that it concerns is lost by its silence. */
size_t rt_connectionless_housekeep(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct fi_eq_err_entry error = {0};

	if (ofi->eq && fi_eq_readerr(ofi->eq, &error, 0) > 0)
		rt_warn("%s rail: %s\n", rail->name, fi_strerror(error.err));
	return rt_ofi_housekeep(rail);
}

int rt_connectionless_listen(struct rt_ofi *ofi, const union rt_sockaddr *source)
{
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	struct rt_rail_contact *contact = &ofi->rail.contact;
	size_t size = sizeof(contact->name);
	int ret = fi_av_open(ofi->domain, &av_attr, &ofi->av, NULL);

	if (source)
		memcpy(ofi->info->src_addr, source,
		       rt_min(ofi->info->src_addrlen, sizeof(*source)));
	if (!ret)
		ret = fi_endpoint(ofi->domain, ofi->info, &ofi->receiver, NULL);
	if (!ret)
		ret = fi_ep_bind(ofi->receiver, &ofi->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ofi->receiver, &ofi->cq->fid, FI_TRANSMIT | FI_RECV);
	if (ret)
		return ret;
	bind_event_queue(ofi);
	ret = fi_enable(ofi->receiver);
	contact->kind = RT_RAIL_CONNECTIONLESS;
	return ret ? ret : fi_getname(&ofi->receiver->fid, &contact->name, &size);
}

/* A name stays in the address vector, since other links may have it too. */
bool rt_connectionless_resolve(struct rt_ofi_link *link, const void *contact)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	fi_addr_t address;

	if (fi_av_insert(ofi->av, (const char *)contact + offsetof(struct rt_rail_contact, name), 1,
			 &address, 0, NULL) != 1)
		return false;
	link->ep = ofi->receiver;
	link->address = address;
	return true;
}

int rt_connectionless_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			      const struct rt_cm_data *cm_data, struct rt_link **result)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct rt_ofi_link *link = rt_ofi_link_new(ofi, RT_OFI_AWAITING_ANSWER);

	if (!link)
		return -FI_ENOMEM;
	link->cm_data = *cm_data;
	link->packet = rt_ofi_packet_get(ofi);
	if (!link->packet || !rt_connectionless_resolve(link, contact)) {
		int ret = link->packet ? -FI_EHOSTUNREACH : -FI_ENOMEM;

		rt_ofi_disconnect(&link->link);
		return ret;
	}
	rt_ofi_send_cm_data(link);
	*result = &link->link;
	return 0;
}

void rt_connectionless_answer(struct rt_ofi *ofi, const void *message, size_t size)
{
	struct rt_rail_contact contact;
	struct rt_ofi_link *link;

	if (size < sizeof(struct rt_ofi_cm_message) + sizeof(contact))
		return;
	memcpy(&contact, (const char *)message + sizeof(struct rt_ofi_cm_message), sizeof(contact));
	if (!rt_contact_nearness(&ofi->rail.contact, &contact))
		return;
	link = rt_ofi_link_new(ofi, RT_OFI_AWAITING_OFFER);
	if (link)
		rt_ofi_take_cm_data(link, message, size);
}
