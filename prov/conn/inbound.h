/* Reordering and acknowledging a peer's frames. Called under the engine's lock. */
#ifndef RT_CONN_INBOUND_H
#define RT_CONN_INBOUND_H

#include "prov/state/peer.h"

/* A copy of a frame that came early, or must wait. */
struct rt_held_frame {
	struct rt_list node;
	struct rt_frame_header header;
	struct rt_link *link;
	/* Those not yet applied. */
	const char *records;
	size_t size;
	uint64_t bytes[];
};

void rt_inbound_init(struct rt_peer *peer);
void rt_inbound_discard(struct rt_peer *peer);

/* Returns NULL, having broken the peer, if it cannot be held. */
struct rt_held_frame *rt_inbound_hold(struct rt_peer *peer, const struct rt_frame_header *header,
				      const void *records, size_t size);

/* A frame is sent again whole, so its end identifies it even if its start has been applied. */
bool rt_inbound_is_repeat(const struct rt_peer *peer, uint32_t end);

/* The sequence number up to which every frame has arrived, applied or not. */
uint32_t rt_inbound_arrived(const struct rt_peer *peer);

void rt_inbound_forget_link(struct rt_peer *peer, const struct rt_link *link);

/*
 * Schedules an ack. With `may_wait` it can ride on the application's answer, since on a network a
 * packet of its own would double the time of a ping-pong.
 */
void rt_inbound_acknowledge(struct rt_peer *peer, bool may_wait);

void rt_inbound_ack_fin(struct rt_peer *peer);

#endif
