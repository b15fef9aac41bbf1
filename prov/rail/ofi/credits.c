/*
 * Flow control on a NIC's connection, where a message that finds no receive costs milliseconds.
 * Each link has a few small receives, its slots, and a sender counts those that it has used. A
 * frame that fits no slot stays in its packet, and the receiver pulls it by an RDMA read when it
 * has a packet for it. So a peer costs only its slots, and the packets are shared. Stopped peers
 * may hold all that can be registered, and frames to the others then go in fragments.
 */
#include "prov/rail/ofi/ofi.h"

#include <assert.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

#include "prov/base/number.h"

enum {
	/* With this many pulls under way on a rail, a link gets only one. */
	PULLS_MAX = 64,
	/* The last credit is kept for returning some, so that two sides never both wait. */
	CREDITS_KEPT = 1,
};

/* It starts each message, in the place of a token. Alone, it only returns credits. */
struct header {
	/* How many of the other side's messages have been taken, and their slots posted again. */
	uint32_t consumed;
	/* If it is not 0, the message is an offer of a frame of this size, or a fragment of one. */
	uint32_t offered_size : 31;
	uint32_t is_fragment : 1;
};

struct offer {
	struct header header;
	uint64_t address;
	uint64_t key;
};

enum slot_state {
	SLOT_POSTED,
	SLOT_OFFERED,
	SLOT_PULLING,
	SLOT_READY,
};

struct slot {
	struct rt_posted posted;
	struct rt_credits *credits;
	enum slot_state state;
	/* Of its frame, which is in the sink if it has one. */
	size_t size;
	struct rt_packet *sink;
	union {
		struct offer offer;
		uint8_t bytes[RT_OFI_SLOT_SIZE];
	};
};

/* A link's. The counts wrap, and a message's count gives its place in the arrays. */
struct rt_credits {
	/* Among the rail's due, or its queue's retired. */
	struct rt_list node;
	/* NULL once it is retired. */
	struct rt_ofi_link *link;
	struct rt_ofi *ofi;
	struct rt_ofi_queue *queue;
	struct rt_registration registration;

	uint32_t sent;
	uint32_t returned;
	struct offer offers[RT_OFI_SLOTS];
	struct rt_packet *offered[RT_OFI_SLOTS];
	/* The one fragment that may be under way, and how much of its frame has left. */
	uint8_t fragment[RT_OFI_SLOT_SIZE];
	bool has_fragment;
	uint32_t fragment_count;
	size_t fragmented;

	uint32_t consumed;
	uint32_t reported;
	/* The peer keeps a packet or a fragment until it hears. */
	bool is_awaited;
	/* The fragments of a frame so far. */
	uint8_t *assembly;
	size_t assembled;
	size_t pulls;
	struct slot slots[RT_OFI_SLOTS];
};

int rt_credits_open(struct rt_ofi_link *link, struct fid_cq **cq)
{
	struct rt_ofi *ofi = rt_ofi_of(link->link.rail);
	struct rt_credits *credits = rt_locality_allocate(&ofi->rail.locality, sizeof(*credits));
	int ret;

	if (!credits)
		return -FI_ENOMEM;
	ret = rt_ofi_register(&ofi->rail, credits, sizeof(*credits), FI_SEND | FI_RECV,
			      &credits->registration);
	if (!ret)
		ret = rt_ofi_claim_queue(ofi, &credits->queue);
	if (ret) {
		rt_registration_end(&credits->registration);
		rt_locality_free(credits, sizeof(*credits));
		return ret;
	}
	rt_list_init(&credits->node);
	credits->link = link;
	credits->ofi = ofi;
	link->credits = credits;
	link->queue = credits->queue;
	*cq = credits->queue->cq;
	return 0;
}

static int post_slot(struct rt_credits *credits, struct slot *slot)
{
	slot->posted.kind = RT_POSTED_SLOT;
	slot->credits = credits;
	slot->state = SLOT_POSTED;
	return (int)fi_recv(credits->link->ep, slot->bytes, sizeof(slot->bytes),
			    credits->registration.descriptor, FI_ADDR_UNSPEC, &slot->posted);
}

int rt_credits_start(struct rt_credits *credits)
{
	int ret = 0;

	for (size_t i = 0; i < RT_OFI_SLOTS && !ret; i++)
		ret = post_slot(credits, &credits->slots[i]);
	return ret;
}

static void release_sink(struct rt_credits *credits, struct slot *slot)
{
	struct rt_ofi *ofi = credits->ofi;

	if (!slot->sink)
		return;
	if (ofi->last_sink)
		rt_ofi_packet_put(ofi, slot->sink);
	else
		ofi->last_sink = slot->sink;
	slot->sink = NULL;
	credits->pulls--;
	ofi->pulls--;
}

static void take_credits(struct rt_credits *credits, uint32_t returned)
{
	for (; credits->returned != returned; credits->returned++) {
		struct rt_packet **packet = &credits->offered[credits->returned % RT_OFI_SLOTS];

		if (*packet)
			rt_ofi_packet_put(credits->ofi, *packet);
		*packet = NULL;
		credits->has_fragment &= credits->returned != credits->fragment_count;
	}
}

void rt_credits_retire(struct rt_credits *credits)
{
	take_credits(credits, credits->sent);
	for (size_t i = 0; i < RT_OFI_SLOTS; i++)
		release_sink(credits, &credits->slots[i]);
	credits->link = NULL;
	rt_list_move(&credits->queue->retired, &credits->node);
}

void rt_credits_free_retired(struct rt_ofi_queue *queue)
{
	while (!rt_list_empty(&queue->retired)) {
		struct rt_credits *credits =
			rt_container(rt_list_pop(&queue->retired), struct rt_credits, node);

		rt_ofi_release_queue(queue);
		free(credits->assembly);
		rt_registration_end(&credits->registration);
		rt_locality_free(credits, sizeof(*credits));
	}
}

static uint32_t count_credits(const struct rt_credits *credits)
{
	return RT_OFI_SLOTS - (credits->sent - credits->returned);
}

bool rt_credits_allow_frame(const struct rt_credits *credits)
{
	return count_credits(credits) > CREDITS_KEPT;
}

static ssize_t note_sent(struct rt_credits *credits, ssize_t ret)
{
	if (ret)
		return ret;
	credits->sent++;
	credits->reported = credits->consumed;
	credits->is_awaited = false;
	return 0;
}

static ssize_t send_own(struct rt_credits *credits, const void *message, size_t size)
{
	return RT_OFI_POST(credits->link,
			   fi_send(credits->link->ep, message, size,
				   credits->registration.descriptor, FI_ADDR_UNSPEC, NULL));
}

/* Without a packet, it sends only the header. */
static ssize_t send_offer(struct rt_credits *credits, struct rt_packet *packet)
{
	struct offer *offer = &credits->offers[credits->sent % RT_OFI_SLOTS];
	ssize_t ret;

	*offer = (struct offer){.header.consumed = credits->consumed};
	if (packet) {
		offer->header.offered_size = (uint32_t)(packet->size - sizeof(offer->header));
		offer->address = packet->registration.address + offsetof(struct rt_packet, frame);
		offer->key = packet->registration.key;
	}
	ret = send_own(credits, offer, packet ? sizeof(*offer) : sizeof(offer->header));
	if (!ret)
		credits->offered[credits->sent % RT_OFI_SLOTS] = packet;
	return note_sent(credits, ret);
}

static ssize_t send_fragment(struct rt_credits *credits, const struct rt_packet *packet)
{
	size_t whole = packet->size - sizeof(struct header);
	struct header header = {credits->consumed, (uint32_t)whole, .is_fragment = true};
	size_t size = rt_min(whole - credits->fragmented, RT_OFI_SLOT_SIZE - sizeof(header));
	ssize_t ret;

	if (credits->has_fragment)
		return -FI_EAGAIN;
	memcpy(credits->fragment, &header, sizeof(header));
	memcpy(credits->fragment + sizeof(header), packet->frame + credits->fragmented, size);
	credits->fragment_count = credits->sent;
	ret = note_sent(credits, send_own(credits, credits->fragment, sizeof(header) + size));
	if (ret)
		return ret;
	credits->has_fragment = true;
	credits->fragmented = (credits->fragmented + size) % whole;
	return credits->fragmented ? -FI_EAGAIN : 0;
}

ssize_t rt_credits_send(struct rt_credits *credits, struct rt_packet *packet,
			ssize_t (*send)(struct rt_ofi_link *link, struct rt_packet *packet,
					bool *is_kept),
			bool *is_kept)
{
	struct header header = {.consumed = credits->consumed};
	ssize_t ret;

	_Static_assert(sizeof(header) == sizeof(packet->token), "it takes the token's place");
	/* Returning credits has used some up while the packet was stalled. */
	if (!rt_credits_allow_frame(credits) || credits->link->reads)
		return -FI_EAGAIN;
	if (packet->is_unregistered)
		return send_fragment(credits, packet);
	if (packet->size > RT_OFI_SLOT_SIZE) {
		ret = send_offer(credits, packet);
		*is_kept = !ret;
		return ret;
	}
	memcpy(&packet->token, &header, sizeof(header));
	return note_sent(credits, RT_OFI_POST(credits->link, send(credits->link, packet, is_kept)));
}

/* Returns false if it must be tried again. The packets may all be offers that wait for this. */
static bool start_pull(struct rt_credits *credits, struct slot *slot)
{
	struct rt_ofi *ofi = credits->ofi;
	ssize_t ret;

	if (credits->pulls && ofi->pulls >= PULLS_MAX)
		return false;
	slot->sink = rt_ofi_packet_get_registered(ofi);
	if (!slot->sink) {
		slot->sink = ofi->last_sink;
		ofi->last_sink = NULL;
	}
	if (!slot->sink)
		return false;
	credits->pulls++;
	ofi->pulls++;
	ret = RT_OFI_POST(credits->link,
			  fi_read(credits->link->ep, slot->sink->frame, slot->size,
				  slot->sink->posted.descriptor, FI_ADDR_UNSPEC,
				  slot->offer.address, slot->offer.key, &slot->posted));
	if (ret) {
		release_sink(credits, slot);
	} else {
		slot->state = SLOT_PULLING;
		credits->link->reads += ofi->is_soft_iwarp;
	}
	if (ret && ret != -FI_EAGAIN)
		rt_ofi_link_fail(credits->link, (int)ret);
	return !ret;
}

static struct slot *slot_at(struct rt_credits *credits, uint32_t count)
{
	return &credits->slots[count % RT_OFI_SLOTS];
}

static bool is_open(const struct rt_credits *credits)
{
	return credits->link && credits->link->state != RT_OFI_DOWN;
}

static bool start_pulls(struct rt_credits *credits)
{
	for (uint32_t i = 0; i < RT_OFI_SLOTS && is_open(credits); i++) {
		struct slot *slot = slot_at(credits, credits->consumed + i);

		if (slot->state == SLOT_POSTED)
			break;
		if (slot->state == SLOT_OFFERED && !start_pull(credits, slot))
			return false;
	}
	return true;
}

static int assemble(struct rt_credits *credits, const struct slot *slot)
{
	size_t whole = slot->offer.header.offered_size;

	if (credits->assembled + slot->size > whole)
		return -FI_EIO;
	if (!credits->assembly)
		credits->assembly = malloc(RT_FRAME_MAX);
	if (!credits->assembly)
		return -FI_ENOMEM;
	memcpy(credits->assembly + credits->assembled, slot->bytes + sizeof(struct header),
	       slot->size);
	credits->assembled = (credits->assembled + slot->size) % whole;
	if (credits->assembled)
		return 0;
	rt_ofi_deliver(credits->link, credits->assembly, whole);
	free(credits->assembly);
	credits->assembly = NULL;
	return 0;
}

static void deliver_ready(struct rt_credits *credits)
{
	while (credits->link && slot_at(credits, credits->consumed)->state == SLOT_READY) {
		struct slot *slot = slot_at(credits, credits->consumed);
		int ret = 0;

		if (slot->offer.header.is_fragment)
			ret = assemble(credits, slot);
		else if (slot->size)
			rt_ofi_deliver(credits->link,
				       slot->sink ? slot->sink->frame
						  : slot->bytes + sizeof(struct header),
				       slot->size);
		credits->is_awaited |= slot->sink || slot->offer.header.is_fragment;
		release_sink(credits, slot);
		slot->state = SLOT_POSTED;
		if (!ret && is_open(credits))
			ret = post_slot(credits, slot);
		if (ret)
			rt_ofi_link_fail(credits->link, ret);
		credits->consumed++;
	}
}

/* A frame that is being filled will carry them. Without a credit, more come in a message. */
static bool return_credits(struct rt_credits *credits)
{
	ssize_t ret;

	if (!is_open(credits) || credits->link->state != RT_OFI_UP ||
	    (credits->link->packet && !rt_list_linked(&credits->link->stalled_node)) ||
	    !count_credits(credits) ||
	    (!credits->is_awaited && credits->consumed - credits->reported < RT_OFI_SLOTS / 2))
		return true;
	ret = credits->link->reads ? -FI_EAGAIN : send_offer(credits, NULL);
	if (ret && ret != -FI_EAGAIN)
		rt_ofi_link_fail(credits->link, (int)ret);
	return !ret;
}

void rt_credits_retry(struct rt_ofi *ofi)
{
	rt_list_each(node, &ofi->due) {
		struct rt_credits *credits = rt_container(node, struct rt_credits, node);
		bool is_done = start_pulls(credits);

		is_done &= return_credits(credits);
		if (credits->link && (is_done || !is_open(credits)))
			rt_list_remove(node);
	}
}

/* Returns false if the message breaks the protocol. */
static bool take_message(struct rt_credits *credits, struct slot *slot, size_t size)
{
	struct header header = slot->offer.header;
	bool is_offer = header.offered_size && !header.is_fragment;

	if (size < sizeof(header) ||
	    header.consumed - credits->returned > credits->sent - credits->returned ||
	    header.offered_size > RT_FRAME_MAX ||
	    (header.is_fragment && (size == sizeof(header) || !header.offered_size)) ||
	    (is_offer &&
	     (size != sizeof(slot->offer) || credits->link->state == RT_OFI_AWAITING_OFFER)))
		return false;
	take_credits(credits, header.consumed);
	slot->size = is_offer ? header.offered_size : size - sizeof(header);
	slot->state = is_offer ? SLOT_OFFERED : SLOT_READY;
	return true;
}

void rt_credits_finish(struct rt_posted *posted, size_t size, int error)
{
	struct slot *slot = rt_container(posted, struct slot, posted);
	struct rt_credits *credits = slot->credits;

	/* A connection that is refused flushes its receives, and only its event says why. */
	if (!credits->link || (error && credits->link->state < RT_OFI_AWAITING_ANSWER))
		return;
	if (!error && slot->state == SLOT_PULLING) {
		slot->state = SLOT_READY;
		credits->link->reads -= credits->ofi->is_soft_iwarp;
	} else if (!error && !take_message(credits, slot, size)) {
		error = -FI_EIO;
	}
	if (error) {
		rt_ofi_link_fail(credits->link, error);
		return;
	}
	deliver_ready(credits);
	if (credits->link)
		rt_list_append_once(&credits->ofi->due, &credits->node);
}
