/* The target's side of RMA and atomics: check, act, reply. Called under the engine's lock. */
#ifndef RT_PROTO_TARGET_H
#define RT_PROTO_TARGET_H

#include "prov/state/peer.h"

/*
 * A bad request gets a NAK that says why. Returns false if the record must be served again later:
 * it waits for the peer's work on a device, for a recall, or for a stripe's lock, and in that last
 * case may be partly applied. Release the engine's `cpu` afterwards.
 */
bool rt_target_serve(struct rt_peer *peer, const struct rt_record *record);

/*
 * Serves the atomics at the start of these records that are whole, good and on one aligned word,
 * as most are. Returns the bytes used; rt_target_serve takes what is left.
 */
size_t rt_target_serve_short(struct rt_peer *peer, const void *records, size_t size);

/* Whether an origin could have posted this atomic to the NIC itself. It has not been checked. */
bool rt_target_is_for_nic(struct rt_peer *peer, const struct rt_record *record);

/*
 * Whether the processor may now apply this piece anywhere in `remote.extent`. If so, its region is
 * the engine's recent one, and whoever applies it then finishes it.
 */
bool rt_target_is_for_host(struct rt_peer *peer, const struct rt_record *record);
void rt_target_finish_piece(struct rt_peer *peer, const struct rt_record_head *head,
			    enum rt_nak nak);

#endif
