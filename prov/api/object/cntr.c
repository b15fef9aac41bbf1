/* Counters. Reading one drives the endpoints that are bound to it. */
#include "prov/api/object/open.h"

#include "prov/api/unsupported.h"
#include "prov/api/wait_object.h"
#include "prov/engine/wait.h"

struct wait {
	struct rt_counter *counter;
	uint64_t threshold;
	uint64_t errors;
};

static struct rt_counter *counter_of(struct fid_cntr *fid)
{
	return &rt_object(cntr, fid)->counter;
}

static uint64_t read_value(struct fid_cntr *fid, _Atomic uint64_t *value, _Atomic uint64_t *seen)
{
	uint64_t result;

	rt_waitset_progress(&counter_of(fid)->waitset,
			    atomic_load_explicit(value, memory_order_relaxed) !=
				    atomic_load_explicit(seen, memory_order_relaxed));
	result = atomic_load(value);
	atomic_store_explicit(seen, result, memory_order_relaxed);
	rt_waitset_after_read(&counter_of(fid)->waitset);
	return result;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return read_value(fid, &counter_of(fid)->successes, &rt_object(cntr, fid)->successes_read);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return read_value(fid, &counter_of(fid)->errors, &rt_object(cntr, fid)->errors_read);
}

static int changed(struct fid_cntr *fid)
{
	rt_waitset_notify(&counter_of(fid)->waitset);
	return 0;
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	atomic_fetch_add(&counter_of(fid)->successes, value);
	return changed(fid);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	atomic_fetch_add(&rt_object(cntr, fid)->errors_read, value);
	atomic_fetch_add(&counter_of(fid)->errors, value);
	return changed(fid);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	atomic_store(&counter_of(fid)->successes, value);
	return changed(fid);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	atomic_store(&rt_object(cntr, fid)->errors_read, value);
	atomic_store(&counter_of(fid)->errors, value);
	return changed(fid);
}

static bool has_reached_threshold(const struct wait *wait)
{
	return atomic_load(&wait->counter->successes) >= wait->threshold;
}

static bool is_over(void *argument)
{
	const struct wait *wait = argument;

	return has_reached_threshold(wait) || atomic_load(&wait->counter->errors) != wait->errors;
}

/* An operation can fail before the wait for it begins, so any error not yet seen ends the wait. */
static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct rt_counter *counter = counter_of(fid);
	_Atomic uint64_t *errors_read = &rt_object(cntr, fid)->errors_read;
	struct wait wait = {counter, threshold, atomic_load(errors_read)};

	if (!rt_waitset_wait(&counter->waitset, is_over, &wait, rt_deadline(timeout)))
		return -FI_ETIMEDOUT;
	if (has_reached_threshold(&wait))
		return 0;
	atomic_store(errors_read, atomic_load(&counter->errors));
	return -FI_EAVAIL;
}

static bool has_unread_change(void *argument)
{
	struct rt_cntr *cntr = argument;
	uint64_t successes = atomic_load(&cntr->counter.successes);
	uint64_t errors = atomic_load(&cntr->counter.errors);
	bool more_successes = atomic_exchange(&cntr->successes_read, successes) != successes;
	bool more_errors = atomic_exchange(&cntr->errors_read, errors) != errors;

	return more_successes || more_errors;
}

bool rt_cntr_arm(struct rt_cntr *cntr)
{
	return rt_waitset_arm(&cntr->counter.waitset, has_unread_change, cntr);
}

static int cntr_close(struct fid *fid)
{
	struct rt_cntr *cntr = rt_object(cntr, fid);

	if (atomic_load(&cntr->users))
		return -FI_EBUSY;
	rt_waitset_close(&cntr->counter.waitset);
	rt_unuse(&cntr->domain->users);
	free(cntr);
	return 0;
}

static int cntr_control(struct fid *fid, int command, void *argument)
{
	struct rt_cntr *cntr = rt_object(cntr, fid);

	return rt_wait_object_control(&cntr->counter.waitset, cntr->wait_kind, command, argument);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cntr_close,
	.bind = rt_no_bind,
	.control = cntr_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(struct fi_ops_cntr),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int rt_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **result,
		 void *context)
{
	struct rt_cntr *cntr;
	int ret = -FI_ENOMEM;

	if (!attr)
		return -FI_EINVAL;
	if (attr->events != FI_CNTR_EVENTS_COMP || !rt_wait_object_supported(attr->wait_obj))
		return -FI_ENOSYS;
	if (attr->flags)
		return -FI_EBADFLAGS;
	cntr = calloc(1, sizeof(*cntr));
	if (cntr)
		ret = rt_waitset_open(&cntr->counter.waitset,
				      rt_wait_object_has_fd(attr->wait_obj));
	if (ret) {
		free(cntr);
		return ret;
	}

	cntr->fid = (struct fid_cntr){{FI_CLASS_CNTR, context, &fid_ops}, &cntr_ops};
	cntr->domain = rt_object(domain, domain);
	cntr->wait_kind = attr->wait_obj;
	cntr->counter.waitset.serialised = cntr->domain->serialised;
	rt_use(&cntr->domain->users);
	*result = &cntr->fid;
	return 0;
}
