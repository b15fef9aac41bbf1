/* Attaches links to their peers, and takes them out of use. */
#include "prov/conn/link.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/stripe.h"

struct rt_rail *rt_rail_for(const struct rt_engine *engine, const struct rt_rail_contact *contact,
			    uint32_t mask)
{
	struct rt_rail *best = NULL;
	unsigned int best_nearness = 0;

	for (size_t i = 0; i < engine->rails.count; i++) {
		unsigned int nearness =
			rt_contact_nearness(&engine->rails.all[i]->contact, contact);

		if ((mask & (1U << i)) && nearness > best_nearness) {
			best = engine->rails.all[i];
			best_nearness = nearness;
		}
	}
	return best;
}

void rt_link_log(const struct rt_link *link, const char *news)
{
	const struct rt_peer *peer = link->peer;

	rt_debug("peer %016" PRIx64 ": %s link %" PRIu32 " on %s %s\n", peer ? peer->identity : 0,
		 link->opened_here ? "outgoing" : "incoming", link->number, link->rail->name, news);
}

void rt_link_attach(struct rt_peer *peer, struct rt_link *link, enum rt_purpose purpose)
{
	link->peer = peer;
	link->purpose = (uint8_t)purpose;
	rt_list_init(&link->ended_node);
	rt_list_init(&link->peer_node);
	if (peer)
		rt_list_append(&peer->links.all, &link->peer_node);
	if (link->rail->is_network)
		((struct rt_engine *)link->rail->owner)->rails.recent = link->rail;
}

bool rt_link_is_dispensable(const struct rt_peer *peer, const struct rt_link *link)
{
	if (peer->state != RT_PEER_UP || !(peer->session.features & RT_FEATURE_FAILOVER) ||
	    !link->rail->is_network)
		return false;
	rt_list_each(node, &peer->links.all) {
		const struct rt_link *other = rt_container(node, struct rt_link, peer_node);

		if (other != link && rt_link_carries_frames(other))
			return true;
	}
	return false;
}

void rt_link_give_up(struct rt_peer *peer, struct rt_link *link, enum rt_link_status status)
{
	assert(link->peer == peer && status != RT_LINK_IN_USE);
	if (link->is_up && !rt_link_is_dispensable(peer, link)) {
		rt_peer_drain(peer, -FI_ECONNRESET);
		return;
	}
	if (peer->state != RT_PEER_UP || status <= link->status)
		return;
	link->status = status;
	/* A peer that closes ends its links one by one. */
	if (link->is_up && !peer->lingering.is_closing && rt_peer_is_open(peer)) {
		rt_warn("peer %016" PRIx64 ": the link on rail %s is lost, and others take over\n",
			peer->identity, link->rail->name);
		peer->engine->stats.links_lost++;
	}
	if (link->is_up) {
		link->is_up = false;
		rt_stripe_choose_links(peer);
	}
	rt_retry_later(peer->engine, &peer->failover.recovering);
}

void rt_link_end(struct rt_engine *engine, struct rt_link *link)
{
	rt_link_log(link, "ends");
	rt_assert_held(&engine->lock);
	link->is_up = false;
	rt_list_remove(&link->peer_node);
	rt_list_append_once(&engine->wireup.ended_links, &link->ended_node);
	link->peer = NULL;
	rt_engine_note_work(engine);
}

size_t rt_links_close_ended(struct rt_engine *engine)
{
	size_t count = 0;

	for (; !rt_list_empty(&engine->wireup.ended_links); count++) {
		struct rt_link *link = rt_container(rt_list_pop(&engine->wireup.ended_links),
						    struct rt_link, ended_node);

		link->rail->ops->disconnect(link);
	}
	return count;
}
