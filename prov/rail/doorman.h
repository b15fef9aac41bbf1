/*
 * libfabric's tcp providers read a connection's request before their user hears of it. They wait
 * for ever on one that is silent, and block on one that stops halfway. The doorman ends both, by
 * finding their sockets among the process's descriptors.
 */
#ifndef RT_RAIL_DOORMAN_H
#define RT_RAIL_DOORMAN_H

#include "prov/rail/contact.h"

/* All zeros does nothing. */
struct rt_doorman {
	union rt_sockaddr door;
	/* The next descriptor of this round, and the highest that was open in it or in the last. */
	int next_fd;
	int highest_fd;
	int last_highest_fd;
	/* A connection may have come that no round has settled. */
	bool has_work;
	uint64_t next_round;
	uint64_t round_ended;
	uint64_t time_spent;
};

/* `door` is the listener's own address. */
void rt_doorman_start(struct rt_doorman *doorman, const union rt_sockaddr *door);

/* Called whenever the provider has run and has no event left. Returns when to call at the latest.
 */
uint64_t rt_doorman_tend(struct rt_doorman *doorman, uint64_t now);

#endif
