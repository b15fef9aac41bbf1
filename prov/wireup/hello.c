/* Writing, proving and reading hellos. */
#include "prov/wireup/hello.h"

#include <float.h>

#include "prov/base/log.h"
#include "prov/base/siphash.h"
#include "prov/conn/link.h"

static uint64_t features_of(const struct rt_engine *engine)
{
	uint64_t features = RT_FEATURE_ZCOPY;

	if (rt_engine_has_several_networks(engine))
		features |= RT_FEATURE_FAILOVER;
	if (engine->trace)
		features |= RT_FEATURE_STAMPS;
	return features;
}

bool rt_same_secret(const struct rt_secret *first, const struct rt_secret *second)
{
	/* No early exit, so the time taken says nothing about the secret. */
	return !((first->words[0] ^ second->words[0]) | (first->words[1] ^ second->words[1]));
}

static struct rt_secret proof_of(const struct rt_engine *engine, const struct rt_hello *hello)
{
	const struct rt_secret *key = &engine->options.auth_key;
	struct rt_secret proof = {0};

	if (!rt_same_secret(key, &proof))
		rt_siphash(key->words, hello, offsetof(struct rt_hello, proof), proof.words);
	return proof;
}

struct rt_hello rt_hello_make(const struct rt_engine *engine, const struct rt_peer *peer,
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
		.session_id = peer ? peer->session.id : engine->loopback.nonce,
		.nic_datatypes = engine->loopback.datatypes,
		.rail = rail->index,
		.purpose = (uint8_t)purpose,
		.flags = (options->background == RT_APPLY_ALL ? RT_HELLO_AUTOMATIC : 0) |
			 (options->one_lane ? 0 : RT_HELLO_TWO_LANES) |
			 (rail->contact.is_standby ? RT_HELLO_STANDBY : 0) |
			 (engine->target.counts_requests ? RT_HELLO_COUNTS_REQUESTS : 0),
		.nudge_port = engine->nudge_sockets.port,
		.owner = options->owner,
	};

	if (offer) {
		hello.secret = offer->proof;
	} else {
		hello.secret = peer ? peer->connecting.address.secret : engine->address.secret;
		hello.link = peer ? peer->links.opened : 0;
		hello.context = peer ? peer->connecting.context : 0;
	}
	return hello;
}

void rt_hello_seal(const struct rt_engine *engine, struct rt_hello hello,
		   struct rt_cm_data *cm_data)
{
	hello.proof = proof_of(engine, &hello);
	memcpy(cm_data, &hello, sizeof(hello));
}

bool rt_hello_read(const struct rt_engine *engine, const struct rt_cm_data *cm_data,
		   struct rt_hello *hello)
{
	struct rt_secret proof;

	memcpy(hello, cm_data, sizeof(*hello));
	if (hello->magic != RT_WIRE_MAGIC || !hello->from || !hello->session_id ||
	    hello->purpose >= RT_PURPOSE_END)
		return false;
	if (hello->version != RT_WIRE_VERSION) {
		rt_warn("a peer speaks wire version %u, and this is version %u\n", hello->version,
			RT_WIRE_VERSION);
		return false;
	}
	proof = proof_of(engine, hello);
	if (!rt_same_secret(&proof, &hello->proof)) {
		rt_warn("a peer does not have this endpoint's auth_key\n");
		return false;
	}
	return true;
}

bool rt_hello_adopt(struct rt_peer *peer, struct rt_link *link, const struct rt_hello *hello)
{
	if (peer->session.peer_id && peer->session.peer_id != hello->session_id)
		return false;
	if (!peer->session.peer_id) {
		peer->session.peer_id = hello->session_id;
		if (hello->owner && !peer->connecting.context)
			peer->owner = hello->owner;
		peer->session.features = hello->features & features_of(peer->engine);
		peer->session.hello_flags = hello->flags;
		peer->session.nudge_port = hello->nudge_port;
		peer->session.nic_datatypes = hello->nic_datatypes;
		peer->session.foreign_long_double = hello->long_double_digits != LDBL_MANT_DIG;
	}
	link->peer_rail = hello->rail;
	link->is_standby = link->rail->contact.is_standby || (hello->flags & RT_HELLO_STANDBY);
	return true;
}

int rt_hello_connect(struct rt_engine *engine, struct rt_peer *peer, struct rt_rail *rail,
		     const struct rt_rail_contact *contact, enum rt_purpose purpose,
		     struct rt_link **link)
{
	struct rt_cm_data cm_data;
	int ret;

	rt_assert_held(&engine->lock);
	rt_hello_seal(engine, rt_hello_make(engine, peer, rail, purpose, NULL), &cm_data);
	ret = rail->ops->connect(rail, contact, &cm_data, link);
	if (ret)
		return ret;
	rt_link_attach(peer, *link, purpose);
	(*link)->opened_here = true;
	(*link)->opened_at = rt_now();
	memcpy(&(*link)->proof, (char *)&cm_data + offsetof(struct rt_hello, proof),
	       sizeof((*link)->proof));
	if (peer)
		(*link)->number = peer->links.opened++;
	if (peer && rail->is_network)
		rt_peer_monitor(peer);
	rt_link_log(*link, "is connecting");
	rt_thread_rearm(&engine->thread);
	return 0;
}

uint64_t rt_hello_ticket(void *owner, const struct rt_cm_data *cm_data)
{
	const struct rt_engine *engine = owner;
	struct rt_hello hello = {.secret = engine->address.secret};
	uint64_t digest[2];

	if (cm_data)
		memcpy(&hello, cm_data, sizeof(hello));
	rt_siphash(engine->options.auth_key.words, &hello.secret, sizeof(hello.secret), digest);
	return digest[0];
}
