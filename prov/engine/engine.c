/* Opening, starting and closing an engine. */
#include "prov/engine/engine.h"

#include <rdma/fi_errno.h>

#include "prov/coll/group.h"
#include "prov/conn/link.h"
#include "prov/conn/peers.h"
#include "prov/conn/zcopy_target.h"
#include "prov/device/gpu_queue.h"
#include "prov/device/gpus.h"
#include "prov/device/loopback.h"
#include "prov/engine/linger.h"
#include "prov/engine/progress.h"
#include "prov/engine/rails.h"
#include "prov/engine/regions.h"
#include "prov/engine/stats.h"
#include "prov/engine/teardown.h"
#include "prov/engine/thread.h"
#include "prov/proto/receive.h"
#include "prov/state/trace.h"

enum {
	SPARE_OBJECTS = 4096,
	DEFAULT_MIN_MULTI_RECEIVE = 64,
};

static void close_resources(struct rt_engine *engine)
{
	rt_trace_close(engine);
	rt_rails_close(engine);
	rt_table_clear(&engine->peers_by_identity);
	rt_table_clear(&engine->offers);
	free(engine->peers_by_index);
	rt_table_clear(&engine->context_peers);
	rt_pool_drain(&engine->operations);
	rt_pool_drain(&engine->receives);
	rt_gpu_queues_close(&engine->gpu_queues);
	rt_pool_drain(&engine->jobs.pool);
	rt_pool_drain(&engine->offered_moves);
	rt_pool_drain(&engine->moves);
	rt_cpu_close(&engine->cpu);
}

void rt_engine_init(struct rt_engine *engine)
{
	struct rt_list *lists[] = {
		&engine->peers,		  &engine->unflushed,		&engine->holding,
		&engine->failing,	  &engine->untagged.receives,	&engine->untagged.messages,
		&engine->tagged.receives, &engine->tagged.messages,	&engine->claimed,
		&engine->calling,	  &engine->ended_links,		&engine->retries,
		&engine->watched,	  &engine->referred_links,	&engine->tasks.all,
		&engine->tasks.due,	  &engine->tasks.failed_groups, &engine->tasks.messages,
		&engine->hook.node,
	};

	*engine = (struct rt_engine){
		.min_multi_receive = DEFAULT_MIN_MULTI_RECEIVE,
		.tend_interval = RT_TEND_INTERVAL_MIN,
		.next_call = RT_NEVER,
		.keeper.wake_fd = -1,
	};
	for (size_t i = 0; i < RT_COUNT(lists); i++)
		rt_list_init(lists[i]);
	rt_pool_init(&engine->operations, sizeof(struct rt_operation), SPARE_OBJECTS);
	rt_pool_init(&engine->receives, sizeof(struct rt_receive), SPARE_OBJECTS);
	rt_pool_init(&engine->jobs.pool, sizeof(struct rt_job), SPARE_OBJECTS);
	rt_moves_init(engine);
}

/*
 * Its rails are the parent's, and its keeper may have been in the middle of anything. So nothing
 * drives it, and calls on it are refused. What it was bound to may serve the child's own engines.
 */
static void inherit(struct rt_process_hook *hook)
{
	struct rt_engine *engine = rt_container(hook, struct rt_engine, hook);

	rt_list_remove(&hook->node);
	engine->is_inherited = true;
	engine->started = false;
	engine->trace = NULL;
	rt_list_init(&engine->unflushed);
	rt_lock_reset(&engine->lock);
	rt_roster_forget(&engine->options.regions->roster);
	rt_lock_reset(&engine->options.regions->lock);
	if (engine->directory)
		rt_lock_reset(&engine->directory->lock);
	if (engine->shared_receives) {
		rt_roster_forget(&engine->shared_receives->members);
		if (rt_lock_reset(&engine->shared_receives->lock))
			rt_list_init(&engine->shared_receives->posted);
	}
	if (engine->reports.transmit)
		rt_queue_forget(engine->reports.transmit);
	if (engine->reports.receive)
		rt_queue_forget(engine->reports.receive);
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
	rt_cpu_open(&engine->cpu);
	ret = rt_rails_open(engine);
	if (!ret)
		ret = rt_loopback_open(engine);
	if (!ret)
		ret = rt_roster_add(&options->regions->roster, engine);
	if (!ret)
		ret = rt_gpus_equip(options->regions, engine);
	if (!ret)
		ret = rt_regions_expose(options->regions, engine);
	if (!ret)
		ret = rt_trace_open(engine);
	if (ret) {
		rt_lock(&engine->lock);
		rt_loopback_close(engine);
		rt_unlock(&engine->lock);
		rt_roster_remove(&options->regions->roster, engine);
		close_resources(engine);
		return ret;
	}
	rt_process_add(&engine->hook, &ops);
	return 0;
}

int rt_engine_start(struct rt_engine *engine)
{
	int ret;

	if (engine->is_inherited)
		return -FI_EOPBADSTATE;
	rt_lock(&engine->lock);
	engine->counts_requests = engine->reports.counters[RT_COUNTED_REMOTE_READ] ||
				  engine->reports.counters[RT_COUNTED_REMOTE_WRITE];
	ret = rt_keeper_start(engine);
	engine->started = !ret;
	rt_unlock(&engine->lock);
	return ret;
}

static void stop(struct rt_engine *engine)
{
	struct rt_reports kept = {0};

	if (engine->borrows_receives) {
		kept.receive = engine->reports.receive;
		kept.counters[RT_COUNTED_RECEIVE] = engine->reports.counters[RT_COUNTED_RECEIVE];
	}
	rt_keeper_stop(engine);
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
	rt_list_each(node, &engine->peers)
		rt_peer_hang_up(rt_container(node, struct rt_peer, node));
	rt_loopback_close(engine);
	rt_list_each(node, &engine->referred_links)
		rt_link_end(engine, rt_container(node, struct rt_link, peer_node));
	rt_links_close_ended(engine);
	for (size_t i = 0; i < engine->rail_count; i++)
		if (engine->rails[i]->ops->abandon)
			engine->rails[i]->ops->abandon(engine->rails[i]);
	rt_retry_all(engine);
}

/* It stays on the roster to the end, since a region that closes waits only for those there. */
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
	hang_up(engine);
	rt_unlock(&engine->lock);
	rt_gpu_queues_settle(engine);
	rt_roster_remove(&engine->options.regions->roster, engine);

	if (was_started && engine->options.print_stats)
		rt_stats_print(engine);
	rt_list_each(node, &engine->peers)
		rt_peer_free(rt_container(node, struct rt_peer, node));
	rt_receive_discard_all(engine);
	rt_tasks_discard(engine);
	rt_groups_discard(engine);
	close_resources(engine);
}
