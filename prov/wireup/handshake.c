/*
 * Admits or rejects each offer, and checks each answer. Two endpoints may connect to each other at
 * once. Both links are kept, since frames are numbered for the pair and not the link.
 */
#include "prov/wireup/handshake.h"

#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/conn/link.h"
#include "prov/conn/ping.h"
#include "prov/conn/shortage.h"
#include "prov/wireup/connect.h"
#include "prov/wireup/hello.h"
#include "prov/wireup/idle.h"
#include "prov/wireup/peers.h"
#include "prov/wireup/redirect.h"

static bool is_authorized(const struct rt_address *self, uint64_t identity,
			  const struct rt_hello *hello)
{
	/* An open endpoint has as many identities as its node has IP addresses. */
	return rt_same_secret(&self->secret, &hello->secret) &&
	       hello->purpose != RT_PURPOSE_REDIRECT &&
	       (hello->to == identity || rt_address_is_open(self));
}

/* An initiator hangs up as soon as it has been redirected, unless it has died. */
static void end_stale_redirects(struct rt_engine *engine, uint64_t now)
{
	rt_list_each(node, &engine->wireup.redirected_links) {
		struct rt_link *link = rt_container(node, struct rt_link, peer_node);

		if (now < link->opened_at + RT_HELLO_TIMEOUT)
			return;
		rt_link_end(engine, link);
	}
}

static int redirect(struct rt_engine *engine, struct rt_link *link, const struct rt_hello *offer,
		    struct rt_cm_data *answer)
{
	uint64_t identity = rt_address_context_identity(engine->address.identity, offer->context);
	struct rt_hello hello = rt_hello_make(engine, NULL, link->rail, RT_PURPOSE_REDIRECT, offer);

	hello.session_id = offer->session_id;
	if (!is_authorized(&engine->address, identity, offer) ||
	    !rt_redirect_write(engine, offer->context, &hello)) {
		rt_warn("%s rail: refused a connection to receive context %u\n", link->rail->name,
			offer->context);
		return RT_REJECT_FOR_GOOD;
	}
	rt_link_attach(NULL, link, RT_PURPOSE_REDIRECT);
	link->opened_at = rt_now();
	end_stale_redirects(engine, link->opened_at);
	rt_list_append(&engine->wireup.redirected_links, &link->peer_node);
	rt_hello_seal(engine, hello, answer);
	return 0;
}

/*
 * The initiator has started afresh, and so the earlier session is dead, unless the attempt is a
 * stale one or another endpoint's at the same service. Returns 0 once the way is clear.
 */
static int displace(struct rt_peer *peer)
{
	bool is_silent = rt_ping_is_overdue(peer);

	if (peer->state == RT_PEER_UP && rt_idling_take_end(peer, -FI_ECONNRESET))
		return RT_REJECT_BUSY;
	if (peer->state == RT_PEER_CONNECTING && is_silent) {
		rt_connect_forget_offers(peer);
		return 0;
	}
	if (peer->state == RT_PEER_UP && is_silent)
		rt_peer_drain(peer, -FI_ECONNRESET);
	if (peer->state > RT_PEER_UP)
		return RT_REJECT_BUSY;
	rt_ping(peer);
	return RT_REJECT_IN_USE;
}

static int admit(struct rt_engine *engine, struct rt_link *link, const struct rt_hello *hello,
		 struct rt_peer **result)
{
	struct rt_peer *peer = rt_table_get(&engine->peers.by_identity, hello->from);
	bool is_fresh = peer && peer->session.peer_id != hello->session_id;
	int ret = 0;

	if (is_fresh && peer->state == RT_PEER_LOST) {
		rt_peer_destroy(peer);
		peer = NULL;
	} else if (is_fresh && (peer->session.peer_id || peer->state > RT_PEER_UP)) {
		ret = displace(peer);
	}
	if (ret)
		return ret;
	if (!peer && hello->purpose != RT_PURPOSE_FRAMES)
		return RT_REJECT_FOR_GOOD;
	if ((!peer || peer->state == RT_PEER_CONNECTING) && !link->rail->is_hardware &&
	    rt_shortage_defers(engine, true))
		return RT_REJECT_BUSY;
	if (!peer)
		peer = rt_peer_new(engine, hello->from);
	if (!peer)
		return -FI_ENOMEM;
	if (peer->state > RT_PEER_UP ||
	    (peer->session.known_as && peer->session.known_as != hello->to))
		return RT_REJECT_FOR_GOOD;
	rt_hello_adopt(peer, link, hello);
	peer->session.known_as = hello->to;
	*result = peer;
	return 0;
}

int rt_handshake_take_offer(void *owner, struct rt_link *link, const struct rt_cm_data *cm_data,
			    struct rt_cm_data *answer)
{
	struct rt_engine *engine = owner;
	struct rt_peer *peer = NULL;
	struct rt_hello hello;
	bool is_acceptable = rt_hello_read(engine, cm_data, &hello);
	int ret = RT_REJECT_FOR_GOOD;

	rt_assert_held(&engine->lock);
	if (is_acceptable && engine->options.contexts)
		return redirect(engine, link, &hello, answer);
	is_acceptable = is_acceptable &&
			(!hello.context || hello.context == engine->options.context) &&
			is_authorized(&engine->address, engine->address.identity, &hello);
	if (is_acceptable && hello.purpose != RT_PURPOSE_LOOPBACK)
		ret = admit(engine, link, &hello, &peer);
	else if (is_acceptable && hello.session_id == engine->loopback.nonce)
		ret = 0;
	if (ret) {
		rt_warn("%s rail: refused a connection: %s\n", link->rail->name, fi_strerror(-ret));
		return ret;
	}
	rt_link_attach(peer, link, hello.purpose);
	link->number = hello.link;
	rt_link_log(link, "is accepted");
	if (!peer)
		rt_list_append(&engine->loopback.accepted, &link->peer_node);
	else if (link->rail->is_network)
		rt_peer_monitor(peer);
	rt_hello_seal(engine, rt_hello_make(engine, peer, link->rail, hello.purpose, &hello),
		      answer);
	return 0;
}

bool rt_handshake_take_answer(struct rt_peer *peer, struct rt_link *link,
			      const struct rt_cm_data *answer)
{
	struct rt_hello hello;
	bool is_genuine = rt_hello_read(peer->engine, answer, &hello) &&
			  rt_same_secret(&hello.secret, &link->proof);

	if (is_genuine && hello.purpose == RT_PURPOSE_REDIRECT) {
		rt_redirect_follow(peer, &hello);
		return false;
	}
	/* An answer is fresh, where an offer may have waited for any time. */
	if (is_genuine && peer->state == RT_PEER_CONNECTING &&
	    peer->session.peer_id != hello.session_id)
		rt_connect_forget_offers(peer);
	if (is_genuine && rt_hello_adopt(peer, link, &hello))
		return true;
	if (link->is_listed && rt_link_is_dispensable(peer, link))
		rt_link_give_up(peer, link, RT_LINK_SILENT);
	else if (!rt_idling_take_end(peer, -FI_ECONNRESET))
		rt_peer_break(peer, is_genuine ? -FI_ECONNRESET : -FI_ECONNREFUSED,
			      "its answer does not fit this session");
	return false;
}
