/*
 * Large payloads on rails with RDMA. The origin registers its buffer and says where it is. The
 * target checks the request, and in its turn reads or writes that buffer, with no copy.
 */
#ifndef RT_PROTO_MOVES_H
#define RT_PROTO_MOVES_H

#include "prov/proto/transmit.h"

/* The origin's side. */

/* Sets the operation's `moves` if all that is left of it can go this way. */
void rt_moves_offer(struct rt_operation *operation, const struct rt_cursor *buffer);

/*
 * Adds a record, of which the caller has set all but the extent, for the next piece. Returns the
 * piece's length, or 0 if no link has room. The last piece also gets `last_flags`.
 */
size_t rt_moves_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags);

void rt_moves_withdraw(struct rt_operation *operation);
void rt_moves_withdraw_all(struct rt_peer *peer);

/* The target's side. */

uint64_t rt_moves_extent(const struct rt_record *record);

/* Returns the link that the record is to be carried out on, or NULL if it breaks the protocol. */
struct rt_link *rt_moves_link(struct rt_peer *peer, const struct rt_record *record);

/* The job's work has the memory, and its op says which way. A peer's moves finish in order. */
void rt_moves_start(struct rt_link *link, const struct rt_record *record, const struct rt_job *job);

#endif
