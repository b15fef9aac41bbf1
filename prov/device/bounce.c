/* A write is a transfer by the rail and then a copy by the GPU. A read is the reverse. */
#include "prov/device/bounce.h"

#include <assert.h>
#include <rdma/fi_errno.h>

#include "prov/conn/stripe.h"
#include "prov/device/copies.h"
#include "prov/zcopy/target.h"

enum {
	SPARE_BOUNCES = 2
};

struct bounce {
	struct rt_copies copies;
	/* Lasts through both steps, so that the region stays and the record is not acknowledged. */
	struct rt_async_op *whole;
	/* The link that brought the record. It may have ended since. */
	const struct rt_link *link;
	struct rt_record record;
	struct rt_remote_buffer buffers[RT_RAILS_MAX];
	uint8_t bytes[RT_ZCOPY_MAX];
};

void rt_bounces_init(struct rt_pool *bounces)
{
	rt_pool_init(bounces, sizeof(struct bounce), SPARE_BOUNCES);
}

static bool is_write(const struct bounce *bounce)
{
	return bounce->whole->work.op == FI_ATOMIC_WRITE;
}

static void end(struct rt_engine *engine, struct bounce *bounce, bool is_good)
{
	bounce->whole->peer->incoming.is_bouncing = false;
	rt_async_end(engine, bounce->whole, is_good ? bounce->bytes : NULL);
	rt_pool_put(&engine->bounces, bounce);
}

static void copy(struct rt_engine *engine, struct bounce *bounce)
{
	const struct rt_async_op *whole = bounce->whole;
	union rt_places places = {.of = {whole->region->place}};
	size_t length = bounce->record.remote.extent;
	struct rt_cursor device;

	rt_cursor_set_one(&device, (void *)whole->work.address, length);
	if (is_write(bounce))
		rt_copies_scatter(engine, &bounce->copies, NULL, &device, places, bounce->bytes,
				  length);
	else
		rt_copies_gather(&bounce->copies, whole->peer, &device, places, bounce->bytes,
				 length);
	if (!bounce->copies.pending)
		bounce->copies.settled(engine, &bounce->copies);
}

static void transferred(struct rt_engine *engine, const struct rt_async_op *async,
			const void *result)
{
	struct bounce *bounce = rt_container(async->copy.copies, struct bounce, copies);

	if (result && is_write(bounce))
		copy(engine, bounce);
	else
		end(engine, bounce, result);
}

static void transfer(struct bounce *bounce)
{
	const struct rt_async_op *whole = bounce->whole;
	struct rt_async_op async = {
		.work = {.address = (uintptr_t)bounce->bytes, .op = whole->work.op},
		.peer = whole->peer,
		.region = whole->region,
		.finish = transferred,
		.copy.copies = &bounce->copies,
	};

	rt_zcopy_start(&bounce->record, &async);
}

/* Returns NULL if it has ended. */
static struct rt_link *link_of(const struct bounce *bounce)
{
	rt_list_each(node, &bounce->whole->peer->links.all)
		if (rt_container(node, struct rt_link, peer_node) == bounce->link)
			return rt_container(node, struct rt_link, peer_node);
	return NULL;
}

static void copied(struct rt_engine *engine, struct rt_copies *copies)
{
	struct bounce *bounce = rt_container(copies, struct bounce, copies);
	struct rt_peer *peer = bounce->whole->peer;

	if (is_write(bounce) || peer->state >= RT_PEER_BROKEN) {
		end(engine, bounce, is_write(bounce) && !copies->failed);
		return;
	}
	/*
	 * The origin has charged that link for the piece, so the transfer or its ack must take it.
	 */
	peer->inbound.link = link_of(bounce);
	if (!copies->failed) {
		transfer(bounce);
		return;
	}
	if (peer->inbound.link)
		rt_stripe_acknowledge(peer->inbound.link, bounce->record.remote.extent);
	end(engine, bounce, false);
}

void rt_bounce_start(const struct rt_record *record, const struct rt_async_op *async)
{
	struct rt_peer *peer = async->peer;
	struct rt_engine *engine = peer->engine;
	struct bounce *bounce = rt_pool_get(&engine->bounces);
	struct rt_async_op *whole = bounce ? rt_async_begin(engine, async, false) : NULL;

	assert(!peer->incoming.is_bouncing);
	if (!whole) {
		free(bounce);
		rt_peer_break(peer, -FI_ENOMEM, "no memory for a transfer to or from a GPU");
		async->finish(engine, async, NULL);
		return;
	}
	peer->incoming.is_bouncing = true;
	bounce->copies = (struct rt_copies){.settled = copied};
	bounce->whole = whole;
	bounce->link = peer->inbound.link;
	bounce->record = *record;
	bounce->record.payload = memcpy(bounce->buffers, record->payload, record->head.length);
	if (is_write(bounce))
		transfer(bounce);
	else
		copy(engine, bounce);
}
