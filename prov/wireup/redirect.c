/* A redirect is an address without its identity and secret, which the initiator can work out. */
#include "prov/wireup/redirect.h"

#include <rdma/fi_errno.h>

#include "prov/conn/link.h"
#include "prov/wireup/connect.h"

_Static_assert(offsetof(struct rt_address, identity) == sizeof(((struct rt_hello *)0)->to),
	       "an address's head fits in place of the receiver's identity");

bool rt_redirect_write(const struct rt_engine *engine, unsigned int context,
		       struct rt_hello *answer)
{
	const struct rt_address *address;

	if (context >= engine->options.context_count)
		return false;
	address = &engine->options.contexts[context];
	memcpy(&answer->to, address, sizeof(answer->to));
	memcpy(answer->redirect_ip, address->ip, sizeof(address->ip));
	return true;
}

void rt_redirect_follow(struct rt_peer *peer, const struct rt_hello *answer)
{
	struct rt_address address = peer->connecting.address;

	memcpy(&address, &answer->to, sizeof(answer->to));
	memcpy(address.ip, answer->redirect_ip, sizeof(address.ip));
	if (peer->connecting.was_redirected || peer->state != RT_PEER_CONNECTING ||
	    !rt_address_valid(&address)) {
		rt_peer_break(peer, -FI_ECONNREFUSED, "it sent a redirect that was not asked for");
		return;
	}
	rt_list_each(node, &peer->links.all)
		rt_link_end(peer->engine, rt_container(node, struct rt_link, peer_node));
	peer->connecting.was_redirected = true;
	peer->connecting.address = address;
	rt_connect_again(peer);
}
