/* An OFI rail's data path: each frame is one message of the core provider. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_errno.h>

#include "prov/base/compiler.h"
#include "prov/base/number.h"

void *rt_ofi_reserve(struct rt_link *base, size_t size, size_t *room)
{
	struct rt_ofi_link *link = rt_ofi_link_of(base);

	(void)size;
	if (link->state != RT_OFI_UP || link->packet || link->sends == RT_OFI_LINK_SENDS ||
	    (link->credits && !rt_credits_allow_frame(link->credits)))
		return NULL;
	link->packet = rt_ofi_packet_get(rt_ofi_of(base->rail));
	if (!link->packet)
		return NULL;
	*room = sizeof(link->packet->frame);
	return link->packet->frame;
}

static ssize_t post_send(struct rt_ofi_link *link, struct rt_packet *packet)
{
	struct fi_msg message = {.msg_iov = packet->vector,
				 .desc = packet->posted.descriptor ? &packet->posted.descriptor
								   : NULL,
				 .iov_count = packet->tail.iov_len ? 2 : 1,
				 .addr = link->address,
				 .context = &packet->posted};

	packet->vector[0] = (struct iovec){&packet->token, packet->size};
	packet->vector[1] = packet->tail;
	/* Any stronger completion makes the core provider send acknowledgements of its own. */
	return fi_sendmsg(link->ep, &message, FI_COMPLETION | FI_INJECT_COMPLETE);
}

/* Sets `*is_kept` if the packet is in use until its completion. */
static RT_INLINE ssize_t send_whole(struct rt_ofi_link *link, struct rt_packet *packet,
				    bool *is_kept)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	ssize_t ret;

	if (!packet->tail.iov_len && packet->size <= ofi->info->tx_attr->inject_size)
		return fi_inject(link->ep, &packet->token, packet->size, link->address);
	ret = post_send(link, packet);
	if (ret)
		return ret;
	rt_list_append(&ofi->posted, &packet->posted.node);
	link->sends++;
	*is_kept = true;
	return 0;
}

static void send_packet(struct rt_ofi *ofi, struct rt_ofi_link *link)
{
	struct rt_packet *packet = link->packet;
	bool is_kept = false;
	ssize_t ret = link->credits ? rt_credits_send(link->credits, packet, send_whole, &is_kept)
				    : send_whole(link, packet, &is_kept);

	if (ret == -FI_EAGAIN) {
		rt_list_append_once(&ofi->stalled, &link->stalled_node);
		return;
	}
	link->packet = NULL;
	rt_list_remove(&link->stalled_node);
	if (!is_kept)
		rt_ofi_packet_put(ofi, packet);
	if (ret)
		rt_ofi_link_fail(link, (int)ret);
}

void rt_ofi_commit_with_tail(struct rt_link *base, size_t size, const void *tail, size_t tail_size)
{
	struct rt_ofi_link *link = rt_ofi_link_of(base);
	struct rt_packet *packet = link->packet;

	packet->posted.kind = RT_POSTED_SEND;
	packet->posted.link = link;
	packet->token = link->peer_token;
	packet->size = sizeof(packet->token) + size;
	packet->tail = (struct iovec){(void *)tail, tail_size};
	base->tails += tail_size != 0;
	send_packet(rt_ofi_of(base->rail), link);
}

void rt_ofi_commit(struct rt_link *link, size_t size)
{
	rt_ofi_commit_with_tail(link, size, NULL, 0);
}

static void finish_send(struct rt_ofi *ofi, struct rt_packet *packet, int error)
{
	struct rt_ofi_link *link = packet->posted.link;

	if (link)
		link->link.tails -= packet->tail.iov_len != 0;
	rt_list_remove(&packet->posted.node);
	rt_ofi_packet_put(ofi, packet);
	if (!link)
		return;
	link->sends--;
	if (error)
		rt_ofi_link_fail(link, error);
}

static void deliver(struct rt_ofi *ofi, struct rt_packet *packet, size_t size)
{
	struct rt_ofi_link *link = rt_table_get(&ofi->links_by_token, packet->token);

	if (link)
		rt_ofi_deliver(link, packet->frame, size);
	else if (ofi->av && !packet->token)
		rt_connectionless_answer(ofi, packet->frame, size);
}

/* cxi refuses receives for as long as it is in flow control. */
static void repost(struct rt_ofi *ofi, struct rt_packet *packet)
{
	rt_list_move(rt_ofi_post_receive(ofi, packet) ? &ofi->unposted : &ofi->posted,
		     &packet->posted.node);
}

static void finish_receive(struct rt_ofi *ofi, struct rt_packet *packet, size_t size)
{
	if (size >= sizeof(packet->token))
		deliver(ofi, packet, size - sizeof(packet->token));
	ofi->is_bulky = size > RT_FRAME_MAX / 4 && ofi->rail.takes_tails;
	if (ofi->receive_count <= rt_ofi_receives_wanted(ofi)) {
		repost(ofi, packet);
		return;
	}
	ofi->receive_count--;
	rt_list_remove(&packet->posted.node);
	rt_ofi_packet_put(ofi, packet);
}

static void finish(struct rt_ofi *ofi, struct rt_posted *posted, size_t size, int error)
{
	/* A failed inject has no context. Its connection ends, or its peer finds the gap. */
	if (!posted)
		return;
	if (posted->kind == RT_POSTED_RECEIVE)
		finish_receive(ofi, rt_container(posted, struct rt_packet, posted), size);
	else if (posted->kind == RT_POSTED_SEND)
		finish_send(ofi, rt_container(posted, struct rt_packet, posted), error);
	else if (posted->kind == RT_POSTED_SLOT)
		rt_credits_finish(posted, size, error);
	else
		rt_ofi_finish_step(ofi, posted, error);
}

static RT_INLINE size_t read_completions(struct rt_ofi *ofi, struct fid_cq *cq)
{
	struct fi_cq_msg_entry entries[RT_OFI_RECEIVES];
	ssize_t count = fi_cq_read(cq, entries, RT_COUNT(entries));

	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {0};

		if (fi_cq_readerr(cq, &error, 0) <= 0)
			return 0;
		finish(ofi, error.op_context, 0, -FI_ECONNRESET);
		return 1;
	}
	for (ssize_t i = 0; i < count; i++)
		finish(ofi, entries[i].op_context, entries[i].len, 0);
	return count > 0 ? (size_t)count : 0;
}

static RT_INLINE void send_stalled(struct rt_ofi *ofi)
{
	rt_list_each(node, &ofi->stalled)
		send_packet(ofi, rt_container(node, struct rt_ofi_link, stalled_node));
}

RT_HOT size_t rt_ofi_poll(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	size_t count = read_completions(ofi, ofi->cq);

	if (!rt_list_empty(&ofi->unposted))
		repost(ofi, rt_list_first(&ofi->unposted, struct rt_packet, posted.node));
	send_stalled(ofi);
	return count;
}

RT_HOT size_t rt_ofi_poll_with_credits(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	size_t total = 0;

	rt_list_each(node, &ofi->queues) {
		struct rt_ofi_queue *queue = rt_container(node, struct rt_ofi_queue, node);
		size_t count = queue->is_spoilt ? 0 : read_completions(ofi, queue->cq);

		total += count;
		if (count || rt_list_empty(&queue->retired))
			continue;
		rt_credits_free_retired(queue);
		if (queue->is_spoilt)
			rt_ofi_close_queue(queue);
	}
	send_stalled(ofi);
	if (!rt_list_empty(&ofi->due))
		rt_credits_retry(ofi);
	return total;
}

bool rt_ofi_arm(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct fid *queues[] = {&ofi->cq->fid, ofi->eq ? &ofi->eq->fid : NULL};

	return ofi->can_sleep && rt_list_empty(&ofi->stalled) && rt_list_empty(&ofi->unposted) &&
	       !ofi->guard.is_stuck &&
	       fi_trywait(ofi->fabric, queues, ofi->av ? 1 : 2) == FI_SUCCESS;
}
