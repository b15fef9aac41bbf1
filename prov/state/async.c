/*
 * Counts async ops against what each holds up: its peer's acknowledgement and loss, and its
 * region's closing.
 */
#include "prov/state/async.h"

#include <assert.h>

#include "prov/state/peer.h"

void rt_async_init(struct rt_async_ops *async_ops)
{
	rt_pool_init(&async_ops->pool, sizeof(struct rt_async_op), RT_POOL_SPARES);
}

void rt_async_close(struct rt_async_ops *async_ops)
{
	assert(!async_ops->count);
	rt_pool_drain(&async_ops->pool);
}

static size_t weight_of(const struct rt_async_op *async)
{
	return sizeof(*async) + async->work.length;
}

static bool save(struct rt_async_op *async)
{
	struct rt_device_work *work = &async->work;

	async->saved = malloc(work->compare ? 2 * work->length : work->length);
	if (!async->saved)
		return false;
	if (work->operand)
		work->operand = memcpy(async->saved, work->operand, work->length);
	if (work->compare)
		work->compare =
			memcpy((char *)async->saved + work->length, work->compare, work->length);
	return true;
}

static void charge(struct rt_peer *peer, struct rt_async_op *async)
{
	peer->async_ops.count++;
	if (!async->from_record)
		return;
	async->sequence = peer->inbound.sequence;
	peer->async_ops.from_record_count++;
	peer->async_ops.bytes += weight_of(async);
	rt_list_append(&peer->async_ops.from_records, &async->peer_node);
}

static void discharge(struct rt_peer *peer, struct rt_async_op *async)
{
	assert(peer->async_ops.count && peer->async_ops.count >= peer->async_ops.from_record_count);
	peer->async_ops.count--;
	if (async->from_record) {
		peer->async_ops.from_record_count--;
		peer->async_ops.bytes -= weight_of(async);
		rt_list_remove(&async->peer_node);
		rt_peer_resume(peer);
	}
	rt_peer_needs_flush(peer);
}

struct rt_async_op *rt_async_begin(struct rt_engine *engine, const struct rt_async_op *model,
				   bool saves)
{
	struct rt_async_op *async = rt_pool_get(&engine->async_ops.pool);

	rt_assert_held(&engine->lock);
	if (!async)
		return NULL;
	*async = *model;
	async->saved = NULL;
	if (saves && !save(async)) {
		rt_pool_put(&engine->async_ops.pool, async);
		return NULL;
	}
	if (async->peer)
		charge(async->peer, async);
	if (async->region)
		atomic_fetch_add(&async->region->async_ops, 1);
	engine->async_ops.count++;
	rt_engine_note_work(engine);
	if (!async->ends_at_once)
		rt_thread_alert(&engine->thread);
	return async;
}

void rt_async_end(struct rt_engine *engine, struct rt_async_op *async, const void *result)
{
	rt_assert_held(&engine->lock);
	assert(engine->async_ops.count);
	async->finish(engine, async, result);
	if (async->peer)
		discharge(async->peer, async);
	if (async->region)
		atomic_fetch_sub(&async->region->async_ops, 1);
	engine->async_ops.count--;
	free(async->saved);
	rt_pool_put(&engine->async_ops.pool, async);
}
