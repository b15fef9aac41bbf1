/*
 * The target's side of strided RMA and atomics. After a layout record, a request's pieces are
 * packed data for that layout. Called under the engine's lock.
 */
#ifndef RT_PROTO_SCATTER_H
#define RT_PROTO_SCATTER_H

#include "prov/state/peer.h"

/* Returns false if the record breaks the protocol. */
bool rt_scatter_take_layout(struct rt_peer *peer, const struct rt_record *record);

/*
 * In place of rt_target_serve, while the peer has a `scatter`. It may have done part of the piece.
 */
bool rt_scatter_serve(struct rt_peer *peer, const struct rt_record *record);

void rt_scatter_discard(struct rt_peer *peer);

#endif
