/*
 * The target's side of large payloads by RDMA. It checks the request, and in its turn reads or
 * writes the origin's buffer, with no copy. Called under the engine's lock.
 */
#ifndef RT_ZCOPY_TARGET_H
#define RT_ZCOPY_TARGET_H

#include "prov/state/peer.h"

void rt_zcopy_init(struct rt_engine *engine);
void rt_zcopy_close(struct rt_zcopy_pools *pools);

/* Returns false if the record breaks the protocol. */
bool rt_zcopy_is_valid(const struct rt_peer *peer, const struct rt_record *record);

/*
 * The async op's work has the memory, and its op says which way. A peer's transfers finish in
 * order.
 */
void rt_zcopy_start(const struct rt_record *record, const struct rt_async_op *async);

/* Copies from a peer on the node at once, or returns false. */
bool rt_zcopy_pull(struct rt_peer *peer, void *memory, uint64_t address, size_t length);

/*
 * Both sides: a link is leaving, or all are if it is NULL. Without any for RDMA, the peer is lost.
 */
void rt_zcopy_forget_link(struct rt_peer *peer, const struct rt_link *link);

/*
 * Fails the closing region's transfers that wait for a local origin, which may be stopped for ever.
 */
void rt_zcopy_release_region(struct rt_peer *peer, const struct rt_region *region);

/* A transfer has begun, and no other link could finish it. */
bool rt_zcopy_depends_on(const struct rt_peer *peer, const struct rt_link *link);

/* The oldest transfer has lost its link, and has not ended or found another. */
bool rt_zcopy_is_stranded(const struct rt_peer *peer);

size_t rt_zcopy_count(const struct rt_peer *peer);

#endif
