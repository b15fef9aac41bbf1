/* All that Ratchet knows of a core provider by its name, since no attribute tells it. */
#ifndef RT_RAIL_PROVIDERS_H
#define RT_RAIL_PROVIDERS_H

#include <stdbool.h>

/* Its part in the automatic choice of rails. */
enum rt_provider_use {
	RT_USE_IF_NAMED,
	/* Tried in the table's order, until one has a NIC that leads to other nodes. */
	RT_USE_FOR_RDMA,
	/* Used if there is no such NIC, and on standby if there is. */
	RT_USE_AS_FALLBACK,
};

struct rt_core_provider {
	const char *name;
	enum rt_provider_use use;
	/* Its RDMA and atomics are the processor's work, so frames do as well. */
	bool is_software;
	/* Its NIC does RDMA, but its atomics are the target's processor's. */
	bool emulates_atomics;
	/* Its NIC applies one connection's atomics in the order posted. */
	bool keeps_atomic_order;
	/* It caches the keys that it chooses, and they go on working after their closing. */
	bool needs_own_keys;
	/* So do its cached registrations, for any range that was merged with them. */
	bool caches_registrations;
	/*
	 * It accepts sockets unseen, and an initiator that stops halfway blocks it
	 * (ofi/accept_guard.c).
	 */
	bool hides_accepted_sockets;
};

/* Those for RDMA come first. Ends with a null name, whose row stands for any other provider. */
extern const struct rt_core_provider rt_core_providers[];

const struct rt_core_provider *rt_core_provider_find(const char *name);

#endif
