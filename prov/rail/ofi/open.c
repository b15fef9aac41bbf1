/* Opens and closes the core provider's objects behind a rail. */
#include "prov/rail/ofi/open.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prov/base/log.h"
#include "prov/base/number.h"
#include "prov/rail/discovery.h"
#include "prov/rail/ofi/ofi.h"

enum {
	BATCH_SIZE = 16 * 1024,
	UNLIMITED_SIZE = 1 << 24,
};

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static void free_packets(struct rt_list *list)
{
	while (!rt_list_empty(list))
		rt_ofi_packet_free(rt_container(rt_list_pop(list), struct rt_packet, posted.node));
}

static void ofi_abandon(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);

	if (!ofi->av || rt_list_empty(&ofi->posted_steps))
		return;
	CLOSE(ofi->receiver);
	ofi->receiver = NULL;
	rt_ofi_fail_steps(ofi, NULL);
}

static void ofi_close(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);

	rt_list_each(node, &ofi->handshaking)
		rt_ofi_disconnect(&rt_container(node, struct rt_ofi_link, cm_node)->link);
	rt_accept_guard_stop(&ofi->guard);
	CLOSE(ofi->listener);
	CLOSE(ofi->receiver);
	if (ofi->last_sink)
		rt_ofi_packet_free(ofi->last_sink);
	free_packets(&ofi->posted);
	free_packets(&ofi->unposted);
	free_packets(&ofi->spare_packets);
	rt_ofi_free_steps(ofi);
	CLOSE(ofi->av);
	CLOSE(ofi->cq);
	if (ofi->has_credits) {
		rt_list_each(node, &ofi->queues)
			rt_credits_free_retired(rt_container(node, struct rt_ofi_queue, node));
		rt_ofi_close_queues(ofi);
	}
	CLOSE(ofi->domain);
	CLOSE(ofi->eq);
	CLOSE(ofi->fabric);
	fi_freeinfo(ofi->info);
	rt_table_clear(&ofi->links_by_token);
	rt_table_clear(&ofi->links_by_fid);
	free(ofi);
}

#define OFI_OPS \
	.disconnect = rt_ofi_disconnect, .reserve = rt_ofi_reserve, .commit = rt_ofi_commit, \
	.close = ofi_close, .register_memory = rt_ofi_register, .has_atomic = rt_ofi_has_atomic, \
	.atomic = rt_ofi_atomic, .rdma = rt_ofi_rdma, .commit_with_tail = rt_ofi_commit_with_tail, \
	.abandon = ofi_abandon
#define CONNECTED_OPS OFI_OPS, .connect = rt_connected_connect, .housekeep = rt_connected_housekeep

static const struct rt_rail_ops connected_ops = {CONNECTED_OPS, .poll = rt_ofi_poll,
						 .arm = rt_ofi_arm};
static const struct rt_rail_ops credited_ops = {CONNECTED_OPS, .poll = rt_ofi_poll_with_credits,
						.arm = rt_ofi_arm_queues};
static const struct rt_rail_ops connectionless_ops = {OFI_OPS, .connect = rt_connectionless_connect,
						      .housekeep = rt_connectionless_housekeep,
						      .poll = rt_ofi_poll, .arm = rt_ofi_arm};

/* With this, frames arrive even if no more memory can be registered. */
static int set_sink_aside(struct rt_ofi *ofi)
{
	ofi->last_sink = rt_ofi_packet_get_registered(ofi);
	return ofi->last_sink ? 0 : -FI_ENOMEM;
}

/* A connectionless endpoint refuses work past its own sizes, or has none and a queue that grows. */
static size_t queue_size(const struct rt_ofi *ofi)
{
	size_t sends = ofi->info->tx_attr->size, receives = ofi->info->rx_attr->size;

	return ofi->rail.is_hardware && rt_max(sends, receives) < UNLIMITED_SIZE
		       ? rt_max(RT_OFI_CQ_SIZE, sends + receives)
		       : RT_OFI_CQ_SIZE;
}

/*
 * Some providers have no descriptor to sleep on, and the progress thread then polls them at
 * intervals.
 */
static int open_queue(struct rt_ofi *ofi)
{
	struct fi_cq_attr attr = {
		.size = queue_size(ofi), .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	struct rt_rail *rail = &ofi->rail;

	if (!ofi->provider->has_mute_descriptor &&
	    !fi_cq_open(ofi->domain, &attr, &ofi->cq, NULL)) {
		/* opx takes any wait object, and has none. */
		ofi->can_sleep = !fi_control(&ofi->cq->fid, FI_GETWAIT, &rail->fds[rail->fd_count]);
		rail->fd_count += ofi->can_sleep;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	ofi->cq = NULL;
	return fi_cq_open(ofi->domain, &attr, &ofi->cq, NULL);
}

static int open_objects(struct rt_ofi *ofi, const union rt_sockaddr *source)
{
	int ret = fi_fabric(ofi->info->fabric_attr, &ofi->fabric, NULL);

	if (ofi->rail.is_hardware && !rt_discover_guard_forks())
		rt_tell_user("on this kernel a fork may take registered memory from under the NIC, "
			     "and it is too late to prevent that; set RDMAV_FORK_SAFE=1");
	if (!ret)
		ret = fi_domain(ofi->fabric, ofi->info, &ofi->domain, NULL);
	if (!ret)
		ret = ofi->has_credits ? rt_ofi_open_queues(ofi) : open_queue(ofi);
	if (!ret)
		ret = ofi->rail.ops == &connectionless_ops ? rt_connectionless_listen(ofi, source)
							   : rt_connected_listen(ofi, source);
	if (ret)
		return ret;
	return ofi->has_credits ? set_sink_aside(ofi) : rt_ofi_add_receives(ofi);
}

static struct rt_ofi *ofi_new(const struct rt_candidate *candidate)
{
	const struct fi_info *info = candidate->info;
	struct rt_ofi *ofi = calloc(1, sizeof(*ofi));
	struct rt_rail *rail = &ofi->rail;

	if (!ofi)
		return NULL;
	*rail = (struct rt_rail){
		.ops = info->ep_attr->type == FI_EP_MSG ? &connected_ops : &connectionless_ops,
		.contact = {.is_ip = candidate->ip.any.sa_family != AF_UNSPEC,
			    .is_standby = candidate->role == RT_ROLE_STANDBY},
		.locality = candidate->locality,
		.speed = candidate->speed,
		.is_hardware = candidate->is_hardware,
		.rdma_limit = candidate->is_hardware && (info->caps & FI_RMA)
				      ? info->ep_attr->max_msg_size
				      : 0,
		.batch_size = BATCH_SIZE,
		/* Only closing a connection makes the core provider let go of a buffer. */
		.takes_tails = info->ep_attr->type == FI_EP_MSG && !candidate->is_hardware &&
			       info->tx_attr->iov_limit > 1 &&
			       !(info->domain_attr->mr_mode & FI_MR_LOCAL),
		.is_network = true,
		.sending_disarms = true,
		.next_housekeeping = RT_NEVER,
	};
	ofi->has_credits = rail->ops == &connected_ops && rail->rdma_limit;
	if (ofi->has_credits)
		rail->ops = &credited_ops;
	snprintf(rail->name, sizeof(rail->name), "%s", info->fabric_attr->prov_name);
	memcpy(rail->contact.provider, rail->name, sizeof(rail->contact.provider) - 1);

	rt_list_init(&ofi->queues);
	rt_list_init(&ofi->due);
	rt_list_init(&ofi->stalled);
	rt_list_init(&ofi->handshaking);
	rt_list_init(&ofi->probing);
	rt_list_init(&ofi->posted);
	rt_list_init(&ofi->unposted);
	rt_list_init(&ofi->posted_steps);
	rt_list_init(&ofi->spare_packets);
	rt_list_init(&ofi->spare_steps);
	rt_list_init(&ofi->step_blocks);
	return ofi;
}

int rt_ofi_open(const struct rt_candidate *candidate, const union rt_sockaddr *source,
		struct rt_rail **rail)
{
	struct rt_ofi *ofi = ofi_new(candidate);
	int ret;

	if (!ofi)
		return -FI_ENOMEM;
	ofi->provider = candidate->provider;
	ofi->is_soft_iwarp = rt_core_provider_is_soft_iwarp(candidate->info);
	ofi->info = fi_dupinfo(candidate->info);
	ret = ofi->info ? open_objects(ofi, source) : -FI_ENOMEM;
	if (ret) {
		ofi_close(&ofi->rail);
		return ret;
	}
	if (ofi->rail.contact.is_ip && ofi->provider->hides_accepted_sockets)
		rt_accept_guard_start(&ofi->guard, &ofi->rail.contact.name.ip);
	/* It may listen on every interface, but peers need one to aim at. */
	if (ofi->rail.contact.is_ip)
		rt_sockaddr_replace_wildcard(&ofi->rail.contact.name.ip, &candidate->ip);
	*rail = &ofi->rail;
	return 0;
}
