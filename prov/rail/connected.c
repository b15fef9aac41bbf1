/* A connected rail's data path: each frame is one message of the core provider. */
#include "prov/rail/connected.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

int rt_connected_post_receive(struct rt_connected *connected, struct rt_packet *packet)
{
	return (int)fi_recv(connected->receive_queue, &packet->token,
			    sizeof(packet->token) + sizeof(packet->frame), NULL, FI_ADDR_UNSPEC,
			    &packet->context);
}

void *rt_connected_reserve(struct rt_link *base, size_t size, size_t *room)
{
	struct rt_connected_link *link = rt_connected_link_of(base);

	(void)size;
	if (link->state != RT_CONNECTED_UP || link->packet ||
	    link->sends == RT_CONNECTED_LINK_SENDS)
		return NULL;
	link->packet = rt_pool_get(&rt_connected_of(base->rail)->packets);
	if (!link->packet)
		return NULL;
	*room = sizeof(link->packet->frame);
	return link->packet->frame;
}

static ssize_t post_send(struct rt_connected_link *link, struct rt_packet *packet)
{
	struct iovec iov = {&packet->token, packet->size};
	struct fi_msg message = {.msg_iov = &iov, .iov_count = 1, .context = &packet->context};

	/* Any stronger completion makes the core provider send acknowledgements of its own. */
	return fi_sendmsg(link->ep, &message, FI_COMPLETION | FI_INJECT_COMPLETE);
}

static void send_packet(struct rt_connected *connected, struct rt_connected_link *link)
{
	struct rt_packet *packet = link->packet;
	bool inject = packet->size <= connected->info->tx_attr->inject_size;
	ssize_t ret = inject ? fi_inject(link->ep, &packet->token, packet->size, FI_ADDR_UNSPEC)
			     : post_send(link, packet);

	if (ret == -FI_EAGAIN) {
		rt_list_append_once(&connected->stalled, &link->stalled_node);
		return;
	}

	link->packet = NULL;
	rt_list_remove(&link->stalled_node);
	if (ret || inject) {
		rt_pool_put(&connected->packets, packet);
	} else {
		rt_list_append(&connected->posted, &packet->node);
		link->sends++;
	}
	if (ret)
		rt_connected_link_fail(link, (int)ret);
}

void rt_connected_commit(struct rt_link *base, size_t size)
{
	struct rt_connected_link *link = rt_connected_link_of(base);
	struct rt_packet *packet = link->packet;

	packet->is_receive = false;
	packet->link = link;
	packet->token = link->peer_token;
	packet->size = sizeof(packet->token) + size;
	send_packet(rt_connected_of(base->rail), link);
}

static void finish_send(struct rt_connected *connected, struct rt_packet *packet, int error)
{
	struct rt_connected_link *link = packet->link;

	rt_list_remove(&packet->node);
	rt_pool_put(&connected->packets, packet);
	if (!link)
		return;
	link->sends--;
	if (error)
		rt_connected_link_fail(link, error);
}

static void finish_receive(struct rt_connected *connected, struct rt_packet *packet, size_t size)
{
	struct rt_rail *rail = &connected->rail;
	struct rt_connected_link *link = NULL;
	int ret;

	if (size >= sizeof(packet->token))
		link = rt_table_get(&connected->links_by_token, packet->token);
	if (link)
		rail->events->frame(rail->owner, &link->link, packet->frame,
				    size - sizeof(packet->token));

	ret = rt_connected_post_receive(connected, packet);
	if (ret)
		rt_warn("%s rail: cannot post a receive: %s\n", rail->name, fi_strerror(-ret));
}

static void finish(struct rt_connected *connected, void *context, size_t size, int error)
{
	struct rt_packet *packet = context;

	/* A failed inject has no packet. Its connection's end is reported as an event. */
	if (!packet)
		return;
	if (packet->is_receive)
		finish_receive(connected, packet, size);
	else
		finish_send(connected, packet, error);
}

static size_t read_completions(struct rt_connected *connected)
{
	struct fi_cq_msg_entry entries[RT_CONNECTED_RECEIVES];
	ssize_t count = fi_cq_read(connected->cq, entries, RT_COUNT(entries));

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {0};

		if (fi_cq_readerr(connected->cq, &error, 0) <= 0)
			return 0;
		finish(connected, error.op_context, 0, -FI_ECONNRESET);
		return 1;
	}
	for (ssize_t i = 0; i < count; i++)
		finish(connected, entries[i].op_context, entries[i].len, 0);
	return count > 0 ? (size_t)count : 0;
}

size_t rt_connected_poll(struct rt_rail *rail)
{
	struct rt_connected *connected = rt_connected_of(rail);
	size_t count = read_completions(connected);

	rt_list_each(node, &connected->stalled)
		send_packet(connected, rt_container(node, struct rt_connected_link, stalled_node));
	return count;
}

bool rt_connected_arm(struct rt_rail *rail)
{
	struct rt_connected *connected = rt_connected_of(rail);
	struct fid *queues[] = {&connected->cq->fid, &connected->eq->fid};

	return rt_list_empty(&connected->stalled) &&
	       fi_trywait(connected->fabric, queues, RT_COUNT(queues)) == FI_SUCCESS;
}
