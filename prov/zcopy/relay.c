/* Each side has one frame to send at a time, and tries again while the link is full. */
#include "prov/zcopy/relay.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/outbound.h"
#include "prov/zcopy/origin.h"

static size_t piece_length(const struct rt_relaying *relaying)
{
	return rt_min(relaying->rdma->length - relaying->offset, RT_PIECE_MAX);
}

static void ask(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, relaying.asking);
	const struct rt_relaying *relaying = &peer->relaying;
	const struct rt_rdma *rdma = relaying->rdma;
	struct rt_relay relay = {
		.buffer = {relaying->link->peer_rail, rdma->address + relaying->offset, rdma->key},
		.number = relaying->number,
		.length = (uint32_t)piece_length(relaying),
		.kind = rdma->reads ? RT_RELAY_READ : RT_RELAY_WRITE,
	};

	if (!rt_outbound_relay(peer, relaying->link, &relay,
			       rdma->reads ? NULL : (const char *)rdma->memory + relaying->offset))
		rt_retry_later(peer->engine, retry);
}

int rt_relay_start(struct rt_link *link, const struct rt_rdma *rdma, struct rt_rail_work *work)
{
	struct rt_relaying *relaying = &((struct rt_peer *)link->peer)->relaying;

	if (relaying->link)
		return -FI_EAGAIN;
	relaying->link = link;
	relaying->rdma = rdma;
	relaying->work = work;
	relaying->offset = 0;
	relaying->number++;
	ask(&relaying->asking);
	return 0;
}

static void stop(struct rt_relaying *relaying)
{
	rt_list_remove(&relaying->asking.node);
	rt_list_remove(&relaying->placing.node);
	free(relaying->piece);
	relaying->piece = NULL;
	relaying->link = NULL;
}

static void end(struct rt_relaying *relaying, int error)
{
	stop(relaying);
	relaying->work->done(relaying->work, error, 0);
}

void rt_relay_cancel(struct rt_peer *peer, const struct rt_rail_work *work)
{
	if (peer->relaying.work == work)
		stop(&peer->relaying);
}

static void finish_piece(struct rt_relaying *relaying, const void *bytes)
{
	const struct rt_rdma *rdma = relaying->rdma;

	assert(relaying->offset < rdma->length);
	if (rdma->reads)
		memcpy((char *)rdma->memory + relaying->offset, bytes, piece_length(relaying));
	relaying->offset += piece_length(relaying);
	if (relaying->offset == rdma->length)
		end(relaying, 0);
	else
		ask(&relaying->asking);
}

/* Holding the peer wakes an application that sleeps. */
static void place(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, relaying.placing);
	void *piece = peer->relaying.piece;

	if (!peer->engine->progress.apply_mode) {
		rt_peer_await_call(peer);
		rt_retry_later(peer->engine, retry);
		return;
	}
	peer->relaying.piece = NULL;
	finish_piece(&peer->relaying, piece);
	free(piece);
}

/* An answer with another number is from before a link was lost. */
static bool take_answer(struct rt_peer *peer, const struct rt_relay *relay, const void *bytes,
			size_t size)
{
	struct rt_relaying *relaying = &peer->relaying;

	if (!relaying->link || relaying->piece || relay->number != relaying->number)
		return true;
	if (relaying->rdma->reads && size < piece_length(relaying))
		return false;
	relaying->number++;
	rt_list_remove(&relaying->asking.node);
	if (peer->engine->progress.apply_mode || !relaying->rdma->reads) {
		finish_piece(relaying, bytes);
		return true;
	}
	relaying->piece = malloc(piece_length(relaying));
	if (!relaying->piece) {
		rt_peer_break(peer, -FI_ENOMEM, "no memory to hold a part of a transfer");
		return true;
	}
	memcpy(relaying->piece, bytes, piece_length(relaying));
	place(&relaying->placing);
	return true;
}

/* The buffer is looked up each time, since its operation may have ended meanwhile. */
static void answer(struct rt_retry *retry)
{
	struct rt_peer *peer = rt_container(retry, struct rt_peer, relaying.answering);
	const struct rt_relaying *relaying = &peer->relaying;
	struct rt_relay relay = relaying->request;
	bool reads = relay.kind == RT_RELAY_READ;
	const void *bytes = reads ? rt_zcopy_find(peer, &relay.buffer, relay.length, true) : NULL;

	relay.kind = RT_RELAY_DONE;
	if ((bytes || !reads) && !rt_outbound_relay(peer, relaying->request_link, &relay, bytes))
		rt_retry_later(peer->engine, retry);
}

static bool take_request(struct rt_link *link, const struct rt_relay *relay, const void *bytes,
			 size_t size)
{
	struct rt_peer *peer = link->peer;
	struct rt_relaying *relaying = &peer->relaying;
	bool reads = relay->kind == RT_RELAY_READ;
	void *buffer = rt_zcopy_find(peer, &relay->buffer, relay->length, reads);

	if (relay->number <= relaying->request.number)
		return true;
	if (!buffer || relay->length > RT_PIECE_MAX || (!reads && size < relay->length))
		return false;
	if (!reads)
		memcpy(buffer, bytes, relay->length);
	relaying->request = *relay;
	relaying->request_link = link;
	rt_list_remove(&relaying->answering.node);
	answer(&relaying->answering);
	return true;
}

void rt_relay_take(struct rt_link *link, const void *bytes, size_t size)
{
	const char *payload = (const char *)bytes + sizeof(struct rt_relay);
	struct rt_relay relay;
	bool is_good = size >= sizeof(relay);

	if (is_good) {
		memcpy(&relay, bytes, sizeof(relay));
		size -= sizeof(relay);
		is_good = relay.kind == RT_RELAY_DONE
				  ? take_answer(link->peer, &relay, payload, size)
				  : relay.kind < RT_RELAY_DONE &&
					    take_request(link, &relay, payload, size);
	}
	if (!is_good)
		rt_peer_break(link->peer, -FI_EIO, "it relayed a part of no transfer");
}

void rt_relay_forget_link(struct rt_peer *peer, const struct rt_link *link)
{
	struct rt_relaying *relaying = &peer->relaying;

	if (!link || relaying->request_link == link)
		rt_list_remove(&relaying->answering.node);
	if (relaying->link && (!link || relaying->link == link))
		end(relaying, -FI_ECONNRESET);
}

void rt_relay_init(struct rt_peer *peer)
{
	rt_list_init(&peer->relaying.asking.node);
	peer->relaying.asking.attempt = ask;
	rt_list_init(&peer->relaying.placing.node);
	peer->relaying.placing.attempt = place;
	rt_list_init(&peer->relaying.answering.node);
	peer->relaying.answering.attempt = answer;
}
