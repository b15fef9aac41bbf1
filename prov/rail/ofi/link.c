/* The life of a link on a core rail, and greetings that travel as messages. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "prov/base/number.h"

struct rt_core_link *rt_core_link_new(struct rt_core *core, enum rt_core_state state)
{
	struct rt_core_link *link = calloc(1, sizeof(*link));

	if (!link || getentropy(&link->token, sizeof(link->token)) ||
	    rt_table_put(&core->links_by_token, link->token, link)) {
		free(link);
		return NULL;
	}
	link->link.rail = &core->rail;
	link->state = state;
	link->address = FI_ADDR_UNSPEC;
	rt_list_init(&link->stalled_node);
	rt_list_init(&link->greeting_node);
	core->rail.link_count++;
	return link;
}

/* With no connection to close, an empty message says it. If that is lost, so be it. */
static void hang_up(struct rt_core *core, struct rt_core_link *link)
{
	if (core->av) {
		if (core->receiver && link->address != FI_ADDR_UNSPEC && link->peer_token &&
		    link->state != RT_CORE_DOWN)
			fi_inject(link->ep, &link->peer_token, sizeof(link->peer_token),
				  link->address);
	} else if (link->ep) {
		rt_table_remove(&core->links_by_fid, (uintptr_t)&link->ep->fid);
		/* Some NICs discard a closed connection's completions, and shared receives with
		 * them. */
		if (core->rail.is_hardware) {
			fi_shutdown(link->ep, 0);
			rt_core_drain(core);
		}
		fi_close(&link->ep->fid);
	}
}

void rt_core_disconnect(struct rt_link *base)
{
	struct rt_core *core = rt_core_of(base->rail);
	struct rt_core_link *link = rt_core_link_of(base);

	hang_up(core, link);
	link->state = RT_CORE_DOWN;
	rt_core_fail_steps(core, link);
	rt_list_each(node, &core->posted) {
		struct rt_posted *posted = rt_container(node, struct rt_posted, node);

		if (posted->link == link)
			posted->link = NULL;
	}
	if (link->packet)
		rt_core_packet_put(core, link->packet);
	rt_table_remove(&core->links_by_token, link->token);
	rt_list_remove(&link->stalled_node);
	rt_list_remove(&link->greeting_node);
	core->rail.link_count--;
	free(link);
}

void rt_core_link_fail(struct rt_core_link *link, int error)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_CORE_AWAITING_OFFER) {
		rt_core_disconnect(&link->link);
	} else if (link->state != RT_CORE_DOWN) {
		link->state = RT_CORE_DOWN;
		rt_list_remove(&link->stalled_node);
		rt_list_remove(&link->greeting_node);
		rail->events->down(rail->owner, &link->link, error);
	}
}

void rt_core_await_offer(struct rt_core_link *link)
{
	link->state = RT_CORE_AWAITING_OFFER;
	link->greeting_deadline = rt_now() + RT_GREETING_TIME;
	rt_list_append(&rt_core_of(link->link.rail)->greeting, &link->greeting_node);
}

size_t rt_core_tend(struct rt_rail *rail)
{
	struct rt_core *core = rt_core_of(rail);
	struct rt_core_link *oldest =
		rt_list_first(&core->greeting, struct rt_core_link, greeting_node);
	uint64_t now = rt_now();

	rt_core_add_receives(core);
	rail->next_tend = rt_doorman_tend(&core->doorman, now);
	if (rt_list_empty(&core->greeting))
		return 0;
	rail->next_tend = rt_min(rail->next_tend, oldest->greeting_deadline);
	if (now < oldest->greeting_deadline)
		return 0;
	rt_core_link_fail(oldest, -FI_ETIMEDOUT);
	return 1;
}

/* It waits among the stalled, so that a failure comes as an event, in a later poll. */
void rt_core_send_greeting(struct rt_core_link *link)
{
	struct rt_core *core = rt_core_of(link->link.rail);
	struct rt_core_greeting greeting = {link->token, link->greeting};
	struct rt_packet *packet = link->packet;

	memcpy(packet->frame, &greeting, sizeof(greeting));
	memcpy(packet->frame + sizeof(greeting), &core->rail.contact, sizeof(core->rail.contact));
	packet->posted.kind = RT_POSTED_SEND;
	packet->posted.link = link;
	packet->token = link->peer_token;
	packet->tail.iov_len = 0;
	packet->size = sizeof(packet->token) + sizeof(greeting) + sizeof(core->rail.contact);
	rt_list_append(&core->stalled, &link->stalled_node);
}

static int accept_offer(struct rt_core_link *link, const struct rt_greeting *offer)
{
	struct rt_rail *rail = link->link.rail;

	link->packet = rt_core_packet_get(rt_core_of(rail));
	return link->packet
		       ? rail->events->offered(rail->owner, &link->link, offer, &link->greeting)
		       : -FI_ENOMEM;
}

/* With no connection, only a caller that has shown its right is answered. */
static void reject(struct rt_core_link *link, int rejection, const void *contact)
{
	const uint64_t message[] = {link->peer_token, (uint32_t)rejection};

	if (!rt_core_of(link->link.rail)->av ||
	    (rejection != RT_REJECT_FOR_GOOD && !rt_is_shortage(rejection) &&
	     rt_connectionless_resolve(link, contact)))
		fi_inject(link->ep, message, sizeof(message), link->address);
	rt_core_link_fail(link, rejection);
}

void rt_core_take_greeting(struct rt_core_link *link, const void *message, size_t size)
{
	bool is_answer = link->state == RT_CORE_AWAITING_ANSWER;
	struct rt_rail *rail = link->link.rail;
	struct rt_core_greeting greeting;
	const char *contact = (const char *)message + sizeof(greeting);
	int ret;

	if (size < sizeof(greeting)) {
		rt_core_link_fail(link, rt_rejection_read(message, size, -FI_ECONNRESET));
		return;
	}
	memcpy(&greeting, message, sizeof(greeting));
	link->peer_token = greeting.token;
	ret = is_answer ? 0 : accept_offer(link, &greeting.greeting);
	if (ret) {
		reject(link, ret, contact);
		return;
	}
	link->state = RT_CORE_UP;
	rt_list_remove(&link->greeting_node);
	/* Only now, so that a stranger gets no entry in the address vector, and no message. */
	if (!is_answer && rt_core_of(rail)->av && !rt_connectionless_resolve(link, contact)) {
		rt_core_link_fail(link, -FI_EHOSTUNREACH);
		return;
	}
	if (!is_answer)
		rt_core_send_greeting(link);
	rail->events->up(rail->owner, &link->link, is_answer ? &greeting.greeting : NULL);
}
