/* Describes the most that the provider offers, checks the hints, and narrows the offer to them. */
#include "prov/api/info/info.h"

#include <rdma/fi_errno.h>

#include "prov/api/auth_key.h"
#include "prov/api/caller.h"
#include "prov/api/hmem.h"
#include "prov/api/info/hints.h"
#include "prov/api/info/route.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/device/nic.h"

#define MESSAGE_KINDS (FI_MSG | FI_TAGGED)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define ONE_SIDED_KINDS (FI_RMA | FI_ATOMIC)
#define ONE_SIDED_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KINDS (MESSAGE_KINDS | ONE_SIDED_KINDS | FI_COLLECTIVE)
#define COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TRANSMIT_CAPS (FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_NAMED_RX_CTX)
#define RECEIVE_CAPS \
	(FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | \
	 FI_SOURCE | FI_RMA_EVENT)

/* Alternating bits mean that all 64 are usable, in any fields. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

bool rt_progress_is_automatic(const struct rt_settings *settings, enum fi_progress asked)
{
	if (settings->progress == RT_PROGRESS_UNSET)
		return asked == FI_PROGRESS_AUTO;
	if (settings->progress == RT_PROGRESS_AUTO && asked == FI_PROGRESS_MANUAL)
		rt_tell_user(
			"FI_RATCHET_PROGRESS=auto overrides the application's FI_PROGRESS_MANUAL: "
			"a thread now updates registered memory, and races with the plain "
			"loads and stores of an MPI library's own accumulates");
	return settings->progress == RT_PROGRESS_AUTO;
}

static int describe(struct fi_info *info, const struct rt_plan *plan,
		    const struct rt_candidate *nic)
{
	uint64_t comm_caps = FI_LOCAL_COMM | (plan->rail_count ? FI_REMOTE_COMM : 0);
	char name[RT_DOMAIN_NAME_SIZE];

	rt_route_name(nic, name);
	info->caps = KINDS | TRANSMIT_CAPS | RECEIVE_CAPS | FI_REMOTE_CQ_DATA | comm_caps;
	*info->tx_attr = (struct fi_tx_attr){
		.op_flags = RT_TRANSMIT_DEFAULTS,
		.msg_order = RT_ORDERS_ALWAYS | RT_ORDERS_ON_REQUEST,
		.inject_size = RT_INJECT_SIZE,
		.size = RT_DEPTH_MAX,
		.iov_limit = RT_IOV_LIMIT,
		.rma_iov_limit = RT_IOV_LIMIT,
	};
	*info->rx_attr = (struct fi_rx_attr){
		.op_flags = RT_RECEIVE_DEFAULTS,
		.msg_order = RT_ORDERS_ALWAYS | RT_ORDERS_ON_REQUEST,
		.size = RT_DEPTH_MAX,
		.iov_limit = RT_IOV_LIMIT,
	};
	*info->ep_attr = (struct fi_ep_attr){
		.type = FI_EP_RDM,
		.protocol_version = RT_WIRE_VERSION,
		.max_msg_size = RT_MESSAGE_MAX,
		.max_order_raw_size = RT_MESSAGE_MAX,
		.max_order_war_size = RT_MESSAGE_MAX,
		.max_order_waw_size = RT_MESSAGE_MAX,
		.tx_ctx_cnt = RT_CONTEXTS_MAX,
		.rx_ctx_cnt = RT_CONTEXTS_MAX,
	};
	*info->domain_attr = (struct fi_domain_attr){
		.name = strdup(name),
		.mr_key_size = sizeof(uint64_t),
		.cq_data_size = sizeof(uint64_t),
		.cq_cnt = RT_OBJECTS_ADVERTISED,
		.ep_cnt = RT_OBJECTS_ADVERTISED,
		.tx_ctx_cnt = RT_OBJECTS_ADVERTISED,
		.rx_ctx_cnt = RT_OBJECTS_ADVERTISED,
		.max_ep_tx_ctx = RT_CONTEXTS_MAX,
		.max_ep_rx_ctx = RT_CONTEXTS_MAX,
		.max_ep_stx_ctx = RT_OBJECTS_ADVERTISED,
		.max_ep_srx_ctx = RT_OBJECTS_ADVERTISED,
		.cntr_cnt = RT_OBJECTS_ADVERTISED,
		.mr_iov_limit = 1,
		.caps = comm_caps,
		.mr_cnt = RT_REGIONS_ADVERTISED,
	};
	info->fabric_attr->name = strdup(RT_FABRIC_NAME);
	if (nic && nic->info->nic && fi_control(&nic->info->nic->fid, FI_DUP, &info->nic))
		return -FI_ENOMEM;
	return info->domain_attr->name && info->fabric_attr->name ? 0 : -FI_ENOMEM;
}

static void describe_counters(struct fi_info *info)
{
	struct rt_domain_attr_tail tail = {.max_cntr_value = UINT64_MAX,
					   .max_err_cntr_value = UINT64_MAX};

	rt_library_set_domain_tail(info->domain_attr, tail);
}

/* Primary capabilities are granted only on request, and directions default to all of them. */
static uint64_t granted_caps(uint64_t asked, uint64_t offered)
{
	uint64_t caps = asked | (offered & COMM_CAPS) | FI_FENCE;

	/* MPICH asks for all that it is shown, and would then give each window a context. */
	if (!asked)
		return offered & ~(FI_REMOTE_CQ_DATA | FI_NAMED_RX_CTX);
	if (!(caps & KINDS))
		caps |= MESSAGE_KINDS | ONE_SIDED_KINDS;
	if ((caps & (MESSAGE_KINDS | FI_COLLECTIVE)) && !(caps & MESSAGE_DIRECTIONS))
		caps |= MESSAGE_DIRECTIONS;
	if ((caps & ONE_SIDED_KINDS) && !(caps & ONE_SIDED_DIRECTIONS))
		caps |= ONE_SIDED_DIRECTIONS;
	if ((caps & FI_MSG) && (caps & FI_RECV))
		caps |= offered & FI_MULTI_RECV;
	return caps;
}

/* No mode bit is needed. The two older modes are wholes, and are kept if asked for. */
static int granted_mr_mode(uint32_t version, int asked)
{
	if (asked == RT_MR_BASIC || asked == RT_MR_SCALABLE)
		return asked;
	return rt_api_has_mr_mode_bits(version) ? 0 : RT_MR_SCALABLE;
}

#define HINT(attr, field) (hints && hints->attr ? hints->attr->field : 0)
#define HINT_OR(attr, field, otherwise) (HINT(attr, field) ? hints->attr->field : (otherwise))

static uint64_t asked_caps(const struct fi_info *hints)
{
	return (hints ? hints->caps : 0) | HINT(tx_attr, caps) | HINT(rx_attr, caps);
}

/*
 * MPICH asks for what it is shown with no hints, and nothing else. It then asks for FI_HMEM whether
 * it wants that or not, and tells which by the mode bit.
 */
static bool declines_hmem(const struct fi_info *hints)
{
	return rt_caller_of(hints) == RT_CALLER_MPICH && (hints->caps & FI_HMEM) &&
	       !(hints->domain_attr->mr_mode & FI_MR_HMEM);
}

static bool offers_hmem(uint32_t version, const struct fi_info *hints)
{
	if (!hints)
		return rt_api_has_mr_iface(version) && rt_hmem_is_possible();
	if (!(asked_caps(hints) & FI_HMEM))
		return false;
	/* Setting a GPU up can wait for its running kernels, so it is left to registration. */
	if (hints->domain_attr && !(hints->domain_attr->mr_mode & FI_MR_HMEM)) {
		rt_info("FI_HMEM needs FI_MR_HMEM in mr_mode\n");
		return false;
	}
	return rt_hmem_is_possible();
}

static void narrow_endpoint(struct fi_info *info, const struct fi_info *hints)
{
	uint64_t orders = RT_ORDERS_ALWAYS | HINT(tx_attr, msg_order) | HINT(rx_attr, msg_order);
	uint64_t caps = granted_caps(asked_caps(hints), info->caps);

	/* One side's directions do not narrow those of the whole. */
	info->caps = hints && (hints->caps & KINDS) ? caps | granted_caps(hints->caps, info->caps)
						    : caps;
	info->tx_attr->caps = info->caps & (KINDS | TRANSMIT_CAPS | FI_HMEM);
	info->tx_attr->op_flags = HINT(tx_attr, op_flags);
	info->tx_attr->msg_order = orders;
	info->tx_attr->size = HINT_OR(tx_attr, size, RT_DEFAULT_DEPTH);
	info->rx_attr->caps = info->caps & (KINDS | RECEIVE_CAPS | FI_HMEM);
	info->rx_attr->op_flags = HINT(rx_attr, op_flags);
	info->rx_attr->msg_order = orders;
	info->rx_attr->size = HINT_OR(rx_attr, size, RT_DEFAULT_DEPTH);
	info->ep_attr->mem_tag_format = HINT_OR(ep_attr, mem_tag_format, ANY_TAG_FORMAT);
}

/* Open MPI takes any offer of several contexts, although it would poll only some of them. */
static void narrow_contexts(struct fi_info *info, const struct fi_info *hints)
{
	size_t transmit = HINT_OR(ep_attr, tx_ctx_cnt, 1),
	       receive = HINT_OR(ep_attr, rx_ctx_cnt, 1);
	bool is_wanted = !asked_caps(hints) || (asked_caps(hints) & FI_NAMED_RX_CTX) ||
			 rt_is_several(transmit) || rt_is_several(receive) ||
			 HINT(domain_attr, max_ep_tx_ctx) > 1 ||
			 HINT(domain_attr, max_ep_rx_ctx) > 1;

	info->ep_attr->tx_ctx_cnt = transmit;
	info->ep_attr->rx_ctx_cnt = receive;
	if (!is_wanted)
		info->domain_attr->max_ep_tx_ctx = info->domain_attr->max_ep_rx_ctx = 1;
}

/* A library that would race with the thread gets manual progress, whatever it asks for. */
static enum fi_progress safe_progress(const struct fi_info *hints)
{
	enum fi_progress asked = HINT(domain_attr, data_progress);

	if (asked != FI_PROGRESS_AUTO || !rt_caller_races_with_thread(rt_caller_of(hints)))
		return asked;
	rt_info("progress is manual, since this MPI library's own stores would race with a thread\n");
	return FI_PROGRESS_MANUAL;
}

static void narrow_domain(struct fi_info *info, uint32_t version, const struct fi_info *hints,
			  const struct rt_settings *settings)
{
	/*
	 * Intel MPI first surveys the providers, as API version 0. If it is to ask for automatic
	 * progress, it passes over those that do not show it there.
	 */
	bool is_survey = !version && !asked_caps(hints);
	enum fi_progress progress = is_survey ? FI_PROGRESS_AUTO : safe_progress(hints);
	struct fi_domain_attr *attr = info->domain_attr;

	info->fabric_attr->fabric = HINT(fabric_attr, fabric);
	attr->domain = HINT(domain_attr, domain);
	attr->threading = HINT_OR(domain_attr, threading, FI_THREAD_SAFE);
	attr->control_progress = HINT_OR(domain_attr, control_progress, FI_PROGRESS_AUTO);
	attr->data_progress = rt_progress_is_automatic(settings, progress) ? FI_PROGRESS_AUTO
									   : FI_PROGRESS_MANUAL;
	attr->resource_mgmt = HINT_OR(domain_attr, resource_mgmt, FI_RM_ENABLED);
	attr->max_err_data = HINT(domain_attr, max_err_data);
	attr->av_type = HINT(domain_attr, av_type);
	attr->mr_mode = granted_mr_mode(version, HINT(domain_attr, mr_mode));
	if (info->caps & FI_HMEM)
		attr->mr_mode |= FI_MR_HMEM | rt_caller_hmem_mr_mode(rt_caller_of(hints));
}

static int set_address(void **to, size_t *to_size, const void *address, size_t size)
{
	if (!address)
		return 0;
	if (size != sizeof(struct rt_address))
		return -FI_ENODATA;
	*to = malloc(size);
	if (!*to)
		return -FI_ENOMEM;
	memcpy(*to, address, size);
	*to_size = size;
	return rt_address_valid(*to) ? 0 : -FI_ENODATA;
}

static int add_addresses(struct fi_info *info, const char *node, const char *service,
			 uint64_t flags, const struct fi_info *hints)
{
	struct fi_info given = hints ? *hints : (struct fi_info){0};
	struct rt_address named, any = {.version = RT_ADDRESS_VERSION};
	int ret;

	/* fi_getinfo(3) promises a source. This one leaves every choice to the endpoint. */
	if (!given.src_addr) {
		given.src_addr = &any;
		given.src_addrlen = sizeof(any);
	}
	if (node || service) {
		if (rt_address_resolve(node, service, flags, &named))
			return -FI_ENODATA;
		*(flags & FI_SOURCE ? &given.src_addr : &given.dest_addr) = &named;
		*(flags & FI_SOURCE ? &given.src_addrlen : &given.dest_addrlen) = sizeof(named);
	}
	ret = set_address(&info->src_addr, &info->src_addrlen, given.src_addr, given.src_addrlen);
	return ret ? ret
		   : set_address(&info->dest_addr, &info->dest_addrlen, given.dest_addr,
				 given.dest_addrlen);
}

struct request {
	uint32_t version;
	const char *node;
	const char *service;
	uint64_t flags;
	const struct fi_info *hints;
	struct rt_settings settings;
	bool has_hmem;
	struct rt_plan *plan;
};

static int make_entry(const struct request *request, const struct rt_candidate *nic,
		      struct fi_info **result)
{
	const struct fi_info *hints = request->hints;
	struct fi_info *info = fi_allocinfo();
	int ret = info ? describe(info, request->plan, nic) : -FI_ENOMEM;

	if (!ret && request->has_hmem)
		info->caps |= FI_HMEM;
	if (!ret && HINT(ep_attr, rx_ctx_cnt) == FI_SHARED_CONTEXT) {
		info->caps &= ~FI_MULTI_RECV;
		info->rx_attr->op_flags &= ~FI_MULTI_RECV;
	}
	if (!ret &&
	    (rt_is_several(HINT(ep_attr, tx_ctx_cnt)) || rt_is_several(HINT(ep_attr, rx_ctx_cnt))))
		info->caps &= ~FI_COLLECTIVE;
	if (!ret && hints && !rt_hints_met(request->version, hints, info))
		ret = -FI_ENODATA;
	if (!ret)
		ret = add_addresses(info, request->node, request->service, request->flags, hints);
	if (!ret && hints)
		ret = rt_auth_key_copy_hints(hints, info);
	if (ret) {
		fi_freeinfo(info);
		return ret;
	}
	info->mode = rt_caller_mode(hints);
	describe_counters(info);
	narrow_endpoint(info, hints);
	narrow_contexts(info, hints);
	narrow_domain(info, request->version, hints, &request->settings);
	if (nic && !(info->domain_attr->mr_mode & (RT_MR_BASIC | RT_MR_SCALABLE)))
		info->domain_attr->mr_mode |=
			(hints ? HINT(domain_attr, mr_mode) : ~0) & FI_MR_ALLOCATED;
	*result = info;
	return 0;
}

/*
 * MPI libraries spread their ranks over the entries that they get, and open several. So only a
 * caller that wants nothing in particular, as fi_info does, is shown more than the default. Each
 * further entry costs a NIC's self-test, which every rank would pay as MPICH surveys the providers
 * with no hints, or Intel MPI as API version 0.
 */
static bool is_browsing(const struct request *request)
{
	const struct fi_info *hints = request->hints;

	return request->settings.route == RT_ROUTE_AUTO && !asked_caps(hints) &&
	       !HINT(domain_attr, name) && !HINT(domain_attr, data_progress) &&
	       ((hints && request->version) || rt_caller_is_fi_info());
}

static int list_domains(const struct request *request, const struct rt_candidate *first,
			struct fi_info **result)
{
	const struct rt_plan *plan = request->plan;
	int ret = make_entry(request, first, result);
	struct fi_info *last = *result;

	for (size_t i = 0; !ret && is_browsing(request) && i < plan->count; i++)
		if (rt_nic_test(&plan->candidates[i])->datatypes &&
		    !make_entry(request, &plan->candidates[i], &last->next))
			last = last->next;
	return ret;
}

static int choose_route(const struct request *request, struct rt_route *route)
{
	const struct fi_info *hints = request->hints;
	bool is_forced = request->settings.route == RT_ROUTE_NIC && !HINT(domain_attr, name);
	int ret = rt_route_choose(request->plan, &request->settings, hints, route);

	if (ret && is_forced)
		rt_tell_user(
			"FI_RATCHET_ROUTE=nic, but %s; use cpu or auto, and see fi_ratchet_info",
			route->reason);
	else if (is_forced && safe_progress(hints) == FI_PROGRESS_MANUAL)
		rt_tell_user("FI_RATCHET_ROUTE=nic overrides the application's FI_PROGRESS_MANUAL: "
			     "a NIC now updates registered memory, and races with the plain "
			     "loads and stores of an MPI library's own accumulates");
	else
		rt_info("%s: %s\n",
			ret	     ? "no domain"
			: route->nic ? "the NIC route"
				     : "the CPU route",
			route->reason);
	return ret;
}

static int answer(struct request *request, struct fi_info **result)
{
	const struct fi_info *hints = request->hints;
	struct rt_route route;
	int ret = rt_settings_read(&request->settings);

	if (ret)
		return ret;
	request->has_hmem = offers_hmem(request->version, hints);
	ret = rt_route_plan(&request->settings, HINT(domain_attr, name), request->has_hmem, NULL,
			    &request->plan);
	if (ret)
		return ret;

	*result = NULL;
	ret = choose_route(request, &route);
	if (!ret)
		ret = list_domains(request, route.nic, result);
	rt_plan_free(request->plan);
	return ret;
}

/* Hints that give an open domain ask for that one, and MPICH's may ask for more than it wants. */
static int answer_amended(struct request request, const char *domain_name, struct fi_info **result)
{
	const struct fi_domain_attr *attr = request.hints->domain_attr;
	struct fi_info *amended;
	int ret = -FI_ENOMEM;

	if (attr->domain && !domain_name)
		return -FI_ENODATA;
	amended = fi_dupinfo(request.hints);
	if (!amended)
		return ret;
	if (declines_hmem(amended))
		amended->caps &= ~FI_HMEM;
	if (attr->domain && !attr->name)
		amended->domain_attr->name = strdup(domain_name);
	request.hints = amended;
	if (!attr->domain || amended->domain_attr->name)
		ret = answer(&request, result);
	fi_freeinfo(amended);
	return ret;
}

int rt_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, const char *domain_name, struct fi_info **result)
{
	struct request request = {.version = version,
				  .node = node,
				  .service = service,
				  .flags = flags,
				  .hints = hints};

	/* Otherwise ofi_rxm and ofi_rxd would offer themselves on top. */
	if (flags & RT_GETINFO_FOR_LAYERING)
		return -FI_ENODATA;
	if (!rt_hints_select(hints)) {
		rt_info("not selected; set FI_PROVIDER=ratchet\n");
		return -FI_ENODATA;
	}
	return HINT(domain_attr, domain) || declines_hmem(hints)
		       ? answer_amended(request, domain_name, result)
		       : answer(&request, result);
}
