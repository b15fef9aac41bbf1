/* Opens what the plan says. A rail that nobody asked for may fail without harm. */
#include "prov/engine/rails.h"

#include <rdma/fi_errno.h>
#include <stdio.h>

#include "prov/base/log.h"
#include "prov/engine/events.h"
#include "prov/mapped/arena.h"
#include "prov/rail/idle.h"
#include "prov/rail/local/open.h"
#include "prov/rail/ofi/open.h"
#include "prov/state/engine.h"

/* The statistics tell a provider's rails apart as tcp, tcp2 and so on. */
static void add_rail(struct rt_engine *engine, struct rt_rail *rail)
{
	size_t length = rt_min(strlen(rail->name), sizeof(rail->name) - sizeof("99"));
	unsigned int number = 1;

	for (size_t i = 0; i < engine->rails.count; i++)
		number += !memcmp(engine->rails.all[i]->contact.provider, rail->contact.provider,
				  sizeof(rail->contact.provider));
	if (number > 1)
		snprintf(rail->name + length, sizeof(rail->name) - length, "%u", number % 100);
	rail->events = &rt_engine_events;
	rail->owner = engine;
	rail->index = (uint8_t)engine->rails.count;
	engine->rails.all[engine->rails.count++] = rail;
}

/* Peers that know only a node and a service expect the kind of rail that tcp is. */
static const struct rt_candidate *candidate_for(const struct rt_plan *plan,
						const union rt_sockaddr *source)
{
	const struct rt_candidate *best = NULL;
	int best_score = 0;

	for (const struct rt_candidate *one = plan->candidates;
	     one < &plan->candidates[plan->rail_count]; one++) {
		int score = 1 + rt_sockaddr_same_host(&one->ip, source) + 2 * !one->is_hardware;

		if (one->ip.any.sa_family == source->any.sa_family && score > best_score) {
			best = one;
			best_score = score;
		}
	}
	return best;
}

static int open_network(struct rt_engine *engine, struct rt_rail *rails[], struct rt_rail **placed)
{
	const struct rt_plan *plan = engine->options.plan;
	const struct rt_candidate *chosen = NULL;
	struct rt_rail_contact source;

	rt_idle_tell(plan);
	if (rt_address_contact(&engine->address, 0, &source))
		chosen = candidate_for(plan, &source.name.ip);
	for (size_t i = 0; i < plan->rail_count; i++) {
		const struct rt_candidate *one = &plan->candidates[i];
		int ret = rt_ofi_open(one, one == chosen ? &source.name.ip : NULL, &rails[i]);

		if (ret) {
			rt_warn("cannot open the rail %s:%s: %s\n",
				one->info->fabric_attr->prov_name, one->info->domain_attr->name,
				fi_strerror(-ret));
			if (rt_is_shortage(ret))
				rt_tell_user("cannot open the rail %s:%s: %s; see ulimit -l and -n",
					     one->info->fabric_attr->prov_name,
					     one->info->domain_attr->name, fi_strerror(-ret));
			else
				rt_idle_tell_failure(plan, one, ret);
			if (!plan->automatic || one == chosen || one == engine->options.nic)
				return ret;
			continue;
		}
		rails[i]->candidate = one;
		if (one == chosen)
			*placed = rails[i];
	}
	return 0;
}

/* The first contact is tcp's if there is one, since that is the likeliest to reach any peer. */
static void write_contacts(struct rt_engine *engine, struct rt_rail *rails[], size_t count,
			   const struct rt_rail *placed)
{
	struct rt_address *address = &engine->address;
	const struct rt_rail *first = placed;

	for (size_t i = 0; i < count && !first; i++)
		if (rails[i] && rails[i]->contact.kind == RT_RAIL_CONNECTED)
			first = rails[i];
	if (first && address->identity && rt_address_is_open(address) && !engine->options.owner) {
		/* It must be what a peer works out from the node and the service. */
		rt_address_set_contact(address, &first->contact.name.ip);
		rt_address_identify(address);
		return;
	}
	if (first) {
		*address = (struct rt_address){.version = address->version,
					       .identity = address->identity,
					       .secret = address->secret};
		rt_address_add_contact(address, &first->contact);
	}
	for (int standby = 0; standby < 2; standby++)
		for (size_t i = 0; i < count; i++)
			if (rails[i] && rails[i] != first && !rails[i]->is_hardware &&
			    rails[i]->contact.is_standby == standby)
				rt_address_add_contact(address, &rails[i]->contact);
	for (size_t i = 0; i < count; i++)
		if (rails[i] && rails[i] != first && rails[i]->is_hardware)
			rt_address_add_contact(address, &rails[i]->contact);
}

/* Where it has contacts on several interfaces, a nudge may come by any. */
static void listen_for_nudges(struct rt_engine *engine, bool has_local)
{
	struct rt_rail_contact first, second;

	if (has_local)
		rt_nudge_listen_locally(&engine->nudge_sockets, engine->address.identity);
	if (!rt_address_contact(&engine->address, 0, &first))
		return;
	if (rt_address_contact(&engine->address, 1, &second) &&
	    !rt_sockaddr_same_host(&first.name.ip, &second.name.ip))
		first.name.ip.v4.sin_addr.s_addr = INADDR_ANY;
	rt_nudge_listen_at(&engine->nudge_sockets, &first.name.ip);
}

/*
 * On a busy node, other processes may take every turn for long. A network rail is then the quicker.
 */
static uint64_t local_patience(const struct rt_engine *engine)
{
	if (engine->options.plan->rail_count)
		return RT_HELLO_TIMEOUT;
	return engine->options.timeout ? engine->options.timeout : RT_NEVER / 2;
}

int rt_rails_open(struct rt_engine *engine)
{
	struct rt_rail *network[RT_RAILS_MAX] = {0}, *placed = NULL, *local = NULL;
	const struct rt_plan *plan = engine->options.plan;
	int ret = open_network(engine, network, &placed);

	if (!ret && !placed && engine->address.contact != RT_CONTACT_NONE &&
	    (plan->automatic || plan->rail_count)) {
		rt_warn("no rail can listen at the source address\n");
		ret = -FI_ENODATA;
	}
	if (!ret)
		write_contacts(engine, network, plan->rail_count, placed);
	if (!ret && !engine->address.identity)
		ret = rt_address_generate(&engine->address);
	/* On this node, initiators find each context by its identity, and need no redirector. */
	if (!ret && plan->local && !engine->options.contexts)
		ret = rt_local_open(&engine->address, engine->options.single_copy,
				    rt_arena_file(engine->options.regions->arena),
				    local_patience(engine), &local);
	if (!ret && engine->options.background == RT_APPLY_ALL && !engine->options.contexts)
		listen_for_nudges(engine, local);

	engine->rails.local = local;
	if (local)
		add_rail(engine, local);
	for (size_t i = 0; i < plan->rail_count; i++)
		if (network[i])
			add_rail(engine, network[i]);
	return ret;
}

void rt_rails_close(struct rt_engine *engine)
{
	rt_nudge_sockets_close(&engine->nudge_sockets);
	engine->rails.local = engine->rails.recent = NULL;
	while (engine->rails.count) {
		struct rt_rail *rail = engine->rails.all[--engine->rails.count];

		rail->ops->close(rail);
	}
}
