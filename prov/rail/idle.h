/* Fast NICs that carry nothing: finding them, and saying why. */
#ifndef RT_RAIL_IDLE_H
#define RT_RAIL_IDLE_H

#include "prov/rail/plan.h"

/* Lists in the plan the kernel's fast NICs for which it has no candidate. */
void rt_idle_find(struct rt_plan *plan);

/* These tell the user of one NIC at most in a process, and of none if the rails were named. */
void rt_idle_tell(const struct rt_plan *plan);
void rt_idle_tell_failure(const struct rt_plan *plan, const struct rt_candidate *nic, int error);

#endif
