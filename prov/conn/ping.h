/* Pings on a peer's network links. Called under the engine's lock. */
#ifndef RT_CONN_PING_H
#define RT_CONN_PING_H

#include "prov/state/peer.h"

enum {
	RT_TICKS_PER_TIMEOUT = 10,
	/* A link is given up when it has been silent while others answered in this many ticks. */
	RT_LAG_MAX = 4,
};

#define RT_TICK_MAX (200 * RT_MILLISECOND)

static inline uint64_t rt_timeout_of(const struct rt_engine *engine)
{
	return engine->options.timeout ? engine->options.timeout : RT_NEVER;
}

/* The time between looks at a monitored peer. */
static inline uint64_t rt_tick_length(const struct rt_engine *engine)
{
	return rt_min(rt_timeout_of(engine) / RT_TICKS_PER_TIMEOUT, RT_TICK_MAX);
}

/* A frame with this header has come over a network link. */
void rt_ping_hear(struct rt_link *link, const struct rt_frame_header *header, bool has_records);

/* Pings each link that has answered its last ping. The answers bring the peer's counts too. */
void rt_ping(struct rt_peer *peer);

/* It has been silent for longer than a peer that is running would be. */
bool rt_ping_is_overdue(const struct rt_peer *peer);

#endif
