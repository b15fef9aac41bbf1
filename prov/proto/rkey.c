/*
 * Looks up and invalidates keys. These records are acted on as they arrive, in any order, so
 * invalidations are counted.
 */
#include "prov/proto/rkey.h"

#include "prov/conn/outbound.h"
#include "prov/device/gpu_queue.h"
#include "prov/device/loopback.h"
#include "prov/proto/rma_event.h"

struct known_key {
	bool is_answered;
	struct rt_region_facts facts;
};

static void send_key(struct rt_peer *peer, enum rt_record_type type, uint64_t key, uint32_t count)
{
	rt_outbound_reply(peer,
			  &(struct rt_record){.head = {.type = (uint8_t)type, .length = count},
					      .remote.key = key});
}

static void evict(struct rt_peer *peer, uint64_t key)
{
	if (peer->offload)
		peer->offload->recent_facts = NULL;
	free(rt_table_get(&peer->rkeys.known, key));
	rt_table_remove(&peer->rkeys.known, key);
	rt_peer_needs_flush(peer);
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
	}
	if (!known->is_answered)
		return NULL;
	if (known->facts.kind != RT_REGION_NONE)
		return &known->facts;
	evict(peer, key);
	return &none;
}

static void describe(struct rt_engine *engine, const struct rt_region *region,
		     struct rt_region_facts *facts)
{
	const struct rt_registration *registration;

	facts->kind = region->place ? RT_REGION_GPU : RT_REGION_HOST;
	facts->base = region->base;
	facts->length = region->length;
	facts->misalignment = region->start % RT_GRANULE_SIZE;
	if (region->place) {
		const struct rt_gpu *gpu = rt_gpu_queues_gpu(&engine->gpu_queues, region->place);

		facts->gpu = (uint8_t)gpu->context.device;
		facts->gpu_datatypes = gpu->device.datatypes;
	} else if (engine->loopback.rail && !rt_rma_event_is_counted(engine, region) &&
		   region->rights == (RT_RECORD_READS | RT_RECORD_WRITES) &&
		   !rt_loopback_register(engine, region, &registration)) {
		/* The NIC's key gives both rights, so only a region that has both can reveal it. */
		facts->kind = RT_REGION_NIC;
		facts->nic_address = registration->address;
		facts->nic_key = registration->key;
	}
}

static void answer(struct rt_peer *peer, uint64_t key)
{
	struct rt_region *region = rt_regions_find(peer->engine->options.regions, key);
	struct rt_region_facts facts = {.invalidations = peer->rkeys.invalidations_sent};
	struct rt_record reply = {.head = {.type = RT_RECORD_REGION, .length = sizeof(facts)},
				  .remote.key = key};
	uint8_t *payload;

	if (region && !rt_table_put(&peer->rkeys.cached_by_peer, key, region)) {
		rt_regions_note_lookup(peer->engine->options.regions, region);
		describe(peer->engine, region, &facts);
	}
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
	known->is_answered = true;
	/* An invalidation has overtaken it, perhaps of this very region. */
	if (rt_before(known->facts.invalidations, peer->rkeys.invalidations_seen))
		evict(peer, record->remote.key);
	rt_peer_needs_flush(peer);
	return true;
}

bool rt_rkeys_take_record(struct rt_peer *peer, const struct rt_record *record)
{
	uint64_t key = record->remote.key;
	const struct rt_region *region;

	switch (record->head.type) {
	case RT_RECORD_LOOKUP:
		answer(peer, key);
		return true;
	case RT_RECORD_REGION:
		return take_answer(peer, record);
	case RT_RECORD_INVALIDATE:
		if (rt_before(peer->rkeys.invalidations_seen, record->head.length))
			peer->rkeys.invalidations_seen = record->head.length;
		evict(peer, key);
		send_key(peer, RT_RECORD_INVALIDATED, key, 0);
		return true;
	default:
		/* If it comes after the wait for it has ended, the key may be another region's. */
		region = rt_table_get(&peer->rkeys.cached_by_peer, key);
		if (region && atomic_load(&region->is_closing))
			rt_table_remove(&peer->rkeys.cached_by_peer, key);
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
	rt_table_each(slot, &peer->rkeys.known)
		free(slot->value);
	rt_table_clear(&peer->rkeys.known);
	rt_table_clear(&peer->rkeys.cached_by_peer);
}
