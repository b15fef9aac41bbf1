/*
 * Packs records into frames, in the rail's own buffers, within the window. Called under the
 * engine's lock.
 */
#ifndef RT_CONN_OUTBOUND_H
#define RT_CONN_OUTBOUND_H

#include "prov/conn/resend.h"

enum {
	/* A shorter payload is copied, and may share its frame. */
	RT_LENT_SIZE = 16 * 1024,
};

enum {
	/*
	 * With its headers it fits one of the kernel's 64 KiB segments, where a byte more would
	 * take two.
	 */
	RT_SEGMENT_PIECE = RT_PIECE_MAX - 256
};

/* Sends the open frame, if any, and opens one with room for `size` bytes of records. */
bool rt_outbound_open(struct rt_peer *peer, size_t size, size_t window);

bool rt_outbound_open_on(struct rt_peer *peer, struct rt_link *link, size_t size, size_t window);

/* Sends the open frame, if any. */
void rt_outbound_send(struct rt_peer *peer);

/* Sends a frame again, unless the link is full. No frame may be open. */
bool rt_outbound_repeat(struct rt_peer *peer, struct rt_link *link,
			const struct rt_kept_frame *kept);

/* Sends a frame with RT_FRAME_RELAY, unless the link is full. `bytes` may be NULL. */
bool rt_outbound_relay(struct rt_peer *peer, struct rt_link *link, const struct rt_relay *relay,
		       const void *bytes);

static RT_INLINE void *rt_outbound_claim(struct rt_peer *peer, size_t size, size_t window)
{
	struct rt_outbound *outbound = &peer->outbound;
	void *space;

	if (outbound->room - outbound->used < size && !rt_outbound_open(peer, size, window))
		return NULL;
	space = outbound->frame + outbound->used;
	outbound->used += size;
	return space;
}

/*
 * Adds a record, and returns where the caller must put its payload before the next call, or NULL
 * if the window or the rail is full. The peer must be marked for a flush.
 */
static RT_INLINE uint8_t *rt_outbound_add(struct rt_peer *peer, const struct rt_record *record)
{
	void *space = rt_outbound_claim(peer, rt_record_size(&record->head), RT_LANE_WINDOW);

	return space ? rt_record_write(record, space) : NULL;
}

/* The most payload for the next piece of a transfer of this length. */
static inline size_t rt_outbound_piece(const struct rt_peer *peer, size_t length)
{
	return length > RT_PIECE_MAX && peer->links.best && peer->links.best->rail->takes_tails
		       ? RT_SEGMENT_PIECE
		       : RT_PIECE_MAX;
}

/*
 * Adds a record with one buffer, which it takes from the cursor, or returns false. If `may_lend`,
 * those bytes stay as they are until the peer has acknowledged them or is lost, which can save a
 * copy.
 */
bool rt_outbound_add_from(struct rt_peer *peer, const struct rt_record *record,
			  struct rt_cursor *payload, bool may_lend);

/* Returns space at the end of the backlog, or NULL if the peer is broken. */
void *rt_outbound_defer(struct rt_peer *peer, size_t size, size_t results);

/* As rt_outbound_add, but the record waits in the backlog if it must, and the peer is marked. */
static RT_INLINE uint8_t *rt_outbound_reply(struct rt_peer *peer, const struct rt_record *record)
{
	const struct rt_record_head *head = &record->head;
	size_t size = rt_record_size(head);
	void *space = rt_list_empty(&peer->outbound.backlog)
			      ? rt_outbound_claim(peer, size, RT_WINDOW)
			      : NULL;

	rt_peer_needs_flush(peer);
	/* An origin that misses a result asks for itself. */
	if (head->type != RT_RECORD_RESULT && rt_peer_is_on_network(peer))
		peer->outbound.flags |= RT_FRAME_ACK_SOON;
	if (!space)
		space = rt_outbound_defer(peer, size,
					  head->type == RT_RECORD_RESULT ? head->length : 0);
	return space ? rt_record_write(record, space) : NULL;
}

/* Returns true if the backlog is now empty. */
bool rt_outbound_send_backlog(struct rt_peer *peer);

/* Sends the open frame, or an empty one if the peer is owed an ack, a served count or a flag. */
void rt_outbound_finish(struct rt_peer *peer);

/* The sequence number just past the last record added. */
uint32_t rt_outbound_position(const struct rt_peer *peer);

/* Whether the record that ends at this sequence number is yet to be acknowledged. */
bool rt_outbound_is_unacked(const struct rt_peer *peer, uint32_t end);

void rt_outbound_discard(struct rt_peer *peer);

#endif
