/* fi_av_set(3): an ordered list of an address vector's indices, with a table for finding them. */
#include "prov/api/object/open.h"

#include "prov/api/unsupported.h"
#include "prov/base/log.h"
#include "prov/coll/group.h"

#define OFFERED_FLAGS \
	(FI_UNIVERSE | FI_BARRIER_SET | FI_BROADCAST_SET | FI_ALLTOALL_SET | FI_ALLREDUCE_SET | \
	 FI_ALLGATHER_SET)

static bool has(const struct rt_av_set *set, fi_addr_t address)
{
	return rt_table_get(&set->members, address);
}

static bool is_in_vector(const struct rt_av_set *set, fi_addr_t address)
{
	struct rt_av_table *av_table = &set->av->av_table;
	struct rt_av_table_entry entry;

	return !rt_av_table_context(av_table, address) &&
	       !rt_av_table_get(av_table, address, &entry);
}

static int append(struct rt_av_set *set, fi_addr_t address)
{
	if (set->count == RT_MEMBERS_MAX)
		return -FI_ENOSPC;
	if (set->count == set->capacity) {
		size_t capacity = 2 * set->capacity + 1;
		fi_addr_t *addresses = reallocarray(set->addresses, capacity, sizeof(address));

		if (!addresses)
			return -FI_ENOMEM;
		set->addresses = addresses;
		set->capacity = capacity;
	}
	if (rt_table_put(&set->members, address, set))
		return -FI_ENOMEM;
	set->addresses[set->count++] = address;
	return 0;
}

static void truncate_to(struct rt_av_set *set, size_t count)
{
	while (set->count > count)
		rt_table_remove(&set->members, set->addresses[--set->count]);
}

static int set_union(struct fid_av_set *fid, const struct fid_av_set *other_fid)
{
	const struct rt_av_set *other = rt_object(av_set, other_fid);
	struct rt_av_set *set = rt_object(av_set, fid);
	size_t count = set->count;
	int ret = other->av == set->av ? 0 : -FI_EINVAL;

	for (size_t i = 0; i < other->count && !ret; i++)
		if (!has(set, other->addresses[i]))
			ret = append(set, other->addresses[i]);
	if (ret)
		truncate_to(set, count);
	return ret;
}

static int filter(struct fid_av_set *fid, const struct fid_av_set *other_fid, bool keeps_common)
{
	const struct rt_av_set *other = rt_object(av_set, other_fid);
	struct rt_av_set *set = rt_object(av_set, fid);
	size_t kept = 0;

	if (other->av != set->av)
		return -FI_EINVAL;
	for (size_t i = 0; i < set->count; i++) {
		if (has(other, set->addresses[i]) == keeps_common)
			set->addresses[kept++] = set->addresses[i];
		else
			rt_table_remove(&set->members, set->addresses[i]);
	}
	set->count = kept;
	return 0;
}

static int set_intersect(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter(fid, other, true);
}

static int set_diff(struct fid_av_set *fid, const struct fid_av_set *other)
{
	return filter(fid, other, false);
}

static int set_insert(struct fid_av_set *fid, fi_addr_t address)
{
	struct rt_av_set *set = rt_object(av_set, fid);

	return has(set, address) || !is_in_vector(set, address) ? -FI_EINVAL : append(set, address);
}

static int set_remove(struct fid_av_set *fid, fi_addr_t address)
{
	struct rt_av_set *set = rt_object(av_set, fid);
	size_t kept = 0;

	if (!has(set, address))
		return -FI_EINVAL;
	rt_table_remove(&set->members, address);
	for (size_t i = 0; i < set->count; i++)
		if (set->addresses[i] != address)
			set->addresses[kept++] = set->addresses[i];
	set->count = kept;
	return 0;
}

static int set_addr(struct fid_av_set *fid, fi_addr_t *address)
{
	*address = (uintptr_t)fid;
	return 0;
}

static int set_close(struct fid *fid)
{
	struct rt_av_set *set = rt_object(av_set, fid);

	rt_unuse(&set->av->users);
	rt_table_clear(&set->members);
	free(set->addresses);
	free(set);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = set_close,
	.bind = rt_no_bind,
	.control = rt_no_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_av_set set_ops = {
	.size = sizeof(struct fi_ops_av_set),
	.set_union = set_union,
	.intersect = set_intersect,
	.diff = set_diff,
	.insert = set_insert,
	.remove = set_remove,
	.addr = set_addr,
};

static int fill(struct rt_av_set *set, fi_addr_t start, fi_addr_t end, uint64_t stride)
{
	size_t extent = rt_av_table_extent(&set->av->av_table);
	int ret = 0;

	for (fi_addr_t i = start; i <= end && i < extent && !ret; i += rt_min(stride, extent))
		if (is_in_vector(set, i))
			ret = append(set, i);
	return ret;
}

static int fill_as_asked(struct rt_av_set *set, const struct fi_av_set_attr *attr)
{
	if (attr->flags & FI_UNIVERSE)
		return fill(set, 0, FI_ADDR_NOTAVAIL, 1);
	if (attr->start_addr == FI_ADDR_NOTAVAIL && attr->end_addr == FI_ADDR_NOTAVAIL)
		return 0;
	if (attr->start_addr <= attr->end_addr && attr->end_addr != FI_ADDR_NOTAVAIL &&
	    attr->stride)
		return fill(set, attr->start_addr, attr->end_addr, attr->stride);
	rt_warn("an AV set needs a start, an end that is not before it and a stride, or none\n");
	return -FI_EINVAL;
}

int rt_av_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **result,
		   void *context)
{
	struct rt_av_set *set;
	int ret;

	if (!attr)
		return -FI_EINVAL;
	if (attr->flags & ~OFFERED_FLAGS)
		return -FI_EBADFLAGS;
	if (attr->comm_key_size)
		return -FI_EOPNOTSUPP;
	set = calloc(1, sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	set->fid = (struct fid_av_set){{FI_CLASS_AV_SET, context, &fid_ops}, &set_ops};
	set->av = rt_object(av, av);
	rt_use(&set->av->users);
	ret = fill_as_asked(set, attr);
	if (ret)
		set_close(&set->fid.fid);
	else
		*result = &set->fid;
	return ret;
}
