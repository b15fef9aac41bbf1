/* Endpoints: their life, name and options. */
#include "prov/api/object/endpoint.h"

#include "prov/api/auth_key.h"
#include "prov/api/call/handle.h"
#include "prov/api/call/tables.h"
#include "prov/api/caller.h"
#include "prov/api/info/route.h"
#include "prov/api/object/bind.h"
#include "prov/api/object/open.h"
#include "prov/api/pairs.h"
#include "prov/api/unsupported.h"
#include "prov/base/compat.h"
#include "prov/base/log.h"
#include "prov/engine/engine.h"
#include "prov/engine/shared_receives.h"
#include "prov/engine/submit.h"

void rt_endpoint_free(struct rt_endpoint *endpoint)
{
	rt_endpoint_withdraw(endpoint);
	rt_engine_close(&endpoint->engine);
	rt_handles_discard(endpoint);
	rt_endpoint_unbind(endpoint);
	rt_plan_free(endpoint->own_plan);
	free(endpoint);
}

static int endpoint_close(struct fid *fid)
{
	if (atomic_load(&rt_object(endpoint, fid)->users))
		return -FI_EBUSY;
	rt_endpoint_free(rt_object(endpoint, fid));
	return 0;
}

static int enable(struct rt_endpoint *endpoint)
{
	struct rt_waitset *waitsets[RT_WAITSETS_MAX];
	int ret = 0;

	if (endpoint->engine.started)
		return 0;
	if (!endpoint->av)
		return -FI_ENOAV;
	/* Without a thread to do the work, there must be something to poll. */
	if (!rt_reports_waitsets(&endpoint->engine.reports, waitsets) &&
	    endpoint->domain->background != RT_APPLY_ALL)
		return -FI_ENOCQ;
	if (endpoint->srx)
		ret = rt_shared_receives_join(&endpoint->srx->receives, &endpoint->engine,
					      endpoint->receive.forced_flags);
	return ret ? ret : rt_engine_start(&endpoint->engine);
}

static int access_default_flags(struct rt_endpoint *endpoint, int command, uint64_t *flags)
{
	uint64_t direction = *flags & (FI_TRANSMIT | FI_RECV);
	bool transmit = direction == FI_TRANSMIT;
	struct rt_side *side = transmit ? &endpoint->transmit : &endpoint->receive;

	if (!transmit && direction != FI_RECV)
		return -FI_EINVAL;
	if (command == FI_GETOPSFLAG) {
		*flags = side->default_flags;
		return 0;
	}
	if (*flags & ~(direction | (transmit ? RT_TRANSMIT_DEFAULTS : RT_RECEIVE_DEFAULTS)))
		return -FI_EBADFLAGS;
	side->default_flags = *flags & ~direction;
	return 0;
}

int rt_endpoint_control(struct fid *fid, int command, void *argument)
{
	if (command == FI_ENABLE)
		return enable(rt_object(endpoint, fid));
	if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		return access_default_flags(rt_object(endpoint, fid), command, argument);
	return -FI_ENOSYS;
}

static ssize_t endpoint_cancel(fid_t fid, void *context)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, fid);

	if (endpoint->srx)
		rt_shared_receives_cancel(&endpoint->srx->receives, context);
	else
		rt_submit_cancel(&endpoint->engine, context);
	return 0;
}

/* Returns 0 if the option is not a size limit. */
static size_t limit_of(int option)
{
	if (option >= RT_OPT_MAX_MSG_SIZE && option <= RT_OPT_MAX_ATOMIC_SIZE)
		return RT_MESSAGE_MAX;
	if (option >= RT_OPT_INJECT_MSG_SIZE && option <= RT_OPT_INJECT_ATOMIC_SIZE)
		return RT_INJECT_SIZE;
	return 0;
}

static bool is_known(int level, int option)
{
	return level == FI_OPT_ENDPOINT && (option == FI_OPT_MIN_MULTI_RECV || limit_of(option));
}

static int endpoint_getopt(fid_t fid, int level, int option, void *value, size_t *size)
{
	struct rt_engine *engine = &rt_object(endpoint, fid)->engine;
	size_t room = *size;

	if (!is_known(level, option))
		return -FI_ENOPROTOOPT;
	*size = sizeof(size_t);
	if (room < sizeof(size_t))
		return -FI_ETOOSMALL;
	rt_lock(&engine->lock);
	*(size_t *)value = limit_of(option) ? limit_of(option) : engine->rx.min_multi_receive;
	rt_unlock(&engine->lock);
	return 0;
}

static int permit_cuda(const bool *permitted, size_t size)
{
	if (size != sizeof(*permitted))
		return -FI_EINVAL;
	return *permitted ? 0 : -FI_EOPNOTSUPP;
}

/* Device memory always passes through the host. */
static int choose_peer_to_peer(const int *mode, size_t size)
{
	if (size != sizeof(*mode) || *mode < FI_HMEM_P2P_ENABLED || *mode > FI_HMEM_P2P_DISABLED)
		return -FI_EINVAL;
	return *mode == FI_HMEM_P2P_REQUIRED ? -FI_EOPNOTSUPP : 0;
}

static int endpoint_setopt(fid_t fid, int level, int option, const void *value, size_t size)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, fid);
	struct rt_engine *engine = &endpoint->engine;

	if (level == FI_OPT_ENDPOINT && endpoint->has_hmem && option == RT_OPT_CUDA_API_PERMITTED)
		return permit_cuda(value, size);
	if (level == FI_OPT_ENDPOINT && endpoint->has_hmem && option == FI_OPT_FI_HMEM_P2P)
		return choose_peer_to_peer(value, size);
	if (!is_known(level, option))
		return -FI_ENOPROTOOPT;
	if (size != sizeof(size_t))
		return -FI_EINVAL;
	/* A lower limit is a promise from the application, and nothing here gains from it. */
	if (limit_of(option))
		return *(const size_t *)value <= limit_of(option) ? 0 : -FI_EINVAL;
	rt_lock(&engine->lock);
	engine->rx.min_multi_receive = *(const size_t *)value;
	rt_unlock(&engine->lock);
	return 0;
}

static int endpoint_getname(fid_t fid, void *buffer, size_t *size)
{
	const struct rt_endpoint *endpoint = rt_object(endpoint, fid);
	const struct rt_address *address =
		&(endpoint->scalable ? endpoint->scalable : endpoint)->engine.address;
	size_t room = *size;

	if (fid->fclass == FI_CLASS_SRX_CTX)
		return -FI_ENOSYS;
	*size = sizeof(*address);
	if (room)
		memcpy(buffer, address, rt_min(room, sizeof(*address)));
	return room < sizeof(*address) ? -FI_ETOOSMALL : 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = endpoint_close,
	.bind = rt_endpoint_bind,
	.control = rt_endpoint_control,
	.ops_open = rt_ops_open,
};

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = endpoint_cancel,
	.getopt = endpoint_getopt,
	.setopt = endpoint_setopt,
	.tx_ctx = rt_tx_context_open,
	.rx_ctx = rt_rx_context_open,
	.rx_size_left = rt_no_size_left,
	.tx_size_left = rt_no_size_left,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = rt_no_setname,
	.getname = endpoint_getname,
	.getpeer = rt_no_getpeer,
	.connect = rt_no_connect,
	.listen = rt_no_listen,
	.accept = rt_no_accept,
	.reject = rt_no_reject,
	.shutdown = rt_no_shutdown,
	.join = rt_join,
};

static const char *objection_to(const struct rt_domain *domain, const struct fi_info *info)
{
	if (!info || !info->tx_attr || !info->rx_attr || !info->ep_attr)
		return "attributes are missing";
	if (info->ep_attr->type != FI_EP_RDM)
		return "the type is not FI_EP_RDM";
	if ((info->caps & FI_HMEM) && !domain->has_hmem)
		return "it has FI_HMEM, and its domain was opened without";
	if (info->tx_attr->size > RT_DEPTH_MAX || info->tx_attr->inject_size > RT_INJECT_SIZE)
		return "the transmit size or the inject size is past its limit";
	if ((info->tx_attr->op_flags & ~RT_TRANSMIT_DEFAULTS) ||
	    (info->rx_attr->op_flags & ~RT_RECEIVE_DEFAULTS))
		return "op_flags has an unsupported flag";
	if (info->src_addr &&
	    (info->src_addrlen != sizeof(struct rt_address) || !rt_address_valid(info->src_addr)))
		return "the source is not a Ratchet address";
	return NULL;
}

int rt_endpoint_check(const struct rt_domain *domain, const struct fi_info *info)
{
	const char *objection = objection_to(domain, info);

	if (objection)
		rt_warn("cannot open an endpoint: %s\n", objection);
	return objection ? -FI_EINVAL : 0;
}

/* A context listens at any port of its endpoint's host. Nobody connects to one that only sends. */
static void set_context_options(struct rt_engine_options *options, struct rt_part part)
{
	options->owner = part.owner->identity;
	options->context = (uint8_t)part.index;
	options->source.version = RT_ADDRESS_VERSION;
	options->source.port = 0;
	options->source.identity =
		part.receives ? rt_address_context_identity(options->owner, part.index) : 0;
	options->source.secret = part.owner->secret;
}

static int open_engine(struct rt_endpoint *endpoint, const struct fi_info *info,
		       struct rt_part part)
{
	struct rt_domain *domain = endpoint->domain;
	struct rt_engine_options options = {
		.plan = domain->plan,
		.nic = domain->nic,
		.regions = &domain->regions,
		.transmit_depth = info->tx_attr->size ? info->tx_attr->size : RT_DEFAULT_DEPTH,
		.background = domain->background,
		.timeout = domain->settings.timeout,
		.auth_key = domain->auth_key,
		.one_lane = info->tx_attr->msg_order & RT_ORDERS_ON_REQUEST,
		.report_sources = (info->caps | info->rx_attr->caps) & FI_SOURCE,
		.print_stats = domain->settings.stats,
		.single_copy = domain->settings.single_copy,
		.trace_folder =
			*domain->settings.trace_folder ? domain->settings.trace_folder : NULL,
	};

	if (rt_auth_key_read(info->ep_attr->auth_key, info->ep_attr->auth_key_size,
			     &options.auth_key))
		return -FI_EINVAL;
	if (info->src_addr)
		memcpy(&options.source, info->src_addr, sizeof(options.source));
	if (part.owner)
		set_context_options(&options, part);
	if (options.source.contact != RT_CONTACT_NONE) {
		struct rt_route route;
		int ret = rt_route_plan(&domain->settings, domain->name, domain->has_hmem,
					&options.source, &endpoint->own_plan);

		if (ret || rt_route_find(endpoint->own_plan, domain->name, &route))
			return ret ? ret : -FI_ENODEV;
		options.plan = endpoint->own_plan;
		options.nic = route.nic;
	}
	if (part.contexts) {
		options.contexts = part.contexts;
		options.context_count = info->ep_attr->rx_ctx_cnt;
		options.nic = NULL;
		options.print_stats = false;
		options.trace_folder = NULL;
	}
	return rt_engine_open(&endpoint->engine, &options);
}

void rt_endpoint_init(struct rt_endpoint *endpoint, struct rt_domain *domain,
		      const struct fi_info *info, struct fid fid)
{
	endpoint->fid = (struct fid_ep){
		.fid = fid,
		.ops = &endpoint_ops,
		.cm = &cm_ops,
		.msg = &rt_msg_ops,
		.rma = &rt_rma_ops,
		.tagged = &rt_tagged_ops,
		.atomic = &rt_atomic_ops,
		.collective = &rt_collective_ops,
	};
	endpoint->domain = domain;
	endpoint->transmit.default_flags = info->tx_attr->op_flags;
	if (info->mode == RT_BTL_MODE)
		endpoint->transmit.default_flags &= ~FI_DELIVERY_COMPLETE;
	endpoint->receive.default_flags = info->rx_attr->op_flags;
	endpoint->directed_receives = (info->caps | info->rx_attr->caps) & FI_DIRECTED_RECV;
	endpoint->has_hmem = info->caps & FI_HMEM;
	endpoint->pairs = rt_pairs_choose(domain, endpoint->has_hmem);
	rt_pairs_list_words(endpoint);
	rt_list_init(&endpoint->handles);
	rt_engine_init(&endpoint->engine);
	rt_use(&domain->users);
}

int rt_endpoint_new(struct rt_domain *domain, const struct fi_info *info, struct rt_part part,
		    struct rt_endpoint **result)
{
	struct rt_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int ret;

	if (!endpoint)
		return -FI_ENOMEM;
	rt_endpoint_init(endpoint, domain, info, (struct fid){FI_CLASS_EP, NULL, &fid_ops});
	ret = open_engine(endpoint, info, part);
	if (ret) {
		rt_endpoint_unbind(endpoint);
		rt_plan_free(endpoint->own_plan);
		free(endpoint);
		return ret;
	}
	*result = endpoint;
	return 0;
}

int rt_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
		     void *context)
{
	int ret = rt_endpoint_check(rt_object(domain, domain), info);
	struct rt_endpoint *endpoint;

	if (ret)
		return ret;
	if (rt_is_several(info->ep_attr->tx_ctx_cnt) || rt_is_several(info->ep_attr->rx_ctx_cnt)) {
		rt_warn("several contexts need fi_scalable_ep\n");
		return -FI_EINVAL;
	}
	ret = rt_endpoint_new(rt_object(domain, domain), info, (struct rt_part){0}, &endpoint);
	if (ret)
		return ret;
	endpoint->fid.fid.context = context;
	*result = &endpoint->fid;
	return 0;
}
