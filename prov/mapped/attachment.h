/* An origin's mappings of one peer's file of regions. The engine's lock guards all but the gate. */
#ifndef RT_MAPPED_ATTACHMENT_H
#define RT_MAPPED_ATTACHMENT_H

#include "atomics/mapped.h"
#include "prov/mapped/key.h"
#include "prov/state/peer.h"

enum {
	/* Each is at least twice the last. */
	RT_VIEWS_MAX = 48
};

enum rt_gate {
	RT_GATE_OPEN,
	/* Something has been posted, which a call that applies at once might overtake. */
	RT_GATE_SHUT,
};

struct rt_attachment {
	/* An rt_gate, or a negative FI_E* number once the peer is lost. */
	atomic_int gate;
	/* Constant. */
	struct rt_presence *presence;
	/* NULL once it is lost. */
	struct rt_peer *peer;
	/* One for the peer, and one for each handle. */
	size_t references;
	/* The sequence number up to which the peer has been asked to acknowledge. */
	uint32_t asked;
	/* Mappings of the file from its start. Handles may point into the older ones. */
	struct iovec views[RT_VIEWS_MAX];
	size_t view_count;
	/* Of the last lookup that succeeded. It may have closed since. */
	struct rt_mapped_region recent;
};

/* Otherwise only frames reach it. A peer that counts requests must see each. */
static inline bool rt_peer_may_map(const struct rt_peer *peer, uint64_t key)
{
	return rt_key_may_be_mapped(key) && peer->links.best && peer->links.best->peer_regions &&
	       !(peer->session.hello_flags & RT_HELLO_COUNTS_REQUESTS);
}

/* The peer has failed, or is being freed. */
void rt_attachment_detach(struct rt_peer *peer);

void rt_attachment_release(struct rt_attachment *attachment);

/*
 * Makes the peer's attachment's `recent` the region with this key. Fails with -FI_EKEYREJECTED if
 * it has closed, and with -FI_ENOENT if only the peer can tell.
 */
int rt_attachment_find(struct rt_peer *peer, uint64_t key);

static inline void rt_attachment_shut_gate(const struct rt_peer *peer)
{
	if (peer->attachment)
		atomic_store_explicit(&peer->attachment->gate, RT_GATE_SHUT, memory_order_relaxed);
}

/* As its target would check a request. */
static inline enum rt_nak rt_mapped_check(const struct rt_mapped_region *region, uint64_t address,
					  uint64_t length, unsigned int rights)
{
	if (!rt_range_is_inside(region->base, region->length, address, length))
		return RT_NAK_RANGE;
	return rights & ~region->rights ? RT_NAK_RIGHTS : RT_NAK_NONE;
}

static inline uintptr_t rt_mapped_at(const struct rt_mapped_region *region, uint64_t address)
{
	return region->start + (address - region->base);
}

#endif
