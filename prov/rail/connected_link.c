/* The life of a link on a connected rail. The greetings travel as connection data. */
#include "prov/rail/connected.h"

#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/random.h>

#include "prov/base/log.h"

enum {
	/* The most that any core provider delivers. */
	CONNECTION_DATA_MAX = 256,
	EVENTS_PER_CALL = 64,
};

struct connection_data {
	uint64_t token;
	struct rt_greeting greeting;
};

void rt_connected_disconnect(struct rt_link *base)
{
	struct rt_connected *connected = rt_connected_of(base->rail);
	struct rt_connected_link *link = rt_connected_link_of(base);

	if (link->ep) {
		rt_table_remove(&connected->links_by_fid, (uintptr_t)&link->ep->fid);
		fi_close(&link->ep->fid);
	}
	rt_list_each(node, &connected->posted) {
		struct rt_packet *packet = rt_container(node, struct rt_packet, node);

		if (packet->link == link)
			packet->link = NULL;
	}
	if (link->packet)
		rt_pool_put(&connected->packets, link->packet);
	rt_table_remove(&connected->links_by_token, link->token);
	rt_list_remove(&link->stalled_node);
	connected->rail.link_count--;
	free(link);
}

void rt_connected_link_fail(struct rt_connected_link *link, int error)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_CONNECTED_DOWN)
		return;
	link->state = RT_CONNECTED_DOWN;
	rt_list_remove(&link->stalled_node);
	rail->events->down(rail->owner, &link->link, error);
}

static struct rt_connected_link *link_new(struct rt_connected *connected,
					  enum rt_connected_state state)
{
	struct rt_connected_link *link = calloc(1, sizeof(*link));

	if (!link || getentropy(&link->token, sizeof(link->token)) ||
	    rt_table_put(&connected->links_by_token, link->token, link)) {
		free(link);
		return NULL;
	}
	link->link.rail = &connected->rail;
	link->state = state;
	rt_list_init(&link->stalled_node);
	connected->rail.link_count++;
	return link;
}

static int open_endpoint(struct rt_connected *connected, struct rt_connected_link *link,
			 struct fi_info *info)
{
	struct fid_ep *ep;
	int ret;

	info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	ret = fi_endpoint(connected->domain, info, &ep, NULL);
	if (ret)
		return ret;
	link->ep = ep;
	ret = rt_table_put(&connected->links_by_fid, (uintptr_t)&ep->fid, link);
	if (!ret)
		ret = fi_ep_bind(ep, &connected->eq->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &connected->receive_queue->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &connected->cq->fid, FI_TRANSMIT | FI_RECV);
	return ret ? ret : fi_enable(ep);
}

int rt_connected_connect(struct rt_rail *rail, const struct rt_address *address,
			 const struct rt_greeting *greeting, struct rt_link **result)
{
	struct rt_connected *connected = rt_connected_of(rail);
	const struct sockaddr *source = connected->info->src_addr;
	struct rt_connected_link *link;
	union rt_sockaddr contact;
	int ret;

	if (!rt_address_contact(address, &contact) || contact.any.sa_family != source->sa_family)
		return -FI_EHOSTUNREACH;
	link = link_new(connected, RT_CONNECTED_CONNECTING);
	if (!link)
		return -FI_ENOMEM;

	ret = open_endpoint(connected, link, connected->info);
	if (!ret) {
		struct connection_data data = {link->token, *greeting};

		ret = fi_connect(link->ep, &contact, &data, sizeof(data));
	}
	if (ret) {
		rt_connected_disconnect(&link->link);
		return ret;
	}
	*result = &link->link;
	return 0;
}

/* Returns the link if the owner takes it. */
static struct rt_connected_link *offer(struct rt_connected *connected,
				       const struct connection_data *request,
				       struct connection_data *reply)
{
	struct rt_connected_link *link = link_new(connected, RT_CONNECTED_ACCEPTING);
	struct rt_rail *rail = &connected->rail;

	if (!link)
		return NULL;
	link->peer_token = request->token;
	reply->token = link->token;
	if (rail->events->offered(rail->owner, &link->link, &request->greeting, &reply->greeting))
		return link;
	rt_connected_disconnect(&link->link);
	return NULL;
}

static void answer_request(struct rt_connected *connected, struct fi_info *info,
			   const struct connection_data *request)
{
	struct connection_data reply;
	struct rt_connected_link *link = request ? offer(connected, request, &reply) : NULL;
	int ret = link ? open_endpoint(connected, link, info) : -FI_ECONNREFUSED;

	if (!link || !link->ep)
		fi_reject(connected->listener, info->handle, NULL, 0);
	else if (!ret)
		ret = fi_accept(link->ep, &reply, sizeof(reply));
	if (link && ret)
		rt_connected_link_fail(link, ret);
	fi_freeinfo(info);
}

static void come_up(struct rt_connected_link *link, const struct connection_data *reply)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_CONNECTED_ACCEPTING) {
		link->state = RT_CONNECTED_UP;
		rail->events->up(rail->owner, &link->link, NULL);
	} else if (link->state == RT_CONNECTED_CONNECTING && reply) {
		link->state = RT_CONNECTED_UP;
		link->peer_token = reply->token;
		rail->events->up(rail->owner, &link->link, &reply->greeting);
	} else {
		rt_connected_link_fail(link, -FI_ECONNREFUSED);
	}
}

static bool read_error(struct rt_connected *connected)
{
	struct fi_eq_err_entry error = {0};
	struct rt_connected_link *link;

	if (fi_eq_readerr(connected->eq, &error, 0) <= 0)
		return false;
	link = rt_table_get(&connected->links_by_fid, (uintptr_t)error.fid);
	if (link)
		rt_connected_link_fail(link, error.err > 0 ? -error.err : -FI_ECONNREFUSED);
	return true;
}

static bool read_event(struct rt_connected *connected)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t bytes[sizeof(struct fi_eq_cm_entry) + CONNECTION_DATA_MAX];
	} buffer;
	struct connection_data data, *given = NULL;
	struct rt_connected_link *link;
	uint32_t event;
	ssize_t size = fi_eq_read(connected->eq, &event, &buffer, sizeof(buffer), 0);

	if (size < 0)
		return size == -FI_EAVAIL && read_error(connected);
	if ((size_t)size >= sizeof(buffer.entry) + sizeof(data))
		given = memcpy(&data, buffer.bytes + sizeof(buffer.entry), sizeof(data));

	link = rt_table_get(&connected->links_by_fid, (uintptr_t)buffer.entry.fid);
	if (event == FI_CONNREQ)
		answer_request(connected, buffer.entry.info, given);
	else if (link && event == FI_CONNECTED)
		come_up(link, given);
	else if (link && event == FI_SHUTDOWN)
		rt_connected_link_fail(link, -FI_ECONNRESET);
	return true;
}

size_t rt_connected_tend(struct rt_rail *rail)
{
	size_t count = 0;

	while (count < EVENTS_PER_CALL && read_event(rt_connected_of(rail)))
		count++;
	return count;
}
