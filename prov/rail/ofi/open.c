/* Opens and closes the core provider's objects behind a rail. */
#include "prov/rail/ofi/open.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prov/rail/ofi/ofi.h"

enum {
	BATCH_SIZE = 16 * 1024
};

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static void free_packets(struct rt_list *list)
{
	while (!rt_list_empty(list))
		rt_core_packet_free(rt_container(rt_list_pop(list), struct rt_packet, posted.node));
}

static void core_abandon(struct rt_rail *rail)
{
	struct rt_core *core = rt_core_of(rail);

	if (!core->av || rt_list_empty(&core->posted_steps))
		return;
	CLOSE(core->receiver);
	core->receiver = NULL;
	rt_core_fail_steps(core, NULL);
}

static void core_close(struct rt_rail *rail)
{
	struct rt_core *core = rt_core_of(rail);

	rt_list_each(node, &core->greeting)
		rt_core_disconnect(&rt_container(node, struct rt_core_link, greeting_node)->link);
	rt_doorman_stop(&core->doorman);
	CLOSE(core->listener);
	CLOSE(core->receiver);
	free_packets(&core->posted);
	free_packets(&core->unposted);
	free_packets(&core->spare_packets);
	rt_core_free_steps(core);
	CLOSE(core->av);
	CLOSE(core->cq);
	CLOSE(core->domain);
	CLOSE(core->eq);
	CLOSE(core->fabric);
	fi_freeinfo(core->info);
	rt_table_clear(&core->links_by_token);
	rt_table_clear(&core->links_by_fid);
	free(core);
}

#define CORE_OPS \
	.disconnect = rt_core_disconnect, .reserve = rt_core_reserve, .commit = rt_core_commit, \
	.poll = rt_core_poll, .arm = rt_core_arm, .close = core_close, .expose = rt_core_expose, \
	.has_atomic = rt_core_has_atomic, .atomic = rt_core_atomic, .move = rt_core_move, \
	.commit_with_tail = rt_core_commit_with_tail, .abandon = core_abandon

static const struct rt_rail_ops connected_ops = {CORE_OPS, .connect = rt_connected_connect,
						 .tend = rt_connected_tend};
static const struct rt_rail_ops connectionless_ops = {
	CORE_OPS, .connect = rt_connectionless_connect, .tend = rt_connectionless_tend};

/* Some providers have no descriptor to sleep on, and the keeper then polls them at intervals. */
static int open_queue(struct rt_core *core)
{
	struct fi_cq_attr attr = {
		.size = RT_CORE_CQ_SIZE, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	struct rt_rail *rail = &core->rail;

	if (!fi_cq_open(core->domain, &attr, &core->cq, NULL)) {
		/* opx takes any wait object, and has none. */
		core->can_sleep =
			!fi_control(&core->cq->fid, FI_GETWAIT, &rail->fds[rail->fd_count]);
		rail->fd_count += core->can_sleep;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	core->cq = NULL;
	return fi_cq_open(core->domain, &attr, &core->cq, NULL);
}

static int open_objects(struct rt_core *core, const union rt_sockaddr *source)
{
	int ret = fi_fabric(core->info->fabric_attr, &core->fabric, NULL);

	if (!ret)
		ret = fi_domain(core->fabric, core->info, &core->domain, NULL);
	if (!ret)
		ret = open_queue(core);
	if (!ret)
		ret = core->rail.ops == &connected_ops ? rt_connected_listen(core, source)
						       : rt_connectionless_listen(core, source);
	return ret ? ret : rt_core_add_receives(core);
}

static struct rt_core *core_new(const struct rt_candidate *candidate)
{
	const struct fi_info *info = candidate->info;
	struct rt_core *core = calloc(1, sizeof(*core));
	struct rt_rail *rail = &core->rail;

	if (!core)
		return NULL;
	*rail = (struct rt_rail){
		.ops = info->ep_attr->type == FI_EP_MSG ? &connected_ops : &connectionless_ops,
		.contact = {.is_ip = candidate->ip.any.sa_family != AF_UNSPEC,
			    .is_standby = candidate->role == RT_ROLE_STANDBY},
		.locality = candidate->locality,
		.speed = candidate->speed,
		.is_hardware = candidate->is_hardware,
		.move_limit = candidate->is_hardware && (info->caps & FI_RMA)
				      ? info->ep_attr->max_msg_size
				      : 0,
		.batch_size = BATCH_SIZE,
		/* Only closing a connection makes the core provider let go of a buffer. */
		.takes_tails = info->ep_attr->type == FI_EP_MSG && !candidate->is_hardware &&
			       info->tx_attr->iov_limit > 1 &&
			       !(info->domain_attr->mr_mode & FI_MR_LOCAL),
		.slow_poll = true,
		.sending_disarms = true,
		.next_tend = RT_NEVER,
	};
	snprintf(rail->name, sizeof(rail->name), "%s", info->fabric_attr->prov_name);
	memcpy(rail->contact.provider, rail->name, sizeof(rail->contact.provider) - 1);

	rt_list_init(&core->stalled);
	rt_list_init(&core->greeting);
	rt_list_init(&core->posted);
	rt_list_init(&core->unposted);
	rt_list_init(&core->posted_steps);
	rt_list_init(&core->spare_packets);
	rt_list_init(&core->spare_steps);
	rt_list_init(&core->step_blocks);
	return core;
}

int rt_core_open(const struct rt_candidate *candidate, const union rt_sockaddr *source,
		 struct rt_rail **rail)
{
	struct rt_core *core = core_new(candidate);
	int ret;

	if (!core)
		return -FI_ENOMEM;
	core->provider = candidate->provider;
	core->info = fi_dupinfo(candidate->info);
	ret = core->info ? open_objects(core, source) : -FI_ENOMEM;
	if (ret) {
		core_close(&core->rail);
		return ret;
	}
	if (core->rail.contact.is_ip && core->provider->hides_accepted_sockets)
		rt_doorman_start(&core->doorman, &core->rail.contact.name.ip);
	/* It may listen on every interface, but peers need one to aim at. */
	if (core->rail.contact.is_ip)
		rt_sockaddr_replace_wildcard(&core->rail.contact.name.ip, &candidate->ip);
	*rail = &core->rail;
	return 0;
}
