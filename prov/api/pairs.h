/* Which pairs of datatype and operation a domain offers. */
#ifndef RT_API_PAIRS_H
#define RT_API_PAIRS_H

#include "prov/api/objects.h"

/* Sets the domain's `datatypes` and `ops`. */
void rt_pairs_choose(struct rt_domain *domain);

static inline bool rt_pair_offered(const struct rt_domain *domain, enum rt_call call,
				   unsigned int datatype, unsigned int op)
{
	return rt_pair_valid(call, datatype, op) && (domain->datatypes & (1U << datatype)) &&
	       (domain->ops & (1U << op));
}

/* Answers fi_query_atomic and the three valid calls. */
int rt_pair_query(const struct rt_domain *domain, enum rt_call call, unsigned int datatype,
		  unsigned int op, struct fi_atomic_attr *attr);

#endif
