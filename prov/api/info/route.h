/* Which domains there are, and which is the default. */
#ifndef RT_API_INFO_ROUTE_H
#define RT_API_INFO_ROUTE_H

#include "prov/api/limits.h"
#include "prov/rail/plan.h"

struct rt_route {
	/* NULL for domain cpu. */
	const struct rt_candidate *nic;
	char reason[256];
};

/* Makes the plan for a domain, which may be NULL. `source` may be NULL too. */
int rt_route_plan(const struct rt_settings *settings, const char *domain, bool has_hmem,
		  const struct rt_address *source, struct rt_plan **plan);

void rt_route_name(const struct rt_candidate *nic, char name[RT_DOMAIN_NAME_SIZE]);

/* These fail with -FI_ENODATA, and a reason all the same. */
int rt_route_find(const struct rt_plan *plan, const char *domain, struct rt_route *route);
int rt_route_choose(const struct rt_plan *plan, const struct rt_settings *settings,
		    const struct fi_info *hints, struct rt_route *route);

#endif
