/*
 * The origin's side of large payloads that the target reads or writes by RDMA, or by CMA on the
 * local rail. Called under the engine's lock.
 */
#ifndef RT_ZCOPY_ORIGIN_H
#define RT_ZCOPY_ORIGIN_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

void rt_zcopy_init_offers(struct rt_engine *engine);

/* Whether an RMA or a payload of this length is better not copied into frames. */
bool rt_zcopy_may_pay(const struct rt_operation *operation);

/* Sets the operation's `zcopy` if all that is left of it can go this way. */
void rt_zcopy_offer(struct rt_operation *operation, const struct rt_cursor *buffer);

/*
 * Adds a record, of which the caller has set all but the extent, for the next piece. Returns the
 * piece's length, or 0 if no link has room. The last piece also gets `last_flags`.
 */
size_t rt_zcopy_emit(struct rt_operation *operation, struct rt_record *record, uint8_t last_flags);

/* For a send's RTS: where its receiver may copy the payload from as it matches, or 0. */
uint64_t rt_zcopy_address_to_pull(const struct rt_operation *operation);

/* The peer's acknowledgement has advanced. */
void rt_zcopy_acked(struct rt_peer *peer);

void rt_zcopy_withdraw(struct rt_operation *operation);
void rt_zcopy_withdraw_all(struct rt_peer *peer);

/* Returns those bytes of a buffer that has been offered for reading, or for writing; or NULL. */
void *rt_zcopy_find(const struct rt_peer *peer, const struct rt_remote_buffer *place, size_t length,
		    bool is_read);

/* Of a peer that has been offered a buffer: the first, whose records lie past `start`. */
const struct rt_operation *rt_zcopy_oldest(const struct rt_peer *peer, uint32_t *start);

/* Each offered buffer is registered with a rail that has a link to the peer. */
bool rt_zcopy_has_rails(const struct rt_peer *peer);

#endif
