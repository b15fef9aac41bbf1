/* Links over a core provider's one connectionless endpoint. Each is only a pair of tokens. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

/* efa aborts the process if it has nowhere to report an error. Others may have no such queue. */
static void bind_event_queue(struct rt_core *core)
{
	struct fid_eq *eq;

	if (fi_eq_open(core->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &eq, NULL))
		return;
	core->eq = eq;
	fi_ep_bind(core->receiver, &eq->fid, 0);
}

/* Such an error names no link. The peer that it concerns is lost by its silence. */
size_t rt_connectionless_tend(struct rt_rail *rail)
{
	struct rt_core *core = rt_core_of(rail);
	struct fi_eq_err_entry error = {0};

	if (core->eq && fi_eq_readerr(core->eq, &error, 0) > 0)
		rt_warn("%s rail: %s\n", rail->name, fi_strerror(error.err));
	return rt_core_tend(rail);
}

int rt_connectionless_listen(struct rt_core *core, const union rt_sockaddr *source)
{
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	struct rt_rail_contact *contact = &core->rail.contact;
	size_t size = sizeof(contact->name);
	int ret = fi_av_open(core->domain, &av_attr, &core->av, NULL);

	if (source)
		memcpy(core->info->src_addr, source,
		       rt_min(core->info->src_addrlen, sizeof(*source)));
	if (!ret)
		ret = fi_endpoint(core->domain, core->info, &core->receiver, NULL);
	if (!ret)
		ret = fi_ep_bind(core->receiver, &core->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(core->receiver, &core->cq->fid, FI_TRANSMIT | FI_RECV);
	if (ret)
		return ret;
	bind_event_queue(core);
	ret = fi_enable(core->receiver);
	contact->kind = RT_RAIL_CONNECTIONLESS;
	return ret ? ret : fi_getname(&core->receiver->fid, &contact->name, &size);
}

/* A name stays in the address vector, since other links may have it too. */
bool rt_connectionless_resolve(struct rt_core_link *link, const void *contact)
{
	struct rt_core *core = rt_core_of(link->link.rail);
	fi_addr_t address;

	if (fi_av_insert(core->av, (const char *)contact + offsetof(struct rt_rail_contact, name),
			 1, &address, 0, NULL) != 1)
		return false;
	link->ep = core->receiver;
	link->address = address;
	return true;
}

int rt_connectionless_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			      const struct rt_greeting *greeting, struct rt_link **result)
{
	struct rt_core *core = rt_core_of(rail);
	struct rt_core_link *link = rt_core_link_new(core, RT_CORE_AWAITING_ANSWER);

	if (!link)
		return -FI_ENOMEM;
	link->greeting = *greeting;
	link->packet = rt_core_packet_get(core);
	if (!link->packet || !rt_connectionless_resolve(link, contact)) {
		int ret = link->packet ? -FI_EHOSTUNREACH : -FI_ENOMEM;

		rt_core_disconnect(&link->link);
		return ret;
	}
	rt_core_send_greeting(link);
	*result = &link->link;
	return 0;
}

void rt_connectionless_answer(struct rt_core *core, const void *message, size_t size)
{
	struct rt_rail_contact contact;
	struct rt_core_link *link;

	if (size < sizeof(struct rt_core_greeting) + sizeof(contact))
		return;
	memcpy(&contact, (const char *)message + sizeof(struct rt_core_greeting), sizeof(contact));
	if (!rt_contact_nearness(&core->rail.contact, &contact))
		return;
	link = rt_core_link_new(core, RT_CORE_AWAITING_OFFER);
	if (link)
		rt_core_take_greeting(link, message, size);
}
