/* Hands each event of a link to the part of the engine that the link serves. */
#include "prov/engine/events.h"

#include "prov/base/log.h"
#include "prov/conn/link.h"
#include "prov/conn/outbound.h"
#include "prov/conn/ping.h"
#include "prov/conn/shortage.h"
#include "prov/conn/stripe.h"
#include "prov/device/loopback.h"
#include "prov/engine/dispatch.h"
#include "prov/engine/fast_path.h"
#include "prov/proto/offload.h"
#include "prov/state/trace.h"
#include "prov/wire/log.h"
#include "prov/wireup/handshake.h"
#include "prov/wireup/hello.h"
#include "prov/wireup/multirail.h"

static void come_up(struct rt_engine *engine, struct rt_link *link)
{
	rt_link_log(link, "is up");
	link->is_up = link->health.was_heard = true;
	if (link->purpose == RT_PURPOSE_LOOPBACK)
		rt_loopback_advance(engine);
	else if (link->purpose == RT_PURPOSE_FRAMES)
		rt_links_up(link->peer, link);
	if (link->peer)
		rt_peer_needs_flush(link->peer);
}

/* A link for frames that came in is up with its first frame, which the initiator sends at once. */
static void link_up(void *owner, struct rt_link *link, const struct rt_cm_data *answer)
{
	bool is_for_frames = link->purpose == RT_PURPOSE_FRAMES;
	struct rt_peer *peer = link->peer;

	if (rt_list_linked(&link->ended_node) || link->status != RT_LINK_IN_USE ||
	    (is_for_frames && !answer) ||
	    (peer && answer && !rt_handshake_take_answer(peer, link, answer)))
		return;
	come_up(owner, link);
	if (is_for_frames && rt_outbound_open_on(peer, link, 0, RT_WINDOW))
		rt_outbound_send(peer);
}

static RT_COLD void take_first_frame(struct rt_peer *peer, struct rt_link *link)
{
	int error = link->early_error;

	if (link->opened_here || link->status != RT_LINK_IN_USE || peer->state > RT_PEER_UP)
		return;
	link->early_error = 0;
	come_up(peer->engine, link);
	if (error)
		rt_links_down(peer, link, error);
}

/* Returns the frame's size without its stamp. */
static RT_NOINLINE size_t take_stamp(struct rt_peer *peer, const void *frame, size_t size)
{
	const struct rt_frame_header *header = frame;

	if (size < sizeof(*header) + sizeof(struct rt_stamp) || !(header->flags & RT_FRAME_STAMPED))
		return size;
	size -= sizeof(struct rt_stamp);
	rt_trace_read_stamp(peer, (const char *)frame + size);
	return size;
}

static RT_NOINLINE RT_FLATTEN void take_frame(struct rt_link *link, const void *frame, size_t size)
{
	struct rt_peer *peer = link->peer;

	if (link->purpose != RT_PURPOSE_FRAMES || !peer)
		return;
	if (!link->is_up)
		take_first_frame(peer, link);
	if (rt_is_debugging())
		rt_log_frame(peer->identity, "received", link->rail->name, frame, size);
	link->rail->stats.frames_received++;
	link->rail->stats.bytes_received += size;
	if (peer->session.features & RT_FEATURE_STAMPS)
		size = take_stamp(peer, frame, size);
	if (link->rail->is_network && size >= sizeof(struct rt_frame_header)) {
		const struct rt_frame_header *header = frame;

		rt_ping_hear(link, header, size > sizeof(*header));
		rt_stripe_meter_frame(link, header->flags, size);
	}
	rt_dispatch_frame(peer, link->is_up ? link : NULL, frame, size);
}

static RT_FLATTEN void link_frame(void *owner, struct rt_link *link, const void *frame, size_t size)
{
	struct rt_peer *peer = link->peer;

	(void)owner;
	if (!peer || link != peer->links.fast || !rt_fast_path_take(peer, frame, size))
		take_frame(link, frame, size);
}

static void link_down(void *owner, struct rt_link *link, int error)
{
	rt_link_log(link, "is down");
	if (rt_list_linked(&link->ended_node))
		return;
	if (link->purpose == RT_PURPOSE_LOOPBACK)
		rt_loopback_lose_link(owner, error);
	else if (link->purpose == RT_PURPOSE_REDIRECT)
		rt_link_end(owner, link);
	else if (link->purpose == RT_PURPOSE_NIC)
		rt_offload_lose_link(link->peer, link, error);
	else
		rt_links_down(link->peer, link, error);
}

static bool makes_room(void *owner)
{
	return rt_shortage_may_pass(owner);
}

const struct rt_rail_events rt_engine_events = {
	.makes_room = makes_room,
	.ticket = rt_hello_ticket,
	.offered = rt_handshake_take_offer,
	.up = link_up,
	.frame = link_frame,
	.down = link_down,
};
