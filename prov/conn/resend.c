/* Keeps a copy of each frame until it is acknowledged. */
#include "prov/conn/resend.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/copies.h"

void rt_resend_keep(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size,
		    struct iovec tail, const struct rt_cursor *lender)
{
	struct rt_kept_frame *kept =
		rt_frame_copy_get(peer->engine, offsetof(struct rt_kept_frame, header) + size);

	assert(size > sizeof(struct rt_frame_header));
	if (!kept) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory to keep a frame");
		return;
	}
	kept->link = link;
	kept->size = size - sizeof(kept->header) + tail.iov_len;
	kept->tail = tail;
	kept->lender = lender;
	memcpy(&kept->header, frame, sizeof(kept->header));
	memcpy(kept->records, (const char *)frame + sizeof(kept->header),
	       size - sizeof(kept->header));
	rt_list_append(&peer->failover.kept, &kept->node);
}

void rt_resend_return_tails(struct rt_peer *peer, const struct rt_cursor *lender)
{
	rt_list_each(node, &peer->failover.kept) {
		struct rt_kept_frame *kept = rt_container(node, struct rt_kept_frame, node);

		if (kept->lender == lender)
			kept->lender = NULL;
	}
}

void rt_resend_acked(struct rt_peer *peer)
{
	struct rt_list *list = &peer->failover.kept;

	while (!rt_list_empty(list)) {
		struct rt_kept_frame *kept = rt_list_first(list, struct rt_kept_frame, node);

		if (rt_before(peer->outbound.acked, kept->header.sequence + (uint32_t)kept->size))
			return;
		rt_frame_copy_put(peer->engine, rt_list_pop(list));
	}
}
