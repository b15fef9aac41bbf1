/*
 * Outliving a link. A sender keeps its frames until they are acknowledged, and sends those of a
 * lost link again on another. Their numbers let the receiver drop any that it already has.
 */
#ifndef RT_CONN_FAILOVER_H
#define RT_CONN_FAILOVER_H

#include "prov/state/peer.h"

void rt_failover_init(struct rt_peer *peer);

/* The frame has records, and is about to leave on this network link. */
void rt_failover_keep(struct rt_peer *peer, struct rt_link *link, const void *frame, size_t size);

void rt_failover_acked(struct rt_peer *peer);

/*
 * Takes a link for frames out of use, or loses the peer if it cannot do without. Only marks, so it
 * is safe anywhere.
 */
void rt_failover_leave(struct rt_peer *peer, struct rt_link *link, enum rt_link_standing standing);

/* Whether the peer can do without this link. */
bool rt_failover_is_possible(const struct rt_peer *peer, const struct rt_link *link);

/* A FAREWELL record. */
void rt_failover_take_farewell(struct rt_peer *peer, const struct rt_record *record);

void rt_failover_discard(struct rt_peer *peer);

#endif
