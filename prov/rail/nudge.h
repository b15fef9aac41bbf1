/*
 * Datagrams that wake a peer's progress thread. They go beside the rails, on which that thread
 * cannot sleep while the application polls them. They carry nothing, and may be lost.
 */
#ifndef RT_RAIL_NUDGE_H
#define RT_RAIL_NUDGE_H

#include "prov/rail/address.h"

enum rt_nudge_kind {
	RT_NUDGE_LOCAL,
	RT_NUDGE_IPV4,
	RT_NUDGE_IPV6,
	RT_NUDGE_KINDS,
};

/* An engine's. Each descriptor is -1 until it is needed. */
struct rt_nudge_sockets {
	/* Constant once the progress thread runs, which reads them without a lock. */
	int listeners[RT_NUDGE_KINDS];
	/* Of the one for IP, or 0. */
	uint16_t port;
	int senders[RT_NUDGE_KINDS];
};

void rt_nudge_sockets_init(struct rt_nudge_sockets *sockets);
void rt_nudge_sockets_close(struct rt_nudge_sockets *sockets);

/* An endpoint that cannot listen is only served later. */
void rt_nudge_listen_locally(struct rt_nudge_sockets *sockets, uint64_t identity);
void rt_nudge_listen_at(struct rt_nudge_sockets *sockets, const union rt_sockaddr *host);

void rt_nudge_send_locally(struct rt_nudge_sockets *sockets, uint64_t identity,
			   const struct rt_secret *secret);
void rt_nudge_send_to(struct rt_nudge_sockets *sockets, const union rt_sockaddr *host,
		      uint16_t port, const struct rt_secret *secret);

/* Empties a listener. Returns true if a nudge was from one who has the endpoint's address. */
bool rt_nudge_take(const struct rt_nudge_sockets *sockets, enum rt_nudge_kind kind,
		   const struct rt_secret *secret);

#endif
