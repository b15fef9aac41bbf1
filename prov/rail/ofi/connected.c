/*
 * Links that are a core provider's connections. The greetings travel as connection data if there
 * is room for them. verbs has room only for the tokens and a ticket, without which a stranger
 * would have a connection to the NIC until it was found out.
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

static bool greets_by_message(const struct rt_core *core)
{
	return core->rail.contact.kind == RT_RAIL_CONNECTED_NARROW;
}

static size_t data_size(const struct rt_core *core)
{
	return greets_by_message(core) ? 2 * sizeof(uint64_t) : sizeof(struct rt_core_greeting);
}

static uint64_t ticket_for(const struct rt_rail *rail, const struct rt_greeting *greeting)
{
	return rail->events->ticket ? rail->events->ticket(rail->owner, greeting) : 0;
}

static int open_listener(struct rt_core *core, const union rt_sockaddr *source)
{
	struct fi_info *info = fi_dupinfo(core->info);
	int ret;

	if (!info)
		return -FI_ENOMEM;
	if (source)
		memcpy(info->src_addr, source, rt_min(info->src_addrlen, sizeof(*source)));
	ret = fi_passive_ep(core->fabric, info, &core->listener, NULL);
	fi_freeinfo(info);

	if (!ret)
		ret = fi_pep_bind(core->listener, &core->eq->fid, 0);
	return ret ? ret : fi_listen(core->listener);
}

int rt_connected_listen(struct rt_core *core, const union rt_sockaddr *source)
{
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_FD};
	struct rt_rail *rail = &core->rail;
	size_t room = CONNECTION_DATA_MAX, size = sizeof(room);
	int ret = fi_eq_open(core->fabric, &eq_attr, &core->eq, NULL);

	if (!ret)
		ret = fi_control(&core->eq->fid, FI_GETWAIT, &rail->fds[rail->fd_count++]);
	if (!ret)
		ret = fi_srx_context(core->domain, core->info->rx_attr, &core->receiver, NULL);
	if (!ret)
		ret = open_listener(core, source);
	if (ret)
		return ret;

	fi_getopt(&core->listener->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &room, &size);
	rail->contact.kind = room < sizeof(struct rt_core_greeting) ? RT_RAIL_CONNECTED_NARROW
								    : RT_RAIL_CONNECTED;
	size = sizeof(rail->contact.name);
	return fi_getname(&core->listener->fid, &rail->contact.name, &size);
}

static int open_endpoint(struct rt_core *core, struct rt_core_link *link, struct fi_info *info)
{
	struct fid_ep *ep;
	int ret;

	info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	ret = fi_endpoint(core->domain, info, &ep, NULL);
	if (ret)
		return ret;
	link->ep = ep;
	ret = rt_table_put(&core->links_by_fid, (uintptr_t)&ep->fid, link);
	if (!ret)
		ret = fi_ep_bind(ep, &core->eq->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &core->receiver->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &core->cq->fid, FI_TRANSMIT | FI_RECV);
	return ret ? ret : fi_enable(ep);
}

/* verbs finds its route when the endpoint opens, so it needs the destination by then. */
static int open_endpoint_to(struct rt_core *core, struct rt_core_link *link,
			    union rt_sockaddr *destination)
{
	struct fi_info info = *core->info;

	info.dest_addr = destination;
	info.dest_addrlen = info.src_addrlen;
	return open_endpoint(core, link, greets_by_message(core) ? &info : core->info);
}

int rt_connected_connect(struct rt_rail *rail, const struct rt_rail_contact *contact,
			 const struct rt_greeting *greeting, struct rt_link **result)
{
	struct rt_core *core = rt_core_of(rail);
	struct rt_core_link *link = rt_core_link_new(core, RT_CORE_CONNECTING);
	union rt_sockaddr destination = contact->name.ip;
	int ret;

	if (!link)
		return -FI_ENOMEM;
	link->greeting = *greeting;
	ret = open_endpoint_to(core, link, &destination);
	if (!ret) {
		struct rt_core_greeting data = {link->token, *greeting};

		if (greets_by_message(core))
			data.greeting.words[0] = ticket_for(rail, greeting);
		ret = fi_connect(link->ep, &destination, &data, data_size(core));
	}
	if (ret) {
		rt_core_disconnect(&link->link);
		return ret;
	}
	*result = &link->link;
	return 0;
}

/* Returns 0 with the link, or a rejection. */
static int offer(struct rt_core *core, const struct rt_core_greeting *request,
		 struct rt_core_greeting *reply, struct rt_core_link **result)
{
	struct rt_rail *rail = &core->rail;
	struct rt_core_link *link;
	int ret = 0;

	if (!request ||
	    (greets_by_message(core) && request->greeting.words[0] != ticket_for(rail, NULL)))
		return RT_REJECT_FOR_GOOD;
	link = rt_core_link_new(core, RT_CORE_ACCEPTING);
	if (!link)
		return -FI_ENOMEM;
	link->peer_token = request->token;
	reply->token = link->token;
	if (greets_by_message(core))
		rt_core_await_offer(link);
	else
		ret = rail->events->offered(rail->owner, &link->link, &request->greeting,
					    &reply->greeting);
	if (ret)
		rt_core_disconnect(&link->link);
	else
		*result = link;
	return ret;
}

static void answer_request(struct rt_core *core, struct fi_info *info,
			   const struct rt_core_greeting *request)
{
	struct rt_core_greeting reply = {0};
	struct rt_core_link *link = NULL;
	int32_t ret = rt_doorman_take_request(&core->doorman);

	if (!ret)
		ret = offer(core, request, &reply, &link);
	if (!ret)
		ret = open_endpoint(core, link, info);
	if (!link || !link->ep)
		fi_reject(core->listener, info->handle, &ret, sizeof(ret));
	else if (!ret)
		ret = fi_accept(link->ep, &reply, data_size(core));
	if (rt_is_shortage(ret))
		rt_tell_user("cannot accept a connection on rail %s: %s; see ulimit -n and -l",
			     core->rail.name, strerror(-ret));
	if (link && ret)
		rt_core_link_fail(link, ret);
	fi_freeinfo(info);
}

static void take_reply(struct rt_core *core, struct rt_core_link *link,
		       const struct rt_core_greeting *reply)
{
	if (reply && greets_by_message(core))
		link->packet = rt_core_packet_get(core);
	if (!reply || (greets_by_message(core) && !link->packet)) {
		rt_core_link_fail(link, reply ? -FI_ENOMEM : RT_REJECT_FOR_GOOD);
		return;
	}
	link->peer_token = reply->token;
	if (greets_by_message(core)) {
		link->state = RT_CORE_AWAITING_ANSWER;
		rt_core_send_greeting(link);
	} else {
		link->state = RT_CORE_UP;
		core->rail.events->up(core->rail.owner, &link->link, &reply->greeting);
	}
}

static void come_up(struct rt_core *core, struct rt_core_link *link,
		    const struct rt_core_greeting *reply)
{
	if (link->state == RT_CORE_CONNECTING) {
		take_reply(core, link, reply);
	} else if (link->state == RT_CORE_ACCEPTING) {
		link->state = RT_CORE_UP;
		core->rail.events->up(core->rail.owner, &link->link, NULL);
	}
}

static bool read_error(struct rt_core *core)
{
	uint8_t data[CONNECTION_DATA_MAX] = {0};
	struct fi_eq_err_entry error = {.err_data = data, .err_data_size = sizeof(data)};
	struct rt_core_link *link;

	if (fi_eq_readerr(core->eq, &error, 0) <= 0)
		return false;
	link = rt_table_get(&core->links_by_fid, (uintptr_t)error.fid);
	if (link)
		rt_core_link_fail(link, rt_rejection_read(error.err_data, error.err_data_size,
							  error.err > 0 ? -error.err : -FI_EIO));
	return true;
}

static bool read_event(struct rt_core *core)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t bytes[sizeof(struct fi_eq_cm_entry) + CONNECTION_DATA_MAX];
	} buffer;
	struct rt_core_greeting data, *given = NULL;
	struct rt_core_link *link;
	uint32_t event;
	ssize_t size;

	rt_doorman_watch_listener(&core->doorman);
	/* The tcp provider of libfabric 1.17 takes a connection's end for whatever errno holds. */
	errno = 0;
	size = fi_eq_read(core->eq, &event, &buffer, sizeof(buffer), 0);
	if (size < 0)
		return size == -FI_EAVAIL && read_error(core);
	if ((size_t)size >= sizeof(buffer.entry) + data_size(core))
		given = memcpy(&data, buffer.bytes + sizeof(buffer.entry), data_size(core));

	link = rt_table_get(&core->links_by_fid, (uintptr_t)buffer.entry.fid);
	if (event == FI_CONNREQ)
		answer_request(core, buffer.entry.info, given);
	else if (link && event == FI_CONNECTED)
		come_up(core, link, given);
	else if (link && event == FI_SHUTDOWN)
		rt_core_link_fail(link, -FI_ECONNRESET);
	return true;
}

size_t rt_connected_tend(struct rt_rail *rail)
{
	size_t count = 0;

	while (count < EVENTS_PER_CALL && read_event(rt_core_of(rail)))
		count++;
	return count < EVENTS_PER_CALL ? count + rt_core_tend(rail) : count;
}
