/*
 * Counts served requests. A region may close in the middle of a request, so it is remembered by its
 * key.
 */
#include "prov/proto/rma_event.h"

bool rt_rma_event_admit(struct rt_peer *peer, struct rt_region *region, bool takes)
{
	uint64_t *own = &peer->incoming.user, user = atomic_load(&region->user);

	if (!*own)
		*own = atomic_fetch_add(&peer->engine->options.regions->last_user, 1) + 1;
	/* Another endpoint of the domain may be taking it. */
	if (!user && takes)
		atomic_compare_exchange_strong(&region->user, &user, *own);
	return !user || user == *own;
}

void rt_rma_event_note_write(struct rt_peer *peer, const struct rt_region *region)
{
	struct rt_incoming *incoming = &peer->incoming;

	for (size_t i = 0; i < incoming->counted_key_count; i++)
		if (incoming->counted_keys[i] == region->key)
			return;
	if (incoming->counted_key_count < RT_COUNT(incoming->counted_keys))
		incoming->counted_keys[incoming->counted_key_count++] = region->key;
}

void rt_rma_event_finish(struct rt_peer *peer, bool has_read)
{
	enum rt_counted kind = has_read ? RT_COUNTED_REMOTE_READ : RT_COUNTED_REMOTE_WRITE;
	struct rt_incoming *incoming = &peer->incoming;
	struct rt_engine *engine = peer->engine;
	size_t count = incoming->counted_key_count;

	incoming->counted_key_count = 0;
	if (incoming->refused)
		return;
	for (size_t i = 0; i < count; i++) {
		struct rt_region *region =
			rt_regions_find(engine->options.regions, incoming->counted_keys[i]);

		if (region)
			rt_counter_count(atomic_load(&region->counter), false);
	}
	rt_counter_count(engine->reports.counters[kind], false);
}
