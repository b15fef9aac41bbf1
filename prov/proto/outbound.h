/* Packs records into frames, in the rail's own buffers, within the window. */
#ifndef RT_PROTO_OUTBOUND_H
#define RT_PROTO_OUTBOUND_H

#include "prov/proto/peer.h"

/* Sends the open frame, if any, and opens one with room for `size` bytes of records. */
bool rt_outbound_open(struct rt_peer *peer, size_t size);

static inline void *rt_outbound_claim(struct rt_peer *peer, size_t size)
{
	struct rt_outbound *outbound = &peer->outbound;
	void *space;

	if (outbound->room - outbound->used < size && !rt_outbound_open(peer, size))
		return NULL;
	space = outbound->frame + outbound->used;
	outbound->used += size;
	return space;
}

/*
 * Adds a record, and returns where the caller must put its payload before the next call, or NULL
 * if the window or the rail is full. rt_outbound_finish must follow before the engine is unlocked.
 */
static inline uint8_t *rt_outbound_add(struct rt_peer *peer, const struct rt_record *record)
{
	void *space = rt_outbound_claim(peer, rt_record_size(&record->head));

	return space ? rt_record_write(record, space) : NULL;
}

/* As above, but the record waits in the backlog if it must. NULL means that the peer is broken. */
uint8_t *rt_outbound_reply(struct rt_peer *peer, const struct rt_record *record);

/* Returns true if the backlog is now empty. */
bool rt_outbound_send_backlog(struct rt_peer *peer);

/* Sends the open frame, or an empty one if the peer is owed news. */
void rt_outbound_finish(struct rt_peer *peer);

/* The sequence number just past the last record added. */
uint32_t rt_outbound_position(const struct rt_peer *peer);

void rt_outbound_discard(struct rt_peer *peer);

#endif
