/* fi_getinfo: which hints the personality accepts, and what it answers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"

#define DIRECTIONS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define CAPS (FI_MSG | FI_RMA | FI_ATOMIC | DIRECTIONS | REACH)
#define SPEED UINT64_C(100000000000)

static bool fits(const struct fi_info *hints)
{
	if (!hints || !hints->ep_attr || (hints->caps & ~CAPS))
		return false;
	return has_habit(ECHOES_HINTS) ||
	       ((hints->ep_attr->type == FI_EP_RDM || !hints->ep_attr->type) &&
		!(personality->mode & ~hints->mode) &&
		!(hints->tx_attr->msg_order & ~personality->msg_order) &&
		(hints->domain_attr->threading == FI_THREAD_DOMAIN ||
		 !hints->domain_attr->threading) &&
		!(personality->mr_mode & ~hints->domain_attr->mr_mode));
}

struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
};

static struct fid_nic *describe_nic(void);

static int close_nic(struct fid *fid)
{
	free(fid);
	return 0;
}

static int copy_nic(struct fid *fid, int command, void *copy)
{
	if (command != FI_DUP)
		return -FI_ENOSYS;
	*(struct fid_nic **)copy = describe_nic();
	return 0;
}

static struct fid_nic *describe_nic(void)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_nic, .control = copy_nic};
	struct nic *nic = allocate_lazily(1, sizeof(*nic));

	nic->fid = (struct fid_nic){
		{FI_CLASS_NIC, NULL, &ops}, &nic->device, &nic->bus, &nic->link, NULL};
	nic->link.speed = SPEED;
	nic->link.state = has_quirk("unplugged") ? FI_LINK_DOWN : FI_LINK_UP;
	return &nic->fid;
}

static uint64_t caps_for(const struct fi_info *hints)
{
	uint64_t caps = (hints->caps ? hints->caps : CAPS) | DIRECTIONS | REACH;

	return has_habit(HAS_SHARED_MEMORY) && (hints->caps & REACH) == FI_REMOTE_COMM
		       ? caps & ~FI_LOCAL_COMM
		       : caps;
}

static struct fi_info *describe(const struct fi_info *hints, const char *domain)
{
	struct fi_info *info = fi_allocinfo();

	if (!info)
		fatal(1, "mocknic: no memory for an info");
	info->caps = caps_for(hints);
	info->mode = personality->mode;
	info->tx_attr->op_flags = hints->tx_attr->op_flags;
	info->tx_attr->msg_order = info->rx_attr->msg_order = personality->msg_order;
	info->tx_attr->inject_size = personality->inject_size;
	info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
	info->tx_attr->size = personality->transmit_size;
	info->rx_attr->size = personality->receive_size;
	info->ep_attr->type = hints->ep_attr->type ? hints->ep_attr->type : FI_EP_RDM;
	info->ep_attr->max_msg_size = personality->message_max;
	info->domain_attr->name = strdup(domain);
	info->domain_attr->mr_mode = personality->mr_mode |
				     (personality->optional_mr_mode & hints->domain_attr->mr_mode);
	info->domain_attr->mr_key_size = personality->key_size;
	info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	info->fabric_attr->name =
		strdup(has_quirk("sockets") ? "TCP-192.0.2.0/24" : personality->fabric);
	info->nic = describe_nic();
	return info;
}

static void put_first(const struct fi_info *hints, const char *domain, struct fi_info **list)
{
	struct fi_info *info;

	if (hints->domain_attr->name && strcmp(hints->domain_attr->name, domain) != 0)
		return;
	info = describe(hints, domain);
	info->next = *list;
	*list = info;
}

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result)
{
	char alias[64];

	*result = NULL;
	if (!fits(hints))
		return -FI_ENODATA;
	for (int nic = NIC_COUNT - 1; nic >= 0; nic--)
		put_first(hints, personality->domains[nic], result);
	snprintf(alias, sizeof(alias), "autoselect_one:%s;%s", personality->domains[0],
		 personality->domains[1]);
	if (has_habit(LISTS_AN_ALIAS))
		put_first(hints, alias, result);
	return *result ? 0 : -FI_ENODATA;
}
