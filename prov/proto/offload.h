/*
 * The origin's side of the NIC route: atomics that go straight to the target's NIC. Called under
 * the engine's lock.
 */
#ifndef RT_PROTO_OFFLOAD_H
#define RT_PROTO_OFFLOAD_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

void rt_offload_learn(struct rt_peer *peer, const struct rt_rail_list *list,
		      const struct rt_rail_contact *contact);

/* How atomics on a datatype reach a peer's host memory. The first call starts to connect. */
enum rt_path rt_offload_path(struct rt_peer *peer, unsigned int datatype);

bool rt_offload_is_native(const struct rt_offload *offload, enum rt_path path,
			  unsigned int datatype, unsigned int op);

/*
 * For the request at the head of its lane, to a peer with a NIC. Returns RT_PATH_NIC if it has
 * been started there, and RT_PATH_UNKNOWN if it must wait, as it does to change paths.
 */
enum rt_path rt_offload_offer(struct rt_operation *operation);

/* A short cut for a lone native element in the recent region. Nothing is queued ahead of it. */
bool rt_offload_start_at_once(struct rt_operation *operation, const struct rt_post *post);

/* Whether a recall could put the rest of an operation that is not injected back in its lane. */
bool rt_offload_may_requeue(const struct rt_offload *offload);

void rt_offload_lose_link(struct rt_peer *peer, struct rt_link *link, int error);

/* The peer's links are closed. */
void rt_offload_discard(struct rt_peer *peer);

#endif
