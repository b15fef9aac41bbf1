/*
 * A host region as one engine has registered it with its NIC. Called under the engine's lock, once
 * the engine's loopback is open.
 */
#ifndef RT_DEVICE_NIC_REGION_H
#define RT_DEVICE_NIC_REGION_H

#include "prov/state/engine.h"

/* Which is the actor for the NIC's datatypes. It goes round this list, or back from RECALLING. */
enum rt_custody {
	RT_CUSTODY_NIC,
	/* The NIC finishes what it has, and gets nothing new. */
	RT_CUSTODY_RECALLING,
	RT_CUSTODY_CPU,
};

/* device/handover.c */
struct rt_handover {
	enum rt_custody custody;
	/* By the address of the peer. The values are freed with the region. */
	struct rt_table leases;
	/* Of those, the ones that have been recalled and are not yet back. */
	size_t unreturned;
	/* An origin is waiting for the NIC to have it again. */
	bool is_wanted;
	/* When the recall began, and then how long it took. */
	uint64_t recalled_at;
	uint64_t cost;
	/* How long the vector that it was recalled for may take to come. */
	uint64_t patience;
	/* The processor keeps it until the first, or until the second if it is wanted. */
	uint64_t until;
	uint64_t firm_until;
	struct rt_retry review;
};

struct rt_nic_region {
	struct rt_engine *engine;
	const struct rt_region *region;
	/* It may be none while the processor is the actor. */
	struct rt_registration registration;
	/* The engine's own atomics on it that are on their way through the NIC. */
	size_t pieces;
	/* An atomic that nobody can account for may still come with its key. */
	bool has_strays;
	struct rt_handover handover;

	/* Among the process's. */
	struct rt_list node;
	/* Held while the processor updates it as the actor, and to raise `sharers`. */
	struct rt_lock lock;
	/* Other ways in which a NIC may reach its bytes, which no recall would stop. */
	atomic_size_t sharers;
};

static inline struct rt_nic_region *rt_nic_region_find(struct rt_engine *engine, uint64_t key)
{
	return rt_table_get(&engine->loopback.regions, key);
}

/* Registers it, unless that has been done. */
int rt_nic_region_open(struct rt_engine *engine, const struct rt_region *region,
		       struct rt_nic_region **opened);
void rt_nic_region_close(struct rt_engine *engine, const struct rt_region *region);
void rt_nic_regions_close(struct rt_engine *engine);

/* Gives it a new key, if it has none. */
int rt_nic_region_register(struct rt_nic_region *nic_region);

/* If this returns true, no other registration covers its bytes until it is left. */
bool rt_nic_region_enter(struct rt_nic_region *nic_region);
void rt_nic_region_leave(struct rt_nic_region *nic_region);

#endif
