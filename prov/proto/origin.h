/* The origin's side of RMA and atomics: sending requests in pieces, and taking their replies. */
#ifndef RT_PROTO_ORIGIN_H
#define RT_PROTO_ORIGIN_H

#include "prov/proto/transmit.h"

/* Adds the operation's next record. Returns false if there is no room or no credit for it. */
bool rt_origin_emit(struct rt_operation *operation);

/* These return false if the peer broke the protocol. */
bool rt_origin_result(struct rt_peer *peer, const struct rt_record *record);
bool rt_origin_refusal(struct rt_peer *peer, const struct rt_record *record);
bool rt_origin_served(struct rt_peer *peer, uint32_t served);

#endif
