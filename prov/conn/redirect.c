/* A referral is an address without its identity and secret, which the caller can work out. */
#include "prov/conn/redirect.h"

#include <rdma/fi_errno.h>

#include "prov/conn/connect.h"
#include "prov/conn/link.h"

_Static_assert(offsetof(struct rt_address, identity) == sizeof(((struct rt_hello *)0)->to),
	       "an address's head fits in place of the receiver's identity");

bool rt_referral_write(const struct rt_engine *engine, unsigned int context,
		       struct rt_hello *answer)
{
	const struct rt_address *address;

	if (context >= engine->options.context_count)
		return false;
	address = &engine->options.contexts[context];
	memcpy(&answer->to, address, sizeof(answer->to));
	memcpy(answer->referred_ip, address->ip, sizeof(address->ip));
	return true;
}

void rt_referral_follow(struct rt_peer *peer, const struct rt_hello *answer)
{
	struct rt_address address = peer->dial.address;

	memcpy(&address, &answer->to, sizeof(answer->to));
	memcpy(address.ip, answer->referred_ip, sizeof(address.ip));
	if (peer->dial.was_referred || peer->state != RT_PEER_CONNECTING ||
	    !rt_address_valid(&address)) {
		rt_peer_break(peer, -FI_ECONNREFUSED, "it gave a referral that was not asked for");
		return;
	}
	rt_list_each(node, &peer->links.all)
		rt_link_end(peer->engine, rt_container(node, struct rt_link, peer_node));
	peer->dial.was_referred = true;
	peer->dial.address = address;
	rt_dial_again(peer);
}
