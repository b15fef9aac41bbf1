/* The life of a link on an OFI rail, and CM data that travels as a message. */
#include "prov/rail/ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "prov/base/number.h"

struct rt_ofi_link *rt_ofi_link_new(struct rt_ofi *ofi, enum rt_ofi_state state)
{
	struct rt_ofi_link *link = calloc(1, sizeof(*link));

	if (!link || getentropy(&link->token, sizeof(link->token)) ||
	    rt_table_put(&ofi->links_by_token, link->token, link)) {
		free(link);
		return NULL;
	}
	link->link.rail = &ofi->rail;
	link->state = state;
	link->address = FI_ADDR_UNSPEC;
	link->probe = -1;
	rt_list_init(&link->stalled_node);
	rt_list_init(&link->cm_node);
	ofi->rail.link_count++;
	return link;
}

/* With no connection to close, an empty message says it. If that is lost, so be it. */
static void hang_up(struct rt_ofi *ofi, struct rt_ofi_link *link)
{
	if (ofi->av) {
		if (ofi->receiver && link->address != FI_ADDR_UNSPEC && link->peer_token &&
		    link->state != RT_OFI_DOWN)
			fi_inject(link->ep, &link->peer_token, sizeof(link->peer_token),
				  link->address);
	} else if (link->ep) {
		rt_table_remove(&ofi->links_by_fid, (uintptr_t)&link->ep->fid);
		fi_close(&link->ep->fid);
	}
}

void rt_ofi_disconnect(struct rt_link *base)
{
	struct rt_ofi *ofi = rt_ofi_of(base->rail);
	struct rt_ofi_link *link = rt_ofi_link_of(base);

	hang_up(ofi, link);
	rt_probe_end(link);
	link->state = RT_OFI_DOWN;
	if (link->credits)
		rt_credits_retire(link->credits);
	rt_ofi_fail_steps(ofi, link);
	rt_list_each(node, &ofi->posted) {
		struct rt_posted *posted = rt_container(node, struct rt_posted, node);

		if (posted->link != link)
			continue;
		posted->link = NULL;
		if (rt_ofi_is_spoilt(link)) {
			rt_list_remove(node);
			rt_ofi_packet_put(ofi, rt_container(posted, struct rt_packet, posted));
		}
	}
	if (link->packet)
		rt_ofi_packet_put(ofi, link->packet);
	rt_table_remove(&ofi->links_by_token, link->token);
	rt_list_remove(&link->stalled_node);
	rt_list_remove(&link->cm_node);
	ofi->rail.link_count--;
	free(link);
}

void rt_ofi_link_fail(struct rt_ofi_link *link, int error)
{
	struct rt_rail *rail = link->link.rail;

	if (link->state == RT_OFI_AWAITING_OFFER) {
		rt_ofi_disconnect(&link->link);
	} else if (link->state != RT_OFI_DOWN) {
		link->state = RT_OFI_DOWN;
		rt_list_remove(&link->stalled_node);
		rt_list_remove(&link->cm_node);
		rail->events->down(rail->owner, &link->link, error);
	}
}

void rt_ofi_deliver(struct rt_ofi_link *link, const void *message, size_t size)
{
	struct rt_rail *rail = link->link.rail;

	/* The frame has overtaken the event that brings its link up. */
	while (link->state <= RT_OFI_ACCEPTING && rail->ops->housekeep(rail))
		continue;
	if (link->state == RT_OFI_AWAITING_ANSWER || link->state == RT_OFI_AWAITING_OFFER)
		rt_ofi_take_cm_data(link, message, size);
	else if (!size && rt_ofi_of(rail)->av)
		rt_ofi_link_fail(link, -FI_ECONNRESET);
	else
		rail->events->frame(rail->owner, &link->link, message, size);
}

void rt_ofi_await_offer(struct rt_ofi_link *link)
{
	link->state = RT_OFI_AWAITING_OFFER;
	link->cm_deadline = rt_now() + RT_HELLO_TIMEOUT;
	rt_list_append(&rt_ofi_of(link->link.rail)->handshaking, &link->cm_node);
}

size_t rt_ofi_housekeep(struct rt_rail *rail)
{
	struct rt_ofi *ofi = rt_ofi_of(rail);
	struct rt_ofi_link *oldest = rt_list_first(&ofi->handshaking, struct rt_ofi_link, cm_node);
	uint64_t now = rt_now();

	rt_ofi_add_receives(ofi);
	rail->next_housekeeping =
		rt_min(rt_accept_guard_housekeep(&ofi->guard, now), rt_ofi_trim_packets(ofi, now));
	if (rt_list_empty(&ofi->handshaking))
		return 0;
	rail->next_housekeeping = rt_min(rail->next_housekeeping, oldest->cm_deadline);
	if (now < oldest->cm_deadline)
		return 0;
	rt_ofi_link_fail(oldest, -FI_ETIMEDOUT);
	return 1;
}

/* It waits among the stalled, so that a failure comes as an event, in a later poll. */
void rt_ofi_send_cm_data(struct rt_ofi_link *link)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	struct rt_ofi_cm_message header = {link->token, link->cm_data};
	struct rt_packet *packet = link->packet;

	memcpy(packet->frame, &header, sizeof(header));
	memcpy(packet->frame + sizeof(header), &ofi->rail.contact, sizeof(ofi->rail.contact));
	packet->posted.kind = RT_POSTED_SEND;
	packet->posted.link = link;
	packet->token = link->peer_token;
	packet->tail.iov_len = 0;
	packet->size = sizeof(packet->token) + sizeof(header) + sizeof(ofi->rail.contact);
	rt_list_append(&ofi->stalled, &link->stalled_node);
}

static int accept_offer(struct rt_ofi_link *link, const struct rt_cm_data *offer)
{
	struct rt_rail *rail = link->link.rail;

	link->packet = rt_ofi_packet_get(rt_ofi_of(rail));
	return link->packet ? rail->events->offered(rail->owner, &link->link, offer, &link->cm_data)
			    : -FI_ENOMEM;
}

/* With no connection, only an authenticated initiator is answered. */
static void reject(struct rt_ofi_link *link, int rejection, const void *contact)
{
	const uint64_t message[] = {link->credits ? 0 : link->peer_token, (uint32_t)rejection};

	if (!rt_ofi_of(link->link.rail)->av ||
	    (rejection != RT_REJECT_FOR_GOOD && !rt_is_shortage(rejection) &&
	     rt_connectionless_resolve(link, contact)))
		(void)RT_OFI_POST(link,
				  fi_inject(link->ep, message, sizeof(message), link->address));
	rt_ofi_link_fail(link, rejection);
}

void rt_ofi_take_cm_data(struct rt_ofi_link *link, const void *message, size_t size)
{
	bool is_answer = link->state == RT_OFI_AWAITING_ANSWER;
	struct rt_rail *rail = link->link.rail;
	struct rt_ofi_cm_message header;
	const char *contact = (const char *)message + sizeof(header);
	int ret;

	if (size < sizeof(header)) {
		rt_ofi_link_fail(link, rt_rejection_read(message, size, -FI_ECONNRESET));
		return;
	}
	memcpy(&header, message, sizeof(header));
	link->peer_token = header.token;
	ret = is_answer ? 0 : accept_offer(link, &header.cm_data);
	if (ret) {
		reject(link, ret, contact);
		return;
	}
	link->state = RT_OFI_UP;
	rt_list_remove(&link->cm_node);
	/*
	 * Only now, so that an unauthenticated client gets no entry in the address vector, and no
	 * message.
	 */
	if (!is_answer && rt_ofi_of(rail)->av && !rt_connectionless_resolve(link, contact)) {
		rt_ofi_link_fail(link, -FI_EHOSTUNREACH);
		return;
	}
	if (!is_answer)
		rt_ofi_send_cm_data(link);
	rail->events->up(rail->owner, &link->link, is_answer ? &header.cm_data : NULL);
}
