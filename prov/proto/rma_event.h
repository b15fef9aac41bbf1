/*
 * The counts of requests that a target has served: by endpoint and by region for FI_RMA_EVENT, and
 * up to one for FI_MR_SINGLE_USE.
 */
#ifndef RT_PROTO_RMA_EVENT_H
#define RT_PROTO_RMA_EVENT_H

#include "prov/state/peer.h"

/* Whether requests for this region are counted here. A NIC would serve them unseen. */
static inline bool rt_rma_event_is_counted(const struct rt_engine *engine,
					   const struct rt_region *region)
{
	return engine->target.counts_requests || region->is_single_use ||
	       atomic_load_explicit(&region->counter, memory_order_relaxed);
}

/*
 * The request being served has passed its checks for this single-use region, and no earlier one is
 * pending. Returns false if another request has had the region. With `takes`, no other will.
 */
bool rt_rma_event_admit(struct rt_peer *peer, struct rt_region *region, bool takes);

/* The request being served has written to this region, which has a counter. */
void rt_rma_event_note_write(struct rt_peer *peer, const struct rt_region *region);

/* That request has ended, and counts once for its endpoint and for each region, unless refused. */
void rt_rma_event_finish(struct rt_peer *peer, bool has_read);

#endif
