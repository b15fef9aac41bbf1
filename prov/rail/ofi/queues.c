/*
 * A NIC ends every connection of a completion queue that overruns, as one would while its process
 * is stopped. So each link has a claim to as many entries as it can have work, and more links get
 * more queues.
 */
#include "prov/rail/ofi/ofi.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "prov/base/log.h"
#include "prov/base/number.h"

enum {
	LINK_ENTRIES = RT_OFI_SLOTS + RT_OFI_LINK_WORK,
	FIRST_SIZE = 2047,
	/* The most that Soft-RoCE takes. Adapters take more. */
	LARGEST_SIZE = 32767,
};

static size_t next_size(const struct rt_ofi *ofi)
{
	if (ofi->is_soft_iwarp)
		return LINK_ENTRIES;
	if (rt_list_empty(&ofi->queues))
		return FIRST_SIZE;
	return rt_min(4 * rt_container(ofi->queues.prev, struct rt_ofi_queue, node)->size + 3,
		      LARGEST_SIZE);
}

static int add_queue(struct rt_ofi *ofi)
{
	size_t size = next_size(ofi);
	struct fi_cq_attr attr = {.size = size, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	struct rt_ofi_queue *queue = calloc(1, sizeof(*queue));
	int fd, ret = queue ? fi_cq_open(ofi->domain, &attr, &queue->cq, NULL) : -FI_ENOMEM;

	if (ret) {
		free(queue);
		return ret;
	}
	ret = fi_control(&queue->cq->fid, FI_GETWAIT, &fd);
	if (!ret && epoll_ctl(ofi->rail.fds[0], EPOLL_CTL_ADD, fd,
			      &(struct epoll_event){.events = EPOLLIN}))
		ret = -errno;
	if (ret) {
		fi_close(&queue->cq->fid);
		free(queue);
		return ret;
	}
	queue->fd = fd;
	queue->size = queue->room = size;
	rt_list_init(&queue->retired);
	rt_list_append(&ofi->queues, &queue->node);
	return 0;
}

int rt_ofi_open_queues(struct rt_ofi *ofi)
{
	ofi->rail.fds[0] = epoll_create1(EPOLL_CLOEXEC);
	if (ofi->rail.fds[0] < 0)
		return -errno;
	ofi->rail.fd_count = 1;
	return add_queue(ofi);
}

void rt_ofi_close_queue(struct rt_ofi_queue *queue)
{
	assert(rt_list_empty(&queue->retired));
	rt_list_remove(&queue->node);
	fi_close(&queue->cq->fid);
	free(queue);
}

void rt_ofi_close_queues(struct rt_ofi *ofi)
{
	rt_list_each(node, &ofi->queues)
		rt_ofi_close_queue(rt_container(node, struct rt_ofi_queue, node));
	if (ofi->rail.fd_count)
		close(ofi->rail.fds[0]);
}

int rt_ofi_claim_queue(struct rt_ofi *ofi, struct rt_ofi_queue **queue)
{
	for (struct rt_list *node = &ofi->queues;; node = node->next) {
		int ret = node->next == &ofi->queues ? add_queue(ofi) : 0;

		if (ret)
			return ret;
		*queue = rt_container(node->next, struct rt_ofi_queue, node);
		if ((*queue)->room >= LINK_ENTRIES)
			break;
	}
	(*queue)->room -= LINK_ENTRIES;
	return 0;
}

void rt_ofi_release_queue(struct rt_ofi_queue *queue)
{
	queue->room += LINK_ENTRIES;
}

ssize_t rt_ofi_judge_refusal(struct rt_ofi_link *link)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);

	if (!ofi->is_soft_iwarp || errno != ENOTCONN)
		return -FI_EAGAIN;
	rt_info("Soft-iWARP has refused work, since its connection is ending\n");
	link->queue->is_spoilt = true;
	epoll_ctl(ofi->rail.fds[0], EPOLL_CTL_DEL, link->queue->fd, NULL);
	return -FI_ECONNRESET;
}

bool rt_ofi_arm_queues(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);

	if (!rt_list_empty(&ofi->stalled) || !rt_list_empty(&ofi->due))
		return false;
	rt_list_each(node, &ofi->queues) {
		struct rt_ofi_queue *queue = rt_container(node, struct rt_ofi_queue, node);

		if (!rt_list_empty(&queue->retired) ||
		    (!queue->is_spoilt &&
		     fi_trywait(ofi->fabric, &(struct fid *){&queue->cq->fid}, 1)))
			return false;
	}
	return !fi_trywait(ofi->fabric, &(struct fid *){&ofi->eq->fid}, 1);
}
