/* The sender's side of messages. Called under the engine's lock. */
#ifndef RT_PROTO_SEND_H
#define RT_PROTO_SEND_H

#include "prov/state/operation.h"
#include "prov/state/peer.h"

/* Adds the whole message, or only its RTS. Returns false if there is no room. */
bool rt_send_emit(struct rt_operation *operation);

/*
 * For a message with one buffer at most, and nothing queued ahead of it. It may fail, harmlessly.
 */
bool rt_send_emit_at_once(struct rt_operation *operation, const struct rt_post *post);

/* Adds the next piece of the oldest message that has its CTS. Returns false if there is no room. */
bool rt_send_emit_payload(struct rt_peer *peer);

/* Completes the sends that the peer's acknowledgement now covers. */
void rt_send_acked(struct rt_peer *peer);

/* These return false if the peer broke the protocol. */
bool rt_send_take_cts(struct rt_peer *peer, const struct rt_record *record);
bool rt_send_credited(struct rt_peer *peer, const struct rt_record *record);

#endif
