/*
 * Over the first link, each side lists its rails, and the side that made that link opens the
 * others.
 */
#include "prov/wireup/multirail.h"

#include <rdma/fi_errno.h>

#include "prov/conn/link.h"
#include "prov/conn/outbound.h"
#include "prov/conn/stripe.h"
#include "prov/wireup/connect.h"
#include "prov/wireup/hello.h"
#include "prov/wireup/idle.h"

#define RECONNECT_INTERVAL_MIN (250 * RT_MILLISECOND)
#define RECONNECT_INTERVAL_MAX (4 * RT_SECOND)
/* TCP asks again after 1, 3 and 7 s, and from then on more slowly than a fresh start would. */
#define CONNECT_TIMEOUT (8 * RT_SECOND)

static void send_list(struct rt_peer *peer)
{
	const struct rt_engine *engine = peer->engine;
	const struct rt_loopback *loopback = &engine->loopback;
	struct rt_rail_list list = {.count = (uint8_t)engine->rails.count};
	struct rt_record record = {
		.head = {.type = RT_RECORD_RAILS,
			 .length = (uint32_t)(sizeof(list) +
					      list.count * sizeof(struct rt_rail_contact))}};
	uint8_t *payload = rt_outbound_reply(peer, &record);

	if (!payload)
		return;
	if (loopback->rail) {
		list.nic_rail = loopback->rail->index;
		memcpy(list.native_ops, loopback->run.nic->native_ops, sizeof(list.native_ops));
		memcpy(list.nic_name, loopback->run.nic->name, sizeof(list.nic_name));
	}
	memcpy(payload, &list, sizeof(list));
	for (size_t i = 0; i < list.count; i++)
		memcpy(payload + sizeof(list) + i * sizeof(struct rt_rail_contact),
		       &engine->rails.all[i]->contact, sizeof(struct rt_rail_contact));
}

static bool has_more_to_offer(const struct rt_peer *peer)
{
	const struct rt_engine *engine = peer->engine;

	return engine->loopback.rail ||
	       (!rt_peer_is_on_node(peer) && rt_engine_has_several_networks(engine));
}

void rt_links_up(struct rt_peer *peer, const struct rt_link *link)
{
	rt_stripe_choose_links(peer);
	if (peer->offload && link->rail->is_hardware)
		peer->offload->is_unreachable = false;
	if (peer->state != RT_PEER_CONNECTING)
		return;
	rt_connect_succeed(peer, link);
	rt_peer_set_state(peer, RT_PEER_UP);
	if (has_more_to_offer(peer))
		send_list(peer);
}

/* Frames may be lost with a link that was up. One that never was has had none from this side. */
void rt_links_down(struct rt_peer *peer, struct rt_link *link, int error)
{
	if (link->status != RT_LINK_IN_USE)
		return;
	peer->idling.has_lost_link |= link->is_up;
	if (!link->is_up)
		rt_connect_lose_link(peer, link, error);
	else if (rt_link_is_dispensable(peer, link))
		rt_link_give_up(peer, link, RT_LINK_BROKEN);
	else if (!rt_idling_take_end(peer, error))
		rt_peer_drain(peer, error);
}

/* If both sides made a first link, the lower identity opens the rest. */
static bool opens_links(const struct rt_peer *peer)
{
	bool opened_here = false, opened_there = false;

	rt_list_each(node, &peer->links.all) {
		const struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->purpose == RT_PURPOSE_FRAMES)
			*(link->opened_here ? &opened_here : &opened_there) = true;
	}
	return opened_here && (!opened_there || peer->engine->address.identity <= peer->identity);
}

/* Pairs the rails that have no link yet, nearest first, so that each has at most one. */
static size_t open_more(struct rt_peer *peer, const struct rt_rail_contact contacts[], size_t count)
{
	struct rt_engine *engine = peer->engine;
	uint32_t own = 0, other = 0;

	for (size_t i = 0; i < engine->rails.count; i++)
		own |= engine->rails.all[i]->contact.is_standby ? 0 : 1U << i;
	for (size_t i = 0; i < count; i++)
		other |= contacts[i].is_standby || contacts[i].kind == RT_RAIL_LOCAL ? 0 : 1U << i;
	rt_list_each(node, &peer->links.all) {
		const struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if ((rt_link_carries_frames(link) || link->is_listed) && !link->is_standby &&
		    link->status == RT_LINK_IN_USE) {
			own &= ~(1U << link->rail->index);
			other &= ~(1U << link->peer_rail % RT_RAILS_MAX);
		}
	}

	for (size_t tried = 0;; tried++) {
		struct rt_rail *best = NULL;
		size_t chosen = 0;
		struct rt_link *link;

		for (size_t i = 0; i < count; i++) {
			struct rt_rail *rail = rt_rail_for(engine, &contacts[i], own);

			if (!rail || !(other & (1U << i)) ||
			    (best &&
			     rt_contact_nearness(&rail->contact, &contacts[i]) <=
				     rt_contact_nearness(&best->contact, &contacts[chosen])))
				continue;
			best = rail;
			chosen = i;
		}
		if (!best)
			return tried;
		own &= ~(1U << best->index);
		other &= ~(1U << chosen);
		if (rt_hello_connect(engine, peer, best, &contacts[chosen], RT_PURPOSE_FRAMES,
				     &link))
			continue;
		link->is_listed = true;
		link->peer_rail = (uint8_t)chosen;
	}
}

/* It takes the peer's secret, and the name by which the peer knows this side. */
static bool can_connect(const struct rt_peer *peer)
{
	return peer->connecting.has_initiated ||
	       (peer->connecting.address.identity &&
		(!peer->session.known_as ||
		 peer->session.known_as == peer->engine->address.identity));
}

/* A side that made a first contact does it. The other does only when it hears nothing. */
void rt_links_reconnect(struct rt_peer *peer, uint64_t now, bool is_urgent)
{
	struct rt_reconnect *reconnect = &peer->links.reconnect;
	bool is_connecting = false;

	if (!reconnect->contacts || !rt_peer_is_open(peer) ||
	    !(is_urgent ? can_connect(peer)
			: peer->connecting.has_initiated && now >= reconnect->next_try))
		return;
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->is_up || !link->is_listed || link->status != RT_LINK_IN_USE)
			continue;
		is_connecting = true;
		if (now > link->opened_at + CONNECT_TIMEOUT)
			rt_link_give_up(peer, link, RT_LINK_SILENT);
	}
	if (open_more(peer, reconnect->contacts, reconnect->count))
		reconnect->interval =
			rt_min(rt_max(2 * reconnect->interval, RECONNECT_INTERVAL_MIN),
			       RECONNECT_INTERVAL_MAX);
	else if (!is_connecting)
		reconnect->interval = 0;
	reconnect->next_try = now + reconnect->interval;
}

static void remember_rails(struct rt_peer *peer, const struct rt_rail_contact contacts[],
			   size_t count)
{
	struct rt_reconnect *reconnect = &peer->links.reconnect;

	reconnect->contacts = calloc(count, sizeof(*contacts));
	if (!reconnect->contacts) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for its list of rails");
		return;
	}
	memcpy(reconnect->contacts, contacts, count * sizeof(*contacts));
	reconnect->count = count;
}

bool rt_links_read_list(struct rt_peer *peer, const struct rt_record *record,
			struct rt_listed_rails *rails)
{
	struct rt_rail_list *list = &rails->list;

	if (record->head.length < sizeof(*list) || peer->links.has_listed)
		return false;
	memcpy(list, record->payload, sizeof(*list));
	if (list->count > RT_RAILS_MAX || list->nic_rail >= list->count ||
	    record->head.length < sizeof(*list) + list->count * sizeof(*rails->contacts))
		return false;
	memcpy(rails->contacts, record->payload + sizeof(*list),
	       list->count * sizeof(*rails->contacts));
	peer->links.has_listed = true;
	return true;
}

void rt_links_use_list(struct rt_peer *peer, const struct rt_listed_rails *rails)
{
	if (rt_peer_is_on_node(peer) || peer->state > RT_PEER_UP)
		return;
	if (opens_links(peer))
		open_more(peer, rails->contacts, rails->list.count);
	if (peer->session.features & RT_FEATURE_FAILOVER)
		remember_rails(peer, rails->contacts, rails->list.count);
}
