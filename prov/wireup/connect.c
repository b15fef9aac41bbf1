/*
 * Connection attempts are made in rounds. A round tries the local rail, and if the peer is not
 * there, the address's contacts, nearest first. Each is added when the one before has failed or is
 * silent.
 */
#include "prov/wireup/connect.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/link.h"
#include "prov/conn/shortage.h"
#include "prov/wireup/hello.h"

enum {
	/*
	 * An attempt is repeated after this fraction of the timeout, and a round takes no longer.
	 */
	ATTEMPTS_PER_TIMEOUT = 8,
};

/* A contact that drops packets gives no error for minutes. */
#define CONTACT_TIME (250 * RT_MILLISECOND)
#define PAUSE_MIN (10 * RT_MILLISECOND)
#define PAUSE_MAX RT_SECOND
/* TCP asks again after 1 and 3 s, and from then on more slowly than a fresh attempt would. */
#define ATTEMPT_TIME (4 * RT_SECOND)
/* Few shortages pass by themselves, so the application hears of one long before the timeout. */
#define SHORTAGE_TIME (5 * RT_SECOND)

static uint64_t within_timeout(const struct rt_peer *peer, uint64_t time)
{
	uint64_t timeout = peer->engine->options.timeout;

	return timeout ? rt_min(time, timeout / ATTEMPTS_PER_TIMEOUT) : time;
}

static void schedule(struct rt_peer *peer, uint64_t delay)
{
	struct rt_engine *engine = peer->engine;

	peer->connecting.due = rt_now() + delay;
	engine->wireup.next_attempt = rt_min(engine->wireup.next_attempt, peer->connecting.due);
	rt_list_append_once(&engine->wireup.retrying, &peer->connecting.node);
	rt_peer_monitor(peer);
	rt_thread_rearm(&engine->thread);
}

static bool is_attempt(const struct rt_link *link)
{
	return link->opened_here && !link->is_up && link->purpose == RT_PURPOSE_FRAMES;
}

static bool has_link(const struct rt_peer *peer, bool opened_here, bool on_network)
{
	rt_list_each(node, &peer->links.all) {
		const struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (link->opened_here == opened_here && link->rail->is_network == on_network)
			return true;
	}
	return false;
}

static bool has_offers(const struct rt_peer *peer)
{
	return has_link(peer, false, false) || has_link(peer, false, true);
}

static struct rt_rail *rail_for(const struct rt_peer *peer, struct rt_rail_contact *contact)
{
	struct rt_rail *rail = rt_rail_for(peer->engine, contact, UINT32_MAX);

	/* An open address is made from a node and a service, which say nothing of the kind. */
	while (!rail && rt_address_is_open(&peer->connecting.address) &&
	       ++contact->kind < RT_RAIL_LOCAL)
		rail = rt_rail_for(peer->engine, contact, UINT32_MAX);
	return rail;
}

struct choice {
	struct rt_rail *rail;
	struct rt_rail_contact contact;
	uint8_t index;
};

/* Returns false if no rail reaches any contact but those in the mask. */
static bool choose(const struct rt_peer *peer, unsigned int excluded, struct choice *best)
{
	struct rt_rail_contact contact;

	best->rail = NULL;
	for (uint8_t i = 0; rt_address_contact(&peer->connecting.address, i, &contact); i++) {
		struct rt_rail *rail = rail_for(peer, &contact);

		if (!rail || (excluded & (1U << i)) ||
		    (best->rail &&
		     rt_contact_nearness(&rail->contact, &contact) <
			     rt_contact_nearness(&best->rail->contact, &best->contact) + 8))
			continue;
		*best = (struct choice){rail, contact, i};
	}
	return best->rail;
}

/* Nobody will ever listen again at a random address, but a service may be starting. */
static bool is_final(const struct rt_peer *peer, int error)
{
	return error == RT_REJECT_FOR_GOOD ||
	       (error == -FI_ECONNREFUSED && (!rt_address_is_open(&peer->connecting.address) ||
					      peer->connecting.was_redirected));
}

static void note_failure(struct rt_peer *peer, int error)
{
	struct rt_connect *connecting = &peer->connecting;

	rt_info("a connection attempt to a peer has failed: %s\n", fi_strerror(-error));
	if (rt_is_shortage(error) && !rt_is_shortage(connecting->cause))
		connecting->short_since = rt_now();
	if (rt_is_shortage(error) || error == -FI_ECONNREFUSED || error == RT_REJECT_BUSY)
		connecting->cause = error;
	if (error == RT_REJECT_BUSY)
		peer->liveness.silence = 0;
}

static void note_contact_failure(struct rt_peer *peer, uint8_t contact, int error)
{
	if (is_final(peer, error))
		peer->connecting.refused |= 1U << contact;
	else
		note_failure(peer, error);
}

/* The first attempt stays, for a peer that is slow to answer. Beside it there is one fresh one. */
static bool make_way(struct rt_peer *peer, uint8_t contact)
{
	struct rt_link *newest = NULL;
	size_t count = 0;

	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (is_attempt(link) && link->rail->is_network && link->contact == contact) {
			newest = link;
			count++;
		}
	}
	if (newest && rt_now() < newest->opened_at + within_timeout(peer, ATTEMPT_TIME))
		return false;
	if (count > 1)
		rt_link_end(peer->engine, newest);
	return true;
}

/* Returns false if this round has no contact left to try. */
static bool try_next_contact(struct rt_peer *peer)
{
	struct rt_connect *connecting = &peer->connecting;
	struct choice choice;

	while (choose(peer, connecting->tried | connecting->refused, &choice)) {
		struct rt_link *link;
		int ret;

		connecting->tried |= 1U << choice.index;
		if (!make_way(peer, choice.index))
			continue;
		ret = rt_hello_connect(peer->engine, peer, choice.rail, &choice.contact,
				       RT_PURPOSE_FRAMES, &link);
		if (!ret) {
			link->contact = choice.index;
			connecting->has_initiated = true;
			return true;
		}
		note_contact_failure(peer, choice.index, ret);
	}
	return false;
}

static void end_round(struct rt_peer *peer)
{
	struct rt_connect *connecting = &peer->connecting;

	if (rt_is_out_of_descriptors(connecting->cause) && rt_shortage_may_pass(peer->engine))
		connecting->short_since = rt_now();
	/* A closing engine has nobody to report the shortage to. */
	if (rt_is_shortage(connecting->cause) && rt_list_empty(&peer->links.all) &&
	    peer->lingering.fin == RT_FIN_NONE &&
	    rt_now() > connecting->short_since + within_timeout(peer, SHORTAGE_TIME)) {
		rt_peer_drain(peer, connecting->cause);
		return;
	}
	connecting->pause =
		within_timeout(peer, rt_min(rt_max(2 * connecting->pause, PAUSE_MIN), PAUSE_MAX));
	connecting->tried = UINT8_MAX;
	schedule(peer, connecting->pause);
}

static void continue_round(struct rt_peer *peer)
{
	struct choice ignored;

	if (try_next_contact(peer))
		schedule(peer, CONTACT_TIME);
	else if (peer->connecting.is_local || choose(peer, peer->connecting.refused, &ignored))
		end_round(peer);
	else
		rt_peer_drain(peer, -FI_ECONNREFUSED);
}

/* Returns -FI_EHOSTUNREACH if the peer is not on this node. */
static int connect_locally(struct rt_peer *peer)
{
	struct rt_rail_contact local = {.kind = RT_RAIL_LOCAL, .name.identity = peer->identity};
	struct rt_rail *rail = rt_rail_for(peer->engine, &local, UINT32_MAX);
	struct rt_link *link;
	int ret =
		rail ? rt_hello_connect(peer->engine, peer, rail, &local, RT_PURPOSE_FRAMES, &link)
		     : -FI_EHOSTUNREACH;

	peer->connecting.is_local = ret != -FI_EHOSTUNREACH;
	return ret;
}

/* A network may do without what the local rail is short of. */
static void lose_local_attempt(struct rt_peer *peer, int error)
{
	note_failure(peer, error);
	peer->connecting.tried = rt_is_shortage(error) ? 0 : UINT8_MAX;
	if (error == RT_REJECT_FOR_GOOD)
		rt_peer_drain(peer, -FI_ECONNREFUSED);
	else
		continue_round(peer);
}

static void go_on_from_local_attempt(struct rt_peer *peer, int ret)
{
	peer->connecting.tried = 0;
	if (ret == -FI_EHOSTUNREACH)
		continue_round(peer);
	else if (ret)
		lose_local_attempt(peer, ret);
}

/* The wait is this side's own, so it counts towards no timeout. */
static bool waits_for_descriptors(struct rt_peer *peer)
{
	if (!rt_list_empty(&peer->links.all) || !rt_shortage_defers(peer->engine, false))
		return false;
	peer->liveness.silence = 0;
	peer->connecting.tried = UINT8_MAX;
	schedule(peer, PAUSE_MIN);
	return true;
}

static void attempt(struct rt_peer *peer)
{
	struct choice ignored;

	assert(peer->state == RT_PEER_CONNECTING);
	rt_list_remove(&peer->connecting.node);
	/* The local rail reports every end. */
	if (has_link(peer, true, false) || waits_for_descriptors(peer))
		return;
	/* A peer that knows this side by another name would take the attempt for another peer's. */
	if (peer->session.known_as && peer->session.known_as != peer->engine->address.identity)
		end_round(peer);
	else if (choose(peer, peer->connecting.tried | peer->connecting.refused, &ignored))
		continue_round(peer);
	else if (has_link(peer, true, true))
		go_on_from_local_attempt(peer, -FI_EHOSTUNREACH);
	else
		go_on_from_local_attempt(peer, connect_locally(peer));
}

void rt_connect_retry_due(struct rt_engine *engine)
{
	uint64_t now = engine->wireup.next_attempt == RT_NEVER ? 0 : rt_now();

	if (now < engine->wireup.next_attempt)
		return;
	engine->wireup.next_attempt = RT_NEVER;
	rt_list_each(node, &engine->wireup.retrying) {
		struct rt_peer *peer = rt_container(node, struct rt_peer, connecting.node);

		if (now >= peer->connecting.due)
			attempt(peer);
		else
			engine->wireup.next_attempt =
				rt_min(engine->wireup.next_attempt, peer->connecting.due);
	}
}

static void name(struct rt_peer *peer, const struct rt_address *address, uint8_t context)
{
	peer->owner = address->identity;
	peer->connecting.context = context;
	peer->connecting.address = *address;
	peer->connecting.address.identity = peer->identity;
}

int rt_connect_start(struct rt_peer *peer, const struct rt_address *address, uint8_t context)
{
	struct choice ignored;
	int ret;

	assert(peer->state == RT_PEER_CONNECTING);
	name(peer, address, context);
	if (waits_for_descriptors(peer))
		return 0;
	ret = connect_locally(peer);
	if (ret == -FI_EHOSTUNREACH && !choose(peer, 0, &ignored))
		return ret;
	go_on_from_local_attempt(peer, ret);
	if (peer->error)
		return peer->error;
	return rt_list_empty(&peer->links.all) && rt_is_shortage(peer->connecting.cause) &&
			       !rt_shortage_may_pass(peer->engine)
		       ? peer->connecting.cause
		       : 0;
}

void rt_connect_stand_by(struct rt_peer *peer, const struct rt_address *address, uint8_t context)
{
	name(peer, address, context);
	peer->connecting.tried = UINT8_MAX;
	if (has_link(peer, false, true))
		schedule(peer, within_timeout(peer, ATTEMPT_TIME));
}

void rt_connect_again(struct rt_peer *peer)
{
	peer->connecting.tried = peer->connecting.refused = 0;
	continue_round(peer);
}

void rt_connect_succeed(struct rt_peer *peer, const struct rt_link *link)
{
	rt_list_remove(&peer->connecting.node);
	peer->connecting.cause = 0;
	/* After the first round there may be two attempts to a contact. */
	if (!peer->connecting.pause)
		return;
	rt_list_each(node, &peer->links.all) {
		struct rt_link *other = rt_container(node, struct rt_link, peer_node);

		if (other != link && is_attempt(other))
			rt_link_end(peer->engine, other);
	}
}

static void forget_session(struct rt_peer *peer)
{
	peer->session.peer_id = peer->session.known_as = 0;
}

void rt_connect_forget_offers(struct rt_peer *peer)
{
	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (!link->opened_here)
			rt_link_end(peer->engine, link);
	}
	forget_session(peer);
}

static void lose_offer(struct rt_peer *peer, int error)
{
	if (has_offers(peer))
		return;
	forget_session(peer);
	if (!peer->connecting.address.identity)
		rt_peer_drain(peer, error);
	else if (rt_list_empty(&peer->links.all))
		schedule(peer, 0);
}

static void drop(struct rt_peer *peer, struct rt_link *link, int error)
{
	rt_link_end(peer->engine, link);
	if (peer->state != RT_PEER_CONNECTING) {
		rt_info("%s rail: no link to a peer: %s\n", link->rail->name, fi_strerror(-error));
	} else if (!link->opened_here) {
		lose_offer(peer, error);
	} else if (!link->rail->is_network) {
		lose_local_attempt(peer, error);
	} else {
		note_contact_failure(peer, link->contact, error);
		continue_round(peer);
	}
}

static void drop_settled(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, connecting.settling);

	rt_list_each(node, &peer->links.all) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (!link->early_error || link->status != RT_LINK_IN_USE)
			continue;
		link->rail->empty_polls = 0;
		if (peer->engine->progress.passes - link->early_pass < RT_SETTLING_PASSES)
			rt_retry_later(peer->engine, retry);
		else
			drop(peer, link, link->early_error);
	}
}

/* An initiator may have sent frames and left before this side has seen the first. */
void rt_connect_lose_link(struct rt_peer *peer, struct rt_link *link, int error)
{
	assert(!link->is_up);
	if (link->opened_here) {
		drop(peer, link, error);
		return;
	}
	link->early_error = error;
	link->early_pass = peer->engine->progress.passes;
	link->rail->empty_polls = 0;
	rt_retry_later(peer->engine, &peer->connecting.settling);
}

void rt_connect_init(struct rt_peer *peer)
{
	rt_list_init(&peer->connecting.node);
	rt_list_init(&peer->connecting.settling.node);
	peer->connecting.settling.attempt = drop_settled;
}

void rt_connect_discard(struct rt_peer *peer)
{
	rt_list_remove(&peer->connecting.settling.node);
}
