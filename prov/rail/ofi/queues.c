/*
 * A NIC ends every connection of a completion queue that overruns, as one would while its process
 * is stopped. So each link has a claim to as many entries as it can have work, and more links get
 * more queues.
 */
#include "prov/rail/ofi/ofi.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "prov/base/number.h"

enum {
	LINK_ENTRIES = RT_OFI_SLOTS + RT_OFI_LINK_WORK,
	FIRST_SIZE = 2047,
	/* The most that Soft-RoCE takes. Adapters take more. */
	LARGEST_SIZE = 32767,
};

static int add_queue(struct rt_ofi *ofi, size_t size)
{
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
	return add_queue(ofi, FIRST_SIZE);
}

void rt_ofi_close_queues(struct rt_ofi *ofi)
{
	while (!rt_list_empty(&ofi->queues)) {
		struct rt_ofi_queue *queue =
			rt_container(rt_list_pop(&ofi->queues), struct rt_ofi_queue, node);

		fi_close(&queue->cq->fid);
		free(queue);
	}
	if (ofi->rail.fd_count)
		close(ofi->rail.fds[0]);
}

int rt_ofi_claim_queue(struct rt_ofi *ofi, struct rt_ofi_queue **queue)
{
	struct rt_list *node = ofi->queues.next;
	int ret = 0;

	for (;; node = node->next) {
		*queue = rt_container(node, struct rt_ofi_queue, node);
		if ((*queue)->room >= LINK_ENTRIES)
			break;
		if (node->next == &ofi->queues)
			ret = add_queue(ofi, rt_min(4 * (*queue)->size + 3, LARGEST_SIZE));
		if (ret)
			return ret;
	}
	(*queue)->room -= LINK_ENTRIES;
	return 0;
}

void rt_ofi_release_queue(struct rt_ofi_queue *queue)
{
	queue->room += LINK_ENTRIES;
}

bool rt_ofi_arm_queues(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);

	if (!rt_list_empty(&ofi->stalled) || !rt_list_empty(&ofi->due))
		return false;
	rt_list_each(node, &ofi->queues) {
		struct rt_ofi_queue *queue = rt_container(node, struct rt_ofi_queue, node);

		if (!rt_list_empty(&queue->retired) ||
		    fi_trywait(ofi->fabric, &(struct fid *){&queue->cq->fid}, 1))
			return false;
	}
	return !fi_trywait(ofi->fabric, &(struct fid *){&ofi->eq->fid}, 1);
}
