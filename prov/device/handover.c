/* Safety rests on the leases alone. The times decide only when a change of actor pays. */
#include "prov/device/handover.h"

#include <inttypes.h>

#include "prov/base/log.h"
#include "prov/conn/outbound.h"

enum {
	/* A NIC needs 16 round trips for this many elements, and a handover about two. */
	LONG_COUNT = 16 * RT_NIC_WINDOW,
	/* Each lease costs three records, or about as much as this many elements. */
	ELEMENTS_PER_LEASE = 8,
	/* The processor keeps a region for this many times what its recall took. */
	TENURE_FACTOR = 8,
};

/*
 * A peer's progress thread answers within milliseconds, so only a stopped or cut-off one takes this
 * long.
 */
#define WAIT_MAX (50 * RT_MILLISECOND)
/* The least that the next piece of a vector is waited for. */
#define WAIT_MIN RT_MILLISECOND

enum lease_state {
	LEASE_HELD,
	LEASE_RECALLED,
	LEASE_RETURNED,
};

struct lease {
	struct rt_peer *peer;
	enum lease_state state;
	/* Of its last recall, among the peer's invalidations. */
	uint32_t number;
};

static bool is_shared(const struct rt_nic_region *nic_region)
{
	return atomic_load(&nic_region->sharers);
}

static size_t long_count(const struct rt_nic_region *nic_region)
{
	return rt_max(LONG_COUNT, ELEMENTS_PER_LEASE * nic_region->handover.leases.count);
}

/* Without a lease, or a key to give, it sends the peer to frames. */
static void grant(struct rt_nic_region *nic_region, struct rt_peer *peer, struct lease *lease)
{
	struct rt_region_facts facts = rt_region_describe(nic_region->region);
	struct rt_record record = {.head = {.type = RT_RECORD_REGION, .length = sizeof(facts)},
				   .remote.key = nic_region->region->key};
	uint8_t *payload;

	if (atomic_load(&nic_region->region->is_closing))
		return;
	facts.invalidations = peer->rkeys.invalidations_sent;
	if (lease && nic_region->handover.custody == RT_CUSTODY_NIC &&
	    nic_region->registration.mr) {
		lease->state = LEASE_HELD;
		facts.kind = RT_REGION_NIC;
		facts.nic_address = nic_region->registration.address;
		facts.nic_key = nic_region->registration.key;
		facts.long_count = is_shared(nic_region) ? 0 : (uint32_t)long_count(nic_region);
	}
	payload = rt_outbound_reply(peer, &record);
	if (payload)
		memcpy(payload, &facts, sizeof(facts));
}

/* If the memory cannot be registered again, the processor stays the actor for as long as it may. */
static void hand_back(struct rt_nic_region *nic_region)
{
	struct rt_handover *handover = &nic_region->handover;

	if (!rt_nic_region_register(nic_region) || is_shared(nic_region))
		handover->custody = RT_CUSTODY_NIC;
	handover->is_wanted = false;
	rt_list_remove(&handover->review.node);
	rt_debug("region %#" PRIx64 ": the NIC's turn\n", nic_region->region->key);
	rt_table_each(slot, &handover->leases) {
		struct lease *lease = slot->value;

		if (lease->state == LEASE_RETURNED)
			grant(nic_region, lease->peer, lease);
	}
}

static uint64_t tenure(const struct rt_handover *handover)
{
	return rt_min(TENURE_FACTOR * handover->cost, WAIT_MAX);
}

static void expect_piece(struct rt_handover *handover, uint64_t now, uint64_t patience)
{
	handover->firm_until = now + rt_max(tenure(handover), WAIT_MIN);
	handover->until = rt_max(now + patience, handover->firm_until);
}

/* Closing the registration ends whatever the NIC is doing with it, and refuses what comes later. */
static void take_over(struct rt_nic_region *nic_region, uint64_t now)
{
	struct rt_handover *handover = &nic_region->handover;

	if (nic_region->has_strays)
		rt_registration_end(&nic_region->registration);
	nic_region->has_strays = false;
	handover->custody = RT_CUSTODY_CPU;
	handover->cost = now - handover->recalled_at;
	expect_piece(handover, now, handover->patience);
	nic_region->engine->stats.handovers++;
	rt_debug("region %#" PRIx64 ": the processor's turn\n", nic_region->region->key);
}

/* A recall that a peer does not answer is given up, and the NIC goes on. */
static void review(struct rt_retry *retry)
{
	struct rt_nic_region *nic_region =
		rt_container(retry, struct rt_nic_region, handover.review);
	struct rt_handover *handover = &nic_region->handover;
	uint64_t now = rt_now(), end;

	assert(handover->custody != RT_CUSTODY_NIC);
	if (handover->custody == RT_CUSTODY_RECALLING && !handover->unreturned &&
	    !nic_region->pieces)
		take_over(nic_region, now);
	if (handover->custody == RT_CUSTODY_RECALLING)
		end = handover->unreturned ? handover->recalled_at + WAIT_MAX : RT_NEVER;
	else
		end = handover->is_wanted ? rt_min(handover->firm_until, handover->until)
					  : handover->until;
	if (now >= end)
		hand_back(nic_region);
	else
		rt_retry_later(nic_region->engine, retry);
}

/* A peer that has yet to answer the last recall would only hold the others up again. */
static void recall(struct rt_nic_region *nic_region, uint64_t patience)
{
	struct rt_handover *handover = &nic_region->handover;
	struct rt_record record = {
		.head = {.type = RT_RECORD_INVALIDATE, .op = RT_INVALIDATION_RECALL},
		.remote.key = nic_region->region->key};

	if (handover->custody != RT_CUSTODY_NIC || handover->unreturned || is_shared(nic_region))
		return;
	handover->custody = RT_CUSTODY_RECALLING;
	handover->recalled_at = rt_now();
	handover->patience = patience;
	handover->review.attempt = review;
	rt_table_each(slot, &handover->leases) {
		struct lease *lease = slot->value;

		if (lease->state != LEASE_HELD)
			continue;
		lease->state = LEASE_RECALLED;
		lease->number = record.head.length = ++lease->peer->rkeys.invalidations_sent;
		handover->unreturned++;
		rt_outbound_reply(lease->peer, &record);
	}
	review(&handover->review);
}

static struct lease *lease_of(struct rt_nic_region *nic_region, const struct rt_peer *peer)
{
	return rt_table_get(&nic_region->handover.leases, (uintptr_t)peer);
}

static struct lease *add_lease(struct rt_nic_region *nic_region, struct rt_peer *peer)
{
	struct lease *lease = malloc(sizeof(*lease));

	if (!lease || rt_table_put(&nic_region->handover.leases, (uintptr_t)peer, lease)) {
		free(lease);
		return NULL;
	}
	*lease = (struct lease){.peer = peer, .state = LEASE_RETURNED};
	return lease;
}

void rt_handover_lease(struct rt_nic_region *nic_region, struct rt_peer *peer)
{
	struct rt_handover *handover = &nic_region->handover;
	struct lease *lease = lease_of(nic_region, peer);

	if (!lease)
		lease = add_lease(nic_region, peer);
	if (lease && handover->custody != RT_CUSTODY_NIC) {
		handover->is_wanted = true;
		review(&handover->review);
	} else if (!lease || lease->state != LEASE_RECALLED) {
		grant(nic_region, peer, lease);
	}
}

void rt_handover_take_return(struct rt_nic_region *nic_region, struct rt_peer *peer,
			     uint32_t number, unsigned int flags)
{
	struct rt_handover *handover = &nic_region->handover;
	struct lease *lease = lease_of(nic_region, peer);

	if (!lease || lease->state != LEASE_RECALLED || lease->number != number)
		return;
	lease->state = LEASE_RETURNED;
	handover->unreturned--;
	nic_region->has_strays |= flags & RT_INVALIDATION_STRAY;
	if (handover->custody == RT_CUSTODY_NIC)
		grant(nic_region, peer, lease);
	else
		review(&handover->review);
}

/* The vector may have ended by now, so the processor does not wait long for it. */
void rt_handover_take_vector(struct rt_nic_region *nic_region, struct rt_peer *peer)
{
	struct lease *lease = lease_of(nic_region, peer);

	if (!lease || lease->state != LEASE_HELD || atomic_load(&nic_region->region->is_closing))
		return;
	recall(nic_region, 0);
	if (lease->state == LEASE_HELD)
		grant(nic_region, peer, lease);
}

void rt_handover_forget(struct rt_peer *peer)
{
	rt_table_each(slot, &peer->engine->loopback.regions) {
		struct rt_nic_region *nic_region = slot->value;
		struct lease *lease = lease_of(nic_region, peer);

		if (!lease)
			continue;
		nic_region->has_strays |= lease->state != LEASE_RETURNED;
		nic_region->handover.unreturned -= lease->state == LEASE_RECALLED;
		rt_table_remove(&nic_region->handover.leases, (uintptr_t)peer);
		free(lease);
	}
}

enum rt_custody rt_handover_choose(struct rt_nic_region *nic_region, struct rt_peer *peer,
				   size_t count)
{
	struct rt_handover *handover = &nic_region->handover;

	if (handover->custody == RT_CUSTODY_CPU && is_shared(nic_region))
		hand_back(nic_region);
	/* One piece at a time, so that a late answer still saves the rest of a long vector. */
	if (count >= long_count(nic_region) && handover->unreturned &&
	    peer->incoming.pending_pieces)
		return RT_CUSTODY_RECALLING;
	/* An application that seldom polls could find the processor's turn over every time. */
	if (count >= long_count(nic_region) && !peer->incoming.has_awaited_recall)
		recall(nic_region, WAIT_MAX);
	peer->incoming.has_awaited_recall = handover->custody == RT_CUSTODY_RECALLING;
	if (handover->custody == RT_CUSTODY_NIC)
		rt_nic_region_register(nic_region);
	return handover->custody;
}

/* After a vector that outlasts its tenure, the leases leave with its completion. */
void rt_handover_note_piece(struct rt_nic_region *nic_region, size_t count, bool is_last)
{
	struct rt_handover *handover = &nic_region->handover;

	if (count < long_count(nic_region))
		return;
	if (is_last) {
		handover->firm_until = 0;
		handover->until = handover->recalled_at + handover->cost + tenure(handover);
	} else {
		expect_piece(handover, rt_now(), WAIT_MAX);
	}
	review(&handover->review);
}
