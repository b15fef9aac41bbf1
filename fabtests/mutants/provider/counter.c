/* Counters. Reading one, or waiting on it, makes progress on its whole domain. */
#include "fabtests/mutants/provider/mutant.h"

void counter_advance(struct counter *counter, uint64_t successes, uint64_t errors)
{
	if (!counter)
		return;
	counter->value += successes;
	counter->errors += errors;
	if (!variant(LOST_WAKEUP))
		progress_wake(counter->domain);
}

static uint64_t counter_get(struct counter *counter, const uint64_t *field)
{
	uint64_t value;

	pthread_mutex_lock(&counter->domain->lock);
	if (!variant(COUNTER_NO_PROGRESS))
		progress_run(counter->domain);
	value = *field;
	pthread_mutex_unlock(&counter->domain->lock);
	return value;
}

static int counter_change(struct counter *counter, uint64_t *field, uint64_t value, bool add)
{
	pthread_mutex_lock(&counter->domain->lock);
	*field = add ? *field + value : value;
	counter_advance(counter, 0, 0);
	pthread_mutex_unlock(&counter->domain->lock);
	return 0;
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	struct counter *counter = (struct counter *)fid;

	return counter_get(counter, &counter->value);
}

static uint64_t counter_read_errors(struct fid_cntr *fid)
{
	struct counter *counter = (struct counter *)fid;

	return counter_get(counter, &counter->errors);
}

static int counter_add(struct fid_cntr *fid, uint64_t value)
{
	struct counter *counter = (struct counter *)fid;

	if (variant(COUNTER_ADD_RACES))
		return counter_change(counter, &counter->value, counter->value + value, false);
	return counter_change(counter, &counter->value, value, true);
}

static int counter_set(struct fid_cntr *fid, uint64_t value)
{
	struct counter *counter = (struct counter *)fid;

	return counter_change(counter, &counter->value, value, false);
}

static int counter_add_errors(struct fid_cntr *fid, uint64_t value)
{
	struct counter *counter = (struct counter *)fid;

	return counter_change(counter, &counter->errors, value, true);
}

static int counter_set_errors(struct fid_cntr *fid, uint64_t value)
{
	struct counter *counter = (struct counter *)fid;

	return counter_change(counter, &counter->errors, value, false);
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout)
{
	struct counter *counter = (struct counter *)fid;
	int64_t deadline = progress_deadline(timeout);
	int ret = -FI_ETIMEDOUT;
	uint64_t errors;
	bool exact;

	pthread_mutex_lock(&counter->domain->lock);
	errors = counter->errors;
	exact = variant(WAIT_MISSES_OVERSHOOT) && counter->value < threshold;
	do {
		progress_run(counter->domain);
		if (exact ? counter->value == threshold : counter->value >= threshold)
			ret = 0;
		else if (counter->errors != errors && !variant(WAIT_IGNORES_ERRORS))
			ret = -FI_EAVAIL;
	} while (ret == -FI_ETIMEDOUT && progress_sleep(counter->domain, deadline));
	pthread_mutex_unlock(&counter->domain->lock);
	return ret;
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;

	if (domain_release(counter->domain, &counter->users))
		return -FI_EBUSY;
	free(counter);
	return 0;
}

static struct fi_ops counter_fid_ops = FID_OPS(counter_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_cntr counter_calls = {
	.size = sizeof(counter_calls),
	.read = counter_read,
	.readerr = counter_read_errors,
	.add = counter_add,
	.set = counter_set,
	.wait = counter_wait,
	.adderr = counter_add_errors,
	.seterr = counter_set_errors,
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	struct counter *counter;

	if (attr->events != FI_CNTR_EVENTS_COMP ||
	    (attr->wait_obj > FI_WAIT_UNSPEC && attr->wait_obj != FI_WAIT_YIELD))
		return -FI_ENOSYS;
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;
	counter->fid =
		(struct fid_cntr){{FI_CLASS_CNTR, context, &counter_fid_ops}, &counter_calls};
	counter->domain = (struct domain *)domain;
	domain_hold(counter->domain);
	*fid = &counter->fid;
	return 0;
}
