/* Gives each candidate its role. docs/routing.md states these rules. */
#include "prov/rail/plan.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "prov/base/log.h"
#include "prov/rail/discovery.h"
#include "prov/rail/idle.h"

enum {
	/* A NIC this much slower than another is for management, however near it is. */
	SLOWER_BY = 4,
};

static const char *const scope_drawbacks[] = {
	[RT_SCOPE_DOWN] = "its link is down",
	[RT_SCOPE_LINK_LOCAL] = "it has only a link-local address",
	[RT_SCOPE_LOOPBACK_V6] = "it is loopback",
	[RT_SCOPE_LOOPBACK] = "it is loopback",
	[RT_SCOPE_CONTAINERS] = "it is for containers or guests",
	[RT_SCOPE_ROUTED_V6] = "another has IPv4",
	[RT_SCOPE_ROUTED] = "another has the address that was asked for",
};

static bool is_much_slower(const struct rt_candidate *one, const struct rt_candidate *other)
{
	return one->speed && one->speed * SLOWER_BY < other->speed;
}

/* Returns NULL, or why `one` loses to `other`. */
static const char *drawback(const struct rt_candidate *one, const struct rt_candidate *other)
{
	if (one->scope != other->scope)
		return one->scope < other->scope ? scope_drawbacks[one->scope] : NULL;
	if (is_much_slower(one, other) || is_much_slower(other, one))
		return is_much_slower(one, other) ? "another is much faster" : NULL;
	return one->locality.distance > other->locality.distance ? "another is nearer" : NULL;
}

/* Among the unused candidates from `first` to `end`. Returns NULL if there is none. */
static struct rt_candidate *best_of(struct rt_plan *plan, size_t first, size_t end)
{
	struct rt_candidate *best = NULL;

	for (struct rt_candidate *one = &plan->candidates[first]; one < &plan->candidates[end];
	     one++)
		if (one->role == RT_ROLE_UNUSED && (!best || drawback(best, one)))
			best = one;
	return best;
}

static void use(struct rt_plan *plan, struct rt_candidate *one, enum rt_role role,
		const char *reason)
{
	if (plan->rail_count == RT_NETWORK_RAILS_MAX && role == RT_ROLE_ACTIVE) {
		one->reason = "the domain has all the rails that it can have";
		return;
	}
	one->role = role;
	one->reason = reason;
	plan->rail_count += role == RT_ROLE_ACTIVE;
}

/* Uses the best, and with `equals` all that are as good. */
static void use_best(struct rt_plan *plan, size_t first, size_t end, bool equals,
		     const char *reason)
{
	const struct rt_candidate *best = best_of(plan, first, end);

	for (struct rt_candidate *one = &plan->candidates[first];
	     best && one < &plan->candidates[end]; one++) {
		if (one->role != RT_ROLE_UNUSED)
			continue;
		one->reason = drawback(one, best);
		if (one == best || (equals && !one->reason && one->scope >= RT_SCOPE_ROUTED_V6))
			use(plan, one, RT_ROLE_ACTIVE, reason);
		else if (!one->reason)
			one->reason = "another is as good";
	}
}

static bool shares_a_port(const struct rt_plan *plan, const struct rt_candidate *one)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->candidates[i].role == RT_ROLE_ACTIVE &&
		    rt_sockaddr_same_host(&plan->candidates[i].ip, &one->ip))
			return true;
	return false;
}

/* The tcp candidates, from `first` on, that let in a peer whom no active rail reaches. */
static void add_standbys(struct rt_plan *plan, size_t first, size_t wanted)
{
	struct rt_candidate *one;

	for (size_t i = first; i < plan->count; i++) {
		one = &plan->candidates[i];
		if (one->role == RT_ROLE_ACTIVE)
			wanted -= wanted != 0;
		else if (!one->reason)
			one->reason =
				shares_a_port(plan, one) ? "its port has RDMA" : "there is RDMA";
	}
	for (bool has_tcp = wanted < RT_ADDRESS_CONTACTS;
	     wanted && (one = best_of(plan, first, plan->count)); wanted--, has_tcp = true) {
		if (has_tcp && one->scope < RT_SCOPE_ROUTED_V6)
			return;
		use(plan, one, RT_ROLE_STANDBY, one->reason);
	}
}

static int discover(const struct rt_core_provider *provider, const struct rt_plan_request *request,
		    struct rt_plan *plan)
{
	struct rt_rail_name name = {0};

	snprintf(name.provider, sizeof(name.provider), "%s", provider->name);
	return rt_discover(&name, request, plan);
}

static const struct rt_core_provider *fallback(void)
{
	const struct rt_core_provider *provider = rt_core_providers;

	while (provider->use != RT_USE_AS_FALLBACK)
		provider++;
	return provider;
}

/* Among one provider's candidates, from `first` on. */
static void use_best_nics(struct rt_plan *plan, size_t first, const struct rt_plan_request *request)
{
	const struct rt_candidate *best;

	for (size_t i = first; i < plan->count; i++) {
		struct rt_candidate *one = &plan->candidates[i];

		one->reason = !one->is_hardware ? "it has only sockets here, as tcp has"
			      : one->scope < RT_SCOPE_ROUTED_V6 ? scope_drawbacks[one->scope]
								: NULL;
		if (one->is_hardware && request->nic &&
		    !strcasecmp(request->nic, one->info->domain_attr->name))
			use(plan, one, RT_ROLE_ACTIVE, "it is the domain's NIC");
	}
	best = best_of(plan, first, plan->count);
	if (best && best->is_hardware && best->scope >= RT_SCOPE_ROUTED_V6)
		use_best(plan, first, plan->count, true,
			 best->info->caps & FI_RMA
				 ? "it has RDMA, and no NIC is nearer"
				 : "it bypasses the kernel, and no NIC is nearer");
}

static int plan_automatically(struct rt_plan *plan, const struct rt_plan_request *request)
{
	const struct rt_core_provider *provider = rt_core_providers;
	size_t first_tcp;
	int ret = 0;

	/* A port may show under two providers, so only the first that has a usable NIC counts. */
	for (; provider->use == RT_USE_FOR_RDMA && !ret && !plan->rail_count; provider++) {
		size_t first = plan->count;

		ret = discover(provider, request, plan);
		use_best_nics(plan, first, request);
	}
	/* A source address may rule out a NIC that has no fault. */
	if (!ret && !plan->rail_count && !request->source.any.sa_family)
		rt_idle_find(plan);
	first_tcp = plan->count;
	if (!ret)
		ret = discover(fallback(), request, plan);
	if (!plan->rail_count)
		use_best(plan, first_tcp, plan->count, !request->source.any.sa_family,
			 "there is no RDMA, and no interface is better");
	add_standbys(plan, first_tcp, request->source.any.sa_family ? 1 : RT_ADDRESS_CONTACTS);
	return ret;
}

/* An address holds IPv4 contacts of any kind, or an IPv6 one of the kind that tcp is. */
static bool has_way_in(const struct rt_plan *plan)
{
	for (const struct rt_candidate *one = plan->candidates;
	     one < &plan->candidates[plan->count]; one++)
		if (one->role == RT_ROLE_ACTIVE && (one->ip.any.sa_family == AF_INET ||
						    (one->ip.any.sa_family && !one->is_hardware &&
						     one->info->ep_attr->type == FI_EP_MSG)))
			return true;
	return false;
}

static int add_way_in(struct rt_plan *plan, const struct rt_plan_request *request)
{
	size_t first = plan->count;
	int ret = discover(fallback(), request, plan);
	struct rt_candidate *best = best_of(plan, first, plan->count);

	for (size_t i = first; i < plan->count; i++)
		plan->candidates[i].reason = "FI_RATCHET_RAILS does not name it";
	if (best)
		use(plan, best, RT_ROLE_STANDBY, "first contact needs an IP address");
	return ret;
}

static int plan_as_named(struct rt_plan *plan, const struct rt_plan_request *request)
{
	for (size_t i = 0; i < request->choice->count; i++) {
		const struct rt_rail_name *name = &request->choice->names[i];
		size_t first = plan->count;
		int ret = rt_discover(name, request, plan);

		if (ret)
			return ret;
		if (plan->count == first) {
			rt_tell_user(
				"FI_RATCHET_RAILS names %s%s%s%s, which has no usable endpoint here; use "
				"local, or a provider and domain that `fi_info -c FI_MSG` lists",
				name->provider, name->connectionless ? "/rdm" : "",
				name->domain[0] ? ":" : "", name->domain);
			return -FI_ENODATA;
		}
		for (size_t j = first; j < plan->count && request->nic; j++)
			if (!strcasecmp(request->nic, plan->candidates[j].info->domain_attr->name))
				plan->candidates[j].scope = RT_SCOPE_SOURCE;
		use_best(plan, first, plan->count, false, "FI_RATCHET_RAILS names it");
	}
	return !plan->rail_count || has_way_in(plan) ? 0 : add_way_in(plan, request);
}

/* Active, standby, unused. Standbys are in the order of merit, and the others stay as they are. */
static bool goes_before(const struct rt_candidate *one, const struct rt_candidate *other)
{
	return one->role != other->role ? one->role > other->role
					: one->role == RT_ROLE_STANDBY && drawback(other, one);
}

static void sort(struct rt_plan *plan)
{
	plan->rail_count = 0;
	for (size_t i = 0; i < plan->count; i++) {
		struct rt_candidate one = plan->candidates[i];
		size_t place = i;

		for (; place && goes_before(&one, &plan->candidates[place - 1]); place--)
			plan->candidates[place] = plan->candidates[place - 1];
		plan->candidates[place] = one;
		plan->rail_count += one.role != RT_ROLE_UNUSED;
	}
}

int rt_plan_make(const struct rt_plan_request *request, struct rt_plan **result)
{
	struct rt_plan *plan = calloc(1, sizeof(*plan));
	int ret;

	if (!plan)
		return -FI_ENOMEM;
	plan->local = request->choice->local;
	plan->automatic = request->choice->automatic;
	ret = plan->automatic ? plan_automatically(plan, request) : plan_as_named(plan, request);
	if (ret) {
		rt_plan_free(plan);
		return ret;
	}
	sort(plan);
	*result = plan;
	return 0;
}

void rt_plan_free(struct rt_plan *plan)
{
	for (size_t i = 0; plan && i < plan->count; i++)
		fi_freeinfo(plan->candidates[i].info);
	free(plan);
}
