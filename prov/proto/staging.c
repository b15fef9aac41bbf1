/* The operation's own cursors point into the bounce buffer, so it is sent like any other. */
#include "prov/proto/staging.h"

#include "prov/device/copies.h"
#include "prov/proto/operation.h"

enum {
	/* Whole elements, and at least a whole eager message. */
	CHUNK_SIZE = 512 * 1024,
	/* For all of an engine's operations. One whose turn has come may go past it. */
	PREFETCH_BUDGET = 4 * 1024 * 1024,
};

struct rt_staging {
	struct rt_copies copies;
	struct rt_operation *operation;
	struct rt_post_places places;
	/* The caller's buffers, and how much of them has been asked for. */
	struct rt_cursor source;
	struct rt_cursor compare;
	bool compares;
	size_t asked;
	/* A chunk of operands, and then any compare values. Small ones use the operation's. */
	uint8_t *bounce;
	size_t bounce_size;
	bool is_completing;
	int error;
};

static size_t chunk_size(const struct rt_staging *staging)
{
	return staging->compares ? staging->bounce_size / 2 : staging->bounce_size;
}

static void settled(struct rt_engine *engine, struct rt_copies *copies)
{
	struct rt_staging *staging = rt_container(copies, struct rt_staging, copies);
	struct rt_operation *operation = staging->operation;
	size_t arrived = staging->asked - operation->ready;

	(void)engine;
	if (staging->is_completing) {
		rt_operation_complete(operation, staging->error);
	} else if (staging->asked > operation->ready && !copies->failed) {
		rt_cursor_set_one(&operation->source, staging->bounce, arrived);
		rt_cursor_set_one(&operation->compare, staging->bounce + chunk_size(staging),
				  arrived);
		operation->ready = staging->asked;
	}
}

bool rt_staging_open(struct rt_operation *operation, const struct rt_post *post)
{
	struct rt_staging *staging = calloc(1, sizeof(*staging));

	if (!staging)
		return false;
	staging->copies.settled = settled;
	staging->operation = operation;
	staging->places = *post->places;
	staging->compares = post->compare.count;
	rt_cursor_set(&staging->source, post->source.iov, post->source.count);
	rt_cursor_set(&staging->compare, post->compare.iov, post->compare.count);
	operation->staging = staging;
	return true;
}

bool rt_staging_has_input(const struct rt_operation *operation)
{
	const struct rt_post_places *places = &operation->staging->places;

	return places->source.any_gpu || places->compare.any_gpu;
}

static bool make_bounce(struct rt_staging *staging)
{
	struct rt_operation *operation = staging->operation;
	size_t size = rt_min(operation->length, CHUNK_SIZE) * (staging->compares ? 2 : 1);

	staging->bounce = size <= sizeof(operation->copies) ? operation->copies : malloc(size);
	if (!staging->bounce)
		return false;
	staging->bounce_size = size;
	operation->peer->engine->tx.staged_bytes += size;
	return true;
}

bool rt_staging_refill(struct rt_operation *operation)
{
	struct rt_staging *staging = operation->staging;
	struct rt_copies *copies = &staging->copies;
	struct rt_peer *peer = operation->peer;
	size_t length;

	if (copies->failed || staging->asked > operation->ready || peer->state > RT_PEER_UP)
		return !copies->failed;
	if (!staging->bounce && !make_bounce(staging)) {
		copies->failed = true;
		return false;
	}

	length = rt_min(operation->length - staging->asked, chunk_size(staging));
	staging->asked += length;
	rt_copies_gather(copies, peer, &staging->source, staging->places.source, staging->bounce,
			 length);
	if (staging->compares)
		rt_copies_gather(copies, peer, &staging->compare, staging->places.compare,
				 staging->bounce + chunk_size(staging), length);

	/* This chunk may have been all in host buffers. */
	if (!copies->pending)
		settled(peer->engine, copies);
	return !copies->failed;
}

void rt_staging_prefetch(struct rt_operation *operation)
{
	if (!operation->ready && operation->length &&
	    operation->peer->engine->tx.staged_bytes < PREFETCH_BUDGET)
		rt_staging_refill(operation);
}

void rt_staging_take_result(struct rt_operation *operation, const void *from, size_t length)
{
	struct rt_staging *staging = operation->staging;

	rt_copies_scatter(operation->peer->engine, &staging->copies, operation->peer,
			  &operation->result, staging->places.result, from, length);
}

RT_NOINLINE bool rt_staging_close(struct rt_operation *operation, int *error)
{
	struct rt_staging *staging = operation->staging;

	if (staging->copies.pending) {
		staging->is_completing = true;
		staging->error = *error;
		rt_list_remove(&operation->node);
		return false;
	}
	if (staging->copies.failed) {
		operation->nak = RT_NAK_GPU;
		*error = rt_nak_errno(RT_NAK_GPU);
	}
	operation->peer->engine->tx.staged_bytes -= staging->bounce_size;
	if (staging->bounce != operation->copies)
		free(staging->bounce);
	free(staging);
	return true;
}
