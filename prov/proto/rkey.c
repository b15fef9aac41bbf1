/*
 * Looks up and invalidates keys. These records, all but VECTOR, are acted on as they arrive, in any
 * order, so invalidations are counted.
 */
#include "prov/proto/rkey.h"

#include "prov/conn/outbound.h"
#include "prov/device/gpu_queue.h"
#include "prov/device/handover.h"
#include "prov/proto/rma_event.h"

enum key_state {
	KEY_ASKED,
	KEY_ANSWERED,
	/* Its facts hold, but for the way to the NIC. The target sends that again unasked. */
	KEY_RECALLED,
};

struct known_key {
	enum key_state state;
	/* The target has been told of a long vector, and has yet to answer. */
	bool has_told;
	/* The offload's failures that the target has been told of. */
	uint32_t failures;
	struct rt_region_facts facts;
};

struct invalidation {
	struct rt_list node;
	struct rt_record answer;
};

static void send_key(struct rt_peer *peer, enum rt_record_type type, uint64_t key, uint32_t count)
{
	rt_outbound_reply(peer,
			  &(struct rt_record){.head = {.type = (uint8_t)type, .length = count},
					      .remote.key = key});
}

static void note_change(struct rt_peer *peer)
{
	if (peer->offload)
		peer->offload->recent_facts = NULL;
	rt_peer_needs_flush(peer);
}

static void evict(struct rt_peer *peer, uint64_t key)
{
	free(rt_table_get(&peer->rkeys.known, key));
	rt_table_remove(&peer->rkeys.known, key);
	note_change(peer);
}

const struct rt_region_facts *rt_rkeys_look_up(struct rt_peer *peer, uint64_t key)
{
	static const struct rt_region_facts none = {.kind = RT_REGION_NONE};
	struct known_key *known = rt_table_get(&peer->rkeys.known, key);

	if (!known) {
		known = calloc(1, sizeof(*known));
		if (!known || rt_table_put(&peer->rkeys.known, key, known)) {
			free(known);
			return &none;
		}
		send_key(peer, RT_RECORD_LOOKUP, key, 0);
	} else if (known->state == KEY_RECALLED) {
		known->state = KEY_ASKED;
		send_key(peer, RT_RECORD_LOOKUP, key, 0);
	}
	if (known->state != KEY_ANSWERED)
		return NULL;
	if (known->facts.kind != RT_REGION_NONE)
		return &known->facts;
	evict(peer, key);
	return &none;
}

bool rt_rkeys_is_for_processor(const struct rt_peer *peer, uint64_t key, size_t count)
{
	const struct known_key *known = rt_table_get(&peer->rkeys.known, key);

	return known && known->state == KEY_RECALLED && rt_facts_call_long(&known->facts, count);
}

void rt_rkeys_tell_of_vector(struct rt_peer *peer, uint64_t key)
{
	struct known_key *known = rt_table_get(&peer->rkeys.known, key);

	if (!known->has_told)
		send_key(peer, RT_RECORD_VECTOR, key, 0);
	known->has_told = true;
}

bool rt_rkeys_may_lease(const struct rt_engine *engine, const struct rt_region *region)
{
	return engine->loopback.rail && !region->place &&
	       !rt_rma_event_is_counted(engine, region) && region->rights == RT_BOTH_RIGHTS;
}

static struct rt_region_facts describe(struct rt_engine *engine, const struct rt_region *region)
{
	struct rt_region_facts facts = rt_region_describe(region);

	if (region->place) {
		const struct rt_gpu *gpu = rt_gpu_queues_gpu(&engine->gpu_queues, region->place);

		facts.kind = RT_REGION_GPU;
		facts.gpu = (uint8_t)gpu->context.device;
		facts.gpu_datatypes = gpu->device.datatypes;
	}
	return facts;
}

static void answer(struct rt_peer *peer, uint64_t key)
{
	struct rt_region *region = rt_regions_find(peer->engine->options.regions, key);
	struct rt_region_facts facts = {.kind = RT_REGION_NONE};
	struct rt_record reply = {.head = {.type = RT_RECORD_REGION, .length = sizeof(facts)},
				  .remote.key = key};
	struct rt_nic_region *nic_region;
	uint8_t *payload;

	if (region && !rt_table_put(&peer->rkeys.cached_by_peer, key, region)) {
		rt_regions_note_lookup(peer->engine->options.regions, region);
		if (rt_rkeys_may_lease(peer->engine, region) &&
		    !rt_nic_region_open(peer->engine, region, &nic_region)) {
			rt_handover_lease(nic_region, peer);
			return;
		}
		facts = describe(peer->engine, region);
	}
	facts.invalidations = peer->rkeys.invalidations_sent;
	payload = rt_outbound_reply(peer, &reply);
	if (payload)
		memcpy(payload, &facts, sizeof(facts));
}

static bool take_answer(struct rt_peer *peer, const struct rt_record *record)
{
	struct known_key *known = rt_table_get(&peer->rkeys.known, record->remote.key);

	if (record->head.length < sizeof(known->facts))
		return false;
	if (!known)
		return true;
	memcpy(&known->facts, record->payload, sizeof(known->facts));
	known->state = KEY_ANSWERED;
	known->has_told = false;
	/* An invalidation has overtaken it, perhaps of this very region. */
	if (rt_before(known->facts.invalidations, peer->rkeys.invalidations_seen))
		evict(peer, record->remote.key);
	note_change(peer);
	return true;
}

static void confirm(struct rt_peer *peer, struct rt_record *answer)
{
	struct known_key *known = rt_table_get(&peer->rkeys.known, answer->remote.key);
	uint32_t failures = peer->offload ? peer->offload->failures : 0;

	if (failures != (known ? known->failures : 0))
		answer->head.op |= RT_INVALIDATION_STRAY;
	if (known)
		known->failures = failures;
	rt_outbound_reply(peer, answer);
}

void rt_rkeys_confirm(struct rt_peer *peer)
{
	assert(!rt_offload_is_busy(peer->offload));
	while (!rt_list_empty(&peer->rkeys.unconfirmed)) {
		struct invalidation *invalidation = rt_container(
			rt_list_pop(&peer->rkeys.unconfirmed), struct invalidation, node);

		confirm(peer, &invalidation->answer);
		free(invalidation);
	}
}

static void take_invalidation(struct rt_peer *peer, const struct rt_record *record)
{
	struct known_key *known = rt_table_get(&peer->rkeys.known, record->remote.key);
	struct invalidation *invalidation = malloc(sizeof(*invalidation));
	uint8_t recalls = record->head.op & RT_INVALIDATION_RECALL;

	if (!invalidation) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for an invalidation");
		return;
	}
	invalidation->answer = (struct rt_record){.head = {.type = RT_RECORD_INVALIDATED,
							   .op = recalls,
							   .length = record->head.length},
						  .remote.key = record->remote.key};
	rt_list_append(&peer->rkeys.unconfirmed, &invalidation->node);
	if (rt_before(peer->rkeys.invalidations_seen, record->head.length))
		peer->rkeys.invalidations_seen = record->head.length;
	if (recalls && known && known->state == KEY_ANSWERED) {
		known->state = KEY_RECALLED;
		note_change(peer);
	} else {
		evict(peer, record->remote.key);
	}
	if (!rt_offload_is_busy(peer->offload))
		rt_rkeys_confirm(peer);
	else if (recalls && peer->offload->run.is_busy)
		peer->offload->run.is_cut_short = true;
}

/* If it comes after the wait for it has ended, the key may be another region's. */
static void take_confirmation(struct rt_peer *peer, const struct rt_record *record)
{
	uint64_t key = record->remote.key;
	const struct rt_region *region = rt_table_get(&peer->rkeys.cached_by_peer, key);
	struct rt_nic_region *nic_region = rt_nic_region_find(peer->engine, key);

	if (record->head.op & RT_INVALIDATION_RECALL) {
		if (nic_region)
			rt_handover_take_return(nic_region, peer, record->head.length,
						record->head.op);
	} else if (region && atomic_load(&region->is_closing)) {
		rt_table_remove(&peer->rkeys.cached_by_peer, key);
	}
}

bool rt_rkeys_take_record(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_nic_region *nic_region;

	switch (record->head.type) {
	case RT_RECORD_LOOKUP:
		answer(peer, record->remote.key);
		return true;
	case RT_RECORD_REGION:
		return take_answer(peer, record);
	case RT_RECORD_INVALIDATE:
		take_invalidation(peer, record);
		return true;
	case RT_RECORD_VECTOR:
		nic_region = rt_nic_region_find(peer->engine, record->remote.key);
		if (nic_region)
			rt_handover_take_vector(nic_region, peer);
		return true;
	default:
		take_confirmation(peer, record);
		return true;
	}
}

void rt_rkeys_invalidate(struct rt_engine *engine, const struct rt_region *region)
{
	rt_assert_held(&engine->lock);
	rt_list_each(node, &engine->peers.all) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		if (rt_table_get(&peer->rkeys.cached_by_peer, region->key) == region)
			send_key(peer, RT_RECORD_INVALIDATE, region->key,
				 ++peer->rkeys.invalidations_sent);
	}
}

bool rt_rkeys_are_cached(struct rt_engine *engine, const struct rt_region *region, bool give_up)
{
	rt_list_each(node, &engine->peers.all) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, node);

		if (rt_table_get(&peer->rkeys.cached_by_peer, region->key) != region)
			continue;
		if (!give_up && peer->state == RT_PEER_UP)
			return true;
		rt_table_remove(&peer->rkeys.cached_by_peer, region->key);
	}
	return false;
}

void rt_rkeys_discard(struct rt_peer *peer)
{
	rt_handover_forget(peer);
	while (!rt_list_empty(&peer->rkeys.unconfirmed))
		free(rt_container(rt_list_pop(&peer->rkeys.unconfirmed), struct invalidation,
				  node));
	rt_table_each(slot, &peer->rkeys.known)
		free(slot->value);
	rt_table_clear(&peer->rkeys.known);
	rt_table_clear(&peer->rkeys.cached_by_peer);
}
