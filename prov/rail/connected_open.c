/* Opens and closes the core provider's objects behind a connected rail. */
#include "prov/rail/connected.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "prov/base/number.h"
#include "prov/rail/discovery.h"

enum {
	BATCH_SIZE = 16 * 1024,
	CQ_SIZE = 4096,
};

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static void connected_close(struct rt_rail *rail)
{
	struct rt_connected *connected = rt_connected_of(rail);

	CLOSE(connected->listener);
	CLOSE(connected->receive_queue);
	CLOSE(connected->cq);
	CLOSE(connected->domain);
	CLOSE(connected->eq);
	CLOSE(connected->fabric);
	fi_freeinfo(connected->info);

	rt_list_each(node, &connected->posted)
		free(rt_container(node, struct rt_packet, node));
	rt_pool_drain(&connected->packets);
	rt_table_clear(&connected->links_by_token);
	rt_table_clear(&connected->links_by_fid);
	free(connected);
}

static const struct rt_rail_ops connected_ops = {
	.connect = rt_connected_connect,
	.disconnect = rt_connected_disconnect,
	.reserve = rt_connected_reserve,
	.commit = rt_connected_commit,
	.poll = rt_connected_poll,
	.tend = rt_connected_tend,
	.arm = rt_connected_arm,
	.close = connected_close,
};

static int open_queues(struct rt_connected *connected)
{
	struct fi_eq_attr eq_attr = {.wait_obj = FI_WAIT_FD};
	struct fi_cq_attr cq_attr = {
		.size = CQ_SIZE, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	struct rt_rail *rail = &connected->rail;
	int ret = fi_fabric(connected->info->fabric_attr, &connected->fabric, NULL);

	if (!ret)
		ret = fi_eq_open(connected->fabric, &eq_attr, &connected->eq, NULL);
	if (!ret)
		ret = fi_domain(connected->fabric, connected->info, &connected->domain, NULL);
	if (!ret)
		ret = fi_cq_open(connected->domain, &cq_attr, &connected->cq, NULL);
	if (!ret)
		ret = fi_srx_context(connected->domain, connected->info->rx_attr,
				     &connected->receive_queue, NULL);
	if (!ret)
		ret = fi_control(&connected->eq->fid, FI_GETWAIT, &rail->fds[rail->fd_count++]);
	if (!ret)
		ret = fi_control(&connected->cq->fid, FI_GETWAIT, &rail->fds[rail->fd_count++]);
	return ret;
}

static int post_receives(struct rt_connected *connected)
{
	int ret = 0;

	for (size_t i = 0; i < RT_CONNECTED_RECEIVES && !ret; i++) {
		struct rt_packet *packet = rt_pool_get(&connected->packets);

		if (!packet)
			return -FI_ENOMEM;
		packet->is_receive = true;
		packet->link = NULL;
		rt_list_append(&connected->posted, &packet->node);
		ret = rt_connected_post_receive(connected, packet);
	}
	return ret;
}

static int start_listener(struct rt_connected *connected, const struct rt_address *self,
			  union rt_sockaddr *bound)
{
	struct fi_info *info = fi_dupinfo(connected->info);
	size_t size = sizeof(*bound);
	int ret;

	if (!info)
		return -FI_ENOMEM;
	if (rt_address_contact(self, bound))
		memcpy(info->src_addr, bound, rt_min(info->src_addrlen, sizeof(*bound)));
	ret = fi_passive_ep(connected->fabric, info, &connected->listener, NULL);
	fi_freeinfo(info);

	if (!ret)
		ret = fi_pep_bind(connected->listener, &connected->eq->fid, 0);
	if (!ret)
		ret = fi_listen(connected->listener);
	return ret ? ret : fi_getname(&connected->listener->fid, bound, &size);
}

static int listen_as(struct rt_connected *connected, struct rt_address *self)
{
	union rt_sockaddr bound, interface = {0};
	int ret = start_listener(connected, self, &bound);
	uint16_t port;

	if (ret)
		return ret;
	rt_address_set_contact(self, &bound);
	if (!rt_address_is_wildcard(self))
		return 0;

	/* It listens on every interface, but peers need one to aim at. */
	port = self->port;
	memcpy(&interface, connected->info->src_addr,
	       rt_min(connected->info->src_addrlen, sizeof(interface)));
	rt_address_set_contact(self, &interface);
	self->port = port;
	return 0;
}

int rt_connected_open(const struct rt_rail_name *name, struct rt_address *self,
		      struct rt_rail **rail)
{
	struct rt_connected *connected = calloc(1, sizeof(*connected));
	int ret;

	if (!connected)
		return -FI_ENOMEM;
	connected->rail = (struct rt_rail){.ops = &connected_ops,
					   .batch_size = BATCH_SIZE,
					   .slow_poll = true,
					   .sending_disarms = true};
	memcpy(connected->rail.name, name->provider, sizeof(connected->rail.name));
	rt_list_init(&connected->stalled);
	rt_list_init(&connected->posted);
	rt_pool_init(&connected->packets, sizeof(struct rt_packet),
		     (size_t)2 * RT_CONNECTED_LINK_SENDS);

	ret = rt_discover(name, self, &connected->info);
	if (!ret)
		ret = open_queues(connected);
	if (!ret)
		ret = post_receives(connected);
	if (!ret)
		ret = listen_as(connected, self);
	if (ret) {
		connected_close(&connected->rail);
		return ret;
	}
	*rail = &connected->rail;
	return 0;
}
