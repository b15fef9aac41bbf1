/*
 * libfabric's tcp providers read a connection's request before their user hears of it. They wait
 * for ever on any number that are silent, block on one that stops halfway, and say nothing when
 * they have no descriptor to accept one with. The accept guard works around all that, by finding
 * their sockets among the process's descriptors.
 */
#ifndef RT_RAIL_OFI_ACCEPT_GUARD_H
#define RT_RAIL_OFI_ACCEPT_GUARD_H

#include "prov/rail/rail.h"

enum {
	/* A round leaves this many silent sockets open, and as many new ones start a round. */
	RT_GUARDED_SOCKETS = RT_UNIDENTIFIED_MAX * 3 / 8
};

/* All zeros does nothing. */
struct rt_accept_guard {
	union rt_sockaddr listen_address;
	int listener;
	/*
	 * Given up, and so -1, to let the provider accept a connection, which is then rejected with
	 * the reason.
	 */
	int spare_fd;
	/* A connection cannot even be accepted, so the listener stays readable. */
	bool is_stuck;
	/* Since the last round began, about this many connections have come and made no request. */
	size_t new_sockets;
	/*
	 * The silent ones that this round has kept, and for how many milliseconds they have been.
	 */
	struct {
		int fd;
		uint32_t silence;
	} accepted[RT_GUARDED_SOCKETS];
	size_t accepted_count;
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

/* Finds the provider's listener at this address. Without one, the guard does nothing. */
void rt_accept_guard_start(struct rt_accept_guard *guard, const union rt_sockaddr *listen_address);
void rt_accept_guard_stop(struct rt_accept_guard *guard);

/* Called before the provider may accept a connection. */
void rt_accept_guard_poll_listener(struct rt_accept_guard *guard);

/* A request has come. Returns 0, or the shortage for which it must be rejected. */
int rt_accept_guard_take_request(struct rt_accept_guard *guard);

/*
 * Called whenever the provider has run and has no event left. Returns when to call at the latest.
 */
uint64_t rt_accept_guard_housekeep(struct rt_accept_guard *guard, uint64_t now);

#endif
