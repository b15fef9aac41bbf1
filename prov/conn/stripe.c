/*
 * Queues in the kernel and the network hide a link's speed from its sender, so the receiver sends a
 * link ack for each large frame. Those give the link's rate, and how much it has yet to deliver.
 */
#include "prov/conn/stripe.h"

#include <assert.h>

enum {
	/*
	 * The rate is over about this many bytes. No link has more outstanding than it has shown.
	 */
	METER_SPAN = 4 * 1024 * 1024,
	/* A link must be this much faster, over this many bytes, to take the small frames. */
	MUCH_FASTER = 4,
	TRUSTED_BYTES = 128 * 1024,
	/* A link that is never chosen is measured again, for about 1% of the time. */
	RETRIAL_FACTOR = 100,
};

#define RETRIAL_TIME RT_SECOND

static bool is_better(const struct rt_peer *peer, const struct rt_link *one,
		      const struct rt_link *other)
{
	const struct rt_rail *a = one->rail, *b = other->rail;

	if (a->is_network != b->is_network)
		return b->is_network;
	if (one->is_standby != other->is_standby)
		return other->is_standby;
	if (a->is_hardware != b->is_hardware)
		return a->is_hardware;
	if (a != b)
		return a->speed != b->speed ? a->speed > b->speed : a->index < b->index;
	/* Both sides settle on the one that the lower identity opened. */
	return one->opened_here == (peer->engine->address.identity < peer->identity);
}

void rt_stripe_choose_links(struct rt_peer *peer)
{
	struct rt_link *by_rail[RT_RAILS_MAX] = {0};

	peer->links.best = NULL;
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);
		struct rt_link **rival = &by_rail[link->rail->index];

		if (!rt_link_carries_frames(link))
			continue;
		if (!*rival || is_better(peer, link, *rival))
			*rival = link;
		if (!peer->links.best || is_better(peer, link, peer->links.best))
			peer->links.best = link;
	}

	rt_peer_choose_fast_link(peer);
	peer->links.stripe_count = 0;
	if (!peer->links.best)
		return;
	if (!peer->links.best->rail->is_network) {
		peer->links.stripes[peer->links.stripe_count++] = peer->links.best;
		return;
	}
	for (size_t i = 0; i < RT_RAILS_MAX && peer->links.stripe_count < RT_NETWORK_RAILS_MAX; i++)
		if (by_rail[i] && !by_rail[i]->is_standby)
			peer->links.stripes[peer->links.stripe_count++] = by_rail[i];
	if (peer->links.stripe_count && (peer->session.features & RT_FEATURE_FAILOVER))
		peer->outbound.extra_window =
			(uint32_t)rt_max(peer->outbound.extra_window,
					 rt_min((peer->links.stripe_count - 1) * RT_LANE_WINDOW,
						RT_EXTRA_WINDOW_MAX));
}

static double time_for(const struct rt_link_meter *meter, uint64_t bytes)
{
	return meter->bytes ? (double)bytes * (double)meter->time / (double)meter->bytes : 0;
}

static void forget_if_stale(struct rt_link_meter *meter, uint64_t now)
{
	uint64_t idle = now - meter->busy_since;

	if (!meter->outstanding && idle > RETRIAL_TIME &&
	    (double)idle > RETRIAL_FACTOR * time_for(meter, RT_PIECE_MAX))
		meter->bytes = meter->time = 0;
}

struct rt_link *rt_stripe_choose(struct rt_peer *peer, size_t size, uint32_t rail_mask)
{
	struct rt_link *best = NULL;
	uint64_t now = rt_now();
	double soonest = 0;

	if (peer->links.stripe_count && !peer->links.stripes[0]->rail->is_network)
		return peer->links.stripes[0];
	for (size_t i = 0; i < peer->links.stripe_count; i++) {
		struct rt_link *link = peer->links.stripes[i];
		struct rt_link_meter *meter = &link->meter;
		double arrival;

		if (!(rail_mask & (1U << link->rail->index)))
			continue;
		if (meter->polls != link->rail->polls) {
			meter->polls = link->rail->polls;
			meter->unwatched_since = now;
		}
		forget_if_stale(meter, now);
		if (!meter->bytes && meter->outstanding)
			continue;
		arrival = time_for(meter, meter->outstanding + size);
		if (!best || arrival < soonest) {
			best = link;
			soonest = arrival;
		}
	}
	return best && best->meter.outstanding <= best->meter.bytes ? best : NULL;
}

static uint64_t in_units(size_t size)
{
	return (size + RT_LINK_ACK_UNIT - 1) / RT_LINK_ACK_UNIT * RT_LINK_ACK_UNIT;
}

void rt_stripe_charge(struct rt_link *link, size_t size)
{
	if (!link->meter.outstanding)
		link->meter.busy_since = rt_now();
	link->meter.outstanding += in_units(size);
}

void rt_stripe_acknowledge(struct rt_link *link, size_t size)
{
	struct rt_peer *peer = link->peer;

	if (!link->rail->is_network)
		return;
	link->meter.unacked += in_units(size);
	peer->outbound.links_due = true;
	rt_peer_needs_flush(peer);
}

uint32_t rt_stripe_flags(struct rt_link *link, size_t size)
{
	const struct rt_peer *peer = link->peer;
	uint64_t units =
		rt_min(link->meter.unacked / RT_LINK_ACK_UNIT, UINT32_MAX >> RT_LINK_ACK_SHIFT);
	uint32_t flags = (uint32_t)units << RT_LINK_ACK_SHIFT;

	link->meter.unacked -= units * RT_LINK_ACK_UNIT;
	if (size < RT_STRIPED_SIZE || peer->links.stripe_count < 2)
		return flags;
	rt_stripe_charge(link, size);
	return flags | RT_FRAME_METERED;
}

/*
 * An ack may have lain unread while this side was busy sending. That wait would make a lightly used
 * link seem slow, and so keep it lightly used. So it counts as fast as any other, unless a poll
 * has shown that it is not.
 */
static uint64_t arrival_of_ack(const struct rt_link *link, uint64_t bytes)
{
	const struct rt_link_meter *meter = &link->meter;
	const struct rt_peer *peer = link->peer;
	uint64_t now = rt_now(), soonest = now;

	if (meter->polls != link->rail->polls)
		return now;
	for (size_t i = 0; i < peer->links.stripe_count; i++) {
		const struct rt_link_meter *other = &peer->links.stripes[i]->meter;

		if (other != meter && other->bytes >= TRUSTED_BYTES)
			soonest = rt_min(soonest,
					 meter->busy_since + (uint64_t)time_for(other, bytes));
	}
	return soonest >= meter->unwatched_since ? soonest : now;
}

static void take_link_ack(struct rt_link *link, uint64_t bytes)
{
	struct rt_link_meter *meter = &link->meter;
	struct rt_peer *peer = link->peer;
	uint64_t arrival = arrival_of_ack(link, bytes);

	assert(bytes <= meter->outstanding);
	meter->outstanding -= bytes;
	meter->bytes += bytes;
	meter->time += arrival - meter->busy_since;
	meter->busy_since = arrival;
	if (meter->bytes > 2 * (uint64_t)METER_SPAN) {
		meter->bytes /= 2;
		meter->time /= 2;
	}
	if (meter->bytes >= TRUSTED_BYTES && peer->links.best->meter.bytes >= TRUSTED_BYTES &&
	    MUCH_FASTER * time_for(meter, 1) < time_for(&peer->links.best->meter, 1))
		peer->links.best = link;
	rt_peer_needs_flush(peer);
}

void rt_stripe_meter_frame(struct rt_link *link, uint32_t flags, size_t size)
{
	uint64_t link_ack = rt_min((uint64_t)(flags >> RT_LINK_ACK_SHIFT) * RT_LINK_ACK_UNIT,
				   link->meter.outstanding);

	if (!link->is_up)
		return;
	if (flags & RT_FRAME_METERED)
		rt_stripe_acknowledge(link, size);
	if (link_ack)
		take_link_ack(link, link_ack);
}
