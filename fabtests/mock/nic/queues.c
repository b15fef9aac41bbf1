/* Completion queues, whose reading drives the NIC, and an event queue that stays empty. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fabtests/mock/nic/nic.h"
#include "util/common/fatal.h"

enum {
	DEFAULT_SIZE = 1024
};

void complete(struct endpoint *endpoint, void *context, size_t length, int error)
{
	struct queue *queue = endpoint->queue;

	if (queue->count == queue->size)
		fatal(1, "mocknic: a completion queue has overrun");
	queue->entries[queue->count++] =
		(struct fi_cq_err_entry){.op_context = context, .len = length, .err = error};
}

static ssize_t take_entry(struct queue *queue, void *entry, size_t size)
{
	memcpy(entry, queue->entries, size);
	memmove(queue->entries, queue->entries + 1, --queue->count * sizeof(*queue->entries));
	return 1;
}

static ssize_t read_queue(struct fid_cq *cq, void *entry, size_t count)
{
	struct queue *queue = (struct queue *)cq;

	if (queue->endpoint && !queue->count) {
		receive_messages(queue->endpoint);
		run_a_transfer(queue->endpoint);
	}
	if (!queue->count || !count)
		return -FI_EAGAIN;
	if (queue->entries[0].err)
		return -FI_EAVAIL;
	return take_entry(queue, entry,
			  queue->format == FI_CQ_FORMAT_MSG ? sizeof(struct fi_cq_msg_entry)
							    : sizeof(struct fi_cq_entry));
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
	return take_entry((struct queue *)cq, entry, offsetof(struct fi_cq_err_entry, err_data));
}

static int close_queue(struct fid *fid)
{
	if (((struct queue *)fid)->fd >= 0)
		close(((struct queue *)fid)->fd);
	free(fid);
	return 0;
}

static int control_queue(struct fid *fid, int command, void *argument)
{
	const struct queue *queue = (struct queue *)fid;

	if (command != FI_GETWAIT || queue->fd < 0)
		return -FI_ENOSYS;
	*(int *)argument = queue->fd;
	return 0;
}

int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
	       void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_queue, .control = control_queue};
	static struct fi_ops_cq cq_ops = {sizeof(cq_ops), .read = read_queue,
					  .readerr = read_error};
	enum waiting waiting = attr->wait_obj == FI_WAIT_NONE ? WAITING_PRETENDED
							      : ((struct domain *)domain)->waiting;
	size_t size = attr->size ? attr->size : DEFAULT_SIZE;
	struct queue *queue;
	int fd = -1;

	if (waiting == WAITING_REFUSED)
		return -FI_ENOSYS;
	if (waiting != WAITING_PRETENDED && (fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return -errno;
	queue = allocate_lazily(1, sizeof(*queue) + size * sizeof(*queue->entries));
	*queue = (struct queue){{{FI_CLASS_CQ, context, &ops}, &cq_ops},
				.format = attr->format,
				.waiting = waiting,
				.fd = fd,
				.size = size};
	*cq = &queue->fid;
	return 0;
}

void bind_queue(struct queue *queue, struct endpoint *endpoint)
{
	endpoint->queue = queue;
	queue->endpoint = endpoint;
	if (queue->waiting == WAITING_WORKS && epoll_ctl(queue->fd, EPOLL_CTL_ADD, endpoint->socket,
							 &(struct epoll_event){EPOLLIN, {0}}))
		fatal(1, "mocknic: epoll_ctl: %s", strerror(errno));
}

/* Transfers run only while the queue is read, so they too keep the caller awake. */
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	const struct queue *queue = (struct queue *)fids[0];
	const struct endpoint *endpoint = queue->endpoint;

	if (count != 1 || queue->fd < 0)
		fatal(1, "mocknic: fi_trywait on what has no wait object");
	return queue->count || (endpoint && (endpoint->transfer_count || endpoint->late.context))
		       ? -FI_EAGAIN
		       : 0;
}

static int close_event_queue(struct fid *fid)
{
	free(fid);
	return 0;
}

static ssize_t read_no_error(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
	return -FI_EAGAIN;
}

int open_event_queue(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq,
		     void *context)
{
	static struct fi_ops ops = {sizeof(ops), .close = close_event_queue};
	static struct fi_ops_eq eq_ops = {sizeof(eq_ops), .readerr = read_no_error};

	if (!has_habit(NEEDS_EVENT_QUEUE))
		return -FI_ENOSYS;
	*eq = allocate(1, sizeof(**eq));
	**eq = (struct fid_eq){{FI_CLASS_EQ, context, &ops}, &eq_ops};
	return 0;
}
