/* Opens the endpoints of a test that is not generated, and introduces them. */
#include <assert.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "util/check/hints.h"
#include "util/check/ratchet/paths.h"
#include "util/common/fatal.h"

enum {
	POLLS_PER_TURN = 8
};

#define LOCAL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)

static void serve(struct target *target)
{
	for (int i = 0; i < POLLS_PER_TURN; i++)
		rank_serve_queue(target->owner, target->endpoint.cq);
}

void rank_serve(struct rank *self)
{
	if (self->target_count)
		serve(&self->targets[0]);
}

static void *serve_in_thread(void *argument)
{
	struct target *target = argument;

	while (!atomic_load(&target->owner->stopping)) {
		serve(target);
		sched_yield();
	}
	return NULL;
}

/* A finished origin may still owe its target an acknowledgement. */
static void keep_all_moving(void *argument)
{
	struct rank *self = argument;

	rank_serve(self);
	for (size_t i = 0; i < self->origin_count; i++)
		origin_poll(&self->origins[i]);
}

static void open_target(struct rank *self, struct fi_info *hints, struct target_address *address)
{
	const struct options *options = self->options;
	size_t index = self->target_count++;
	struct target *target = &self->targets[index];
	struct endpoint *endpoint = &target->endpoint;
	uint8_t *memory;

	if (self->test->needs.domains && options->domain_name_count) {
		free(hints->domain_attr->name);
		hints->domain_attr->name =
			strdup(options->domain_names[index % options->domain_name_count]);
	}
	target->owner = self;
	rank_require(self, endpoint, endpoint_find(endpoint, hints, options->source));
	endpoint->listens = true;
	endpoint->host = index && self->test->needs.endpoints ? &self->targets[0].endpoint : NULL;
	rank_require(self, endpoint, endpoint_open(endpoint));
	rank_require(self, endpoint, endpoint_name(endpoint, &address->name));
	if (self->test->needs.extensions)
		extensions_open(self, endpoint);
	if (self->test->needs.mapped)
		paths_allocate(self, target, address);
	memory = self->device_memory ? self->device_memory : self->memory;
	rank_require(self, endpoint,
		     endpoint_register(endpoint, memory, MEMORY_SIZE, options->plan.iface,
				       FI_REMOTE_READ | FI_REMOTE_WRITE, &target->memory));
	address->memory = address->ordinary = target->memory.remote;
}

static void give_buffers(struct rank *self, struct origin *origin)
{
	const size_t size = (size_t)(CANARY_SLOT + 1) * 3 * CALL_SIZE;
	uint8_t *buffers = allocate_lazily(size, 1);

	rank_require(self, origin->endpoint,
		     endpoint_register(origin->endpoint, buffers, size, FI_HMEM_SYSTEM,
				       LOCAL_ACCESS, &origin->registration));
	for (size_t i = 0; i <= CANARY_SLOT; i++) {
		origin->calls[i].operands = buffers + 3 * i * CALL_SIZE;
		origin->calls[i].compares = buffers + (3 * i + 1) * CALL_SIZE;
		origin->calls[i].results = buffers + (3 * i + 2) * CALL_SIZE;
	}
}

static void open_own_endpoint(struct origin *origin)
{
	struct rank *self = origin->owner;
	struct endpoint *endpoint = origin->endpoint = &origin->own_endpoint;

	rank_require(self, endpoint,
		     self->test->needs.mapped
			     ? paths_find_endpoint(origin, self->hints)
			     : endpoint_find(endpoint, self->hints, self->options->source));
	if (self->test->needs.sleepers)
		endpoint->queues =
			(struct endpoint_queues){.wait = FI_WAIT_UNSPEC, .counting = COUNT_APART};
	rank_require(self, endpoint, endpoint_open(endpoint));
	if (self->test->needs.extensions)
		extensions_open(self, endpoint);
}

static void add_target(struct origin *origin)
{
	rank_require(origin->owner, origin->endpoint,
		     endpoint_add_peer(origin->endpoint, &origin->address.name, &origin->target));
}

void origin_reopen(struct origin *origin)
{
	origin->own_endpoint = (struct endpoint){0};
	open_own_endpoint(origin);
	add_target(origin);
}

static void open_origin(struct rank *self, const struct fi_info *hints, unsigned int number,
			const struct target_address *address)
{
	struct origin *origin = &self->origins[self->origin_count++];

	origin->owner = self;
	origin->number = number;
	origin->address = *address;
	origin->path = self->team.rank ? number % PATH_COUNT : PATH_CHANGING;
	/* The target's own calls leave through the endpoint that they arrive at, if that can be. */
	if (!self->team.rank && hints->ep_attr->type == FI_EP_RDM)
		origin->endpoint = &self->targets[0].endpoint;
	else
		open_own_endpoint(origin);
	give_buffers(self, origin);
	add_target(origin);
}

static unsigned int origins_at(const struct rank *self, unsigned int rank)
{
	const struct needs *needs = &self->test->needs;

	if (!rank)
		return needs->own;
	if (needs->solo)
		return rank == 1;
	if (needs->mapped && self->options->plan.threads * (self->team.size - 1) < PATH_COUNT)
		return (PATH_COUNT + self->team.size - 2) / (self->team.size - 1);
	return needs->unthreaded ? 1 : self->options->plan.threads;
}

static size_t count_targets(const struct rank *self)
{
	const struct needs *needs = &self->test->needs;

	return needs->domains || needs->endpoints ? self->options->plan.domains : 1;
}

/* Origins are numbered in the order of their ranks, but the target's own is the last. */
static unsigned int first_origin_at(const struct rank *self, unsigned int rank)
{
	unsigned int number = 0;

	for (unsigned int earlier = 1; earlier < (rank ? rank : self->team.size); earlier++)
		number += origins_at(self, earlier);
	return number;
}

/* Some providers answer only a peer that is in their address vector. */
static void introduce_origins(struct rank *self)
{
	struct endpoint_name name;
	unsigned int number = 0;
	fi_addr_t ignored;

	for (size_t i = 0; self->team.rank && i < self->origin_count; i++) {
		struct endpoint *endpoint = self->origins[i].endpoint;

		rank_require(self, endpoint, endpoint_name(endpoint, &name));
		team_send(&self->team, 0, &name, sizeof(name));
	}
	for (unsigned int rank = 1; !self->team.rank && rank < self->team.size; rank++) {
		for (unsigned int i = 0; i < origins_at(self, rank); i++) {
			struct endpoint *endpoint =
				&self->targets[number++ % self->target_count].endpoint;

			team_receive(&self->team, rank, &name, sizeof(name));
			rank_require(self, endpoint, endpoint_add_peer(endpoint, &name, &ignored));
		}
	}
}

static size_t poll_connections(struct rank *self, struct endpoint *endpoint)
{
	rank_require(self, endpoint, endpoint_poll_connections(endpoint));
	fi_cq_read(endpoint->cq, NULL, 0);
	return endpoint->connected_count;
}

static void await_connections(struct rank *self)
{
	size_t wanted = self->origin_count + (self->team.rank ? 0 : self->total_origins), made;

	do {
		made = 0;
		for (size_t i = 0; i < self->target_count; i++)
			made += poll_connections(self, &self->targets[i].endpoint);
		for (size_t i = 0; i < self->origin_count; i++)
			made += poll_connections(self, self->origins[i].endpoint);
		sched_yield();
	} while (made < wanted);
}

static void note_grants(struct rank *self, const struct fi_info *info)
{
	self->progress = info->domain_attr->data_progress;
	for (enum order order = 0; order < ORDER_COUNT; order++) {
		self->order_sizes[order] = hints_order_size(info, order);
		self->orders[order] = self->order_sizes[order] > sizeof(uint64_t);
	}
}

static void agree_on_grants(struct rank *self)
{
	struct team *team = &self->team;

	if (self->target_count || self->origin_count)
		note_grants(self, self->target_count ? self->targets[0].endpoint.info
						     : self->origins[0].endpoint->info);
	for (size_t i = 0; i < ORDER_COUNT; i++)
		self->orders[i] = !rank_total(self, (self->target_count || self->origin_count) &&
							    !self->orders[i]);
	team_broadcast(team, self->orders, sizeof(self->orders));
	team_broadcast(team, &self->progress, sizeof(self->progress));
}

void rank_open(struct rank *self)
{
	bool takes_part = !self->team.rank || origins_at(self, self->team.rank);
	struct fi_info *hints = takes_part ? hints_make(self, &self->test->needs) : NULL;
	struct target_address addresses[TARGETS_MAX] = {0};

	self->hints = hints;
	self->completion_level = hints ? hints->tx_attr->op_flags : 0;
	if (!self->team.rank) {
		assert(hints);
		self->memory = allocate(1, MEMORY_SIZE);
		if (self->options->plan.iface)
			self->device_memory = rank_allocate_on_device(self, MEMORY_SIZE);
		while (self->target_count < count_targets(self))
			open_target(self, hints, &addresses[self->target_count]);
	}
	team_broadcast(&self->team, addresses, sizeof(addresses));
	self->total_origins = first_origin_at(self, 0) + origins_at(self, 0);
	for (unsigned int i = 0, number = first_origin_at(self, self->team.rank);
	     hints && i < origins_at(self, self->team.rank); i++, number++)
		open_origin(self, hints, number, &addresses[number % count_targets(self)]);
	if (hints && hints->ep_attr->type == FI_EP_MSG)
		await_connections(self);
	else
		introduce_origins(self);

	for (size_t i = 1; i < self->target_count; i++)
		if (pthread_create(&self->targets[i].thread, NULL, serve_in_thread,
				   &self->targets[i]))
			rank_skip(self, "cannot start a thread");
	self->team.idle = takes_part ? keep_all_moving : NULL;
	self->team.context = self;
	agree_on_grants(self);
}

void rank_close(struct rank *self)
{
	team_barrier(&self->team);
	rank_announce(self, "closing endpoints");
	self->team.idle = NULL;
	atomic_store(&self->stopping, true);
	for (size_t i = 1; i < self->target_count; i++)
		pthread_join(self->targets[i].thread, NULL);
	team_barrier(&self->team);

	for (size_t i = 0; i < self->origin_count; i++) {
		fi_close(&self->origins[i].registration.mr->fid);
		if (self->origins[i].endpoint == &self->origins[i].own_endpoint)
			endpoint_close(self->origins[i].endpoint);
	}
	for (size_t i = self->target_count; i--;) {
		struct target *target = &self->targets[i];

		fi_close(&target->memory.mr->fid);
		if (target->mapped)
			fi_close(&target->mapped->fid);
		endpoint_close(&target->endpoint);
	}
	fi_freeinfo(self->hints);
	team_barrier(&self->team);
}
