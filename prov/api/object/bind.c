/* fi_ep_bind. A refused call binds nothing. */
#include "prov/api/object/bind.h"

#include "prov/engine/shared_receives.h"

static const uint64_t counted_flags[RT_COUNTED_END] = {
	[RT_COUNTED_SEND] = FI_SEND,
	[RT_COUNTED_RECEIVE] = FI_RECV,
	[RT_COUNTED_READ] = FI_READ,
	[RT_COUNTED_WRITE] = FI_WRITE,
	[RT_COUNTED_REMOTE_READ] = FI_REMOTE_READ,
	[RT_COUNTED_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static struct rt_completions *bind_side(struct rt_side *side, struct rt_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->forced_flags = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	rt_use(&cq->users);
	return &cq->completions;
}

static int bind_cq(struct rt_endpoint *endpoint, struct rt_cq *cq, uint64_t flags)
{
	struct rt_reports *reports = &endpoint->engine.reports;

	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return -FI_EBADFLAGS;
	if (cq->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (((flags & FI_TRANSMIT) && endpoint->transmit.cq) ||
	    ((flags & FI_RECV) && endpoint->receive.cq))
		return -FI_EINVAL;
	if (rt_engine_set_add(&cq->completions.waitset.engine_set, &endpoint->engine))
		return -FI_ENOMEM;

	if (flags & FI_TRANSMIT)
		reports->transmit = bind_side(&endpoint->transmit, cq, flags);
	if (flags & FI_RECV)
		reports->receive = bind_side(&endpoint->receive, cq, flags);
	return 0;
}

static int bind_cntr(struct rt_endpoint *endpoint, struct rt_cntr *cntr, uint64_t flags)
{
	if (!flags ||
	    flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE))
		return -FI_EBADFLAGS;
	if (cntr->domain != endpoint->domain)
		return -FI_EDOMAIN;
	for (size_t i = 0; i < RT_COUNTED_END; i++)
		if ((flags & counted_flags[i]) && endpoint->counters[i])
			return -FI_EINVAL;
	if (rt_engine_set_add(&cntr->counter.waitset.engine_set, &endpoint->engine))
		return -FI_ENOMEM;

	for (size_t i = 0; i < RT_COUNTED_END; i++) {
		if (!(flags & counted_flags[i]))
			continue;
		endpoint->counters[i] = cntr;
		endpoint->engine.reports.counters[i] = &cntr->counter;
		rt_use(&cntr->users);
	}
	return 0;
}

static int bind_av(struct rt_endpoint *endpoint, struct rt_av *av)
{
	if (av->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (endpoint->av)
		return -FI_EINVAL;
	endpoint->av = av;
	endpoint->engine.av_table = &av->av_table;
	rt_use(&av->users);
	return 0;
}

static int bind_eq(struct rt_endpoint *endpoint, struct rt_eq *eq)
{
	if (endpoint->eq)
		return -FI_EINVAL;
	endpoint->eq = eq;
	rt_use(&eq->users);
	return 0;
}

static int bind_stx(struct rt_endpoint *endpoint, struct rt_stx *stx)
{
	if (stx->domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (endpoint->stx)
		return -FI_EINVAL;
	endpoint->stx = stx;
	rt_use(&stx->users);
	return 0;
}

static int bind_srx(struct rt_endpoint *endpoint, struct rt_srx *srx)
{
	if (srx->base.domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (endpoint->srx)
		return -FI_EINVAL;
	endpoint->srx = srx;
	rt_use(&srx->base.users);
	return 0;
}

int rt_endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, fid);

	/* A region serves every endpoint of its domain from the start. */
	if (other && other->fclass == FI_CLASS_MR)
		return rt_object(mr, other)->domain == endpoint->domain ? 0 : -FI_EDOMAIN;
	if (endpoint->engine.started)
		return -FI_EOPBADSTATE;
	switch (other ? other->fclass : FI_CLASS_UNSPEC) {
	case FI_CLASS_CQ:
		return bind_cq(endpoint, rt_object(cq, other), flags);
	case FI_CLASS_CNTR:
		return bind_cntr(endpoint, rt_object(cntr, other), flags);
	case FI_CLASS_AV:
		return bind_av(endpoint, rt_object(av, other));
	case FI_CLASS_EQ:
		return bind_eq(endpoint, rt_object(eq, other));
	case FI_CLASS_STX_CTX:
		return bind_stx(endpoint, rt_object(stx, other));
	case FI_CLASS_SRX_CTX:
		return bind_srx(endpoint, rt_object(srx, other));
	default:
		return -FI_EINVAL;
	}
}

void rt_endpoint_withdraw(struct rt_endpoint *endpoint)
{
	struct rt_waitset *waitsets[RT_WAITSETS_MAX];
	size_t count = rt_reports_waitsets(&endpoint->engine.reports, waitsets);

	for (size_t i = 0; i < count; i++)
		rt_engine_set_remove(&waitsets[i]->engine_set, &endpoint->engine);
	if (endpoint->eq)
		rt_engine_set_remove(&endpoint->eq->waitset.engine_set, &endpoint->engine);
	if (endpoint->srx)
		rt_shared_receives_leave(&endpoint->srx->receives, &endpoint->engine);
}

void rt_endpoint_unbind(struct rt_endpoint *endpoint)
{
	if (endpoint->transmit.cq)
		rt_unuse(&endpoint->transmit.cq->users);
	if (endpoint->receive.cq)
		rt_unuse(&endpoint->receive.cq->users);
	for (size_t i = 0; i < RT_COUNTED_END; i++)
		if (endpoint->counters[i])
			rt_unuse(&endpoint->counters[i]->users);
	if (endpoint->av)
		rt_unuse(&endpoint->av->users);
	if (endpoint->eq)
		rt_unuse(&endpoint->eq->users);
	if (endpoint->stx)
		rt_unuse(&endpoint->stx->users);
	if (endpoint->srx)
		rt_unuse(&endpoint->srx->base.users);
	rt_unuse(&endpoint->domain->users);
}
