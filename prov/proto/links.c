/*
 * An address has a few contacts, which are tried in turn. Over the first link, each side lists its
 * rails, and the side that made that link opens the others.
 */
#include "prov/proto/links.h"

#include <rdma/fi_errno.h>

#include "prov/base/clock.h"
#include "prov/base/log.h"
#include "prov/proto/direct.h"
#include "prov/proto/failover.h"
#include "prov/proto/handshake.h"
#include "prov/proto/outbound.h"
#include "prov/proto/stripe.h"

/* A contact that drops packets gives no error for minutes. */
#define CONTACT_TIME (250 * RT_MILLISECOND)
#define REDIAL_INTERVAL_MIN (250 * RT_MILLISECOND)
#define REDIAL_INTERVAL_MAX (4 * RT_SECOND)
/* TCP asks again after 1, 3 and 7 s, and from then on more slowly than a fresh start would. */
#define DIALLING_TIME (8 * RT_SECOND)

struct rt_rail *rt_links_rail_for(const struct rt_engine *engine,
				  const struct rt_rail_contact *contact, uint32_t mask)
{
	struct rt_rail *best = NULL;
	unsigned int best_nearness = 0;

	for (size_t i = 0; i < engine->rail_count; i++) {
		unsigned int nearness = rt_contact_nearness(&engine->rails[i]->contact, contact);

		if ((mask & (1U << i)) && nearness > best_nearness) {
			best = engine->rails[i];
			best_nearness = nearness;
		}
	}
	return best;
}

static struct rt_rail *rail_for_address(const struct rt_peer *peer, struct rt_rail_contact *contact)
{
	struct rt_rail *rail = rt_links_rail_for(peer->engine, contact, UINT32_MAX);

	/* An open address is made from a node and a service, which say nothing of the kind. */
	while (!rail && rt_address_is_open(&peer->address) && ++contact->kind < RT_RAIL_LOCAL)
		rail = rt_links_rail_for(peer->engine, contact, UINT32_MAX);
	return rail;
}

/* Starts a link to the untried contact that is nearest to one of the engine's rails. */
static int try_nearest_contact(struct rt_peer *peer)
{
	struct rt_rail_contact contact, best;
	struct rt_rail *best_rail = NULL;
	size_t best_index = 0;
	struct rt_link *link;

	for (size_t i = 0; rt_address_contact(&peer->address, i, &contact); i++) {
		struct rt_rail *rail = rail_for_address(peer, &contact);

		if (!rail || (peer->contacts_tried & (1U << i)) ||
		    (best_rail && rt_contact_nearness(&rail->contact, &contact) <
					  rt_contact_nearness(&best_rail->contact, &best) + 8))
			continue;
		best = contact;
		best_rail = rail;
		best_index = i;
	}
	if (!best_rail)
		return -FI_ENODATA;
	peer->contacts_tried |= 1U << best_index;
	return rt_handshake_open(peer->engine, peer, best_rail, &best, RT_PURPOSE_FRAMES, &link);
}

/* Returns `error`, or a later one, if no contact is left. */
static int try_next_contact(struct rt_peer *peer, int error)
{
	int ret;

	rt_list_remove(&peer->calling_node);
	while ((ret = try_nearest_contact(peer)) && ret != -FI_ENODATA)
		error = ret;
	if (ret)
		return error;
	if (peer->address.contact == RT_CONTACT_IPV4 && peer->address.more_ports[0]) {
		peer->next_contact_at = rt_now() + CONTACT_TIME;
		rt_list_append(&peer->engine->calling, &peer->calling_node);
	}
	return 0;
}

void rt_links_call_again(struct rt_peer *peer)
{
	int ret;

	peer->contacts_tried = 0;
	ret = try_next_contact(peer, -FI_EHOSTUNREACH);
	if (ret)
		rt_peer_drain(peer, ret);
}

int rt_links_connect(struct rt_engine *engine, const struct rt_address *address, uint8_t context,
		     struct rt_peer **result)
{
	uint64_t identity = rt_address_context_identity(address->identity, context);
	struct rt_rail_contact local = {.kind = RT_RAIL_LOCAL, .name.identity = identity};
	struct rt_rail *rail = rt_links_rail_for(engine, &local, UINT32_MAX);
	struct rt_peer *peer = rt_peer_new(engine, identity);
	int ret = -FI_EHOSTUNREACH;
	struct rt_link *link;

	if (!peer)
		return -FI_ENOMEM;
	peer->owner = address->identity;
	peer->context = context;
	peer->address = *address;
	peer->address.identity = identity;
	if (rail)
		ret = rt_handshake_open(engine, peer, rail, &local, RT_PURPOSE_FRAMES, &link);
	if (ret == -FI_EHOSTUNREACH)
		ret = try_next_contact(peer, ret);
	if (ret) {
		char text[128];

		rt_address_format(address, text, sizeof(text));
		rt_warn("cannot connect to %s: %s\n", text, fi_strerror(-ret));
		rt_peer_free(peer);
		return ret;
	}
	*result = peer;
	return 0;
}

void rt_links_tend(struct rt_engine *engine)
{
	struct rt_peer *oldest = rt_list_first(&engine->calling, struct rt_peer, calling_node);

	if (!rt_list_empty(&engine->calling) && rt_now() >= oldest->next_contact_at)
		try_next_contact(oldest, 0);
}

static void send_list(struct rt_peer *peer)
{
	const struct rt_engine *engine = peer->engine;
	const struct rt_loopback *loopback = &engine->loopback;
	struct rt_rail_list list = {.count = (uint8_t)engine->rail_count};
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
		       &engine->rails[i]->contact, sizeof(struct rt_rail_contact));
}

static bool is_local(const struct rt_peer *peer)
{
	return peer->link && peer->link->rail->contact.kind == RT_RAIL_LOCAL;
}

static bool has_more_to_offer(const struct rt_peer *peer)
{
	const struct rt_engine *engine = peer->engine;

	return engine->loopback.rail || (!is_local(peer) && rt_engine_has_several_networks(engine));
}

void rt_links_up(struct rt_peer *peer, const struct rt_link *link)
{
	rt_stripe_choose_links(peer);
	if (peer->direct && link->rail->is_hardware)
		peer->direct->is_unreachable = false;
	if (peer->state != RT_PEER_CONNECTING)
		return;
	rt_list_remove(&peer->calling_node);
	rt_peer_set_state(peer, RT_PEER_UP);
	if ((peer->features & RT_FEATURE_ROUTES) && has_more_to_offer(peer))
		send_list(peer);
}

static bool has_other_link(const struct rt_peer *peer, const struct rt_link *link)
{
	rt_list_each(node, &peer->links) {
		const struct rt_link *other = rt_container(node, struct rt_link, peer_node);

		if (other != link && other->purpose == RT_PURPOSE_FRAMES)
			return true;
	}
	return false;
}

/* Frames may be lost with a link that was up. One that never was has had none from this side. */
void rt_links_down(struct rt_peer *peer, struct rt_link *link, int error)
{
	bool was_first_try = !link->is_up && link->opened_here &&
			     peer->state == RT_PEER_CONNECTING &&
			     link->rail->contact.kind != RT_RAIL_LOCAL;

	if (link->standing != RT_LINK_IN_USE)
		return;
	if (link->is_up && rt_failover_is_possible(peer, link)) {
		rt_failover_leave(peer, link, RT_LINK_BROKEN);
		return;
	}
	if (was_first_try)
		try_next_contact(peer, error);
	if (link->is_up || !has_other_link(peer, link)) {
		rt_peer_drain(peer, error);
		return;
	}
	rt_info("%s rail: no link to a peer: %s\n", link->rail->name, fi_strerror(-error));
	rt_handshake_end(peer->engine, link);
}

/* If both sides made a first link, the lower identity opens the rest. */
static bool opens_links(const struct rt_peer *peer)
{
	bool opened_here = false, opened_there = false;

	rt_list_each(node, &peer->links) {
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

	for (size_t i = 0; i < engine->rail_count; i++)
		own |= engine->rails[i]->contact.is_standby ? 0 : 1U << i;
	for (size_t i = 0; i < count; i++)
		other |= contacts[i].is_standby || contacts[i].kind == RT_RAIL_LOCAL ? 0 : 1U << i;
	rt_list_each(node, &peer->links) {
		const struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if ((rt_link_carries_frames(link) || link->is_listed) && !link->is_standby &&
		    link->standing == RT_LINK_IN_USE) {
			own &= ~(1U << link->rail->index);
			other &= ~(1U << link->peer_rail % RT_RAILS_MAX);
		}
	}

	for (size_t tried = 0;; tried++) {
		struct rt_rail *best = NULL;
		size_t chosen = 0;
		struct rt_link *link;

		for (size_t i = 0; i < count; i++) {
			struct rt_rail *rail = rt_links_rail_for(engine, &contacts[i], own);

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
		if (rt_handshake_open(engine, peer, best, &contacts[chosen], RT_PURPOSE_FRAMES,
				      &link))
			continue;
		link->is_listed = true;
		link->peer_rail = (uint8_t)chosen;
	}
}

/* It takes the peer's secret, and the name by which the peer knows this side. */
static bool can_dial(const struct rt_peer *peer)
{
	return peer->contacts_tried ||
	       (peer->address.identity &&
		(!peer->known_as || peer->known_as == peer->engine->address.identity));
}

/* A side that made a first contact does it. The other does only when it hears nothing. */
void rt_links_redial(struct rt_peer *peer, uint64_t now, bool is_urgent)
{
	struct rt_dialling *dialling = &peer->dialling;
	bool is_dialling = false;

	if (!dialling->contacts ||
	    !(is_urgent ? can_dial(peer) : peer->contacts_tried && now >= dialling->next_try))
		return;
	rt_list_each(node, &peer->links) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->is_up || !link->is_listed || link->standing != RT_LINK_IN_USE)
			continue;
		is_dialling = true;
		if (now > link->opened_at + DIALLING_TIME)
			rt_failover_leave(peer, link, RT_LINK_SILENT);
	}
	if (open_more(peer, dialling->contacts, dialling->count))
		dialling->interval = rt_min(rt_max(2 * dialling->interval, REDIAL_INTERVAL_MIN),
					    REDIAL_INTERVAL_MAX);
	else if (!is_dialling)
		dialling->interval = 0;
	dialling->next_try = now + dialling->interval;
}

static void remember_rails(struct rt_peer *peer, const struct rt_rail_contact contacts[],
			   size_t count)
{
	struct rt_dialling *dialling = &peer->dialling;

	dialling->contacts = calloc(count, sizeof(*contacts));
	if (!dialling->contacts) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory for its list of rails");
		return;
	}
	memcpy(dialling->contacts, contacts, count * sizeof(*contacts));
	dialling->count = count;
}

bool rt_links_take_list(struct rt_peer *peer, const struct rt_record *record)
{
	struct rt_rail_contact contacts[RT_RAILS_MAX];
	struct rt_rail_list list;

	if (record->head.length < sizeof(list) || peer->has_listed)
		return false;
	memcpy(&list, record->payload, sizeof(list));
	if (list.count > RT_RAILS_MAX || list.nic_rail >= list.count ||
	    record->head.length < sizeof(list) + list.count * sizeof(*contacts))
		return false;
	memcpy(contacts, record->payload + sizeof(list), list.count * sizeof(*contacts));

	peer->has_listed = true;
	if (peer->nic_datatypes)
		rt_direct_learn(peer, &list, &contacts[list.nic_rail]);
	if (is_local(peer) || peer->state > RT_PEER_UP)
		return true;
	if (opens_links(peer))
		open_more(peer, contacts, list.count);
	if (peer->features & RT_FEATURE_FAILOVER)
		remember_rails(peer, contacts, list.count);
	return true;
}
