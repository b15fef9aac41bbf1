/*
 * Event queues. They carry the application's own events, and those of AVs, registrations and joins.
 */
#include <stdio.h>

#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/api/wait_object.h"
#include "prov/base/compat.h"
#include "prov/engine/wait.h"

struct event {
	struct rt_list node;
	uint32_t kind;
	/* Then `bytes` holds an fi_eq_entry. */
	int error;
	size_t size;
	uint8_t bytes[];
};

static int add(struct rt_eq *eq, uint32_t kind, const void *bytes, size_t size, int error)
{
	struct event *event = malloc(sizeof(*event) + size);

	if (!event)
		return -FI_ENOMEM;
	event->kind = kind;
	event->error = error;
	event->size = size;
	memcpy(event->bytes, bytes, size);

	rt_lock(&eq->lock);
	rt_list_append(&eq->events, &event->node);
	rt_unlock(&eq->lock);
	rt_waitset_notify(&eq->waitset);
	return 0;
}

int rt_eq_report(struct rt_eq *eq, uint32_t event, struct fid *fid, void *context, uint64_t data,
		 int error)
{
	struct fi_eq_entry entry = {fid, context, data};

	return add(eq, event, &entry, sizeof(entry), error);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *bytes, size_t size,
			uint64_t flags)
{
	struct rt_eq *eq = rt_object(eq, fid);
	int ret = eq->writable ? add(eq, kind, bytes, size, 0) : -FI_EINVAL;

	return ret ? ret : (ssize_t)size;
}

static struct event *oldest(struct rt_eq *eq)
{
	return rt_list_empty(&eq->events) ? NULL : rt_list_first(&eq->events, struct event, node);
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t size,
		       uint64_t flags)
{
	struct rt_eq *eq = rt_object(eq, fid);
	struct event *event;
	ssize_t ret;

	rt_waitset_progress(&eq->waitset, false);
	rt_lock(&eq->lock);
	event = oldest(eq);
	if (!event) {
		ret = -FI_EAGAIN;
	} else if (event->error) {
		ret = -FI_EAVAIL;
	} else if (size < event->size) {
		ret = -FI_ETOOSMALL;
	} else {
		*kind = event->kind;
		memcpy(buffer, event->bytes, event->size);
		ret = (ssize_t)event->size;
		if (!(flags & FI_PEEK))
			free(rt_list_pop(&eq->events));
	}
	rt_unlock(&eq->lock);
	return ret;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	struct rt_eq *eq = rt_object(eq, fid);
	ssize_t ret = -FI_EAGAIN;
	struct event *event;

	rt_lock(&eq->lock);
	event = oldest(eq);
	if (event && event->error) {
		memcpy(error, event->bytes, sizeof(struct fi_eq_entry));
		error->err = event->error;
		error->prov_errno = event->error;
		rt_api_clear_error_data(eq->fabric->fid.api_version, &error->err_data,
					&error->err_data_size);
		ret = sizeof(*error);
		if (!(flags & FI_PEEK))
			free(rt_list_pop(&eq->events));
	}
	rt_unlock(&eq->lock);
	return ret;
}

static bool has_events(void *argument)
{
	struct rt_eq *eq = argument;
	bool found;

	rt_lock(&eq->lock);
	found = oldest(eq);
	rt_unlock(&eq->lock);
	return found;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t size, int timeout,
			uint64_t flags)
{
	struct rt_eq *eq = rt_object(eq, fid);
	uint64_t deadline = rt_deadline(timeout);
	ssize_t ret = -FI_EAGAIN;

	while (ret == -FI_EAGAIN && rt_waitset_wait(&eq->waitset, has_events, eq, deadline))
		ret = eq_read(fid, kind, buffer, size, flags);
	return ret;
}

bool rt_eq_arm(struct rt_eq *eq)
{
	return rt_waitset_arm(&eq->waitset, has_events, eq);
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *data, char *buffer,
			       size_t size)
{
	if (buffer)
		snprintf(buffer, size, "%s", fi_strerror(prov_errno));
	return fi_strerror(prov_errno);
}

/* The events are the parent's, and another thread may have been changing their list. */
static void forget_events(struct rt_process_hook *hook)
{
	struct rt_eq *eq = rt_container(hook, struct rt_eq, hook);

	rt_lock_reset(&eq->lock);
	rt_list_init(&eq->events);
}

static int eq_close(struct fid *fid)
{
	struct rt_eq *eq = rt_object(eq, fid);

	if (atomic_load(&eq->users))
		return -FI_EBUSY;
	rt_process_remove(&eq->hook);
	while (oldest(eq))
		free(rt_list_pop(&eq->events));
	rt_waitset_close(&eq->waitset);
	rt_unuse(&eq->fabric->users);
	free(eq);
	return 0;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	struct rt_eq *eq = rt_object(eq, fid);

	return rt_wait_object_control(&eq->waitset, eq->wait_kind, command, argument);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = eq_close,
	.bind = rt_no_bind,
	.control = eq_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int rt_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **result,
	       void *context)
{
	static const struct rt_process_ops process_ops = {.in_child = forget_events};
	struct rt_eq *eq;
	int ret;

	if (!attr)
		return -FI_EINVAL;
	if (!rt_wait_object_supported(attr->wait_obj))
		return -FI_ENOSYS;
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EBADFLAGS;
	eq = calloc(1, sizeof(*eq));
	ret = eq ? rt_waitset_open(&eq->waitset, rt_wait_object_has_fd(attr->wait_obj))
		 : -FI_ENOMEM;
	if (ret) {
		free(eq);
		return ret;
	}

	eq->fid = (struct fid_eq){{FI_CLASS_EQ, context, &fid_ops}, &eq_ops};
	eq->fabric = rt_object(fabric, fabric);
	eq->wait_kind = attr->wait_obj;
	eq->writable = attr->flags & FI_WRITE;
	rt_list_init(&eq->events);
	rt_process_add(&eq->hook, &process_ops);
	rt_use(&eq->fabric->users);
	*result = &eq->fid;
	return 0;
}
