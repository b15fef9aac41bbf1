/*
 * The origin's side of mapped regions: RMA and atomics that it applies to its peer's memory itself.
 * Called under the engine's lock.
 */
#ifndef RT_PROTO_DIRECT_H
#define RT_PROTO_DIRECT_H

#include "prov/mapped/attachment.h"
#include "prov/state/operation.h"

/*
 * Nothing that is queued for the peer, or on its way there, must take effect before a new request.
 */
bool rt_direct_would_keep_order(struct rt_peer *peer);

/* Has the peer acknowledge the messages for whose arrival rt_direct_would_keep_order waits. */
void rt_direct_ask_for_ack(struct rt_peer *peer);

/* A request with these flags and this key would need no frame. */
bool rt_direct_is_ready(struct rt_peer *peer, uint64_t flags, uint64_t key);

/* The request at the head of its lane would store results from a mapped region. */
bool rt_direct_is_reading(const struct rt_peer *peer);

/* Applies and reports it, or returns false having done nothing. */
bool rt_direct_try_short(struct rt_peer *peer, const struct rt_short_atomic *atomic);

/* For the request at the head of its lane. RT_PATH_DIRECT means that it has ended. */
enum rt_path rt_direct_offer(struct rt_operation *operation);

#endif
