/* Copies of a peer's unacknowledged frames, for failover. Called under the engine's lock. */
#ifndef RT_CONN_RESEND_H
#define RT_CONN_RESEND_H

#include "prov/state/peer.h"

struct rt_kept_frame {
	struct rt_list node;
	/* The link that last took it, or NULL if it must be sent again. */
	struct rt_link *link;
	/* Of its records. Their last bytes may be a buffer that was lent, in place of a copy. */
	size_t size;
	struct iovec tail;
	/* Whose buffer that is, or NULL once it has gone back to the application. */
	const struct rt_cursor *lender;
	struct rt_frame_header header;
	uint64_t records[];
};

/* The frame has records, and is about to leave on this network link. */
void rt_resend_keep(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size,
		    struct iovec tail, const struct rt_cursor *lender);

/*
 * A write can be served before its frames are acknowledged, while a GPU is at work on an earlier
 * message. The peer has those frames, and will not look at a repeat.
 */
void rt_resend_return_tails(struct rt_peer *peer, const struct rt_cursor *lender);

void rt_resend_acked(struct rt_peer *peer);

#endif
