/* Opens a generated test's ports, introduces them to the servers, and agrees on the terms. */
#include "util/check/programs/stage.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "util/check/hints.h"
#include "util/common/fatal.h"

enum {
	SHORT_QUEUE = 8,
	/* A call may take several entries of a queue. */
	ENTRIES_PER_CALL = 8,
};

static uint64_t least(uint64_t first, uint64_t second)
{
	return first < second ? first : second;
}

size_t stage_memory_size(const struct stage *stage)
{
	return (recipe_memory_size(&stage->terms.recipe) + 4095) / 4096 * 4096;
}

static struct fi_info *hints_for(const struct stage *stage, const struct wish *wish)
{
	struct fi_info *hints = fi_dupinfo(stage->hints);

	if (!hints)
		fatal(EXIT_MISUSE, "no memory for hints");
	hints->caps = wish->caps;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = wish->orders;
	hints->tx_attr->op_flags = wish->has_late_flags ? 0 : wish->op_flags;
	hints->tx_attr->comp_order = wish->is_strict ? OLD_ORDER_STRICT : 0;
	return hints;
}

static bool is_granted(const struct stage *stage, const struct wish *wish)
{
	struct fi_info *hints = hints_for(stage, wish);
	bool is_offered = hints_are_met(stage->rank, hints);

	fi_freeinfo(hints);
	return is_offered;
}

int stage_open_endpoint(const struct stage *stage, struct endpoint *endpoint,
			const struct wish *wish, struct endpoint *host, size_t domain, bool listens)
{
	const struct options *options = stage->rank->options;
	struct fi_info *hints = hints_for(stage, wish);
	int ret;

	if (options->domain_name_count) {
		free(hints->domain_attr->name);
		hints->domain_attr->name =
			strdup(options->domain_names[domain % options->domain_name_count]);
	}
	ret = endpoint_find(endpoint, hints, options->source);
	fi_freeinfo(hints);
	endpoint->queues = wish->queues;
	endpoint->listens = listens;
	endpoint->host = host;
	return ret ? ret : endpoint_open(endpoint);
}

static struct endpoint_queues queues_for(uint32_t traits, bool manages_resources)
{
	return (struct endpoint_queues){
		.format = traits & TRAIT_TAGGED_FORMAT ? FI_CQ_FORMAT_TAGGED
			  : traits & TRAIT_DATA_FORMAT ? FI_CQ_FORMAT_DATA
			  : traits & TRAIT_MSG_FORMAT  ? FI_CQ_FORMAT_MSG
						       : FI_CQ_FORMAT_CONTEXT,
		.size = (traits & TRAIT_SHORT_QUEUE) && manages_resources ? SHORT_QUEUE : 0,
		.wait = traits & TRAIT_BLOCKS ? FI_WAIT_UNSPEC : FI_WAIT_NONE,
		.is_selective = traits & TRAIT_SELECTIVE,
		.binding = traits & TRAIT_RECEIVES_LAST	   ? BIND_RECEIVES_LAST
			   : traits & TRAIT_RECEIVES_FIRST ? BIND_RECEIVES_FIRST
							   : BIND_TOGETHER,
		.are_shared = traits & TRAIT_TWIN,
		.counting = traits & TRAIT_WRITE_COUNTER ? COUNT_WRITES
			    : traits & TRAIT_ONE_COUNTER ? COUNT_TOGETHER
			    : traits & TRAIT_COUNTERS	 ? COUNT_APART
							 : COUNT_NOTHING,
	};
}

/* Returns why the port cannot be had, or NULL. */
static const char *make_wish(const struct stage *stage, uint32_t traits, struct port_terms *port)
{
	const struct fi_info *hints = stage->hints;
	struct wish *wish = &port->wish;

	*port = (struct port_terms){
		.traits = traits,
		.wish = {.caps = hints->caps | FI_FENCE, .op_flags = hints->tx_attr->op_flags}};
	if (!(traits & TRAIT_FENCE) || !is_granted(stage, wish)) {
		wish->caps = hints->caps;
		port->traits &= ~(uint32_t)TRAIT_FENCE;
	}
	for (enum order order = 0; order < ORDER_COUNT; order++) {
		uint64_t bits = hints->tx_attr->msg_order & hints_order_bits(order);

		wish->orders |= traits >> order & 1 ? bits : 0;
		port->traits &= bits ? UINT32_MAX : ~(1U << order);
	}
	if (port->traits != traits && !(traits & TRAIT_SETTLES))
		return traits & ALL_ORDERS & ~port->traits ? "this order is not granted"
							   : "FI_FENCE is not offered";
	wish->op_flags = (traits & TRAIT_NO_LEVEL ? 0 : wish->op_flags) |
			 (traits & TRAIT_COMPLETION ? FI_COMPLETION : 0) |
			 (traits & TRAIT_INJECT ? FI_INJECT : 0);
	wish->queues = queues_for(traits, hints->domain_attr->resource_mgmt);
	wish->has_late_flags = traits & TRAIT_LATE_FLAGS;
	wish->is_strict = traits & TRAIT_STRICT;
	wish->is_strict = wish->is_strict && is_granted(stage, wish);
	return is_granted(stage, wish) ? NULL : "its default flags are not offered";
}

static void note_port(const struct fi_info *info, struct port_terms *port)
{
	port->is_strict = (info->tx_attr->comp_order & OLD_ORDER_STRICT) == OLD_ORDER_STRICT;
	port->inject_size = info->tx_attr->inject_size;
	port->iov_limit = info->tx_attr->iov_limit;
	port->rma_iov_limit = info->tx_attr->rma_iov_limit;
	port->call_limit =
		info->domain_attr->resource_mgmt == FI_RM_ENABLED
			? UINT64_MAX
			: 1 + least(info->tx_attr->size, ENDPOINT_QUEUE_SIZE) / ENTRIES_PER_CALL;
	for (enum order order = 0; order < ORDER_COUNT; order++) {
		port->order_sizes[order] = hints_order_size(info, order);
		if (!port->order_sizes[order])
			port->traits &= ~(1U << order);
	}
}

/* Returns why it cannot be had, or NULL. */
static const char *open_port(struct stage *stage, struct port *port, struct port_terms *terms,
			     uint32_t traits)
{
	struct rank *self = stage->rank;
	const char *lack = make_wish(stage, traits, terms);
	bool has_host = (traits & (TRAIT_SIBLING | TRAIT_TWIN)) && !port[-1].endpoint->host;
	uint64_t flags = terms->wish.op_flags | FI_TRANSMIT;
	int ret = 0;

	if ((traits & TRAIT_INJECT) && !(stage->terms.features & FEATURE_INJECT_FLAG))
		return "FI_INJECT has failed";
	if (stage->terms.is_connected && (traits & (TRAIT_TWIN | TRAIT_LATE_FLAGS)))
		return "it needs a connectionless endpoint";
	if (lack)
		return lack;
	port->endpoint = self->team.rank ? &port->own_endpoint : &stage->servers[0].endpoint;
	port->terms = terms;
	port->owner = traits & TRAIT_TWIN ? port - 1 : port;
	if (self->team.rank)
		ret = stage_open_endpoint(stage, port->endpoint, &terms->wish,
					  has_host ? port[-1].endpoint : NULL, 0, false);
	if (port == stage->ports)
		rank_require(self, port->endpoint, ret);
	if (ret || ((traits & TRAIT_LATE_FLAGS) &&
		    fi_control(&port->endpoint->ep->fid, FI_SETOPSFLAG, &flags)))
		return "it cannot be opened in that way";
	note_port(port->endpoint->info, terms);
	return (traits & ALL_ORDERS & ~terms->traits) && !(traits & TRAIT_SETTLES)
		       ? "this order is not granted"
		       : NULL;
}

/* A port after the first is left out if it cannot be had. */
static void open_ports(struct stage *stage)
{
	size_t wanted = stage->terms.races || !stage->rank->team.rank ? 1 : PORTS_MAX;

	for (size_t i = 0; i < wanted && stage->preset->ports[i]; i++) {
		const char *lack =
			open_port(stage, &stage->ports[stage->port_count],
				  &stage->terms.ports[stage->port_count], stage->preset->ports[i]);

		if (lack && !i)
			rank_skip(stage->rank, "%s", lack);
		stage->port_count += !lack;
	}
	stage->terms.port_count = stage->port_count;
}

/* Where the provider needs no descriptor, it gets none. */
static void give_buffers(struct stage *stage)
{
	struct rank *self = stage->rank;
	size_t size =
		recipe_buffer_size(&stage->terms.recipe) + (size_t)SIDE_CALLS * SIDE_BUFFER_SIZE;
	enum fi_hmem_iface iface = stage->terms.races ? FI_HMEM_SYSTEM : self->options->plan.iface;

	stage->buffers = allocate_lazily(size, 1);
	stage->device_buffers = iface ? rank_allocate_on_device(self, size) : NULL;
	for (struct port *port = stage->ports; port < stage->ports + stage->port_count; port++)
		if (iface || (port->endpoint->info->domain_attr->mr_mode & FI_MR_LOCAL))
			rank_require(self, port->endpoint,
				     endpoint_register(
					     port->endpoint,
					     iface ? stage->device_buffers : stage->buffers, size,
					     iface, FI_SEND | FI_RECV | FI_READ | FI_WRITE,
					     &port->registration));
}

static void survey_offer(struct stage *stage)
{
	const struct port_terms *port = &stage->terms.ports[0];
	struct offer *offer = &stage->terms.offer;
	size_t most =
		stage->rank->options->count_limit ? stage->rank->options->count_limit : UINT32_MAX;

	offer->kind_count = (uint32_t)endpoint_count_datatypes();
	for (int datatype = 0; datatype < (int)offer->kind_count; datatype++) {
		offer->kinds[datatype].datatype = (uint32_t)datatype;
		for (enum call_class call = 0; call < CALL_CLASSES; call++)
			for (int op = 0; op < endpoint_count_ops(); op++)
				if (reference_defines(call, datatype, op))
					offer->kinds[datatype].limits[call][op] = (uint32_t)least(
						endpoint_atomic_limit(stage->ports[0].endpoint,
								      call, datatype, op),
						least(most, UINT32_MAX));
	}
	offer->marks[0] = offer->marks[1] = offer->marks[2] = port->inject_size;
	offer->marks[3] = port->inject_size / 2;
	memcpy(&offer->marks[4], port->order_sizes, sizeof(port->order_sizes));
}

/* Ranks may have different settings, so each gets what all were granted. */
static void narrow_terms(struct terms *terms, const struct terms *other)
{
	struct port_terms *port = &terms->ports[0];

	if (!terms->port_count) {
		terms->offer = other->offer;
		terms->port_count = other->port_count;
		memcpy(terms->ports, other->ports, sizeof(terms->ports));
		return;
	}
	for (uint32_t kind = 0; kind < terms->offer.kind_count; kind++)
		for (size_t call = 0; call < CALL_CLASSES; call++)
			for (size_t op = 0; op < REFERENCE_OPS; op++)
				terms->offer.kinds[kind].limits[call][op] =
					(uint32_t)least(terms->offer.kinds[kind].limits[call][op],
							other->offer.kinds[kind].limits[call][op]);
	port->traits &= other->ports[0].traits;
	port->inject_size = least(port->inject_size, other->ports[0].inject_size);
	port->iov_limit = least(port->iov_limit, other->ports[0].iov_limit);
	port->rma_iov_limit = least(port->rma_iov_limit, other->ports[0].rma_iov_limit);
	port->call_limit = least(port->call_limit, other->ports[0].call_limit);
}

static bool is_origin(const struct terms *terms, unsigned int rank)
{
	return rank ? terms->races || rank == terms_rank_of(terms, 0)
		    : terms->features & FEATURE_OWN_CALLS;
}

static void keep_moving(void *argument)
{
	struct stage *stage = argument;

	if (!stage->rank->team.rank)
		servers_poll(stage);
	for (uint32_t i = 0; stage->rank->team.rank && i < stage->port_count; i++)
		execute_poll(stage, &stage->ports[i]);
}

/* A connected port reaches only the server of its rank's origin. */
static void meet_servers(struct stage *stage, struct port *port)
{
	struct rank *self = stage->rank;
	const struct terms *terms = &stage->terms;

	if (port->owner != port)
		memcpy(port->peers, port->owner->peers, sizeof(port->peers));
	for (uint32_t i = 0; port->owner == port && i < terms->server_count; i++)
		if (!terms->is_connected || i == (self->team.rank - 1) % terms->server_count)
			rank_require(self, port->endpoint,
				     endpoint_add_peer(port->endpoint, &stage->addresses[i].name,
						       &port->peers[i]));
	while (terms->is_connected && !port->endpoint->connected_count) {
		rank_require(self, port->endpoint, endpoint_poll_connections(port->endpoint));
		fi_cq_read(port->endpoint->cq, NULL, 0);
		sched_yield();
	}
}

void stage_renew_addresses(struct stage *stage, struct port *port)
{
	bool is_rising = port->peers[0] > port->peers[1];

	if (fi_av_remove(port->endpoint->av, port->peers, stage->terms.server_count, 0))
		rank_skip(stage->rank, "fi_av_remove is not offered");
	for (uint32_t i = 0; i < stage->terms.server_count; i++) {
		uint32_t server = is_rising ? i : stage->terms.server_count - 1 - i;
		int ret = endpoint_add_peer(port->endpoint, &stage->addresses[server].name,
					    &port->peers[server]);

		if (ret)
			rank_violation(stage->rank, "failed-call",
				       "An address that had been removed was not taken again: %s.",
				       fi_strerror(-ret));
	}
}

static void join_as_origin(struct stage *stage)
{
	struct team *team = &stage->rank->team;
	struct endpoint_name names[PORTS_MAX] = {0};

	open_ports(stage);
	for (uint32_t i = 0; i < stage->port_count; i++) {
		meet_servers(stage, &stage->ports[i]);
		rank_require(stage->rank, stage->ports[i].endpoint,
			     endpoint_name(stage->ports[i].endpoint, &names[i]));
	}
	give_buffers(stage);
	survey_offer(stage);
	if (!team->rank)
		return;
	team_send(team, 0, &stage->terms, sizeof(stage->terms));
	team_send(team, 0, names, sizeof(names));
}

/* Some providers answer only a peer that is in their address vector. */
static void gather_origins(struct stage *stage)
{
	struct team *team = &stage->rank->team;
	struct endpoint_name names[PORTS_MAX];
	static struct terms other;

	for (unsigned int rank = 1; rank < team->size && is_origin(&stage->terms, rank); rank++) {
		team_receive(team, rank, &other, sizeof(other));
		team_receive(team, rank, names, sizeof(names));
		narrow_terms(&stage->terms, &other);
		for (uint32_t i = 0; i < other.port_count && !other.is_connected; i++)
			servers_add_peer(stage, &names[i]);
	}
}

static void make_hints(struct stage *stage)
{
	const struct preset *preset = stage->preset;
	struct needs needs = {.automatic_progress = preset->features & FEATURE_AUTOMATIC_PROGRESS,
			      .endpoints = preset->arrangement == SERVERS_ENDPOINTS ||
					   preset->arrangement == SERVERS_THREADS};
	struct fi_info *hints = stage->hints = hints_make(stage->rank, &needs);

	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	if (!hints_are_met(stage->rank, hints))
		hints->domain_attr->resource_mgmt = FI_RM_UNSPEC;
}

static void settle_servers(struct stage *stage)
{
	struct terms *terms = &stage->terms;
	const struct fi_info *hints = stage->hints;
	struct port_terms widest;

	terms->is_connected = hints->ep_attr->type == FI_EP_MSG;
	terms->has_delivery = hints->tx_attr->op_flags;
	terms->threading = hints->domain_attr->threading;
	terms->progress = hints->domain_attr->data_progress;
	terms->resource_management = hints->domain_attr->resource_mgmt;
	if (terms->is_connected && (terms->features & FEATURE_NEW_ADDRESSES))
		rank_skip(stage->rank, "a connected endpoint has no addresses");
	if (terms->is_connected && (terms->features & FEATURE_OWN_CALLS) && !terms->races)
		rank_skip(stage->rank, "a connected endpoint cannot call itself");
	if (terms->is_connected) {
		terms->features &= ~(uint32_t)FEATURE_OWN_CALLS;
		terms->server_count = terms->races ? terms->server_count : 1;
	}
	make_wish(stage,
		  terms->features & FEATURE_OWN_CALLS ? stage->preset->ports[0]
						      : ALL_ORDERS | TRAIT_FENCE | TRAIT_SETTLES,
		  &widest);
	terms->server_wish = widest.wish;
	if (terms->features & FEATURE_TARGET_COUNTERS) {
		terms->server_wish.caps |= FI_RMA_EVENT;
		terms->server_wish.queues.counting =
			terms->features & FEATURE_REGION_COUNTER ? COUNT_NOTHING : COUNT_ARRIVALS;
		if (!is_granted(stage, &terms->server_wish))
			rank_skip(stage->rank, "FI_RMA_EVENT is not offered");
	}
}

void stage_prepare_servers(struct stage *stage)
{
	make_hints(stage);
	settle_servers(stage);
}

static void start_terms(struct stage *stage)
{
	const struct plan *plan = &stage->rank->options->plan;
	const struct preset *preset = stage->preset;
	size_t count_limit = stage->rank->options->count_limit;
	struct terms *terms = &stage->terms;

	terms->ranks = plan->ranks;
	terms->features =
		preset->features & ~(preset->is_probe ? 0 : stage->rank->options->failed_features);
	terms->recipe = preset->recipe;
	terms->arrangement = preset->arrangement;
	terms->races = preset_races(preset);
	terms->is_on_device = plan->iface;
	terms->server_count =
		preset->arrangement == SERVERS_ONE || preset->arrangement == SERVERS_THREADS ? 1
		: preset->arrangement == SERVERS_APART					     ? 2
						       : plan->domains;
	if (count_limit && count_limit < terms->recipe.bytes / VALUE_SIZE_MAX)
		terms->recipe.bytes = (uint32_t)count_limit * VALUE_SIZE_MAX;
}

void stage_open(struct stage *stage, struct rank *self)
{
	struct team *team = &self->team;

	stage->rank = self;
	stage->preset = self->test->preset;
	start_terms(stage);
	if (!team->rank) {
		servers_start_processes(stage);
		stage_prepare_servers(stage);
		servers_open(stage);
	} else if (is_origin(&stage->terms, team->rank)) {
		make_hints(stage);
	}
	team_broadcast(team, &stage->terms, sizeof(stage->terms));
	team_broadcast(team, stage->addresses, sizeof(stage->addresses));
	if (is_origin(&stage->terms, team->rank))
		join_as_origin(stage);
	team->idle = stage->hints ? keep_moving : NULL;
	team->context = stage;
	/* A server must poll to accept a connection, and must not while it is given a peer. */
	if (!team->rank && stage->terms.is_connected)
		servers_start(stage);
	if (!team->rank)
		gather_origins(stage);
	if (!team->rank && !stage->terms.is_connected)
		servers_start(stage);
	team_broadcast(team, &stage->terms, sizeof(stage->terms));
}

void stage_close(struct stage *stage)
{
	struct team *team = &stage->rank->team;

	team_barrier(team);
	rank_announce(stage->rank, "closing endpoints");
	team->idle = NULL;
	if (!team->rank)
		servers_stop(stage);
	team_barrier(team);
	for (struct port *port = stage->ports + stage->port_count; port-- > stage->ports;) {
		if (port->registration.mr)
			fi_close(&port->registration.mr->fid);
		if (port->endpoint == &port->own_endpoint)
			endpoint_close(port->endpoint);
	}
	if (!team->rank)
		servers_close(stage);
	fi_freeinfo(stage->hints);
	team_barrier(team);
}
