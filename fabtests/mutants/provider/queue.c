/* Completion queues. A queue grows as needed, so it cannot be overrun. */
#include "fabtests/mutants/provider/mutant.h"

#include <stdio.h>

enum {
	DEFAULT_SIZE = 1024
};

/* Every format is a prefix of the error entry. */
struct completion {
	TAILQ_ENTRY(completion) link;
	struct fi_cq_err_entry entry;
};

void queue_push(struct queue *queue, const struct fi_cq_err_entry *entry, bool ordered)
{
	struct completion *completion;

	if (!queue || (variant(FULL_QUEUE_DROPS) && queue->count >= queue->size))
		return;
	completion = malloc(sizeof(*completion));
	if (!completion)
		abort();
	completion->entry = *entry;
	if (variant(REVERSED_COMPLETIONS) && !ordered &&
	    !(queue->count && TAILQ_FIRST(&queue->completions)->entry.err))
		TAILQ_INSERT_HEAD(&queue->completions, completion, link);
	else
		TAILQ_INSERT_TAIL(&queue->completions, completion, link);
	queue->count++;
	progress_wake(queue->domain);
}

static void queue_drop(struct queue *queue, struct completion *completion)
{
	TAILQ_REMOVE(&queue->completions, completion, link);
	queue->count--;
	queue->removed++;
	free(completion);
}

static ssize_t queue_take(struct queue *queue, char *buffer, size_t count, fi_addr_t *sources)
{
	struct completion *completion = TAILQ_FIRST(&queue->completions), *next;
	size_t stride = queue->entry_size, taken = 0;
	size_t before_wrap = queue->size - queue->removed % queue->size;

	if (!completion)
		return -FI_EAGAIN;
	if (completion->entry.err)
		return -FI_EAVAIL;
	if (variant(TAGGED_STRIDE))
		stride = MIN(stride, sizeof(struct fi_cq_data_entry));
	if (variant(ONE_ENTRY_A_READ))
		count = MIN(count, 1);
	for (; taken < count && completion; completion = next) {
		if (completion->entry.err && !variant(BATCH_SWALLOWS_ERROR))
			break;
		next = TAILQ_NEXT(completion, link);
		memcpy(buffer + taken * stride, &completion->entry, queue->entry_size);
		if (variant(BATCH_OVERRUNS_RING) && taken >= before_wrap)
			memset(buffer + taken * stride, 0, queue->entry_size);
		if (sources)
			sources[taken] = FI_ADDR_NOTAVAIL;
		taken++;
		queue_drop(queue, completion);
	}
	return (ssize_t)taken;
}

static ssize_t queue_wait_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources,
			       const void *condition, int timeout)
{
	struct queue *queue = (struct queue *)fid;
	int64_t deadline = progress_deadline(timeout);
	ssize_t ret;

	pthread_mutex_lock(&queue->domain->lock);
	do {
		progress_run(queue->domain);
		ret = queue_take(queue, buffer, count, sources);
		if (ret == -FI_EAGAIN && timeout && queue->signaled) {
			queue->signaled = false;
			break;
		}
	} while (ret == -FI_EAGAIN && progress_sleep(queue->domain, deadline));
	pthread_mutex_unlock(&queue->domain->lock);
	return ret;
}

static ssize_t queue_wait(struct fid_cq *fid, void *buffer, size_t count, const void *condition,
			  int timeout)
{
	return queue_wait_from(fid, buffer, count, NULL, condition, timeout);
}

static ssize_t queue_read_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources)
{
	return queue_wait_from(fid, buffer, count, sources, NULL, 0);
}

static ssize_t queue_read(struct fid_cq *fid, void *buffer, size_t count)
{
	return queue_read_from(fid, buffer, count, NULL);
}

static ssize_t queue_read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct queue *queue = (struct queue *)fid;
	struct completion *completion;
	ssize_t ret = -FI_EAGAIN;

	pthread_mutex_lock(&queue->domain->lock);
	completion = TAILQ_FIRST(&queue->completions);
	if (completion && completion->entry.err) {
		completion->entry.err_data = entry->err_data_size ? entry->err_data : NULL;
		*entry = completion->entry;
		queue_drop(queue, completion);
		ret = 1;
	}
	pthread_mutex_unlock(&queue->domain->lock);
	return ret;
}

static int queue_signal(struct fid_cq *fid)
{
	struct queue *queue = (struct queue *)fid;

	pthread_mutex_lock(&queue->domain->lock);
	queue->signaled = true;
	progress_wake(queue->domain);
	pthread_mutex_unlock(&queue->domain->lock);
	return 0;
}

static const char *queue_error_text(struct fid_cq *fid, int error, const void *data, char *buffer,
				    size_t length)
{
	if (buffer)
		snprintf(buffer, length, "%s", fi_strerror(error));
	return fi_strerror(error);
}

static int queue_close(struct fid *fid)
{
	struct queue *queue = (struct queue *)fid;
	struct completion *next;

	if (domain_release(queue->domain, &queue->users))
		return -FI_EBUSY;
	for (struct completion *completion = TAILQ_FIRST(&queue->completions); completion;
	     completion = next) {
		next = TAILQ_NEXT(completion, link);
		free(completion);
	}
	free(queue);
	return 0;
}

static struct fi_ops queue_fid_ops = FID_OPS(queue_close, UNSUPPORTED, UNSUPPORTED);

static struct fi_ops_cq queue_calls = {
	.size = sizeof(queue_calls),
	.read = queue_read,
	.readfrom = queue_read_from,
	.readerr = queue_read_error,
	.sread = queue_wait,
	.sreadfrom = queue_wait_from,
	.signal = queue_signal,
	.strerror = queue_error_text,
};

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
	       void *context)
{
	static const size_t entry_sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct queue *queue;

	if (attr->format > FI_CQ_FORMAT_TAGGED ||
	    (attr->wait_obj > FI_WAIT_UNSPEC && attr->wait_obj != FI_WAIT_YIELD))
		return -FI_ENOSYS;
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return -FI_ENOMEM;
	if (attr->format == FI_CQ_FORMAT_UNSPEC)
		attr->format = FI_CQ_FORMAT_CONTEXT;
	queue->fid = (struct fid_cq){{FI_CLASS_CQ, context, &queue_fid_ops}, &queue_calls};
	queue->domain = (struct domain *)domain;
	queue->entry_size = entry_sizes[attr->format];
	queue->size = attr->size ? attr->size : DEFAULT_SIZE;
	TAILQ_INIT(&queue->completions);
	domain_hold(queue->domain);
	*fid = &queue->fid;
	return 0;
}
