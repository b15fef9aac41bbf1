/* All that Ratchet knows of a core provider by its name, since no attribute tells it. */
#ifndef RT_RAIL_PROVIDERS_H
#define RT_RAIL_PROVIDERS_H

#include <rdma/fabric.h>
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
	/* Its NICs are in this folder of /sys/class, and have this kernel driver, or any. */
	const char *device_class;
	const char *driver;
	/* If there are any, it runs on sockets unless its fabric's name holds one of these. */
	const char *nic_fabrics[2];
	/* A domain whose name begins so stands for one of the others. */
	const char *alias_prefix;
	enum rt_provider_use use;
	/* It connects through a NIC's IP address. */
	bool needs_ip;
	/* Its RDMA and atomics are the processor's work, so frames do as well. */
	bool is_software;
	/* It has a NIC, but its atomics are the target's processor's. */
	bool emulates_atomics;
	/* So are its RDMA reads and writes, for which a closed key may end the target's process. */
	bool emulates_rdma;
	/* Its NIC executes the atomics of one connection in the order posted. */
	bool keeps_atomic_order;
	/* It caches the keys that it chooses, and they go on working after their closing. */
	bool needs_own_keys;
	/* So do its cached registrations, for any range that was merged with them. */
	bool caches_registrations;
	/* It has no cache for a registration that peers may use. */
	bool registers_anew;
	/* Unless it is asked for other nodes alone, it opens shm too, and then cannot sleep. */
	bool has_own_shared_memory;
	/* Its completion queue's descriptor becomes readable only while someone polls the queue. */
	bool has_mute_descriptor;
	/*
	 * It accepts sockets unseen, and an initiator that stops halfway blocks it
	 * (ofi/accept_guard.c).
	 */
	bool hides_accepted_sockets;
};

/* Those for RDMA come first. Ends with a null name, whose row stands for any other provider. */
extern const struct rt_core_provider rt_core_providers[];

const struct rt_core_provider *rt_core_provider_find(const char *name);

/* False if, on the fabric of that name, it has only the kernel's sockets or memory under it. */
bool rt_core_provider_has_nic(const struct rt_core_provider *provider, const char *fabric);

/*
 * It corrupts the verbs provider's list of posted work in two ways. It completes a send or a write
 * before an earlier read, and it completes work that it has refused as its connection ends.
 */
bool rt_core_provider_is_soft_iwarp(const struct fi_info *info);

/* Every registration of a transfer's buffer pins its pages, however often that buffer is used. */
bool rt_core_provider_pins_each_time(const struct rt_core_provider *provider);

#endif
