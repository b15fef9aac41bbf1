/*
 * Two endpoints may connect to each other at once. Both links are kept, since frames are numbered
 * for the pair and not the link.
 */
#include "prov/conn/handshake.h"

#include <float.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/base/siphash.h"
#include "prov/conn/connect.h"
#include "prov/conn/failover.h"
#include "prov/conn/multirail.h"
#include "prov/conn/outbound.h"
#include "prov/conn/ping.h"
#include "prov/conn/redirect.h"
#include "prov/conn/stripe.h"
#include "prov/engine/dispatch.h"
#include "prov/proto/offload.h"
#include "prov/state/trace.h"

static uint64_t features_of(const struct rt_engine *engine)
{
	uint64_t features =
		RT_FEATURE_FAILURES | RT_FEATURE_ROUTES | RT_FEATURE_PINGS | RT_FEATURE_COLLECTIVES;

	/* A NIC is never given device memory, and an origin cannot know which that is. */
	if (!engine->options.has_gpus)
		features |= RT_FEATURE_MOVES;
	if (rt_engine_has_several_networks(engine))
		features |= RT_FEATURE_FAILOVER;
	if (engine->trace)
		features |= RT_FEATURE_STAMPS;
	return features;
}

static bool same_secret(const struct rt_secret *first, const struct rt_secret *second)
{
	/* No early exit, so the time taken says nothing about the secret. */
	return !((first->words[0] ^ second->words[0]) | (first->words[1] ^ second->words[1]));
}

static struct rt_secret proof_of(const struct rt_engine *engine, const struct rt_hello *hello)
{
	const struct rt_secret *key = &engine->options.auth_key;
	struct rt_secret proof = {0};

	if (!same_secret(key, &proof))
		rt_siphash(key->words, hello, offsetof(struct rt_hello, proof), proof.words);
	return proof;
}

static struct rt_hello make_hello(const struct rt_engine *engine, const struct rt_peer *peer,
				  const struct rt_rail *rail, enum rt_purpose purpose,
				  const struct rt_hello *offer)
{
	const struct rt_engine_options *options = &engine->options;
	struct rt_hello hello = {
		.magic = RT_WIRE_MAGIC,
		.version = RT_WIRE_VERSION,
		.long_double_digits = LDBL_MANT_DIG,
		.features = features_of(engine),
		.from = engine->address.identity,
		.to = peer ? peer->identity : engine->address.identity,
		.pairing = peer ? peer->pairing : engine->loopback.nonce,
		.nic_datatypes = engine->loopback.datatypes,
		.rail = rail->index,
		.purpose = (uint8_t)purpose,
		.flags = (options->background == RT_APPLY_ALL ? RT_HELLO_AUTOMATIC : 0) |
			 (options->one_lane ? 0 : RT_HELLO_TWO_LANES) |
			 (rail->contact.is_standby ? RT_HELLO_STANDBY : 0),
		.owner = options->owner,
	};

	if (offer) {
		hello.secret = offer->proof;
	} else {
		hello.secret = peer ? peer->address.secret : engine->address.secret;
		hello.link = peer ? peer->links_opened : 0;
		hello.context = peer ? peer->context : 0;
	}
	return hello;
}

static void seal(const struct rt_engine *engine, struct rt_hello hello,
		 struct rt_greeting *greeting)
{
	hello.proof = proof_of(engine, &hello);
	memcpy(greeting, &hello, sizeof(hello));
}

static bool read_hello(const struct rt_engine *engine, const struct rt_greeting *greeting,
		       struct rt_hello *hello)
{
	struct rt_secret proof;

	memcpy(hello, greeting, sizeof(*hello));
	if (hello->magic != RT_WIRE_MAGIC || !hello->from || !hello->pairing ||
	    hello->purpose >= RT_PURPOSE_END)
		return false;
	if (hello->version != RT_WIRE_VERSION) {
		rt_warn("a peer speaks wire version %u, and this is version %u\n", hello->version,
			RT_WIRE_VERSION);
		return false;
	}
	proof = proof_of(engine, hello);
	if (!same_secret(&proof, &hello->proof)) {
		rt_warn("a peer does not have this endpoint's auth_key\n");
		return false;
	}
	return true;
}

/* Fails if the hello comes from a fresh start that knows nothing of this pairing's numbers. */
static bool adopt_hello(struct rt_peer *peer, struct rt_link *link, const struct rt_hello *hello)
{
	if (peer->peer_pairing && peer->peer_pairing != hello->pairing)
		return false;
	if (!peer->peer_pairing) {
		peer->peer_pairing = hello->pairing;
		if (hello->owner && !peer->context)
			peer->owner = hello->owner;
		peer->features = hello->features & features_of(peer->engine);
		peer->hello_flags = hello->flags;
		peer->nic_datatypes = hello->nic_datatypes;
		peer->foreign_long_double = hello->long_double_digits != LDBL_MANT_DIG;
	}
	link->peer_rail = hello->rail;
	link->is_standby = link->rail->contact.is_standby || (hello->flags & RT_HELLO_STANDBY);
	return true;
}

static void take_link(struct rt_peer *peer, struct rt_link *link, enum rt_purpose purpose)
{
	link->peer = peer;
	link->purpose = (uint8_t)purpose;
	rt_list_init(&link->ended_node);
	rt_list_init(&link->peer_node);
	if (peer)
		rt_list_append(&peer->links, &link->peer_node);
}

int rt_handshake_open(struct rt_engine *engine, struct rt_peer *peer, struct rt_rail *rail,
		      const struct rt_rail_contact *contact, enum rt_purpose purpose,
		      struct rt_link **link)
{
	struct rt_greeting greeting;
	int ret;

	seal(engine, make_hello(engine, peer, rail, purpose, NULL), &greeting);
	ret = rail->ops->connect(rail, contact, &greeting, link);
	if (ret)
		return ret;
	take_link(peer, *link, purpose);
	(*link)->opened_here = true;
	(*link)->opened_at = rt_now();
	memcpy(&(*link)->proof, (char *)&greeting + offsetof(struct rt_hello, proof),
	       sizeof((*link)->proof));
	if (peer)
		(*link)->number = peer->links_opened++;
	if (peer && rail->slow_poll)
		rt_liveness_watch(peer);
	rt_keeper_rearm(&engine->keeper);
	return 0;
}

static bool may_enter(const struct rt_address *self, uint64_t identity,
		      const struct rt_hello *hello)
{
	/* An open endpoint has as many identities as its node has IP addresses. */
	return same_secret(&self->secret, &hello->secret) &&
	       hello->purpose != RT_PURPOSE_REFERRAL &&
	       (hello->to == identity || rt_address_is_open(self));
}

/* A caller hangs up as soon as it has been referred, unless it has died. */
static void end_stale_referrals(struct rt_engine *engine, uint64_t now)
{
	rt_list_each(node, &engine->referred_links) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (now < link->opened_at + RT_GREETING_TIME)
			return;
		rt_handshake_end(engine, link);
	}
}

static int refer(struct rt_engine *engine, struct rt_link *link, const struct rt_hello *offer,
		 struct rt_greeting *answer)
{
	uint64_t identity = rt_address_context_identity(engine->address.identity, offer->context);
	struct rt_hello hello = make_hello(engine, NULL, link->rail, RT_PURPOSE_REFERRAL, offer);

	hello.pairing = offer->pairing;
	if (!may_enter(&engine->address, identity, offer) ||
	    !rt_referral_write(engine, offer->context, &hello)) {
		rt_warn("%s rail: refused a call to receive context %u\n", link->rail->name,
			offer->context);
		return RT_REJECT_FOR_GOOD;
	}
	take_link(NULL, link, RT_PURPOSE_REFERRAL);
	link->opened_at = rt_now();
	end_stale_referrals(engine, link->opened_at);
	rt_list_append(&engine->referred_links, &link->peer_node);
	seal(engine, hello, answer);
	return 0;
}

/*
 * The caller has started afresh, and so the earlier pairing is dead, unless the call is a stale one
 * or another endpoint's at the same service. Returns 0 once the way is clear.
 */
static int displace(struct rt_peer *peer)
{
	bool is_silent = rt_liveness_is_overdue(peer);

	if (peer->state == RT_PEER_CONNECTING && is_silent) {
		rt_dial_forget_offers(peer);
		return 0;
	}
	if (peer->state == RT_PEER_UP && is_silent)
		rt_peer_drain(peer, -FI_ECONNRESET);
	if (peer->state > RT_PEER_UP)
		return RT_REJECT_BUSY;
	rt_liveness_ping(peer);
	return RT_REJECT_IN_USE;
}

static int admit(struct rt_engine *engine, struct rt_link *link, const struct rt_hello *hello,
		 struct rt_peer **result)
{
	struct rt_peer *peer = rt_table_get(&engine->peers_by_identity, hello->from);
	bool is_fresh = peer && peer->peer_pairing != hello->pairing;
	int ret = 0;

	if (is_fresh && peer->state == RT_PEER_LOST) {
		rt_peer_free(peer);
		peer = NULL;
	} else if (is_fresh && (peer->peer_pairing || peer->state > RT_PEER_UP)) {
		ret = displace(peer);
	}
	if (ret)
		return ret;
	if (!peer && hello->purpose != RT_PURPOSE_FRAMES)
		return RT_REJECT_FOR_GOOD;
	if (!peer)
		peer = rt_peer_new(engine, hello->from);
	if (!peer)
		return -FI_ENOMEM;
	if (peer->state > RT_PEER_UP || (peer->known_as && peer->known_as != hello->to))
		return RT_REJECT_FOR_GOOD;
	adopt_hello(peer, link, hello);
	peer->known_as = hello->to;
	*result = peer;
	return 0;
}

static int link_offered(void *owner, struct rt_link *link, const struct rt_greeting *greeting,
			struct rt_greeting *answer)
{
	struct rt_engine *engine = owner;
	struct rt_peer *peer = NULL;
	struct rt_hello hello;
	bool is_welcome = read_hello(engine, greeting, &hello);
	int ret = RT_REJECT_FOR_GOOD;

	if (is_welcome && engine->options.contexts)
		return refer(engine, link, &hello, answer);
	is_welcome = is_welcome && (!hello.context || hello.context == engine->options.context) &&
		     may_enter(&engine->address, engine->address.identity, &hello);
	if (is_welcome && hello.purpose != RT_PURPOSE_LOOPBACK)
		ret = admit(engine, link, &hello, &peer);
	else if (is_welcome && hello.pairing == engine->loopback.nonce)
		ret = 0;
	if (ret) {
		rt_warn("%s rail: refused a connection: %s\n", link->rail->name, fi_strerror(-ret));
		return ret;
	}
	take_link(peer, link, hello.purpose);
	link->number = hello.link;
	if (!peer)
		rt_list_append(&engine->loopback.accepted, &link->peer_node);
	else if (link->rail->slow_poll)
		rt_liveness_watch(peer);
	seal(engine, make_hello(engine, peer, link->rail, hello.purpose, &hello), answer);
	return 0;
}

static void come_up(struct rt_engine *engine, struct rt_link *link)
{
	link->is_up = link->health.was_heard = true;
	if (link->purpose == RT_PURPOSE_LOOPBACK)
		rt_loopback_advance(engine);
	else if (link->purpose == RT_PURPOSE_FRAMES)
		rt_links_up(link->peer, link);
	if (link->peer)
		rt_peer_needs_flush(link->peer);
}

/* Returns true if the link may come up. */
static bool take_answer(struct rt_peer *peer, struct rt_link *link,
			const struct rt_greeting *answer)
{
	struct rt_hello hello;
	bool is_genuine = read_hello(peer->engine, answer, &hello) &&
			  same_secret(&hello.secret, &link->proof);

	if (is_genuine && hello.purpose == RT_PURPOSE_REFERRAL) {
		rt_referral_follow(peer, &hello);
		return false;
	}
	/* An answer is fresh, where an offer may have waited for any time. */
	if (is_genuine && peer->state == RT_PEER_CONNECTING && peer->peer_pairing != hello.pairing)
		rt_dial_forget_offers(peer);
	if (is_genuine && adopt_hello(peer, link, &hello))
		return true;
	if (link->is_listed && rt_failover_is_possible(peer, link))
		rt_failover_leave(peer, link, RT_LINK_SILENT);
	else
		rt_peer_break(peer, -FI_ECONNREFUSED, "its answer does not fit this pairing");
	return false;
}

/* A link for frames that came in is up with its first frame, which the caller sends at once. */
static void link_up(void *owner, struct rt_link *link, const struct rt_greeting *answer)
{
	bool is_for_frames = link->purpose == RT_PURPOSE_FRAMES;
	struct rt_peer *peer = link->peer;

	if (rt_list_linked(&link->ended_node) || link->standing != RT_LINK_IN_USE ||
	    (is_for_frames && !answer) || (peer && answer && !take_answer(peer, link, answer)))
		return;
	come_up(owner, link);
	if (is_for_frames && rt_outbound_open_on(peer, link, 0, RT_WINDOW))
		rt_outbound_send(peer);
}

static RT_COLD void take_first_frame(struct rt_peer *peer, struct rt_link *link)
{
	int error = link->early_error;

	if (link->opened_here || link->standing != RT_LINK_IN_USE || peer->state > RT_PEER_UP)
		return;
	link->early_error = 0;
	come_up(peer->engine, link);
	if (error)
		rt_links_down(peer, link, error);
}

/* Returns the frame's size without it. */
static RT_APART size_t take_stamp(struct rt_peer *peer, const void *frame, size_t size)
{
	const struct rt_frame_header *header = frame;

	if (size < sizeof(*header) + sizeof(struct rt_stamp) || !(header->flags & RT_FRAME_STAMPED))
		return size;
	size -= sizeof(struct rt_stamp);
	rt_trace_read_stamp(peer, (const char *)frame + size);
	return size;
}

static RT_FLAT void link_frame(void *owner, struct rt_link *link, const void *frame, size_t size)
{
	struct rt_peer *peer = link->peer;

	(void)owner;
	if (link->purpose != RT_PURPOSE_FRAMES || !peer)
		return;
	if (!link->is_up)
		take_first_frame(peer, link);
	link->rail->stats.frames_received++;
	link->rail->stats.bytes_received += size;
	if (peer->features & RT_FEATURE_STAMPS)
		size = take_stamp(peer, frame, size);
	if (link->rail->slow_poll && size >= sizeof(struct rt_frame_header)) {
		const struct rt_frame_header *header = frame;

		rt_liveness_hear(link, header, size > sizeof(*header));
		rt_stripe_meter_frame(link, header->flags, size);
	}
	rt_inbound_frame(peer, link->is_up ? link : NULL, frame, size);
}

void rt_handshake_end(struct rt_engine *engine, struct rt_link *link)
{
	link->is_up = false;
	rt_list_remove(&link->peer_node);
	rt_list_append_once(&engine->ended_links, &link->ended_node);
	link->peer = NULL;
}

size_t rt_handshake_close_ended(struct rt_engine *engine)
{
	size_t count = 0;

	for (; !rt_list_empty(&engine->ended_links); count++) {
		struct rt_link *link =
			rt_container(rt_list_pop(&engine->ended_links), struct rt_link, ended_node);

		link->rail->ops->disconnect(link);
	}
	return count;
}

static void link_down(void *owner, struct rt_link *link, int error)
{
	if (rt_list_linked(&link->ended_node))
		return;
	if (link->purpose == RT_PURPOSE_LOOPBACK)
		rt_loopback_lose_link(owner, error);
	else if (link->purpose == RT_PURPOSE_REFERRAL)
		rt_handshake_end(owner, link);
	else if (link->purpose == RT_PURPOSE_NIC)
		rt_direct_lose_link(link->peer, link, error);
	else
		rt_links_down(link->peer, link, error);
}

static uint64_t link_ticket(void *owner, const struct rt_greeting *greeting)
{
	const struct rt_engine *engine = owner;
	struct rt_hello hello = {.secret = engine->address.secret};
	uint64_t digest[2];

	if (greeting)
		memcpy(&hello, greeting, sizeof(hello));
	rt_siphash(engine->options.auth_key.words, &hello.secret, sizeof(hello.secret), digest);
	return digest[0];
}

const struct rt_rail_events rt_handshake_events = {
	.ticket = link_ticket,
	.offered = link_offered,
	.up = link_up,
	.frame = link_frame,
	.down = link_down,
};
