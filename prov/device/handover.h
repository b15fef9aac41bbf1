/*
 * A NIC takes one element at a time, so for long vectors the target takes a region back from it. It
 * recalls each origin's lease on the NIC's key, waits until nothing is in flight, lets its
 * processor be the actor for a while, and then grants the leases again. fabtests/model/handover.pml
 * is a model. Called under the engine's lock.
 */
#ifndef RT_DEVICE_HANDOVER_H
#define RT_DEVICE_HANDOVER_H

#include "prov/device/nic_region.h"
#include "prov/state/peer.h"

/* Answers a lookup with the NIC's key, as soon as the NIC is the actor. */
void rt_handover_lease(struct rt_nic_region *nic_region, struct rt_peer *peer);

/* The peer has answered the recall of that number. `flags` are those of its INVALIDATED. */
void rt_handover_take_return(struct rt_nic_region *nic_region, struct rt_peer *peer,
			     uint32_t number, unsigned int flags);

/* The peer has started a long vector on the NIC. It is answered with a recall, or a new lease. */
void rt_handover_take_vector(struct rt_nic_region *nic_region, struct rt_peer *peer);

/* The peer is lost, with any key that it had. */
void rt_handover_forget(struct rt_peer *peer);

/*
 * Returns the custody in which to serve the peer's next piece, of a request of at least `count`
 * elements. It may begin a recall. The NIC's comes with a registration, unless none can be had.
 */
enum rt_custody rt_handover_choose(struct rt_nic_region *nic_region, struct rt_peer *peer,
				   size_t count);

/* The processor has applied such a piece. */
void rt_handover_note_piece(struct rt_nic_region *nic_region, size_t count, bool is_last);

#endif
