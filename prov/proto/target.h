/* The target's side of RMA and atomics: check, act, reply. */
#ifndef RT_PROTO_TARGET_H
#define RT_PROTO_TARGET_H

#include "prov/proto/peer.h"

/* Serves one frame's requests, and takes each lock once for all of them. Start with `peer` set. */
struct rt_target {
	struct rt_peer *peer;
	bool locked;
	/* The last one used. */
	struct rt_region *region;
};

/* A bad request is refused, with a reply that says why. */
void rt_target_serve(struct rt_target *target, const struct rt_record *record);

void rt_target_release(struct rt_target *target);

#endif
