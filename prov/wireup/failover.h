/*
 * Outliving a link. A sender keeps its frames until they are acknowledged, and sends those of a
 * lost link again on another. Their numbers let the receiver drop any that it already has. Called
 * under the engine's lock.
 */
#ifndef RT_WIREUP_FAILOVER_H
#define RT_WIREUP_FAILOVER_H

#include "prov/state/peer.h"

void rt_failover_init(struct rt_peer *peer);
void rt_failover_discard(struct rt_peer *peer);

/* Takes a LINK_CLOSE record. */
void rt_failover_take_link_close(struct rt_peer *peer, const struct rt_record *record);

#endif
