/* Groups: fi_join_collective, the object that it makes, and harmonize. */
#include "prov/api/call/tables.h"
#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/base/log.h"
#include "prov/coll/group.h"
#include "prov/engine/harmonize.h"

struct membership {
	struct fid_mc fid;
	struct rt_endpoint *endpoint;
	/* NULL for a member of the parent group that is not in the set. */
	struct rt_group *group;
};

static int membership_close(struct fid *fid)
{
	struct membership *membership = (struct membership *)fid;
	struct rt_engine *engine = &membership->endpoint->engine;

	rt_lock(&engine->lock);
	if (membership->group && !engine->is_inherited)
		rt_group_leave(membership->group);
	rt_unlock(&engine->lock);
	rt_unuse(&membership->endpoint->users);
	free(membership);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = membership_close,
	.bind = rt_no_bind,
	.control = rt_no_control,
	.ops_open = rt_no_ops_open,
};

static int announce(struct membership *membership, int error)
{
	struct fid *fid = &membership->fid.fid;

	return rt_eq_report(membership->endpoint->eq, FI_JOIN_COMPLETE, fid, fid->context, 0,
			    error);
}

static void report_joined(struct rt_task *task)
{
	struct membership *membership = task->context;

	task->group->joining = NULL;
	membership->fid.fi_addr = task->group->address;
	announce(membership, task->error);
}

static int join_locked(struct membership *membership, const struct fi_collective_addr *target)
{
	const struct rt_av_set *set = rt_object(av_set, target->set);
	struct rt_engine *engine = &membership->endpoint->engine;
	struct rt_group *group;
	int ret = engine->started ? rt_group_new(engine, set->addresses, set->count, &group)
				  : -FI_EOPBADSTATE;

	if (ret)
		return ret;
	engine->tasks.events = &membership->endpoint->eq->waitset;
	if (group->rank != RT_NO_RANK) {
		ret = rt_group_join(group, report_joined, membership);
		membership->group = ret ? NULL : group;
	} else if (rt_group_find(engine, target->coll_addr)) {
		ret = announce(membership, 0);
	} else {
		rt_warn("an endpoint cannot join a set that lacks its own address\n");
		ret = -FI_EINVAL;
	}
	if (!membership->group)
		rt_group_release(group);
	return ret;
}

static int check(const struct rt_endpoint *endpoint, const struct fi_collective_addr *target,
		 uint64_t flags)
{
	if (!(flags & FI_COLLECTIVE))
		return -FI_ENOSYS;
	if (flags & ~(FI_COLLECTIVE | FI_SEND | FI_RECV))
		return -FI_EBADFLAGS;
	if (endpoint->fid.fid.fclass != FI_CLASS_EP)
		return -FI_EOPNOTSUPP;
	if (!endpoint->eq)
		return -FI_ENOEQ;
	return target->set && rt_object(av_set, target->set)->av == endpoint->av ? 0 : -FI_EINVAL;
}

int rt_join(struct fid_ep *ep, const void *target, uint64_t flags, struct fid_mc **result,
	    void *context)
{
	struct rt_endpoint *endpoint = rt_object(endpoint, ep);
	struct membership *membership;
	int ret = check(endpoint, target, flags);

	/* From now on, whoever waits for the event drives the endpoint. */
	if (!ret)
		ret = rt_engine_set_add(&endpoint->eq->waitset.engine_set, &endpoint->engine);
	if (ret)
		return ret;
	membership = malloc(sizeof(*membership));
	if (!membership)
		return -FI_ENOMEM;
	*membership = (struct membership){
		.fid = {{FI_CLASS_MC, context, &fid_ops}, FI_ADDR_NOTAVAIL}, .endpoint = endpoint};

	/* Another thread may read the event, and close the object, as soon as the lock is free. */
	rt_lock(&endpoint->engine.lock);
	ret = join_locked(membership, target);
	if (!ret) {
		rt_use(&endpoint->users);
		*result = &membership->fid;
	}
	rt_unlock(&endpoint->engine.lock);
	if (ret)
		free(membership);
	return ret;
}

static int harmonize(struct fid_ep *ep, fi_addr_t group, int *flag)
{
	bool in_time = false;
	int ret = rt_harmonize(&rt_object(endpoint, ep)->engine, group, &in_time);

	if (!ret)
		*flag = in_time;
	return ret;
}

struct fi_ratchet_group_ops rt_group_ops = {
	.size = sizeof(struct fi_ratchet_group_ops),
	.harmonize = harmonize,
};
