/* Completion queues. Reading one drives the endpoints that are bound to it. */
#include <stdio.h>

#include "prov/api/object/open.h"
#include "prov/api/unsupported.h"
#include "prov/api/wait_object.h"
#include "prov/base/compat.h"
#include "prov/engine/wait.h"

enum {
	READS_BETWEEN_POLLS = 16
};

/*
 * A reader with a backlog posts more as it works through it. A poll for each read would send those
 * in small frames, but one that never came would starve the peers.
 */
static bool may_skip_poll(struct rt_cq *cq, size_t count)
{
	unsigned int skipped;

	if (atomic_load_explicit(&cq->completions.count, memory_order_relaxed) <= count || !count)
		return false;
	skipped = atomic_load_explicit(&cq->polls_skipped, memory_order_relaxed) + 1;
	atomic_store_explicit(&cq->polls_skipped, skipped, memory_order_relaxed);
	return skipped % READS_BETWEEN_POLLS;
}

static ssize_t pop(struct rt_cq *cq, void *entries, size_t count, fi_addr_t *sources)
{
	ssize_t ret = rt_completions_pop(&cq->completions, entries, cq->entry_size, count, sources);

	if (ret > 0)
		rt_waitset_after_read(&cq->completions.waitset);
	return ret;
}

static RT_NOINLINE RT_FLATTEN ssize_t cq_readfrom(struct fid_cq *fid, void *entries, size_t count,
						  fi_addr_t *sources)
{
	struct rt_cq *cq = rt_object(cq, fid);

	if (!may_skip_poll(cq, count))
		rt_waitset_progress(&cq->completions.waitset,
				    count && atomic_load_explicit(&cq->completions.count,
								  memory_order_relaxed));
	return pop(cq, entries, count, sources);
}

static RT_FLATTEN ssize_t cq_read(struct fid_cq *fid, void *entries, size_t count)
{
	struct rt_cq *cq = rt_object(cq, fid);

	if (atomic_load_explicit(&cq->completions.count, memory_order_relaxed))
		return cq_readfrom(fid, entries, count, NULL);
	rt_waitset_progress(&cq->completions.waitset, false);
	return pop(cq, entries, count, NULL);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct rt_cq *cq = rt_object(cq, fid);
	uint32_t version = cq->domain->fabric->fid.api_version;
	struct rt_completion completion;

	if (!rt_completions_pop_error(&cq->completions, &completion))
		return -FI_EAGAIN;
	memcpy(error, &completion.entry, sizeof(completion.entry));
	error->olen = completion.overflow;
	error->err = completion.error;
	error->prov_errno = completion.nak ? completion.nak : -completion.error;
	rt_api_clear_error_data(version, &error->err_data, &error->err_data_size);
	rt_api_set_error_source(version, error, completion.source);
	return 1;
}

/* A signal ends every wait in progress or, if there is none, the next. */
struct wait {
	struct rt_cq *cq;
	uint64_t signals_seen;
};

static bool is_ready(void *argument)
{
	struct wait *wait = argument;

	return atomic_load(&wait->cq->signals) != wait->signals_seen ||
	       rt_completions_has_entries(&wait->cq->completions);
}

static bool take_signal(const struct wait *wait)
{
	uint64_t signals = atomic_load(&wait->cq->signals);

	atomic_store(&wait->cq->signals_seen, signals);
	return signals != wait->signals_seen;
}

static ssize_t cq_sreadfrom(struct fid_cq *fid, void *entries, size_t count, fi_addr_t *sources,
			    const void *condition, int timeout)
{
	struct rt_cq *cq = rt_object(cq, fid);
	struct wait wait = {cq, atomic_load(&cq->signals_seen)};
	uint64_t deadline = rt_deadline(timeout);

	while (rt_waitset_wait(&cq->completions.waitset, is_ready, &wait, deadline)) {
		ssize_t ret = pop(cq, entries, count, sources);

		if (ret != -FI_EAGAIN || take_signal(&wait))
			return ret;
	}
	return -FI_EAGAIN;
}

static ssize_t cq_sread(struct fid_cq *fid, void *entries, size_t count, const void *condition,
			int timeout)
{
	return cq_sreadfrom(fid, entries, count, NULL, condition, timeout);
}

static int cq_signal(struct fid_cq *fid)
{
	struct rt_cq *cq = rt_object(cq, fid);

	atomic_fetch_add(&cq->signals, 1);
	rt_waitset_wake(&cq->completions.waitset);
	return 0;
}

bool rt_cq_arm(struct rt_cq *cq)
{
	struct wait wait = {cq, atomic_load(&cq->signals_seen)};

	if (rt_waitset_arm(&cq->completions.waitset, is_ready, &wait))
		return true;
	take_signal(&wait);
	return false;
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *data, char *buffer,
			       size_t size)
{
	const char *text = prov_errno > RT_NAK_NONE && prov_errno < RT_NAK_END
				   ? rt_nak_text((enum rt_nak)prov_errno)
				   : fi_strerror(abs(prov_errno));

	if (buffer)
		snprintf(buffer, size, "%s", text);
	return text;
}

static int cq_close(struct fid *fid)
{
	struct rt_cq *cq = rt_object(cq, fid);

	if (atomic_load(&cq->users))
		return -FI_EBUSY;
	rt_completions_close(&cq->completions);
	rt_unuse(&cq->domain->users);
	free(cq);
	return 0;
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	struct rt_cq *cq = rt_object(cq, fid);

	return rt_wait_object_control(&cq->completions.waitset, cq->wait_kind, command, argument);
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = cq_close,
	.bind = rt_no_bind,
	.control = cq_control,
	.ops_open = rt_no_ops_open,
};

static struct fi_ops_cq cq_ops = {
	.size = sizeof(struct fi_ops_cq),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

int rt_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **result,
	       void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct rt_cq *cq;
	int ret;

	if (!attr || attr->format > FI_CQ_FORMAT_TAGGED)
		return -FI_EINVAL;
	if (!rt_wait_object_supported(attr->wait_obj))
		return -FI_ENOSYS;
	if (attr->flags & ~FI_AFFINITY)
		return -FI_EBADFLAGS;
	cq = calloc(1, sizeof(*cq));
	ret = cq ? rt_completions_open(&cq->completions, attr->size,
				       rt_wait_object_has_fd(attr->wait_obj))
		 : -FI_ENOMEM;
	if (ret) {
		free(cq);
		return ret;
	}

	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	cq->fid = (struct fid_cq){{FI_CLASS_CQ, context, &fid_ops}, &cq_ops};
	cq->domain = rt_object(domain, domain);
	cq->wait_kind = attr->wait_obj;
	cq->completions.waitset.serialised = cq->domain->serialised;
	cq->entry_size = entry_sizes[attr->format];
	rt_use(&cq->domain->users);
	*result = &cq->fid;
	return 0;
}
