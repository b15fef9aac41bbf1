/*
 * Large payloads on rails with RDMA, or its like on the local rail. The origin registers its buffer
 * and says where it is. The target checks the request, and in its turn reads or writes that buffer,
 * with no copy.
 */
#ifndef RT_CONN_ZCOPY_TARGET_H
#define RT_CONN_ZCOPY_TARGET_H

#include "prov/proto/post.h"

void rt_moves_init(struct rt_engine *engine);

/* The origin's side. */

/* Sets the operation's `moves` if all that is left of it can go this way. */
void rt_moves_offer(struct rt_operation *operation, const struct rt_cursor *buffer);

/*
 * Adds a record, of which the caller has set all but the extent, for the next piece. Returns the
 * piece's length, or 0 if no link has room. The last piece also gets `last_flags`.
 */
size_t rt_moves_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags);

/* The peer's acknowledgement has advanced. */
void rt_moves_acked(struct rt_peer *peer);

/* Of a peer that has been offered a buffer: the first, whose records lie past `start`. */
const struct rt_operation *rt_moves_oldest(const struct rt_peer *peer, uint32_t *start);

/* Returns those bytes of a buffer that has been offered for reading, or for writing; or NULL. */
void *rt_moves_find(const struct rt_peer *peer, const struct rt_remote_buffer *place, size_t length,
		    bool is_read);

void rt_moves_withdraw(struct rt_operation *operation);
void rt_moves_withdraw_all(struct rt_peer *peer);

/* Both sides: a link is leaving, or all are if it is NULL. Without any for RDMA, the peer is lost.
 */
void rt_moves_forget_link(struct rt_peer *peer, const struct rt_link *link);

/* A transfer has begun, and no other link could finish it. */
bool rt_moves_depend_on(const struct rt_peer *peer, const struct rt_link *link);

/* The target's side. */

/* The oldest move has lost its link, and has not ended or found another. */
bool rt_moves_is_stranded(const struct rt_peer *peer);
size_t rt_moves_count(const struct rt_peer *peer);

/* Fails the closing region's moves that wait for a local origin, which may be stopped for ever. */
void rt_moves_let_go(struct rt_peer *peer, const struct rt_region *region);

/* Returns false if the record breaks the protocol. */
bool rt_moves_is_valid(const struct rt_peer *peer, const struct rt_record *record);

/* The job's work has the memory, and its op says which way. A peer's moves finish in order. */
void rt_moves_start(const struct rt_record *record, const struct rt_job *job);

#endif
