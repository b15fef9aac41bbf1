/* Which interfaces a process uses as rails, and why. */
#ifndef RT_RAIL_PLAN_H
#define RT_RAIL_PLAN_H

#include "prov/rail/providers.h"
#include "prov/rail/rail.h"

enum {
	RT_CANDIDATES_MAX = 128,
	RT_IDLE_NICS_MAX = 16,
};

/* How likely an interface is to lead to other nodes, least first. */
enum rt_scope {
	RT_SCOPE_DOWN,
	RT_SCOPE_LINK_LOCAL,
	RT_SCOPE_LOOPBACK_V6,
	RT_SCOPE_LOOPBACK,
	RT_SCOPE_CONTAINERS,
	RT_SCOPE_ROUTED_V6,
	RT_SCOPE_ROUTED,
	/* It has the address that the application asked for. */
	RT_SCOPE_SOURCE,
};

enum rt_role {
	RT_ROLE_UNUSED,
	RT_ROLE_STANDBY,
	RT_ROLE_ACTIVE,
};

struct rt_candidate {
	struct fi_info *info;
	const struct rt_core_provider *provider;
	/* AF_UNSPEC if its names are not IP addresses. */
	union rt_sockaddr ip;
	enum rt_scope scope;
	/* It has a NIC of its own, and not the kernel's sockets. */
	bool is_hardware;
	/* It claims atomics in hardware, which are yet to be tested. */
	bool has_atomics;
	/* Bits a second, or 0 if unknown. */
	uint64_t speed;
	struct rt_locality locality;
	enum rt_role role;
	const char *reason;
};

/* A fast NIC that the kernel has, and that no core provider offers. */
struct rt_idle_nic {
	/* As FI_RATCHET_RAILS would take it. */
	char name[80];
	char reason[160];
};

struct rt_plan_request {
	const struct rt_rail_choice *choice;
	/* Where to listen, or AF_UNSPEC. */
	union rt_sockaddr source;
	/* The bus id of the process's GPU, or NULL. */
	const char *gpu;
	/* A NIC's domain that must be a rail if it can be, or NULL. */
	const char *nic;
};

/* Constant once made. */
struct rt_plan {
	bool local;
	bool automatic;
	/* The first `rail_count` are in use, best first. */
	size_t count;
	size_t rail_count;
	struct rt_candidate candidates[RT_CANDIDATES_MAX];
	/* Looked for only when the automatic choice has found no fast NIC. */
	size_t idle_count;
	struct rt_idle_nic idle[RT_IDLE_NICS_MAX];
};

/* If a rail that the user named does not exist, this says so and fails with -FI_ENODATA. */
int rt_plan_make(const struct rt_plan_request *request, struct rt_plan **plan);
void rt_plan_free(struct rt_plan *plan);

#endif
