/*
 * A process that is short of descriptors ends the sessions that have nothing under way, and the
 * next operation starts a new one. docs/protocol.md has the sequence. Called under the engine's
 * lock.
 */
#ifndef RT_WIREUP_IDLE_H
#define RT_WIREUP_IDLE_H

#include "prov/state/peer.h"

void rt_idling_init_engine(struct rt_engine *engine);
void rt_idling_init(struct rt_peer *peer);

/* Asks the peer to end the session, unless something is under way. Returns whether it has. */
bool rt_idling_offer(struct rt_peer *peer);

/* The record ends at that sequence number. Returns false if it breaks the protocol. */
bool rt_idling_take_record(struct rt_peer *peer, const struct rt_record *record, uint32_t end);

/*
 * The record must wait, perhaps for the application's next call. The peer cannot stay bound so
 * long.
 */
void rt_idling_note_held(struct rt_peer *peer, const struct rt_record_head *head);

/* Its last link has ended, or it has begun another session. Returns false if that is a loss. */
bool rt_idling_take_end(struct rt_peer *peer, int error);

/* Of a peer that has hung up, a link on a rail that is cut does not end, but only falls silent. */
void rt_idling_check_silence(struct rt_peer *peer);

#endif
