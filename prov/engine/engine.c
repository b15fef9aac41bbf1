/* Sets up an engine's parts in order, and takes them down at close, fork and exit. */
#include "prov/engine/engine.h"

#include <assert.h>
#include <inttypes.h>
#include <rdma/fi_errno.h>

#include "prov/base/log.h"
#include "prov/coll/group.h"
#include "prov/conn/copies.h"
#include "prov/conn/link.h"
#include "prov/device/bounce.h"
#include "prov/device/gpu_queue.h"
#include "prov/device/gpus.h"
#include "prov/device/loopback.h"
#include "prov/device/tester.h"
#include "prov/engine/linger.h"
#include "prov/engine/progress.h"
#include "prov/engine/rails.h"
#include "prov/engine/regions.h"
#include "prov/engine/stats.h"
#include "prov/engine/teardown.h"
#include "prov/engine/thread.h"
#include "prov/proto/operation.h"
#include "prov/proto/receive.h"
#include "prov/state/trace.h"
#include "prov/wireup/peers.h"
#include "prov/zcopy/target.h"

static void close_resources(struct rt_engine *engine)
{
	rt_trace_close(engine);
	rt_tester_settle(&engine->tester);
	rt_rails_close(engine);
	rt_peers_close(&engine->peers);
	rt_tx_close(&engine->tx);
	rt_rx_close(&engine->rx);
	rt_gpu_queues_close(&engine->gpu_queues);
	rt_pool_drain(&engine->bounces);
	rt_async_close(&engine->async_ops);
	rt_zcopy_close(&engine->zcopy);
	rt_frame_copies_close(&engine->frame_copies);
	rt_cpu_close(&engine->target.cpu);
}

void rt_engine_init(struct rt_engine *engine)
{
	*engine = (struct rt_engine){.thread.wake_fd = -1};
	rt_list_init(&engine->hook.node);
	rt_nudge_sockets_init(&engine->nudge_sockets);
	rt_peers_init(engine);
	rt_progress_init(engine);
	rt_tx_init(&engine->tx);
	rt_rx_init(&engine->rx);
	rt_tasks_init(&engine->tasks);
	rt_async_init(&engine->async_ops);
	rt_zcopy_init(engine);
	rt_frame_copies_init(&engine->frame_copies);
	rt_bounces_init(&engine->bounces);
}

/*
 * Its rails are the parent's, and its progress thread may have been in the middle of anything. So
 * nothing drives it, and calls on it are refused. What it was bound to may serve the child's own
 * engines.
 */
static void inherit(struct rt_process_hook *hook)
{
	struct rt_engine *engine = rt_container(hook, struct rt_engine, hook);

	rt_list_remove(&hook->node);
	engine->is_inherited = true;
	engine->started = false;
	engine->peers.by_index_count = 0;
	rt_engine_note_work(engine);
	engine->trace = NULL;
	rt_list_init(&engine->pending.unflushed);
	rt_lock_reset(&engine->lock);
	rt_engine_set_forget(&engine->options.regions->engine_set);
	rt_lock_reset(&engine->options.regions->lock);
	if (engine->av_table)
		rt_lock_reset(&engine->av_table->lock);
	if (engine->rx.shared) {
		rt_engine_set_forget(&engine->rx.shared->members);
		if (rt_lock_reset(&engine->rx.shared->lock))
			rt_list_init(&engine->rx.shared->posted);
	}
	if (engine->reports.transmit)
		rt_completions_forget(engine->reports.transmit);
	if (engine->reports.receive)
		rt_completions_forget(engine->reports.receive);
}

static void announce_exit(struct rt_process_hook *hook)
{
	rt_linger_announce_exit(rt_container(hook, struct rt_engine, hook));
}

static void linger_at_exit(struct rt_process_hook *hook)
{
	rt_linger_to_exit(rt_container(hook, struct rt_engine, hook));
}

int rt_engine_open(struct rt_engine *engine, const struct rt_engine_options *options)
{
	static const struct rt_process_ops ops = {inherit, announce_exit, linger_at_exit};
	int ret;

	rt_engine_init(engine);
	engine->options = *options;
	engine->address = options->source;
	rt_cpu_open(&engine->target.cpu);
	ret = rt_rails_open(engine);
	if (!ret)
		ret = rt_loopback_open(engine);
	if (!ret)
		ret = rt_engine_set_add(&options->regions->engine_set, engine);
	if (!ret)
		ret = rt_gpus_equip(options->regions, engine);
	if (!ret)
		ret = rt_regions_register(options->regions, engine);
	if (!ret)
		ret = rt_trace_open(engine);
	if (ret) {
		rt_lock(&engine->lock);
		rt_loopback_close(engine);
		rt_unlock(&engine->lock);
		rt_engine_set_remove(&options->regions->engine_set, engine);
		close_resources(engine);
		return ret;
	}
	rt_debug("endpoint %016" PRIx64 " is open, with %zu rails\n", engine->address.identity,
		 engine->rails.count);
	rt_process_add(&engine->hook, &ops);
	return 0;
}

int rt_engine_start(struct rt_engine *engine)
{
	int ret;

	if (engine->is_inherited)
		return -FI_EOPBADSTATE;
	rt_lock(&engine->lock);
	engine->target.counts_requests = engine->reports.counters[RT_COUNTED_REMOTE_READ] ||
					 engine->reports.counters[RT_COUNTED_REMOTE_WRITE];
	ret = rt_thread_start(engine);
	engine->started = !ret;
	rt_unlock(&engine->lock);
	return ret;
}

static void stop(struct rt_engine *engine)
{
	struct rt_reports kept = {0};

	if (engine->rx.has_borrowed) {
		kept.receive = engine->reports.receive;
		kept.counters[RT_COUNTED_RECEIVE] = engine->reports.counters[RT_COUNTED_RECEIVE];
	}
	rt_thread_stop(engine);
	rt_lock(&engine->lock);
	engine->reports = kept;
	engine->options.background = RT_APPLY_NOTHING;
	rt_unlock(&engine->lock);
	rt_gpu_queues_settle(engine);
	rt_linger_to_close(engine);
}

/* After this, only GPUs still have work of the engine's. */
static void hang_up(struct rt_engine *engine)
{
	rt_list_each(node, &engine->peers.all)
		rt_peer_hang_up(rt_container(node, struct rt_peer, node));
	rt_loopback_close(engine);
	rt_list_each(node, &engine->wireup.redirected_links)
		rt_link_end(engine, rt_container(node, struct rt_link, peer_node));
	rt_links_close_ended(engine);
	for (size_t i = 0; i < engine->rails.count; i++)
		if (engine->rails.all[i]->ops->abandon)
			engine->rails.all[i]->ops->abandon(engine->rails.all[i]);
	rt_retry_all(engine);
}

/*
 * It stays in the domain's engine set to the end, since a region that closes waits only for those
 * there.
 */
void rt_engine_close(struct rt_engine *engine)
{
	bool was_started = engine->started;

	if (engine->is_inherited)
		return;
	if (was_started)
		stop(engine);
	rt_process_remove(&engine->hook);
	rt_lock(&engine->lock);
	engine->started = false;
	rt_engine_note_work(engine);
	hang_up(engine);
	rt_unlock(&engine->lock);
	rt_gpu_queues_settle(engine);
	rt_engine_set_remove(&engine->options.regions->engine_set, engine);

	if (was_started)
		rt_stats_print(engine);
	rt_lock(&engine->lock);
	rt_list_each(node, &engine->peers.all)
		rt_peer_free(rt_container(node, struct rt_peer, node));
	assert(!engine->wireup.connecting_count && rt_list_empty(&engine->pending.retries));
	rt_tasks_discard(engine);
	rt_groups_discard(engine);
	rt_unlock(&engine->lock);
	close_resources(engine);
}
