/* Finds what the provider grants, opens the test's endpoints, and introduces them. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "util/check/site.h"
#include "util/common/fatal.h"

enum {
	POLLS_PER_TURN = 8
};

#define LOCAL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)

static const uint64_t atomic_orders[ORDER_COUNT] = {FI_ORDER_ATOMIC_RAR, FI_ORDER_ATOMIC_RAW,
						    FI_ORDER_ATOMIC_WAR, FI_ORDER_ATOMIC_WAW};
static const uint64_t general_orders[ORDER_COUNT] = {FI_ORDER_RAR, FI_ORDER_RAW, FI_ORDER_WAR,
						     FI_ORDER_WAW};

static bool is_offered(const struct site *site, const struct fi_info *hints)
{
	struct station station;

	if (station_find(&station, hints, site->options->source))
		return false;
	fi_freeinfo(station.info);
	return true;
}

static void choose_endpoint(struct site *site, struct fi_info *hints)
{
	if (station_fit_hints(hints, site->options->plan.endpoint_type, site->options->source))
		site_skip(site, "no endpoint has atomics%s",
			  hints->caps & FI_HMEM ? " and FI_HMEM" : "");
	site->completion_level = hints->tx_attr->op_flags;
}

/* Each order is asked for by its atomic name and then its general one, and kept if granted. */
static void ask_for_orders(struct site *site, struct fi_info *hints)
{
	uint64_t granted = 0;

	for (size_t i = 0; i < ORDER_COUNT; i++) {
		for (int general = 0; general < 2; general++) {
			uint64_t asked = granted | (general ? general_orders : atomic_orders)[i];

			hints->tx_attr->msg_order = hints->rx_attr->msg_order = asked;
			if (is_offered(site, hints)) {
				granted = asked;
				break;
			}
		}
	}
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = granted;
}

static struct fi_info *make_hints(struct site *site)
{
	const struct needs *needs = &site->test->needs;
	struct fi_info *hints = station_hints(site->options->provider, FI_ATOMIC);
	enum fi_progress asked = site->options->plan.progress;

	if (site->options->domain_name_count)
		hints->domain_attr->name = strdup(site->options->domain_names[0]);
	hints->domain_attr->data_progress = asked;
	if (site->options->plan.iface)
		station_ask_for_hmem(hints);
	choose_endpoint(site, hints);

	if (needs->automatic_progress && !asked) {
		hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
		if (!is_offered(site, hints))
			hints->domain_attr->data_progress = FI_PROGRESS_UNSPEC;
	}
	if (needs->endpoints)
		hints->domain_attr->threading = FI_THREAD_SAFE;
	if (needs->fences)
		hints->caps |= FI_FENCE;
	if (!is_offered(site, hints))
		site_skip(site, "%s is not offered", needs->fences ? "FI_FENCE" : "FI_THREAD_SAFE");
	if (!needs->fences)
		ask_for_orders(site, hints);
	return hints;
}

/* The target reports nothing to itself, so an entry here is one that no call has caused. */
static void serve(struct target *target)
{
	for (int i = 0; i < POLLS_PER_TURN; i++) {
		struct fi_cq_err_entry entry = {0};
		ssize_t ret = fi_cq_read(target->station.cq, &entry, 1);

		if (ret == -FI_EAVAIL)
			fi_cq_readerr(target->station.cq, &entry, 0);
		if (ret > 0)
			site_violation(
				target->site, "extra-completion",
				"The target's queue got a completion, though it had made no call.");
	}
}

void site_serve(struct site *site)
{
	if (site->target_count)
		serve(&site->targets[0]);
}

static void *serve_in_thread(void *argument)
{
	struct target *target = argument;

	while (!atomic_load(&target->site->stopping)) {
		serve(target);
		sched_yield();
	}
	return NULL;
}

/* A finished origin may still owe its target an acknowledgement. */
static void keep_all_moving(void *argument)
{
	struct site *site = argument;

	site_serve(site);
	for (size_t i = 0; i < site->origin_count; i++)
		origin_poll(&site->origins[i]);
}

static void open_target(struct site *site, struct fi_info *hints, struct doorway *doorway)
{
	const struct options *options = site->options;
	size_t index = site->target_count++;
	struct target *target = &site->targets[index];
	struct station *station = &target->station;
	uint8_t *memory = site->device_memory ? site->device_memory : site->memory;

	if (site->test->needs.domains && options->domain_name_count) {
		free(hints->domain_attr->name);
		hints->domain_attr->name =
			strdup(options->domain_names[index % options->domain_name_count]);
	}
	target->site = site;
	site_require(site, station, station_find(station, hints, options->source));
	station->listens = true;
	station->host = index && site->test->needs.endpoints ? &site->targets[0].station : NULL;
	site_require(site, station, station_open(station));
	site_require(site, station, station_name(station, &doorway->name));
	site_require(site, station,
		     station_register(station, memory, MEMORY_SIZE, options->plan.iface,
				      FI_REMOTE_READ | FI_REMOTE_WRITE, &target->memory));
	doorway->memory = target->memory.remote;
	if (site->test->run != test_error)
		return;
	site_require(site, station,
		     station_register(station, memory, MEMORY_SIZE, options->plan.iface,
				      FI_REMOTE_READ, &target->read_only));
	doorway->read_only = target->read_only.remote;
}

static void *allocate_on_device(struct site *site, size_t size)
{
	const char *reason;

	if (!site->gpu)
		site->gpu = gpu_open(&reason);
	if (!site->gpu)
		site_skip(site, "no GPU: %s", reason);
	return site->gpu->allocate(size);
}

/* Processes take turns on a GPU, so origins that race keep their own buffers off it. */
static void give_buffers(struct site *site, struct origin *origin)
{
	const size_t size = (size_t)WINDOW * 3 * CALL_SIZE;
	enum fi_hmem_iface iface = site_is_alone(site) ? site->options->plan.iface : FI_HMEM_SYSTEM;
	uint8_t *buffers = allocate(size, 1);

	if (iface)
		origin->device_buffers = allocate_on_device(site, size);
	site_require(site, origin->station,
		     station_register(origin->station, iface ? origin->device_buffers : buffers,
				      size, iface, LOCAL_ACCESS, &origin->registration));
	for (size_t i = 0; i < WINDOW; i++) {
		origin->calls[i].operands = buffers + 3 * i * CALL_SIZE;
		origin->calls[i].compares = buffers + (3 * i + 1) * CALL_SIZE;
		origin->calls[i].results = buffers + (3 * i + 2) * CALL_SIZE;
	}
}

static void open_origin(struct site *site, const struct fi_info *hints, unsigned int number,
			const struct doorway *doorway)
{
	struct origin *origin = &site->origins[site->origin_count++];
	struct station *station = &origin->own_station;

	/* The target's own calls leave through the endpoint that they arrive at, if that can be. */
	if (!site->team.rank && hints->ep_attr->type == FI_EP_RDM) {
		station = &site->targets[0].station;
	} else {
		site_require(site, station, station_find(station, hints, site->options->source));
		station->counts = site->test->needs.counters;
		site_require(site, station, station_open(station));
	}
	origin->site = site;
	origin->number = number;
	origin->station = station;
	origin->doorway = *doorway;
	give_buffers(site, origin);
	site_require(site, station, station_add_peer(station, &doorway->name, &origin->target));
}

static unsigned int origins_at(const struct site *site, unsigned int rank)
{
	const struct needs *needs = &site->test->needs;

	if (!rank)
		return needs->own;
	if (needs->solo)
		return rank == 1;
	return needs->unthreaded ? 1 : site->options->plan.threads;
}

static size_t count_targets(const struct site *site)
{
	const struct needs *needs = &site->test->needs;

	return needs->domains || needs->endpoints ? site->options->plan.domains : 1;
}

/* Origins are numbered in the order of their ranks, but the target's own is the last. */
static unsigned int first_origin_at(const struct site *site, unsigned int rank)
{
	unsigned int number = 0;

	for (unsigned int earlier = 1; earlier < (rank ? rank : site->team.size); earlier++)
		number += origins_at(site, earlier);
	return number;
}

/* Some providers answer only a peer that is in their address vector. */
static void introduce_origins(struct site *site)
{
	struct station_name name;
	unsigned int number = 0;
	fi_addr_t ignored;

	for (size_t i = 0; site->team.rank && i < site->origin_count; i++) {
		struct station *station = site->origins[i].station;

		site_require(site, station, station_name(station, &name));
		team_send(&site->team, 0, &name, sizeof(name));
	}
	for (unsigned int rank = 1; !site->team.rank && rank < site->team.size; rank++) {
		for (unsigned int i = 0; i < origins_at(site, rank); i++) {
			struct station *station =
				&site->targets[number++ % site->target_count].station;

			team_receive(&site->team, rank, &name, sizeof(name));
			site_require(site, station, station_add_peer(station, &name, &ignored));
		}
	}
}

static size_t tend(struct site *site, struct station *station)
{
	site_require(site, station, station_tend(station));
	fi_cq_read(station->cq, NULL, 0);
	return station->connected_count;
}

static void await_connections(struct site *site)
{
	size_t wanted = site->origin_count + (site->team.rank ? 0 : site->total_origins), made;

	do {
		made = 0;
		for (size_t i = 0; i < site->target_count; i++)
			made += tend(site, &site->targets[i].station);
		for (size_t i = 0; i < site->origin_count; i++)
			made += tend(site, site->origins[i].station);
		sched_yield();
	} while (made < wanted);
}

static void note_grants(struct site *site, const struct fi_info *info)
{
	uint64_t granted = info->tx_attr->msg_order & info->rx_attr->msg_order;

	site->progress = info->domain_attr->data_progress;
	/* Reads after reads have no size of their own. */
	site->order_sizes[ORDER_RAR] = info->ep_attr->max_order_raw_size;
	site->order_sizes[ORDER_RAW] = info->ep_attr->max_order_raw_size;
	site->order_sizes[ORDER_WAR] = info->ep_attr->max_order_war_size;
	site->order_sizes[ORDER_WAW] = info->ep_attr->max_order_waw_size;
	for (size_t i = 0; i < ORDER_COUNT; i++)
		site->orders[i] = (granted & (atomic_orders[i] | general_orders[i])) &&
				  site->order_sizes[i] > sizeof(uint64_t);
}

static void agree_on_grants(struct site *site)
{
	struct team *team = &site->team;

	if (site->target_count || site->origin_count)
		note_grants(site, site->target_count ? site->targets[0].station.info
						     : site->origins[0].station->info);
	for (size_t i = 0; i < ORDER_COUNT; i++)
		site->orders[i] = !site_total(site, (site->target_count || site->origin_count) &&
							    !site->orders[i]);
	team_broadcast(team, site->orders, sizeof(site->orders));
	team_broadcast(team, &site->progress, sizeof(site->progress));
}

void site_open(struct site *site)
{
	bool takes_part = !site->team.rank || origins_at(site, site->team.rank);
	struct fi_info *hints = takes_part ? make_hints(site) : NULL;
	struct doorway doorways[TARGETS_MAX] = {0};

	if (!site->team.rank) {
		site->memory = (uint8_t *)allocate(3, MEMORY_SIZE) + MEMORY_SIZE;
		if (site->options->plan.iface)
			site->device_memory =
				(uint8_t *)allocate_on_device(site, (size_t)3 * MEMORY_SIZE) +
				MEMORY_SIZE;
		while (site->target_count < count_targets(site))
			open_target(site, hints, &doorways[site->target_count]);
	}
	team_broadcast(&site->team, doorways, sizeof(doorways));
	site->total_origins = first_origin_at(site, 0) + origins_at(site, 0);
	for (unsigned int i = 0, number = first_origin_at(site, site->team.rank);
	     hints && i < origins_at(site, site->team.rank); i++, number++)
		open_origin(site, hints, number, &doorways[number % count_targets(site)]);
	if (hints && hints->ep_attr->type == FI_EP_MSG)
		await_connections(site);
	else
		introduce_origins(site);
	fi_freeinfo(hints);

	for (size_t i = 1; i < site->target_count; i++)
		if (pthread_create(&site->targets[i].thread, NULL, serve_in_thread,
				   &site->targets[i]))
			site_skip(site, "cannot start a thread");
	site->team.idle = takes_part ? keep_all_moving : NULL;
	site->team.context = site;
	agree_on_grants(site);
}

void site_close(struct site *site)
{
	team_barrier(&site->team);
	site_announce(site, "closing endpoints");
	site->team.idle = NULL;
	atomic_store(&site->stopping, true);
	for (size_t i = 1; i < site->target_count; i++)
		pthread_join(site->targets[i].thread, NULL);
	team_barrier(&site->team);

	for (size_t i = 0; i < site->origin_count; i++) {
		fi_close(&site->origins[i].registration.mr->fid);
		if (site->origins[i].station == &site->origins[i].own_station)
			station_close(site->origins[i].station);
	}
	for (size_t i = site->target_count; i--;) {
		struct target *target = &site->targets[i];

		fi_close(&target->memory.mr->fid);
		if (target->read_only.mr)
			fi_close(&target->read_only.mr->fid);
		station_close(&target->station);
	}
	team_barrier(&site->team);
}
