/*
 * Two endpoints may connect to each other at once. Both links are kept, since frames are numbered
 * for the pair and not the link, and both sides settle on the one that the lower identity opened.
 */
#include "prov/proto/handshake.h"

#include <float.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/proto/inbound.h"

static void write_hello(const struct rt_peer *peer, struct rt_secret secret,
			struct rt_greeting *greeting)
{
	struct rt_hello hello = {
		.magic = RT_WIRE_MAGIC,
		.version = RT_WIRE_VERSION,
		.long_double_digits = LDBL_MANT_DIG,
		.features = RT_FEATURES,
		.from = peer->engine->address.identity,
		.to = peer->identity,
		.pairing = peer->pairing,
		.secret = secret,
	};

	memcpy(greeting, &hello, sizeof(hello));
}

static bool read_hello(const struct rt_greeting *greeting, struct rt_hello *hello)
{
	memcpy(hello, greeting, sizeof(*hello));
	if (hello->magic != RT_WIRE_MAGIC || !hello->from || !hello->pairing)
		return false;
	if (hello->version != RT_WIRE_VERSION)
		rt_warn("a peer speaks wire version %u, and this is version %u\n", hello->version,
			RT_WIRE_VERSION);
	return hello->version == RT_WIRE_VERSION;
}

/* Fails if the hello comes from a fresh start that knows nothing of this pairing's numbers. */
static bool adopt_hello(struct rt_peer *peer, const struct rt_hello *hello)
{
	if (peer->peer_pairing && peer->peer_pairing != hello->pairing)
		return false;
	peer->peer_pairing = hello->pairing;
	peer->features = hello->features & RT_FEATURES;
	peer->foreign_long_double = hello->long_double_digits != LDBL_MANT_DIG;
	return true;
}

int rt_handshake_connect(struct rt_engine *engine, const struct rt_address *address,
			 struct rt_peer **result)
{
	struct rt_peer *peer = rt_peer_new(engine, address->identity);
	struct rt_link *link = NULL;
	struct rt_greeting greeting;
	int ret = -FI_EHOSTUNREACH;

	if (!peer)
		return -FI_ENOMEM;
	write_hello(peer, address->secret, &greeting);
	for (size_t i = 0; i < engine->rail_count && ret == -FI_EHOSTUNREACH; i++)
		ret = engine->rails[i]->ops->connect(engine->rails[i], address, &greeting, &link);

	if (!link) {
		char text[128];

		rt_address_format(address, text, sizeof(text));
		rt_warn("cannot connect to %s: %s\n", text, fi_strerror(-ret));
		rt_peer_free(peer);
		return ret;
	}
	rt_peer_add_link(peer, link);
	*result = peer;
	return 0;
}

static bool may_enter(const struct rt_address *self, const struct rt_hello *hello)
{
	/* No early exit, so the time taken says nothing about the secret. */
	uint64_t difference = (self->secret.words[0] ^ hello->secret.words[0]) |
			      (self->secret.words[1] ^ hello->secret.words[1]);

	/* An open endpoint has as many identities as its node has IP addresses. */
	return !difference && (hello->to == self->identity || rt_address_is_open(self));
}

static struct rt_peer *admit(struct rt_engine *engine, const struct rt_hello *hello)
{
	struct rt_peer *peer = rt_table_get(&engine->peers_by_identity, hello->from);

	if (peer && peer->state == RT_PEER_LOST && peer->peer_pairing != hello->pairing) {
		rt_peer_free(peer);
		peer = NULL;
	}
	if (!peer)
		peer = rt_peer_new(engine, hello->from);

	if (!peer || peer->state > RT_PEER_UP || (peer->known_as && peer->known_as != hello->to) ||
	    !adopt_hello(peer, hello))
		return NULL;
	peer->known_as = hello->to;
	return peer;
}

static bool link_offered(void *owner, struct rt_link *link, const struct rt_greeting *greeting,
			 struct rt_greeting *answer)
{
	struct rt_engine *engine = owner;
	struct rt_peer *peer = NULL;
	struct rt_hello hello;

	if (read_hello(greeting, &hello) && may_enter(&engine->address, &hello))
		peer = admit(engine, &hello);
	if (!peer) {
		rt_warn("%s rail: refused a connection\n", link->rail->name);
		return false;
	}
	rt_peer_add_link(peer, link);
	write_hello(peer, (struct rt_secret){0}, answer);
	return true;
}

static void link_up(void *owner, struct rt_link *link, const struct rt_greeting *answer)
{
	struct rt_engine *engine = owner;
	struct rt_peer *peer = link->peer;
	bool opened_here = answer;
	struct rt_hello hello;

	if (opened_here && !(read_hello(answer, &hello) && adopt_hello(peer, &hello))) {
		rt_peer_break(peer, -FI_ECONNREFUSED, "its answer does not fit this pairing");
		return;
	}
	if (!peer->link || opened_here == (engine->address.identity < peer->identity))
		peer->link = link;
	if (peer->state == RT_PEER_CONNECTING)
		rt_peer_set_state(peer, RT_PEER_UP);
	rt_peer_needs_flush(peer);
}

static void link_frame(void *owner, struct rt_link *link, const void *frame, size_t size)
{
	(void)owner;
	link->rail->stats.frames_received++;
	link->rail->stats.bytes_received += size;
	rt_inbound_frame(link->peer, frame, size);
}

static void link_down(void *owner, struct rt_link *link, int error)
{
	(void)owner;
	rt_peer_drain(link->peer, error);
}

const struct rt_rail_events rt_handshake_events = {
	.offered = link_offered,
	.up = link_up,
	.frame = link_frame,
	.down = link_down,
};
