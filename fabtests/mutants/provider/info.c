/* fi_getinfo: refuses hints that the provider cannot meet, and grants only what is asked. */
#include "fabtests/mutants/provider/mutant.h"

#define LAYERING_FLAG (1ULL << 59)
#define TRANSMIT_CAPS (FI_READ | FI_WRITE)
#define RECEIVE_CAPS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DIRECTIONS (TRANSMIT_CAPS | RECEIVE_CAPS)
#define ORDERS \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define DEFAULT_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE)
#define BASIC_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

enum {
	OBJECT_LIMIT = 1024,
	REGION_LIMIT = 65536
};

struct fi_tx_attr info_transmit_limits(void)
{
	bool small = variant(SMALL_LIMITS);

	return (struct fi_tx_attr){
		.mode = variant(CONTEXT_USED) ? FI_CONTEXT2 : 0,
		.msg_order = variant(NO_ORDER) ? 0 : ORDERS,
		.comp_order = variant(NO_ORDER) || variant(SMALL_ORDER) ? 0 : FI_ORDER_STRICT,
		.inject_size = small ? 8 : INJECT_BYTES,
		.size = small ? 4 : 512,
		.iov_limit = small ? 1 : VECTOR_LIMIT,
		.rma_iov_limit = small ? 1 : VECTOR_LIMIT,
	};
}

static size_t ordered_size(void)
{
	if (variant(NO_ORDER))
		return 0;
	return variant(SMALL_ORDER) ? SMALL_ORDER_BYTES : SIZE_MAX;
}

static int required_mr_mode(void)
{
	if (variant(VIRTUAL_ADDRESSES))
		return BASIC_MODES;
	if (variant(LOCAL_REGIONS))
		return FI_MR_LOCAL;
	return variant(ENDPOINT_REGIONS) ? FI_MR_ENDPOINT : 0;
}

static bool name_fits(const char *name)
{
	return !name || !strcmp(name, PROVIDER_NAME);
}

static bool grant_caps(struct fi_info *info, const struct fi_info *hints)
{
	uint64_t offered = FI_ATOMIC | DIRECTIONS | FI_FENCE | FI_LOCAL_COMM;
	uint64_t caps = hints ? hints->caps : 0;

	if (!variant(NO_REMOTE_COUNTERS))
		offered |= FI_RMA_EVENT;
	if (!caps)
		caps = offered;
	if (!(caps & DIRECTIONS))
		caps |= DIRECTIONS;
	if (hints && hints->tx_attr)
		caps |= hints->tx_attr->caps;
	if (hints && hints->rx_attr)
		caps |= hints->rx_attr->caps;
	info->caps = caps | FI_ATOMIC | FI_LOCAL_COMM;
	info->tx_attr->caps = info->caps & (FI_ATOMIC | TRANSMIT_CAPS | FI_FENCE);
	info->rx_attr->caps = info->caps & (FI_ATOMIC | RECEIVE_CAPS | FI_RMA_EVENT);
	return !(caps & ~offered);
}

static bool grant_transmit(struct fi_tx_attr *granted, const struct fi_tx_attr *asked)
{
	struct fi_tx_attr limits = info_transmit_limits();

	*granted = limits;
	granted->op_flags = asked->op_flags;
	granted->msg_order = asked->msg_order;
	granted->comp_order = asked->comp_order;
	return !(asked->op_flags & ~DEFAULT_FLAGS) && !(asked->msg_order & ~limits.msg_order) &&
	       !(asked->comp_order & ~limits.comp_order) && asked->size <= limits.size &&
	       asked->inject_size <= limits.inject_size && asked->iov_limit <= limits.iov_limit &&
	       asked->rma_iov_limit <= limits.rma_iov_limit;
}

static bool grant_receive(struct fi_info *info, const struct fi_rx_attr *asked)
{
	struct fi_tx_attr limits = info_transmit_limits();

	info->tx_attr->msg_order |= asked->msg_order;
	info->rx_attr->msg_order = info->tx_attr->msg_order;
	info->rx_attr->comp_order = asked->comp_order;
	info->rx_attr->op_flags = asked->op_flags;
	info->rx_attr->size = limits.size;
	info->rx_attr->iov_limit = limits.iov_limit;
	return !(asked->msg_order & ~limits.msg_order) &&
	       !(asked->comp_order & ~limits.comp_order) && !(asked->op_flags & ~FI_COMPLETION) &&
	       asked->size <= limits.size && asked->iov_limit <= limits.iov_limit;
}

static bool grant_endpoint(struct fi_ep_attr *granted, const struct fi_ep_attr *asked)
{
	size_t ordered = ordered_size();

	*granted = (struct fi_ep_attr){
		.type = FI_EP_RDM,
		.max_msg_size = REQUEST_BYTES,
		.max_order_raw_size = ordered,
		.max_order_war_size = ordered,
		.max_order_waw_size = ordered,
		.tx_ctx_cnt = 1,
		.rx_ctx_cnt = 1,
	};
	return (asked->type == FI_EP_UNSPEC || asked->type == FI_EP_RDM) && !asked->protocol &&
	       asked->max_msg_size <= REQUEST_BYTES && asked->max_order_raw_size <= ordered &&
	       asked->max_order_war_size <= ordered && asked->max_order_waw_size <= ordered &&
	       asked->tx_ctx_cnt <= 1 && asked->rx_ctx_cnt <= 1 && !asked->auth_key_size;
}

static bool grant_mr_mode(struct fi_domain_attr *granted, int asked)
{
	int required = required_mr_mode();

	if (asked == FI_MR_BASIC || asked == FI_MR_SCALABLE) {
		granted->mr_mode = asked;
		return !(required & ~(asked == FI_MR_BASIC ? BASIC_MODES : 0));
	}
	granted->mr_mode = required;
	return !(required & ~asked);
}

static bool grant_domain(struct fi_domain_attr *granted, const struct fi_domain_attr *asked)
{
	*granted = (struct fi_domain_attr){
		.threading = asked->threading ? asked->threading : FI_THREAD_SAFE,
		.control_progress =
			asked->control_progress ? asked->control_progress : FI_PROGRESS_AUTO,
		.data_progress = asked->data_progress ? asked->data_progress : FI_PROGRESS_MANUAL,
		.resource_mgmt = asked->resource_mgmt ? asked->resource_mgmt : FI_RM_ENABLED,
		.av_type = asked->av_type ? asked->av_type : FI_AV_TABLE,
		.mr_key_size = sizeof(uint64_t),
		.cq_cnt = OBJECT_LIMIT,
		.ep_cnt = OBJECT_LIMIT,
		.tx_ctx_cnt = OBJECT_LIMIT,
		.rx_ctx_cnt = OBJECT_LIMIT,
		.max_ep_tx_ctx = 1,
		.max_ep_rx_ctx = 1,
		.cntr_cnt = OBJECT_LIMIT,
		.mr_iov_limit = 1,
		.caps = FI_LOCAL_COMM,
		.mr_cnt = REGION_LIMIT,
	};
	if (variant(MANUAL_ONLY) && asked->data_progress == FI_PROGRESS_AUTO)
		return false;
	return grant_mr_mode(granted, asked->mr_mode) && name_fits(asked->name) &&
	       !(asked->caps & ~FI_LOCAL_COMM) && !asked->cq_data_size && !asked->auth_key_size &&
	       asked->mr_iov_limit <= 1 && asked->mr_key_size <= sizeof(uint64_t) &&
	       asked->max_ep_tx_ctx <= 1 && asked->max_ep_rx_ctx <= 1 && !asked->max_ep_stx_ctx &&
	       !asked->max_ep_srx_ctx && asked->mr_cnt <= REGION_LIMIT &&
	       MAX(asked->ep_cnt, MAX(asked->cq_cnt, asked->cntr_cnt)) <= OBJECT_LIMIT;
}

static bool grant(struct fi_info *info, const struct fi_info *hints)
{
	static const struct fi_tx_attr any_transmit;
	static const struct fi_rx_attr any_receive;
	static const struct fi_ep_attr any_endpoint;
	static const struct fi_domain_attr any_domain = {.mr_mode =
								 ~(FI_MR_BASIC | FI_MR_SCALABLE)};
	static const struct fi_info anything = {.mode = UINT64_MAX};
	const struct fi_info *asked = hints ? hints : &anything;

	info->mode = info_transmit_limits().mode;
	return !(info->mode & ~asked->mode) && asked->addr_format == FI_FORMAT_UNSPEC &&
	       (!asked->fabric_attr || name_fits(asked->fabric_attr->name)) &&
	       grant_transmit(info->tx_attr, asked->tx_attr ? asked->tx_attr : &any_transmit) &&
	       grant_receive(info, asked->rx_attr ? asked->rx_attr : &any_receive) &&
	       grant_endpoint(info->ep_attr, asked->ep_attr ? asked->ep_attr : &any_endpoint) &&
	       grant_domain(info->domain_attr,
			    asked->domain_attr ? asked->domain_attr : &any_domain) &&
	       grant_caps(info, hints);
}

/* Endpoints name themselves, so node and service are not used. */
int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info)
{
	struct fi_info *granted;

	if (flags & LAYERING_FLAG)
		return -FI_ENODATA;
	granted = fi_allocinfo();
	if (!granted)
		return -FI_ENOMEM;
	if (!grant(granted, hints)) {
		fi_freeinfo(granted);
		return -FI_ENODATA;
	}
	granted->domain_attr->name = strdup(PROVIDER_NAME);
	granted->fabric_attr->name = strdup(PROVIDER_NAME);
	if (!granted->domain_attr->name || !granted->fabric_attr->name) {
		fi_freeinfo(granted);
		return -FI_ENOMEM;
	}
	*info = granted;
	return 0;
}
