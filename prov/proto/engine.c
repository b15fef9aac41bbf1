/* Opening, starting and closing an engine. */
#include "prov/proto/engine.h"

#include <rdma/fi_errno.h>
#include <unistd.h>

#include "prov/base/clock.h"
#include "prov/base/log.h"
#include "prov/proto/handshake.h"
#include "prov/proto/peer.h"
#include "prov/proto/progress.h"
#include "prov/proto/receive.h"
#include "prov/proto/stats.h"
#include "prov/proto/transmit.h"

enum {
	SPARE_OBJECTS = 4096,
	DEFAULT_MIN_MULTI_RECEIVE = 64,
	LINGER_NAP_MICROSECONDS = 50,
};

/* A peer's keeper answers within milliseconds, so only a stopped or cut-off one takes this long. */
#define LINGER_TIME (2 * RT_SECOND)

size_t rt_reports_watches(const struct rt_reports *reports,
			  struct rt_watch *watches[RT_WATCHES_MAX])
{
	size_t count = 0;

	if (reports->transmit)
		watches[count++] = &reports->transmit->watch;
	if (reports->receive)
		watches[count++] = &reports->receive->watch;
	for (size_t i = 0; i < RT_COUNTED_END; i++)
		if (reports->counters[i])
			watches[count++] = &reports->counters[i]->watch;
	return count;
}

static void add_rail(struct rt_engine *engine, struct rt_rail *rail)
{
	rail->events = &rt_handshake_events;
	rail->owner = engine;
	engine->rails[engine->rail_count++] = rail;
}

static int open_network_rail(struct rt_engine *engine, struct rt_rail **rail)
{
	const struct rt_rail_choice *choice = &engine->options.rails;
	bool is_placed = engine->address.contact != RT_CONTACT_NONE;
	int ret;

	if (!choice->network.provider[0])
		return 0;
	ret = rt_connected_open(&choice->network, &engine->address, rail);
	if (!ret)
		return 0;

	rt_warn("cannot open the %s rail: %s\n", choice->network.provider, fi_strerror(-ret));
	if (ret != -FI_ENODATA || !choice->automatic || is_placed)
		return ret;
	rt_warn("this endpoint reaches only its own node\n");
	return 0;
}

static int choose_identity(struct rt_engine *engine)
{
	struct rt_address *address = &engine->address;

	if (!address->identity)
		return rt_address_generate(address);
	/* The network rail has replaced a wildcard with the address that peers will use. */
	if (rt_address_is_open(address))
		rt_address_identify(address);
	return 0;
}

/* The local rail comes first, since peers are tried in this order. */
static int open_rails(struct rt_engine *engine)
{
	struct rt_rail *local = NULL, *network = NULL;
	int ret = open_network_rail(engine, &network);

	if (!ret)
		ret = choose_identity(engine);
	if (!ret && engine->options.rails.local)
		ret = rt_local_open(&engine->address, &local);
	if (local)
		add_rail(engine, local);
	if (network)
		add_rail(engine, network);
	return ret;
}

static void close_resources(struct rt_engine *engine)
{
	while (engine->rail_count--)
		engine->rails[engine->rail_count]->ops->close(engine->rails[engine->rail_count]);
	rt_table_clear(&engine->peers_by_identity);
	rt_table_clear(&engine->offers);
	free(engine->peers_by_index);
	rt_pool_drain(&engine->operations);
	rt_pool_drain(&engine->receives);
	rt_jobs_close(&engine->jobs);
	rt_cpu_close(&engine->cpu);
}

int rt_engine_open(struct rt_engine *engine, const struct rt_engine_options *options)
{
	struct rt_list *lists[] = {
		&engine->peers,		  &engine->unflushed,	      &engine->holding,
		&engine->failing,	  &engine->untagged.receives, &engine->untagged.messages,
		&engine->tagged.receives, &engine->tagged.messages,   &engine->claimed,
	};
	int ret;

	*engine = (struct rt_engine){
		.options = *options,
		.address = options->source,
		.min_multi_receive = DEFAULT_MIN_MULTI_RECEIVE,
		.keeper.wake_fd = -1,
	};
	for (size_t i = 0; i < RT_COUNT(lists); i++)
		rt_list_init(lists[i]);
	rt_pool_init(&engine->operations, sizeof(struct rt_operation), SPARE_OBJECTS);
	rt_pool_init(&engine->receives, sizeof(struct rt_receive), SPARE_OBJECTS);
	rt_pool_init(&engine->jobs.pool, sizeof(struct rt_job), SPARE_OBJECTS);

	ret = rt_cpu_open(&engine->cpu);
	if (ret) {
		rt_warn("cannot open the node's lock file: %s\n", fi_strerror(-ret));
		return ret;
	}
	ret = open_rails(engine);
	if (!ret)
		ret = rt_roster_add(&options->regions->roster, engine);
	if (!ret)
		ret = rt_gpus_equip(options->regions, engine);
	if (ret) {
		rt_roster_remove(&options->regions->roster, engine);
		close_resources(engine);
	}
	return ret;
}

int rt_engine_start(struct rt_engine *engine)
{
	int ret;

	rt_lock(&engine->lock);
	ret = rt_keeper_start(engine);
	engine->started = !ret;
	rt_unlock(&engine->lock);
	return ret;
}

/* Closing a socket can discard what it has not delivered, so each peer confirms receipt first. */
static void linger(struct rt_engine *engine)
{
	uint64_t deadline = rt_now() + LINGER_TIME;
	bool settled = false;

	while (!settled && rt_now() < deadline) {
		settled = true;
		rt_list_each(node, &engine->peers)
			settled &= rt_peer_take_leave(rt_container(node, struct rt_peer, node));
		if (!rt_progress_in_background(engine) && !settled)
			usleep(LINGER_NAP_MICROSECONDS);
	}
	if (!settled)
		rt_warn("an endpoint is closing although a peer has not taken all that was sent\n");
}

static void stop(struct rt_engine *engine)
{
	rt_keeper_stop(engine);
	rt_lock(&engine->lock);
	engine->reports = (struct rt_reports){0};
	engine->options.automatic_progress = false;
	rt_unlock(&engine->lock);

	/* A region that closes waits only for the engines on the roster. */
	rt_jobs_settle(engine);
	rt_roster_remove(&engine->options.regions->roster, engine);
	linger(engine);
	while (engine->jobs.count)
		rt_jobs_settle(engine);
	if (engine->options.print_stats)
		rt_stats_print(engine);
}

void rt_engine_close(struct rt_engine *engine)
{
	if (engine->started)
		stop(engine);
	else
		rt_roster_remove(&engine->options.regions->roster, engine);
	rt_list_each(node, &engine->peers)
		rt_peer_free(rt_container(node, struct rt_peer, node));
	rt_receive_discard_all(engine);
	close_resources(engine);
}
