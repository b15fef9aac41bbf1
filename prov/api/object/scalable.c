/* Scalable endpoints. Each context is an endpoint of its own, so that threads share no lock. */
#include "prov/api/object/bind.h"

#include "prov/api/object/endpoint.h"
#include "prov/api/object/open.h"
#include "prov/base/log.h"
#include "prov/engine/engine.h"

struct scalable {
	/* It holds the address, the address vector and the options, for the contexts to inherit. */
	struct rt_endpoint base;
	struct fi_info *info;
	/* Guards the three arrays. Taken before any other. */
	struct rt_lock lock;
	struct rt_endpoint *transmitters[RT_CONTEXTS_MAX];
	/*
	 * Peers may connect at any time, so these all open at the start, and are NULL once closed.
	 */
	struct rt_endpoint *receivers[RT_CONTEXTS_MAX];
	bool is_handed_out[RT_CONTEXTS_MAX];
	struct rt_address addresses[RT_CONTEXTS_MAX];
	/* Listens at the endpoint's address if there are several, since any of them may close. */
	struct rt_endpoint *redirector;
	struct rt_process_hook hook;
};

static void forget(struct scalable *scalable, const struct rt_endpoint *context)
{
	for (size_t i = 0; i < RT_CONTEXTS_MAX; i++) {
		if (scalable->transmitters[i] == context)
			scalable->transmitters[i] = NULL;
		if (scalable->receivers[i] == context)
			scalable->receivers[i] = NULL;
	}
}

static int context_close(struct fid *fid)
{
	struct rt_endpoint *context = rt_object(endpoint, fid);
	struct scalable *scalable = (struct scalable *)context->scalable;

	rt_lock(&scalable->lock);
	forget(scalable, context);
	rt_unlock(&scalable->lock);
	rt_endpoint_free(context);
	rt_unuse(&scalable->base.users);
	return 0;
}

static int context_control(struct fid *fid, int command, void *argument)
{
	struct rt_endpoint *context = rt_object(endpoint, fid);
	struct rt_av *av = context->scalable->av;

	if (command == FI_ENABLE && av && !context->av)
		rt_endpoint_bind(fid, &av->fid.fid, 0);
	return rt_endpoint_control(fid, command, argument);
}

static struct fi_ops context_fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = context_close,
	.bind = rt_endpoint_bind,
	.control = context_control,
	.ops_open = rt_ops_open,
};

static struct fid_ep *hand_out(struct scalable *scalable, struct rt_endpoint *context, size_t class,
			       void *user_context)
{
	context->fid.fid = (struct fid){class, user_context, &context_fid_ops};
	context->scalable = &scalable->base;
	context->engine.rx.min_multi_receive = scalable->base.engine.rx.min_multi_receive;
	rt_use(&scalable->base.users);
	return &context->fid;
}

static int open_transmitter(struct scalable *scalable, size_t index, struct fi_tx_attr *given)
{
	struct rt_part part = {.owner = &scalable->base.engine.address};
	struct fi_tx_attr attr = *scalable->info->tx_attr;
	struct fi_info info = *scalable->info;
	int ret;

	if (given) {
		attr.op_flags = given->op_flags;
		attr.msg_order |= given->msg_order;
		attr.size = given->size ? given->size : attr.size;
		attr.inject_size = rt_max(attr.inject_size, given->inject_size);
	}
	info.tx_attr = &attr;
	ret = rt_endpoint_check(scalable->base.domain, &info);
	if (!ret)
		ret = rt_endpoint_new(scalable->base.domain, &info, part,
				      &scalable->transmitters[index]);
	if (!ret && given)
		*given = attr;
	return ret;
}

int rt_tx_context_open(struct fid_ep *ep, int index, struct fi_tx_attr *attr,
		       struct fid_ep **result, void *context)
{
	struct scalable *scalable = (struct scalable *)ep;
	int ret;

	if (ep->fid.fclass != FI_CLASS_SEP || (size_t)index >= scalable->info->ep_attr->tx_ctx_cnt)
		return -FI_EINVAL;
	rt_lock(&scalable->lock);
	ret = scalable->transmitters[index] ? -FI_EBUSY
					    : open_transmitter(scalable, (size_t)index, attr);
	if (!ret)
		*result =
			hand_out(scalable, scalable->transmitters[index], FI_CLASS_TX_CTX, context);
	rt_unlock(&scalable->lock);
	return ret;
}

static void adjust_receiver(struct rt_endpoint *receiver, const struct fi_info *info,
			    struct fi_rx_attr *given)
{
	struct fi_rx_attr attr = *info->rx_attr;

	attr.op_flags = given->op_flags;
	attr.caps |= given->caps & (FI_DIRECTED_RECV | FI_SOURCE);
	receiver->receive.default_flags = attr.op_flags;
	receiver->directed_receives |= (attr.caps & FI_DIRECTED_RECV) != 0;
	receiver->engine.options.report_sources |= (attr.caps & FI_SOURCE) != 0;
	*given = attr;
}

int rt_rx_context_open(struct fid_ep *ep, int index, struct fi_rx_attr *attr,
		       struct fid_ep **result, void *context)
{
	struct scalable *scalable = (struct scalable *)ep;
	struct rt_endpoint *receiver;
	int ret = 0;

	if (ep->fid.fclass != FI_CLASS_SEP || (size_t)index >= scalable->info->ep_attr->rx_ctx_cnt)
		return -FI_EINVAL;
	if (attr && (attr->op_flags & ~RT_RECEIVE_DEFAULTS))
		return -FI_EBADFLAGS;
	rt_lock(&scalable->lock);
	receiver = scalable->receivers[index];
	if (scalable->is_handed_out[index]) {
		ret = receiver ? -FI_EBUSY : -FI_EOPBADSTATE;
	} else {
		if (attr)
			adjust_receiver(receiver, scalable->info, attr);
		scalable->is_handed_out[index] = true;
		*result = hand_out(scalable, receiver, FI_CLASS_RX_CTX, context);
	}
	rt_unlock(&scalable->lock);
	return ret;
}

static void reset_lock(struct rt_process_hook *hook)
{
	rt_lock_reset(&rt_container(hook, struct scalable, hook)->lock);
}

static int scalable_close(struct fid *fid)
{
	struct scalable *scalable = (struct scalable *)fid;

	if (atomic_load(&scalable->base.users))
		return -FI_EBUSY;
	rt_process_remove(&scalable->hook);
	if (scalable->redirector)
		rt_endpoint_free(scalable->redirector);
	for (size_t i = 0; i < RT_CONTEXTS_MAX; i++)
		if (scalable->receivers[i])
			rt_endpoint_free(scalable->receivers[i]);
	rt_endpoint_unbind(&scalable->base);
	fi_freeinfo(scalable->info);
	free(scalable);
	return 0;
}

static int scalable_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	return other && (other->fclass == FI_CLASS_AV || other->fclass == FI_CLASS_EQ)
		       ? rt_endpoint_bind(fid, other, flags)
		       : -FI_EINVAL;
}

/* Each context is enabled by itself. */
static int scalable_control(struct fid *fid, int command, void *argument)
{
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	return rt_object(endpoint, fid)->av ? 0 : -FI_ENOAV;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = scalable_close,
	.bind = scalable_bind,
	.control = scalable_control,
	.ops_open = rt_ops_open,
};

static int open_receivers(struct scalable *scalable, const struct rt_address *owner)
{
	for (unsigned int i = 0; i < scalable->info->ep_attr->rx_ctx_cnt; i++) {
		struct rt_part part = {.owner = owner, .receives = true, .index = i};
		int ret = rt_endpoint_new(scalable->base.domain, scalable->info, part,
					  &scalable->receivers[i]);

		if (ret)
			return ret;
		scalable->addresses[i] = scalable->receivers[i]->engine.address;
	}
	return 0;
}

static int listen_for_peers(struct scalable *scalable)
{
	struct rt_address *address = &scalable->base.engine.address;
	int ret;

	if (scalable->info->ep_attr->rx_ctx_cnt == 1) {
		ret = open_receivers(scalable, NULL);
		*address = scalable->addresses[0];
		return ret;
	}
	ret = rt_endpoint_new(scalable->base.domain, scalable->info,
			      (struct rt_part){.contexts = scalable->addresses},
			      &scalable->redirector);
	if (ret)
		return ret;
	*address = scalable->redirector->engine.address;
	ret = open_receivers(scalable, address);
	return ret ? ret : rt_engine_start(&scalable->redirector->engine);
}

/* Its contexts of one direction would be the shared one, or else one at the least. */
static size_t context_count(size_t asked)
{
	return asked && asked != FI_SHARED_CONTEXT ? asked : 1;
}

int rt_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
		     void *context)
{
	static const struct rt_process_ops process_ops = {.in_child = reset_lock};
	int ret = rt_endpoint_check(rt_object(domain, domain), info);
	struct scalable *scalable;

	if (ret)
		return ret;
	/*
	 * MPICH would close it after its address vector and domain, and abort. Without it, its
	 * windows use the endpoint that they would have had by default.
	 */
	if (rt_object(domain, domain)->serves_mpich && info->domain_attr &&
	    info->domain_attr->max_ep_tx_ctx == 1) {
		rt_info("MPICH was offered no scalable endpoint\n");
		return -FI_EOPNOTSUPP;
	}
	if (context_count(info->ep_attr->tx_ctx_cnt) > RT_CONTEXTS_MAX ||
	    context_count(info->ep_attr->rx_ctx_cnt) > RT_CONTEXTS_MAX) {
		rt_warn("a scalable endpoint has at most %d contexts of a kind\n", RT_CONTEXTS_MAX);
		return -FI_EINVAL;
	}
	scalable = calloc(1, sizeof(*scalable));
	if (!scalable)
		return -FI_ENOMEM;
	rt_endpoint_init(&scalable->base, rt_object(domain, domain), info,
			 (struct fid){FI_CLASS_SEP, context, &fid_ops});
	rt_process_add(&scalable->hook, &process_ops);
	scalable->info = fi_dupinfo(info);
	ret = -FI_ENOMEM;
	if (scalable->info) {
		scalable->info->ep_attr->tx_ctx_cnt = context_count(info->ep_attr->tx_ctx_cnt);
		scalable->info->ep_attr->rx_ctx_cnt = context_count(info->ep_attr->rx_ctx_cnt);
		ret = listen_for_peers(scalable);
	}
	if (ret) {
		scalable_close(&scalable->base.fid.fid);
		return ret;
	}
	*result = &scalable->base.fid;
	return 0;
}
