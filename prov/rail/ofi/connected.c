/*
 * Links that are a core provider's connections. The CM data travels as connection data if there is
 * room for it. verbs has room only for the tokens and a ticket, without which an unauthenticated
 * client would have a connection to the NIC until it was found out.
 */
#include "prov/rail/ofi/ofi.h"

#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

enum {
	/* The most that any core provider delivers. */
	CONNECTION_DATA_MAX = 256,
	EVENTS_PER_CALL = 64,
};

static bool sends_cm_data_as_message(const struct rt_ofi *ofi)
{
	return ofi->rail.contact.kind == RT_RAIL_CONNECTED_NARROW;
}

static size_t data_size(const struct rt_ofi *ofi)
{
	return sends_cm_data_as_message(ofi) ? 2 * sizeof(uint64_t)
					     : sizeof(struct rt_ofi_cm_message);
}

static uint64_t ticket_for(const struct rt_rail *rail, const struct rt_cm_data *cm_data)
{
	return rail->events->ticket ? rail->events->ticket(rail->owner, cm_data) : 0;
}

static int open_listener(struct rt_ofi *ofi, const union rt_sockaddr *source)
{
	struct fi_info *info = fi_dupinfo(ofi->info);
	int ret;

	if (!info)
		return -FI_ENOMEM;
	if (source)
		memcpy(info->src_addr, source, rt_min(info->src_addrlen, sizeof(*source)));
	ret = fi_passive_ep(ofi->fabric, info, &ofi->listener, NULL);
	fi_freeinfo(info);

	if (!ret)
		ret = fi_pep_bind(ofi->listener, &ofi->eq->fid, 0);
	return ret ? ret : fi_listen(ofi->listener);
}

int rt_connected_listen(struct rt_ofi *ofi, const union rt_sockaddr *source)
{
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_FD};
	struct rt_rail *rail = &ofi->rail;
	size_t room = CONNECTION_DATA_MAX, size = sizeof(room);
	int ret = fi_eq_open(ofi->fabric, &eq_attr, &ofi->eq, NULL);

	if (!ret)
		ret = fi_control(&ofi->eq->fid, FI_GETWAIT, &rail->fds[rail->fd_count++]);
	if (!ret && !ofi->has_credits)
		ret = fi_srx_context(ofi->domain, ofi->info->rx_attr, &ofi->receiver, NULL);
	if (!ret)
		ret = open_listener(ofi, source);
	if (ret)
		return ret;

	fi_getopt(&ofi->listener->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &room, &size);
	rail->contact.kind = room < sizeof(struct rt_ofi_cm_message) ? RT_RAIL_CONNECTED_NARROW
								     : RT_RAIL_CONNECTED;
	size = sizeof(rail->contact.name);
	return fi_getname(&ofi->listener->fid, &rail->contact.name, &size);
}

/* The core provider refuses work past these sizes, which is what keeps a link within its claim. */
static int size_queues(struct rt_ofi_link *link, struct fi_info *info, struct fid_cq **cq)
{
	info->ep_attr->rx_ctx_cnt = 1;
	info->tx_attr->size = RT_OFI_LINK_WORK;
	info->rx_attr->size = RT_OFI_SLOTS;
	return rt_credits_open(link, cq);
}

static int open_endpoint(struct rt_ofi *ofi, struct rt_ofi_link *link, struct fi_info *info)
{
	struct fid_cq *cq = ofi->cq;
	struct fid_ep *ep;
	int ret;

	info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	ret = ofi->has_credits ? size_queues(link, info, &cq) : 0;
	if (!ret)
		ret = fi_endpoint(ofi->domain, info, &ep, NULL);
	if (ret)
		return ret;
	link->ep = ep;
	ret = rt_table_put(&ofi->links_by_fid, (uintptr_t)&ep->fid, link);
	if (!ret)
		ret = fi_ep_bind(ep, &ofi->eq->fid, 0);
	if (!ret && ofi->receiver)
		ret = fi_ep_bind(ep, &ofi->receiver->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(ep);
	return ret || !link->credits ? ret : rt_credits_start(link->credits);
}

static int dial(struct rt_ofi *ofi, struct rt_ofi_link *link)
{
	struct rt_ofi_cm_message data = {link->token, link->cm_data};
	struct fi_info info = *ofi->info;
	int ret;

	/* verbs finds its route when the endpoint opens, so it needs the destination by then. */
	info.dest_addr = &link->destination;
	info.dest_addrlen = info.src_addrlen;
	ret = open_endpoint(ofi, link, sends_cm_data_as_message(ofi) ? &info : ofi->info);
	if (sends_cm_data_as_message(ofi))
		data.cm_data.words[0] = ticket_for(&ofi->rail, &link->cm_data);
	return ret ? ret : fi_connect(link->ep, &link->destination, &data, data_size(ofi));
}

int rt_connected_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			 const struct rt_cm_data *cm_data, struct rt_link **result)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct rt_ofi_link *link = rt_ofi_link_new(ofi, RT_OFI_CONNECTING);
	int ret;

	if (!link)
		return -FI_ENOMEM;
	link->cm_data = *cm_data;
	link->destination = contact->name.ip;
	ret = ofi->is_soft_iwarp ? rt_probe_start(link) : dial(ofi, link);
	if (ret) {
		rt_ofi_disconnect(&link->link);
		return ret;
	}
	*result = &link->link;
	return 0;
}

/* Returns 0 with the link, or a rejection. */
static int offer(struct rt_ofi *ofi, const struct rt_ofi_cm_message *request,
		 struct rt_ofi_cm_message *reply, struct rt_ofi_link **result)
{
	struct rt_rail *rail = &ofi->rail;
	struct rt_ofi_link *link;
	int ret = 0;

	if (!request ||
	    (sends_cm_data_as_message(ofi) && request->cm_data.words[0] != ticket_for(rail, NULL)))
		return RT_REJECT_FOR_GOOD;
	link = rt_ofi_link_new(ofi, RT_OFI_ACCEPTING);
	if (!link)
		return -FI_ENOMEM;
	link->peer_token = request->token;
	reply->token = link->token;
	if (sends_cm_data_as_message(ofi))
		rt_ofi_await_offer(link);
	else
		ret = rail->events->offered(rail->owner, &link->link, &request->cm_data,
					    &reply->cm_data);
	if (ret)
		rt_ofi_disconnect(&link->link);
	else
		*result = link;
	return ret;
}

static void answer_request(struct rt_ofi *ofi, struct fi_info *info,
			   const struct rt_ofi_cm_message *request)
{
	struct rt_ofi_cm_message reply = {0};
	struct rt_ofi_link *link = NULL;
	int32_t ret = rt_accept_guard_take_request(&ofi->guard);

	if (!ret)
		ret = offer(ofi, request, &reply, &link);
	if (!ret)
		ret = open_endpoint(ofi, link, info);
	ret = rt_rail_rejection(&ofi->rail, ret);
	if (!link || !link->ep)
		fi_reject(ofi->listener, info->handle, &ret, sizeof(ret));
	else if (!ret)
		ret = fi_accept(link->ep, &reply, data_size(ofi));
	if (rt_is_shortage(ret))
		rt_tell_user("cannot accept a connection on rail %s: %s; see ulimit -n and -l",
			     ofi->rail.name, strerror(-ret));
	if (link && ret)
		rt_ofi_link_fail(link, ret);
	fi_freeinfo(info);
}

static void take_reply(struct rt_ofi *ofi, struct rt_ofi_link *link,
		       const struct rt_ofi_cm_message *reply)
{
	if (reply && sends_cm_data_as_message(ofi))
		link->packet = rt_ofi_packet_get(ofi);
	if (!reply || (sends_cm_data_as_message(ofi) && !link->packet)) {
		rt_ofi_link_fail(link, reply ? -FI_ENOMEM : RT_REJECT_FOR_GOOD);
		return;
	}
	link->peer_token = reply->token;
	if (sends_cm_data_as_message(ofi)) {
		link->state = RT_OFI_AWAITING_ANSWER;
		rt_ofi_send_cm_data(link);
	} else {
		link->state = RT_OFI_UP;
		ofi->rail.events->up(ofi->rail.owner, &link->link, &reply->cm_data);
	}
}

static void come_up(struct rt_ofi *ofi, struct rt_ofi_link *link,
		    const struct rt_ofi_cm_message *reply)
{
	if (link->state == RT_OFI_CONNECTING) {
		take_reply(ofi, link, reply);
	} else if (link->state == RT_OFI_ACCEPTING) {
		link->state = RT_OFI_UP;
		ofi->rail.events->up(ofi->rail.owner, &link->link, NULL);
	}
}

static bool read_error(struct rt_ofi *ofi)
{
	uint8_t data[CONNECTION_DATA_MAX] = {0};
	struct fi_eq_err_entry error = {.err_data = data, .err_data_size = sizeof(data)};
	struct rt_ofi_link *link;

	if (fi_eq_readerr(ofi->eq, &error, 0) <= 0)
		return false;
	link = rt_table_get(&ofi->links_by_fid, (uintptr_t)error.fid);
	if (link)
		rt_ofi_link_fail(link, rt_rejection_read(error.err_data, error.err_data_size,
							 error.err > 0 ? -error.err : -FI_EIO));
	return true;
}

static bool read_event(struct rt_ofi *ofi)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t bytes[sizeof(struct fi_eq_cm_entry) + CONNECTION_DATA_MAX];
	} buffer;
	struct rt_ofi_cm_message data, *given = NULL;
	struct rt_ofi_link *link;
	uint32_t event;
	ssize_t size;

	rt_accept_guard_poll_listener(&ofi->guard);
	/* The tcp provider of libfabric 1.17 takes a connection's end for whatever errno holds. */
	errno = 0;
	size = fi_eq_read(ofi->eq, &event, &buffer, sizeof(buffer), 0);
	if (size < 0)
		return size == -FI_EAVAIL && read_error(ofi);
	if ((size_t)size >= sizeof(buffer.entry) + data_size(ofi))
		given = memcpy(&data, buffer.bytes + sizeof(buffer.entry), data_size(ofi));

	link = rt_table_get(&ofi->links_by_fid, (uintptr_t)buffer.entry.fid);
	if (event == FI_CONNREQ)
		answer_request(ofi, buffer.entry.info, given);
	else if (link && event == FI_CONNECTED)
		come_up(ofi, link, given);
	else if (link && event == FI_SHUTDOWN)
		rt_ofi_link_fail(link, -FI_ECONNRESET);
	return true;
}

size_t rt_connected_housekeep(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct rt_ofi_link *link;
	size_t count = 0;
	int error;

	while (count < EVENTS_PER_CALL && read_event(ofi))
		count++;
	if (count < EVENTS_PER_CALL)
		count += rt_ofi_housekeep(rail);
	for (; (link = rt_probe_take_answer(ofi, &error)); count++) {
		error = error ? error : dial(ofi, link);
		if (error)
			rt_ofi_link_fail(link, error);
	}
	return count;
}
